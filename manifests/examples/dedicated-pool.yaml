# Gives Berth nodes of its own, so that no other scheduler can fill the same room. Mark each node with:
#
#   kubectl label node NAME pool=berth
#   kubectl taint node NAME pool=berth:NoSchedule
#
# The taint keeps other pods out, and the policy keeps Berth's pods in.
apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: dedicated-pool
spec:
  nodeSelector:
    matchLabels: {pool: berth}
---
apiVersion: v1
kind: Pod
metadata:
  name: in-the-pool
spec:
  schedulerName: berth
  # Autoscalers read only the pod, so it repeats the policy's selector.
  nodeSelector: {pool: berth}
  tolerations:
    - {key: pool, value: berth, effect: NoSchedule}
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: 100m, memory: 64Mi}
