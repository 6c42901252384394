"""The controllers that make pods, and the objects that group or limit those pods."""
