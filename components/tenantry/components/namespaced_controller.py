"""The NamespacedController component. It creates one copy of an operator."""

from collections.abc import Mapping

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.component import Component, after_creating
from tenantry.components.support.registrar import Registrar
from tenantry.spec.cluster import ControllerSpec
from tenantry.spec.network import ApiServer


class NamespacedController(Component):
    """An operator's workloads, accounts, bindings and configuration, in one namespace."""

    def __init__(
        self,
        name: str,
        args: ControllerSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        api_server: ApiServer | None = None,
        urn_prefix: str = "",
        _registrar: Registrar | None = None,
    ) -> None:
        """Checks the controller's objects, and then creates them in a namespace that exists.

        :param name: The component's name.
        :param args: The namespace, the operator with its settings, and who may use it.
        :param opts: Pulumi's options. They must give a Kubernetes provider.
        :param api_server: Where controllers reach the API server. Default: ask the cluster.
        :param urn_prefix: Goes before each resource's name. Give each cluster of a program its own.
        :param _registrar: Passed by a parent component that has checked these objects already.
        """
        super().__init__(urns.CONTROLLER, name, opts, urn_prefix)
        args = args if _registrar else self._resolved(ControllerSpec, args)
        namespace, key = args.namespace, args.operator.operator
        tenant = {
            "namespaces": {namespace: {}},
            "operators": {key: args.operator},
            **{role: getattr(args, role) for role in ("owners", "editors", "viewers")},
        }
        with _registrar or self._check_tenant(
            args.tenant or namespace, tenant, api_server, urn_prefix, controllers_only=True
        ) as registrar:
            self._ended = registrar.ended
            self._copy = registrar.copies_in(namespace)[key]
            self._create_objects(registrar, registrar.objects_in(namespace, key))
            if not _registrar:
                registrar.guard_controller(f"{namespace}/{key}", self._objects)
        self._finish({"namespace": namespace, "outputs": dict(self.outputs)})

    @property
    def namespace(self) -> pulumi.Output[str]:
        """Its namespace's name. A resource that takes it as an input waits for the controller."""
        created = after_creating(self._objects, self._copy.site.namespace)
        return self._ended.apply(lambda _: created)

    @property
    def outputs(self) -> Mapping[str, str]:
        """What users need to reach it, such as an address, by the operator's own names."""
        return self._copy.operator.outputs(self._copy.site)
