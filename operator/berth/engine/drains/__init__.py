"""Decides when pods leave tainted nodes."""
