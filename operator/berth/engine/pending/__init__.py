"""The pods that are not bound yet: the state of each, and whose turn it is."""
