"""A pod, and all that it asks for."""
