"""Reads what people keep in files: manifests, snapshots and plugins."""
