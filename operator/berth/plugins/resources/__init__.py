"""Plugins that judge a node by how full it is."""
