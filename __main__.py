"""Deploys this stack's cluster from the files in stacks/."""

from tenantry import deploy_stack

deploy_stack("stacks")
