apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: on-demand-floor
spec:
  plugins:
    - name: OnDemandFloor
      args: {replicas: 2}
