"""A node, its taints and its measured load."""
