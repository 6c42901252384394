"""Calls to kube-scheduler's extenders."""
