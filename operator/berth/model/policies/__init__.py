"""Berth's own custom resources."""
