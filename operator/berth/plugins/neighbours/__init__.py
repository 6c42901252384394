"""Plugins that judge a node by the pods on it and near it."""
