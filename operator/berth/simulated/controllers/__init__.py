"""Models of Kubernetes' controllers, one to a file."""
