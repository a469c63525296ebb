"""Renders a tenant once for all the clusters on which it comes out the same."""

from collections import deque
from collections.abc import Collection
from dataclasses import replace

from tenantry.lookups import built_once
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import Kind
from tenantry.objects.tenant import TenantRendering, render_tenant
from tenantry.spec.cluster import ClusterSpec

_VARIANTS_KEPT = 32


class TenantMemo:
    """Remembers rendered tenants, for the commands that read many clusters.

    It knows a tenant by the identity of its spec, which `Fleet` shares among clusters that agree.
    """

    def __init__(self) -> None:
        self._rendered: dict[str, deque[tuple[ClusterSpec, Collection[Kind], TenantRendering]]] = {}
        self._hosting_of = built_once(ClusterSpec.hosting)

    def render(
        self, cluster: ClusterSpec, name: str, catalog: Catalog, cluster_scoped: Collection[Kind]
    ) -> TenantRendering:
        """Returns what `render_tenant` would, from an earlier cluster if its inputs are equal."""
        variants = self._rendered.setdefault(name, deque(maxlen=_VARIANTS_KEPT))
        hosting = self._hosting_of(cluster)
        for earlier, kinds, result in variants:
            is_same = earlier.tenants[name] is cluster.tenants[name] and kinds == cluster_scoped
            if is_same and self._hosting_of(earlier) == hosting:
                if not result.copies:
                    return result
                same_server = earlier.api_server == cluster.api_server
                if same_server and earlier.operators == cluster.operators:
                    return _on_cluster(result, cluster.name)
        result = render_tenant(cluster, name, catalog, cluster_scoped)
        if not any(copy.operator.reads_cluster_name for copy in result.copies):
            variants.appendleft((cluster, cluster_scoped, result))
        return result


def _on_cluster(result: TenantRendering, cluster: str) -> TenantRendering:
    """Returns a tenant's rendering with this cluster's name in the `Site` of each operator."""
    copies = [copy._replace(site=replace(copy.site, cluster=cluster)) for copy in result.copies]
    return replace(result, copies=copies)
