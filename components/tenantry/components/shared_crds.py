"""The SharedCrds component. It creates the CRDs, the ClusterRoles and the admission policies."""

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.component import Component, after_creating
from tenantry.components.support.messages import without_traceback
from tenantry.components.support.registrar import Registrar
from tenantry.objects.kinds import is_crd
from tenantry.objects.selection import Selection
from tenantry.spec.cluster import ClusterSpec, SharedSpec


class SharedCrds(Component):
    """The shared half: what a cluster has once, for all of its tenants."""

    def __init__(
        self,
        name: str,
        args: SharedSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        urn_prefix: str = "",
        _registrar: Registrar | None = None,
    ) -> None:
        """Checks the shared half, and then creates it.

        :param name: The component's name.
        :param args: The operators whose shared half is wanted, and who the platform's admins are.
        :param opts: Pulumi's options. They must give a Kubernetes provider.
        :param urn_prefix: Goes before each resource's name. Give each cluster of a program its own.
        :param _registrar: Passed by a parent component that has checked these objects already.
        """
        super().__init__(urns.SHARED_CRDS, name, opts, urn_prefix)
        args = args if _registrar else self._resolved(SharedSpec, args)
        with _registrar or self._check_alone(args, urn_prefix) as registrar:
            self._create_objects(registrar, registrar.shared_objects)
            # A Cluster adds the guard itself, as there it covers the add-ons too.
            if not _registrar:
                registrar.guard_shared_half(self, whole_cluster=False)
        self._finish({"crds": [e.obj.key.name for e in self._objects if is_crd(e.obj.key)]})

    @property
    def crds(self) -> pulumi.Output[list[str]]:
        """The CRDs' names. A resource that takes them as an input waits for the CRDs."""
        crds = [each for each in self._objects if is_crd(each.obj.key)]
        return after_creating(crds, [each.obj.key.name for each in crds])

    def _check_alone(self, args: SharedSpec, urn_prefix: str) -> Registrar:
        """Renders and checks the shared half, for a component that has no Cluster above it."""
        spec = ClusterSpec(**{field: getattr(args, field) for field in SharedSpec.model_fields})
        with without_traceback():
            cluster = self._rendered(spec, download=True, also_shared=args.operators)
            return self._check(cluster, Selection(cluster.rendering, True, ()), urn_prefix)
