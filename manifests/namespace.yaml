apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    app.kubernetes.io/name: berth
    pod-security.kubernetes.io/enforce: restricted
    # Enforcement looks only at pods. The warning also covers a Deployment, as it is applied.
    pod-security.kubernetes.io/warn: restricted
