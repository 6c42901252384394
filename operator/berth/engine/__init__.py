"""Decisions: objects and the time go in, values come out."""
