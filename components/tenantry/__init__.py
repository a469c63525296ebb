"""Many teams on shared Kubernetes clusters. `__all__` is the whole public surface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tenantry.objects.model import KubeObject
    from tenantry.objects.operator import Crd, Operator, Site
    from tenantry.operators.argocd import ArgoCdSpec
    from tenantry.operators.cluster_api import ClusterApiSpec
    from tenantry.operators.flux import FluxSpec
    from tenantry.operators.kanister import KanisterSpec
    from tenantry.operators.kargo import KargoSpec
    from tenantry.operators.kubeless import KubelessSpec
    from tenantry.resources.cluster import Cluster, SharedCrds
    from tenantry.resources.program import deploy_stack
    from tenantry.resources.tenant import NamespacedController, Tenant, TenantNamespace
    from tenantry.spec.access import Members, Subjects
    from tenantry.spec.cluster import ClusterSpec, ControllerSpec, SharedSpec
    from tenantry.spec.network import ApiServer
    from tenantry.spec.tenant import NamespaceSpec, TenantSpec

__all__ = [
    "ApiServer",
    "ArgoCdSpec",
    "Cluster",
    "ClusterApiSpec",
    "ClusterSpec",
    "ControllerSpec",
    "Crd",
    "FluxSpec",
    "KanisterSpec",
    "KargoSpec",
    "KubeObject",
    "KubelessSpec",
    "Members",
    "NamespaceSpec",
    "NamespacedController",
    "Operator",
    "SharedCrds",
    "SharedSpec",
    "Site",
    "Subjects",
    "Tenant",
    "TenantNamespace",
    "TenantSpec",
    "deploy_stack",
]

# Imported on first use, so that the offline commands never load Pulumi.
_MODULES = {
    "objects.model": "KubeObject",
    "objects.operator": "Crd Operator Site",
    "operators.argocd": "ArgoCdSpec",
    "operators.cluster_api": "ClusterApiSpec",
    "operators.flux": "FluxSpec",
    "operators.kanister": "KanisterSpec",
    "operators.kargo": "KargoSpec",
    "operators.kubeless": "KubelessSpec",
    "resources.cluster": "Cluster SharedCrds",
    "resources.program": "deploy_stack",
    "resources.tenant": "NamespacedController Tenant TenantNamespace",
    "spec.access": "Members Subjects",
    "spec.cluster": "ClusterSpec ControllerSpec SharedSpec",
    "spec.network": "ApiServer",
    "spec.tenant": "NamespaceSpec TenantSpec",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"tenantry.{module}"), name)
        raise AttributeError(f"module 'tenantry' has no attribute {name!r}")
