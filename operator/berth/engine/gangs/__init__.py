"""Places the pods of a PodGroup together, or not at all."""
