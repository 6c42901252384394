"""Volumes, their classes, and the claims for them."""
