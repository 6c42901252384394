# Fills one node before starting on the next, so that an autoscaler can remove the empty ones.
apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: bin-packing
spec:
  plugins:
    - name: NodeResourcesFit
      weight: 5
      args:
        scoringStrategy: {type: MostAllocated}
    # These two scores pull pods apart. A pod's own DoNotSchedule constraints still hold.
    - {name: PodTopologySpread, weight: 0}
    - {name: NodeResourcesBalancedAllocation, enabled: false}
