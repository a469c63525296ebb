"""The Tenant component. It creates a TenantNamespace for each of a team's namespaces."""

from collections.abc import Mapping

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.component import Component
from tenantry.components.support.registrar import Registrar
from tenantry.components.tenant_namespace import TenantNamespace
from tenantry.spec.network import ApiServer
from tenantry.spec.tenant import TenantSpec


class Tenant(Component):
    """A team's namespaces, with all that is in them."""

    namespaces: Mapping[str, TenantNamespace]
    """The tenant's namespaces, by name."""

    def __init__(
        self,
        name: str,
        args: TenantSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        api_server: ApiServer | None = None,
        urn_prefix: str = "",
        _registrar: Registrar | None = None,
    ) -> None:
        """Checks the tenant's objects, and then creates them.

        :param name: The tenant's name.
        :param args: Its namespaces, members, quota and operators.
        :param opts: Pulumi's options. They must give a Kubernetes provider.
        :param api_server: Where controllers reach the API server. Default: ask the cluster.
        :param urn_prefix: Goes before each resource's name. Give each cluster of a program its own.
        :param _registrar: Passed by a parent component that has checked these objects already.
        """
        super().__init__(urns.TENANT, urn_prefix + name, opts)
        args = args if _registrar else self._resolved(TenantSpec, args)
        with _registrar or self._check_tenant(
            name, args, api_server, urn_prefix, whole_tenants=True
        ) as registrar:
            spec = registrar.spec.tenants[name]
            self.namespaces = {
                namespace: TenantNamespace(
                    namespace,
                    spec.namespaces.get(namespace, spec),
                    pulumi.ResourceOptions(parent=self),
                    urn_prefix=urn_prefix,
                    _registrar=registrar,
                )
                for namespace in sorted(spec.namespace_names(name))
            }
            self._include(*self.namespaces.values())
        self._finish({"namespaces": list(self.namespaces)})
