"""Plugins that judge a node by a pod's volumes."""
