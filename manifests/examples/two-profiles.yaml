# Serves two more scheduler names. A pod picks one with spec.schedulerName.
apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: pack
spec:
  schedulerNames: [pack]
  preemption: {enabled: false}
  plugins:
    - name: NodeResourcesFit
      weight: 5
      args:
        scoringStrategy: {type: MostAllocated}
---
apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: spread
spec:
  schedulerNames: [spread]
  plugins:
    - {name: NodeResourcesFit, weight: 5}
    - {name: ImageLocality, enabled: false}
