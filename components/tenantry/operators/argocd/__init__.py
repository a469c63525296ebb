"""An Argo CD instance in a tenant's namespace, with no cluster-wide right."""

from tenantry.operators.argocd.instance import ArgoCdSpec

__all__ = ["ArgoCdSpec"]
