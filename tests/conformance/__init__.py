"""The differential test: Berth and the real kube-scheduler decide for the same pods."""
