# Berth shows kube-scheduler the room that it keeps by making pods that never run. See docs/sharing.md.
# This account has no rights. It owns every placeholder, so deleting it deletes them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-placeholder
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
automountServiceAccountToken: false
---
# RBAC cannot say which pods, and a pod that runs in this namespace could act as Berth.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-placeholders
  labels:
    app.kubernetes.io/name: berth
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: by-berth
      expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth'
  validations:
    # The API server binds no pod that has a gate, and Berth has no right that lifts one.
    - message: Berth may create only placeholders, which have its scheduling gate and their own ServiceAccount
      expression: |-
        object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.dev/placeholder') &&
        object.spec.?serviceAccountName.orValue('') == 'berth-placeholder'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-placeholders
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-placeholders
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-placeholders
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  # For the nomination.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # For the UID of their owner.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [berth-placeholder]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-placeholders
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-placeholders}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: berth-system}
