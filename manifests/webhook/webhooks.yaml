apiVersion: v1
kind: Service
metadata:
  name: berth-webhook
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  selector:
    app.kubernetes.io/name: berth
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
# Berth fills this in, and each caBundle below. It is made here, since a right to create cannot name an object.
apiVersion: v1
kind: Secret
metadata:
  name: berth-webhook
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
type: Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
# Another scheduler's webhook leaves a pod that names Berth, and may be called after these. So `adopt` takes the pod,
# and `defer` gives it back. That change makes the API server call `adopt` again, after every other webhook.
webhooks:
  - name: adopt.berth.dev
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    # While Berth is down, pods go to the default scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {namespace: berth-system, name: berth-webhook, path: /adopt}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    namespaceSelector:
      matchExpressions:
        - {key: berth.dev/scheduler, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, berth-system]}
    objectSelector:
      matchExpressions:
        - {key: berth.dev/scheduler, operator: NotIn, values: [none]}
  - name: defer.berth.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {namespace: berth-system, name: berth-webhook, path: /defer}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    namespaceSelector:
      matchExpressions:
        - {key: berth.dev/scheduler, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, berth-system]}
    matchConditions:
      - name: just-adopted
        expression: has(object.metadata.annotations) && 'berth.dev/adopted' in object.metadata.annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
webhooks:
  - name: check.berth.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # While Berth is down, an invalid policy is stored, and gets Ready=False later.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: berth-system, name: berth-webhook, path: /check}
    rules:
      - apiGroups: [berth.dev]
        apiVersions: [v1alpha1]
        resources: ["*"]
        operations: [CREATE, UPDATE]
