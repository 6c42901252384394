"""The webhook's certificate, and the API server's trust in it."""
