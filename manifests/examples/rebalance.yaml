# Moves Berth's pods within their disruption budgets, so that waiting ones fit, required spread holds
# again, and whole nodes come free.
# Consolidate packs pods onto few nodes, so declare a spread for replicas that must stay apart.
# `berth simulate --policy manifests/examples/rebalance.yaml` shows what it would do.
apiVersion: berth.dev/v1alpha1
kind: RebalancePolicy
metadata:
  name: rebalance
spec:
  goals: [MakeRoom, Repair, Consolidate]
