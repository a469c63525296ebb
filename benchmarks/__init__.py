"""Side-by-side measurements of tenantry, plain Pulumi, kubectl and kustomize."""
