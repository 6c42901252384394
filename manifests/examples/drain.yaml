# `kubectl taint node NAME maintenance=anything:NoSchedule` then moves Berth's pods off that node: within their
# disruption budgets, and only when they have somewhere to go.
apiVersion: berth.dev/v1alpha1
kind: EvictionPolicy
metadata:
  name: maintenance
spec:
  taints:
    - {key: maintenance, effect: NoSchedule}
---
# For the Deployment of web.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
