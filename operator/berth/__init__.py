"""Berth, a secondary Kubernetes scheduler."""
