"""Many teams on shared Kubernetes clusters."""
