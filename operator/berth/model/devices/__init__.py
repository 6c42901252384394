"""Devices, their classes, and the claims for them."""
