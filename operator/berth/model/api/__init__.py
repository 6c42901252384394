"""The API server: its version, the kinds that are read from it, and how those change."""
