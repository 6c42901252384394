"""Kubernetes objects as compact typed records."""
