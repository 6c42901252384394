# Waits, with an event that says why, until the cluster has a node with 48 free CPUs.
apiVersion: v1
kind: Pod
metadata:
  name: too-big
  labels: {app: too-big}
spec:
  schedulerName: berth
  containers:
    - name: too-big
      image: busybox:1.37
      command: [sleep, infinity]
      resources:
        requests: {cpu: "48", memory: 1Gi}
