"""The base class of the components."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import pulumi

from tenantry.components.support.audit import with_their_enforcement
from tenantry.components.support.checks import Checked, Checks
from tenantry.components.support.declared import note_component, this_run
from tenantry.components.support.engine import (
    find_out_if_mocked,
    is_mocked,
    is_run_by_cli,
    wait_for,
)
from tenantry.components.support.locks import with_locked_values
from tenantry.components.support.messages import without_traceback
from tenantry.components.support.notices import Notices
from tenantry.components.support.object_resource import ObjectResource
from tenantry.components.support.provider import Connection, connection_for_provider
from tenantry.components.support.registrar import Registrar
from tenantry.components.support.resolution import Resolution
from tenantry.components.support.stored import NOTICES
from tenantry.errors import BadInput
from tenantry.objects.model import KubeObject
from tenantry.objects.selection import Selection
from tenantry.pipeline import JudgedCluster, from_spec
from tenantry.spec.base import Spec
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.network import ApiServer

S = TypeVar("S", bound=Spec)
T = TypeVar("T")


class Component(pulumi.ComponentResource):
    """A component whose Kubernetes objects are checked before any of them is created.

    The topmost component checks all that is below it, and hands its children a `Registrar`.
    """

    def __init__(
        self, type_token: str, name: str, opts: pulumi.ResourceOptions | None, urn_prefix: str = ""
    ) -> None:
        """Registers the component, with `urn_prefix` before its name."""
        if urn_prefix and _takes_over_unprefixed(type_token, name):
            former = pulumi.ResourceOptions(aliases=[pulumi.Alias(name=name)])
            opts = pulumi.ResourceOptions.merge(opts, former)
        if opts and (opts.transforms or opts.transformations):
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(transforms=[_restore]))
        super().__init__(type_token, urn_prefix + name, None, opts)
        find_out_if_mocked(self)
        note_component(type_token, urn_prefix + name)
        self._objects: list[ObjectResource] = []
        self._resolution = Resolution(self)
        self._notices = Notices(urn_prefix + name)
        self._has_dependencies = opts is not None and opts.depends_on not in (None, [])

    @property
    def resources(self) -> Mapping[str, ObjectResource]:
        """Every object below this component, by kind and name: `ConfigMap shop/settings`."""
        return {str(each.obj.key): each for each in self._objects}

    def _finish(self, outputs: Mapping[str, Any]) -> None:
        """Registers the outputs, and with them the digests of the notices that it has had."""
        digests = {NOTICES: self._notices.output} if self._notices.output else {}
        self.register_outputs({**outputs, **digests})

    def _resolved(self, model: type[S], args: Any) -> S:
        """Waits for the Inputs among some arguments, and returns those as a spec of plain data."""
        with without_traceback():
            return self._resolution.resolve(model, args)

    def _rendered(
        self, spec: ClusterSpec, download: bool = False, also_shared: Iterable[str] = ()
    ) -> JudgedCluster:
        """Renders a spec. Under mocks nothing is downloaded, and stand-ins may cause faults."""
        return from_spec(
            spec,
            download=download and not is_mocked(),
            also_shared=also_shared,
            despite_faults=bool(self._resolution.unknown),
        )

    def _preflight(self, checks: Checks, connect: Callable[[], Connection | None]) -> Checked:
        """Runs the checks that read the cluster, once all that the component depends on exists."""
        if is_mocked():
            return checks.offline()
        wait_for(self.urn, self)
        has_dependencies = self._has_dependencies or bool(self._resolution.outputs)
        return checks.preflight(connect(), self, has_dependencies)

    def _create_objects(self, registrar: Registrar, objects: Iterable[KubeObject]) -> None:
        """Creates a resource for each object, as a child of this component."""
        self._objects += [registrar.create(obj, self) for obj in objects]

    def _include(self, *children: "Component") -> None:
        """Counts the children's objects among this component's `resources`."""
        self._objects += [each for child in children for each in child._objects]

    def _passed_provider(self) -> pulumi.ProviderResource | None:
        """The Kubernetes provider that the component's options, or its parent's, give it."""
        return self.get_provider("kubernetes:core/v1:Namespace")

    def _check(
        self,
        cluster: JudgedCluster,
        selection: Selection,
        urn_prefix: str,
        whole_tenants: bool = False,
    ) -> Registrar:
        """Checks a selection against the passed provider's cluster, and returns its registrar."""
        provider = self._passed_provider()
        checks = Checks(
            cluster,
            selection,
            urn_prefix,
            self._resolution,
            self._notices,
            whole_tenants=whole_tenants,
        )
        checks.prove()
        return Registrar(
            self, self._preflight(checks, lambda: connection_for_provider(provider)), provider
        )

    def _check_tenant(
        self,
        name: str,
        tenant: Any,
        api_server: ApiServer | None,
        urn_prefix: str,
        *,
        whole_tenants: bool = False,
        controllers_only: bool = False,
    ) -> Registrar:
        """Renders and checks a tenant, as the only one of a cluster whose shared half exists."""
        cluster_name = urn_prefix + pulumi.get_stack()
        server = None if api_server is None else self._resolved(ApiServer, api_server)
        data = {"name": cluster_name, "tenants": {name: tenant}, "apiServer": server}
        with without_traceback():
            spec, declared = self._resolved(ClusterSpec, data), this_run().declared[urn_prefix]
            connect = partial(connection_for_provider, self._passed_provider())
            spec = with_locked_values(spec, declared, self, connect, controllers_only)
            if controllers_only:
                spec = with_their_enforcement(spec, declared, self, connect)
            cluster = self._rendered(spec)
            selection = Selection(cluster.rendering, False, {name}, controllers_only)
            for operator, site, _ in selection.copies if controllers_only else ():
                if operator.namespace_labels(site):
                    raise BadInput(
                        f"{operator.operator} must label its namespace; use TenantNamespace for it"
                    )
            return self._check(cluster, selection, urn_prefix, whole_tenants)


def _restore(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
    """Follows a component's own transforms, which may have dropped its objects' options."""
    return this_run().hooks.transforms.restore(args)


def _takes_over_unprefixed(type_token: str, name: str) -> bool:
    """Whether the state has a component under this name with no prefix, that no other has taken.

    Release 0.1.0 left the prefix out of some components' own names.
    """
    run = this_run()
    if (type_token, name) in run.renamed:
        return False
    run.renamed.add((type_token, name))
    if not is_run_by_cli():
        return True  # It may be mocked, and have no state to ask. An idle alias does no harm.
    return any(urn.endswith(f"{type_token}::{name}") for urn in run.state.outputs)


def after_creating(resources: Iterable[pulumi.Resource], value: T) -> pulumi.Output[T]:
    """An Output of `value` that depends on the resources, and is known in a preview."""
    return pulumi.Output.all(*(each.urn for each in resources)).apply(lambda _: value)
