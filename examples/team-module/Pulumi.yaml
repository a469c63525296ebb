name: orders
description: A team's own program, which imports tenantry's components
runtime: python
