"""The Cluster component. It creates a provider, a SharedCrds, a Tenant each, and the add-ons."""

from collections.abc import Collection, Mapping
from functools import partial

import pulumi

from tenantry.components.shared_crds import SharedCrds
from tenantry.components.support import urns
from tenantry.components.support.checks import Checked, Checks
from tenantry.components.support.component import Component
from tenantry.components.support.declared import this_run
from tenantry.components.support.engine import is_mocked
from tenantry.components.support.locks import with_locked_values
from tenantry.components.support.messages import without_traceback
from tenantry.components.support.platform import require_platform
from tenantry.components.support.provider import (
    Connection,
    connection_for_provider,
    connection_for_spec,
    own_provider,
    require_same_cluster,
)
from tenantry.components.support.recorder import Recorder
from tenantry.components.support.registrar import Registrar
from tenantry.components.tenant import Tenant
from tenantry.objects.selection import Selection, check_scope, scoped
from tenantry.pipeline import JudgedCluster
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.names import SHARED


class Cluster(Component):
    """The shared half, the add-ons and the tenants of one cluster, proven isolated together."""

    tenants: Mapping[str, Tenant]
    """The tenants in its scope, by name."""
    shared: SharedCrds | None
    """The shared half, unless the scope leaves it out."""
    provider: pulumi.ProviderResource | None
    """The Kubernetes provider of its objects."""
    cluster_id: str | None
    """The UID of its kube-system namespace. None in a preview of a cluster yet to be created."""

    def __init__(
        self,
        name: str,
        args: ClusterSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        scope: Collection[str] | None = None,
        platform: str | None = None,
        urn_prefix: str = "",
        _judged: JudgedCluster | None = None,
        _selection: Selection | None = None,
        _recorder: Recorder | None = None,
    ) -> None:
        """Checks the cluster's objects, and then creates them.

        :param name: The component's name, and the cluster's unless `args` gives one.
        :param args: The cluster's tenants, add-ons and settings.
        :param opts: Pulumi's options. They must give a Kubernetes provider, unless `args` has a
            `context` or a `kubeconfig`.
        :param scope: The tenants to deploy, and `shared` for all that is no tenant's. Default: all.
        :param platform: The stack that deploys the shared half, where another one does.
        :param urn_prefix: Goes before each resource's name. Give each cluster of a program its own.
        :param _judged: Passed by `deploy_stack`, which has read `args` from files.
        :param _selection: Passed with it: the part of the cluster that `scope` stands for.
        :param _recorder: Passed with it under `tenantry up`, which may have it leave tenants out.
        """
        super().__init__(urns.CLUSTER, name, opts, urn_prefix)
        args = self._resolved(ClusterSpec, args)
        scope = [scope] if isinstance(scope, str) else scope
        with without_traceback():
            if not _judged:  # A fleet's scope may name tenants that do not run on this cluster.
                check_scope(scope or (), args.tenants)
            spec = args.model_copy(update={"name": args.name or name})
            if not (_judged or scope is None or SHARED in scope):
                connect = partial(self._connection, spec, self._passed_provider())
                spec = with_locked_values(spec, this_run().declared[urn_prefix], self, connect)
            cluster = _judged or self._rendered(spec, download=scope is None or SHARED in scope)
            selection = _selection or scoped(cluster.rendering, scope)
            # A team stack's preview then relies on what the cluster's own is yet to deploy.
            self._has_dependencies |= selection.is_with_others and not selection.shared
            self._notices.cluster = _judged.name if _judged else None
            checks = Checks(
                cluster,
                selection,
                urn_prefix,
                self._resolution,
                self._notices,
                whole_stack=True,
                whole_tenants=True,
            )
            checks.prove()
            passed = self._passed_provider()
            checked = self._preflight(checks, lambda: self._connection(spec, passed))
            self.cluster_id = checked.preflight.identity.uid if checked.preflight else None
            if platform and not is_mocked():
                require_platform(platform, self.cluster_id, urn_prefix)
        self._create(checked, spec, scope is None, _recorder)

    def _create(
        self, checked: Checked, spec: ClusterSpec, whole_cluster: bool, recorder: Recorder | None
    ) -> None:
        """Creates what has passed the checks.

        No check belongs here, since `tenantry up` leaves this out when it has nothing to do.
        """
        selection, urn_prefix = checked.selection, checked.urn_prefix
        only = recorder.tenants_to_declare(checked, self) if recorder else None
        # Made after the checks, so that the state never holds the address of a wrong cluster.
        if spec.context or spec.kubeconfig:
            self.provider = own_provider(f"{urn_prefix}kubernetes", spec, self)
        else:
            self.provider = self._passed_provider()
        child = pulumi.ResourceOptions(parent=self)
        with Registrar(self, checked, self.provider, only) as registrar:
            self.shared = None
            if selection.shared:
                self.shared = SharedCrds(urn_prefix + SHARED, spec, child, _registrar=registrar)
            self.tenants = {
                tenant: Tenant(
                    tenant, spec.tenants[tenant], child, urn_prefix=urn_prefix, _registrar=registrar
                )
                for tenant in registrar.tenants
                if only is None or tenant in only
            }
            self._create_objects(registrar, registrar.addon_objects)
            self._include(*filter(None, [self.shared]), *self.tenants.values())
            if self.shared:
                registrar.guard_shared_half(self.shared, whole_cluster)
        self._namespaces = {
            n: sorted(spec.tenants[n].namespace_names(n)) for n in registrar.tenants
        }
        self._copies_in = registrar.copies_in
        record = recorder.outputs(checked, registrar.is_done) if recorder else {}
        self._finish({"clusterId": self.cluster_id, "tenants": self._namespaces, **record})

    def _connection(
        self, spec: ClusterSpec, passed: pulumi.ProviderResource | None
    ) -> Connection | None:
        """The way to the cluster that the spec names, or else to that of the passed provider."""
        if not (spec.context or spec.kubeconfig):
            return connection_for_provider(passed)
        own = connection_for_spec(spec, self)
        if passed:
            require_same_cluster(spec, own, connection_for_provider(passed))
        return own
