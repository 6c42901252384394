apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
rules:
  # Every scheduler's pods take up room, so Berth watches them all.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # For namespace selectors, and for the default spreading of a workload's pods.
  - apiGroups: [""]
    resources: [namespaces, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  # Preemption prefers victims that no budget protects.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # A pod is not drained or moved while a quota would refuse its replacement.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  # Patches steer WaitForFirstConsumer claims to a pod's node.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # get learns the outcome of a Binding whose reply was lost. delete is for preemption and for taints.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  # For the PodScheduled and DisruptionTarget conditions, nominations, and a Job's tracking finalizer.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # To notice when Berth's own definitions come or go.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [evictionpolicies, queues, rebalancepolicies, schedulingpolicies]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [evictionpolicies/status, queues/status, rebalancepolicies/status, schedulingpolicies/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups, workloads]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  # A Job says how many members of its gang have finished.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  # For devices. Berth creates a claim only for an extended resource that a DeviceClass serves.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list, watch, create, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch]
  # Read only while a policy needs the nodes' measured load.
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [get]
  # A repeated event is patched into a series.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
rules:
  # For leader election. A name cannot restrict create.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, update]
  # For the client certificates of extenders.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
