"""The operator: loops that drive the engine and carry out its decisions."""
