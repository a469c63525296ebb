name: tenantry
description: Tenants and their controllers, with a stack for each cluster
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
