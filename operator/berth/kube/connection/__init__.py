"""How a request reaches the API server, and what its failures mean."""
