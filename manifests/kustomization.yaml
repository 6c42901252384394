apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds
  - namespace.yaml
  - rbac.yaml
  - placeholders.yaml
  - reader.yaml
  - flowschemas.yaml
  - deployment.yaml
# For the admission webhook, which docs/adopting.md explains:
# components: [webhook]
# Build the Dockerfile, push the image where your nodes can pull it, and name it here.
images:
  - name: berth
    newName: localhost/berth
    newTag: 0.1.0
