"""Local Kubernetes control planes, and a Pulumi to deploy to them. No containers run."""
