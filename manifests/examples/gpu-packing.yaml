# Places every pod of Berth's so that as few GPUs as possible become unusable.
apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: gpu-packing
spec:
  plugins:
    # At this weight, the other scores only choose among the nodes that this one likes best.
    - name: Fragmentation
      weight: 2000
      args: {resource: nvidia.com/gpu}
    - name: NodeResourcesFit
      args:
        scoringStrategy: {type: MostAllocated}
    - {name: NodeResourcesBalancedAllocation, enabled: false}
