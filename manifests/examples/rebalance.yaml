# Moves Berth's pods within their disruption budgets, so that waiting ones fit, required spread holds
# again, and whole nodes come free.
# `berth simulate --policy manifests/examples/rebalance.yaml` shows what it would do.
apiVersion: berth.dev/v1alpha1
kind: RebalancePolicy
metadata:
  name: rebalance
spec:
  goals: [MakeRoom, Repair, Consolidate]
