apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2027-01-02T10:29:59Z'
  labels:
    kubernetes.io/hostname: teams
    pool: teams
  name: teams
  resourceVersion: '261'
  uid: 4afe47be-fce9-45e4-9dde-46ba31ad233d
spec:
  taints:
  - effect: NoSchedule
    key: scene
status:
  allocatable:
    cpu: '8'
    memory: 16Gi
    pods: '110'
  capacity:
    cpu: '8'
    memory: 16Gi
    pods: '110'
  conditions:
  - lastHeartbeatTime: '2027-01-02T10:29:59Z'
    lastTransitionTime: '2027-01-02T10:29:59Z'
    reason: KubeletReady
    status: 'True'
    type: Ready
  daemonEndpoints:
    kubeletEndpoint:
      Port: 0
  nodeInfo:
    architecture: ''
    bootID: ''
    containerRuntimeVersion: ''
    kernelVersion: ''
    kubeProxyVersion: ''
    kubeletVersion: ''
    machineID: ''
    operatingSystem: ''
    osImage: ''
    systemUUID: ''
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2027-01-02T10:30:04Z'
  labels:
    kubernetes.io/hostname: moving-source
    pool: another
  name: moving-source
  resourceVersion: '279'
  uid: 95b65665-f0bb-40fe-9410-b295eec52d7a
spec:
  taints:
  - effect: NoSchedule
    key: scene
status:
  allocatable:
    cpu: '4'
    memory: 16Gi
    pods: '110'
  capacity:
    cpu: '4'
    memory: 16Gi
    pods: '110'
  conditions:
  - lastHeartbeatTime: '2027-01-02T10:30:04Z'
    lastTransitionTime: '2027-01-02T10:30:04Z'
    reason: KubeletReady
    status: 'True'
    type: Ready
  daemonEndpoints:
    kubeletEndpoint:
      Port: 0
  nodeInfo:
    architecture: ''
    bootID: ''
    containerRuntimeVersion: ''
    kernelVersion: ''
    kubeProxyVersion: ''
    kubeletVersion: ''
    machineID: ''
    operatingSystem: ''
    osImage: ''
    systemUUID: ''
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2027-01-02T10:30:04Z'
  labels:
    kubernetes.io/hostname: moving-target
    pool: moving
  name: moving-target
  resourceVersion: '280'
  uid: 5316edc0-37f0-44ff-a18a-246f6988d168
spec:
  taints:
  - effect: NoSchedule
    key: scene
status:
  allocatable:
    cpu: '4'
    memory: 16Gi
    pods: '110'
  capacity:
    cpu: '4'
    memory: 16Gi
    pods: '110'
  conditions:
  - lastHeartbeatTime: '2027-01-02T10:30:04Z'
    lastTransitionTime: '2027-01-02T10:30:04Z'
    reason: KubeletReady
    status: 'True'
    type: Ready
  daemonEndpoints:
    kubeletEndpoint:
      Port: 0
  nodeInfo:
    architecture: ''
    bootID: ''
    containerRuntimeVersion: ''
    kernelVersion: ''
    kubeProxyVersion: ''
    kubeletVersion: ''
    machineID: ''
    operatingSystem: ''
    osImage: ''
    systemUUID: ''
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  creationTimestamp: '2027-01-02T10:30:04Z'
  generation: 1
  name: moving
  namespace: shop
  resourceVersion: '278'
  uid: 93f456c6-ccaf-481c-9efa-e8726049d057
spec:
  replicas: 3
  selector:
    matchLabels:
      app: moving
  template:
    metadata:
      labels:
        app: moving
    spec:
      containers:
      - image: pause
        imagePullPolicy: Always
        name: main
        resources:
          requests:
            cpu: '1'
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      nodeSelector:
        pool: moving
      restartPolicy: Always
      schedulerName: berth
      securityContext: {}
      terminationGracePeriodSeconds: 30
      tolerations:
      - effect: NoSchedule
        key: scene
        operator: Exists
status:
  availableReplicas: 3
  observedGeneration: 1
  readyReplicas: 3
  replicas: 3
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2027-01-02T10:29:59Z'
  generation: 1
  labels:
    queue: vision
  name: borrower
  namespace: shop
  resourceVersion: '270'
  uid: 57b352fd-b8e3-4fd2-af2c-ae92a4ea1bc9
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests:
        cpu: '3'
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-wldfg
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: teams
  nodeSelector:
    pool: teams
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: berth
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoSchedule
    key: scene
    operator: Exists
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-wldfg
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2027-01-02T10:29:59Z'
    status: 'True'
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2027-01-02T10:29:59Z'
  generation: 1
  labels:
    queue: vision
  name: over-quota
  namespace: shop
  resourceVersion: '274'
  uid: 4b99645c-253e-4db4-bda3-7d0bc2d6bce6
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests:
        cpu: '2'
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-pp4p8
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector:
    pool: teams
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: berth
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoSchedule
    key: scene
    operator: Exists
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-pp4p8
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2027-01-02T10:29:59Z'
    message: It would take Queue vision over its limit of 4 cpu. The Queue's pods
      must free 1 cpu, or the limit must rise by that. It is number 1 in the line
      of Queue vision.
    observedGeneration: 1
    reason: OverQuota
    status: 'False'
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2027-01-02T10:30:04Z'
  generation: 1
  labels:
    app: moving
  name: moving-1
  namespace: shop
  ownerReferences:
  - apiVersion: apps/v1
    controller: true
    kind: ReplicaSet
    name: moving
    uid: 93f456c6-ccaf-481c-9efa-e8726049d057
  resourceVersion: '284'
  uid: f2541776-8654-498f-8715-9ffcce66e64b
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests:
        cpu: '1'
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-v7647
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: moving-target
  nodeSelector:
    pool: moving
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: berth
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoSchedule
    key: scene
    operator: Exists
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-v7647
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: null
    status: 'True'
    type: Ready
  phase: Running
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2027-01-02T10:30:04Z'
  generation: 1
  labels:
    app: moving
  name: moving-2
  namespace: shop
  ownerReferences:
  - apiVersion: apps/v1
    controller: true
    kind: ReplicaSet
    name: moving
    uid: 93f456c6-ccaf-481c-9efa-e8726049d057
  resourceVersion: '286'
  uid: 966ebcfc-5287-4274-9d5d-c395cfc039a1
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests:
        cpu: '1'
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-q6hbq
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: moving-target
  nodeSelector:
    pool: moving
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: berth
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoSchedule
    key: scene
    operator: Exists
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-q6hbq
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: null
    status: 'True'
    type: Ready
  phase: Running
  qosClass: Burstable
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  creationTimestamp: '2027-01-02T10:29:59Z'
  generation: 1
  name: vision
  resourceVersion: '276'
  uid: bdabacab-1b90-40a2-8fa3-d859baf4c42a
spec:
  guaranteed:
    cpu: '1'
  limit:
    cpu: '4'
  minRuntimeSeconds: 600
  namespaceSelector: {}
  podSelector:
    matchLabels:
      queue: vision
  priority: 1
  weight: 2
status:
  borrowed:
    cpu: '2'
  conditions:
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The Queue is in force.
    observedGeneration: 1
    reason: InForce
    status: 'True'
    type: Ready
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: No policy that outranks this one can match its pods.
    observedGeneration: 1
    reason: NotShadowed
    status: 'False'
    type: Shadowed
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The cluster has what the policy names.
    observedGeneration: 1
    reason: Matched
    status: 'False'
    type: Unmatched
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The cluster is large enough for its guarantee.
    observedGeneration: 1
    reason: WithinCapacity
    status: 'False'
    type: Overpromised
  used:
    cpu: '3'
  waiting: 1
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  creationTimestamp: '2027-01-02T10:29:59Z'
  generation: 1
  name: speech
  resourceVersion: '267'
  uid: dbc812f5-92bd-43fc-b31c-971c56badb9e
spec:
  guaranteed:
    cpu: '2'
  limit:
    cpu: '1'
  minRuntimeSeconds: 0
  namespaceSelector: {}
  podSelector:
    matchLabels:
      queue: speech
  priority: 0
  weight: 1
status:
  conditions:
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: 'spec.limit.cpu: must not be less than what is guaranteed. Its pods wait,
      and those that run are not reclaimed.'
    observedGeneration: 1
    reason: InvalidPolicy
    status: 'False'
    type: Ready
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: No policy that outranks this one can match its pods.
    observedGeneration: 1
    reason: NotShadowed
    status: 'False'
    type: Shadowed
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The cluster has what the policy names.
    observedGeneration: 1
    reason: Matched
    status: 'False'
    type: Unmatched
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The cluster is large enough for its guarantee.
    observedGeneration: 1
    reason: WithinCapacity
    status: 'False'
    type: Overpromised
  waiting: 0
---
apiVersion: berth.dev/v1alpha1
kind: RebalancePolicy
metadata:
  creationTimestamp: '2027-01-02T10:30:04Z'
  generation: 1
  name: moving
  resourceVersion: '295'
  uid: 9271c1c7-0145-46ea-aad5-ce1d1f75db8a
spec:
  alsoEvict:
  - LocalStorage
  dryRun: false
  goals:
  - Repair
  hotAbovePercent: 80
  hotForSeconds: 300
  maxPerMinute: 30
  minAgeSeconds: 0
  nodeSelector: {}
  podSelector:
    matchLabels:
      app: moving
  priority: 0
status:
  conditions:
  - lastTransitionTime: '2027-01-02T10:30:04Z'
    message: The policy is in force.
    observedGeneration: 1
    reason: InForce
    status: 'True'
    type: Ready
  - lastTransitionTime: '2027-01-02T10:30:04Z'
    message: No policy that outranks this one can match its pods.
    observedGeneration: 1
    reason: NotShadowed
    status: 'False'
    type: Shadowed
  - lastTransitionTime: '2027-01-02T10:30:04Z'
    message: The cluster has what the policy names.
    observedGeneration: 1
    reason: Matched
    status: 'False'
    type: Unmatched
  moved: 1
  moves:
  - controller: 93f456c6-ccaf-481c-9efa-e8726049d057
    from: moving-source
    lineage: 93f456c6-ccaf-481c-9efa-e8726049d057
    name: moving-0
    namespace: shop
    requests:
      cpu: '1'
    since: 1798885804
    to: moving-target
    uid: ff652d81-f793-46e9-b0c8-3b2a2b4a1399
  planned: 0
---
apiVersion: berth.dev/v1alpha1
kind: EvictionPolicy
metadata:
  creationTimestamp: '2027-01-02T10:29:59Z'
  generation: 1
  name: defaults
  resourceVersion: '268'
  uid: 71d03cd0-b08b-4a5b-95ed-4a6841146f12
spec:
  alsoEvict: []
  dryRun: false
  maxPerMinute: 60
  priority: 0
  requireReplacement: false
  respectDisruptionBudgets: true
  taints:
  - afterSeconds: 0
    effect: NoSchedule
    key: retired
status:
  blocked: 0
  conditions:
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The policy is in force.
    observedGeneration: 1
    reason: InForce
    status: 'True'
    type: Ready
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: No policy that outranks this one can match its pods.
    observedGeneration: 1
    reason: NotShadowed
    status: 'False'
    type: Shadowed
  - lastTransitionTime: '2027-01-02T10:29:59Z'
    message: The cluster has what the policy names.
    observedGeneration: 1
    reason: Matched
    status: 'False'
    type: Unmatched
  evicted: 0
  inForceSince: '2027-01-02T10:29:59Z'
  waiting: 0
