"""Plugins that judge a node by itself: its labels, taints, features and images."""
