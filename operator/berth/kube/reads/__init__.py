"""Lists, watches and polls."""
