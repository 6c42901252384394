# Not part of the default install or uninstall: other schedulers share this CRD.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - podgroups.yaml
