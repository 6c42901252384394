# KubeRay gives its gangs this scheduler name, and has no setting for another.
apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: kuberay
spec:
  schedulerNames: [scheduler-plugins-scheduler]
