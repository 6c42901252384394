# Needs a GPU in a dedicated pool: nodes labelled pool=gpu and tainted pool=gpu:NoSchedule.
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  labels: {app: trainer}
spec:
  schedulerName: berth
  nodeSelector: {pool: gpu}
  tolerations:
    - {key: pool, value: gpu, effect: NoSchedule}
  containers:
    - name: trainer
      image: busybox:1.37
      command: [sleep, infinity]
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {nvidia.com/gpu: 1}
