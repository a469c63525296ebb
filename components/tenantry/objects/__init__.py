"""A spec in, Kubernetes objects out."""
