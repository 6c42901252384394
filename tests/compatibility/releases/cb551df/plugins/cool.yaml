apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: cool
spec:
  plugins:
    - name: CoolNodes
      args: {maxDegrees: 60}
