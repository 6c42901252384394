"""The ways in which pods declare a gang. All of them become the same records."""
