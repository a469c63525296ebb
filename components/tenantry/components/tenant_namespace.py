"""The TenantNamespace component. It creates a namespace, its contents, and their guard."""

from collections.abc import Mapping

import pulumi

from tenantry.components.namespaced_controller import NamespacedController
from tenantry.components.support import urns
from tenantry.components.support.component import Component, after_creating
from tenantry.components.support.registrar import Registrar
from tenantry.objects.kinds import is_custom, is_workload
from tenantry.objects.model import KubeObject
from tenantry.spec.cluster import ControllerSpec
from tenantry.spec.network import ApiServer
from tenantry.spec.tenant import NamespaceSpec


class TenantNamespace(Component):
    """A namespace with its quota, policies and members, and the controllers that run in it."""

    controllers: Mapping[str, NamespacedController]
    """The namespace's controllers, by their operator's key."""

    def __init__(
        self,
        name: str,
        args: NamespaceSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        tenant: str | None = None,
        api_server: ApiServer | None = None,
        urn_prefix: str = "",
        _registrar: Registrar | None = None,
    ) -> None:
        """Checks the namespace's objects, and then creates them.

        :param name: The namespace's name.
        :param args: Its members, quota, operators and manifests.
        :param opts: Pulumi's options. They must give a Kubernetes provider.
        :param tenant: The tenant that it belongs to. Default: one named as the namespace.
        :param api_server: Where controllers reach the API server. Default: ask the cluster.
        :param urn_prefix: Goes before each resource's name. Give each cluster of a program its own.
        :param _registrar: Passed by a parent component that has checked these objects already.
        """
        super().__init__(urns.NAMESPACE, urn_prefix + name, opts)
        self._namespace = name
        args = args if _registrar else self._resolved(NamespaceSpec, args)
        with _registrar or self._check_tenant(
            tenant or name, {"namespaces": {name: args}}, api_server, urn_prefix
        ) as registrar:
            self._create_objects(registrar, registrar.objects_in(name))
            self.controllers = {
                key: NamespacedController(
                    f"{urn_prefix}{name}/{key}",
                    ControllerSpec(namespace=name, operator=copy.operator),
                    pulumi.ResourceOptions(parent=self),
                    _registrar=registrar,
                )
                for key, copy in registrar.copies_in(name).items()
            }
            self._include(*self.controllers.values())
            registrar.guard_namespace(self, name, self._objects)
        self._finish({"name": name, "controllers": list(self.controllers)})

    @property
    def name(self) -> pulumi.Output[str]:
        """The namespace's name. A resource that takes it waits for the quota and the policies."""
        foundation = [each for each in self._objects if _is_foundation(each.obj)]
        return after_creating(foundation, self._namespace)


def _is_foundation(obj: KubeObject) -> bool:
    """Whether the object must exist before the namespace is ready for a team's workloads."""
    return not (obj.operator or obj.editable or is_workload(obj.key) or is_custom(obj.key))
