"""The Manifests component. It creates an app team's objects, and their guard."""

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.app_checks import OBJECTS, AppChecks
from tenantry.components.support.component import Component, after_creating
from tenantry.components.support.engine import is_mocked
from tenantry.components.support.messages import without_traceback
from tenantry.components.support.provider import connection_for_provider
from tenantry.components.support.registrar import Registrar
from tenantry.spec.app import ManifestsSpec
from tenantry.spec.unresolved import is_input


class Manifests(Component):
    """Objects in a namespace that the platform made, deployed with only an owner's rights."""

    def __init__(
        self,
        name: str,
        args: ManifestsSpec,
        opts: pulumi.ResourceOptions | None = None,
        *,
        urn_prefix: str = "",
    ) -> None:
        """Checks the objects, and then creates them.

        :param name: The component's name, which no other `Manifests` of the program has.
        :param args: The namespace and the objects.
        :param opts: Pulumi's options. They must give a Kubernetes provider.
        :param urn_prefix: Goes before each resource's name. Give each cluster of a program its own.
        """
        super().__init__(urns.MANIFESTS, urn_prefix + name, opts)
        may_be_made = self._has_dependencies or is_input(getattr(args, "namespace", None))
        spec, provider = self._resolved(ManifestsSpec, args), self._passed_provider()
        self._namespace = spec.namespace
        with without_traceback():
            checks = AppChecks(self, spec, urn_prefix, self._resolution, self._notices, may_be_made)
            if is_mocked():
                checked = checks.offline()
            else:
                checked = checks.online(connection_for_provider(provider))
        with Registrar(self, checked, provider) as registrar:
            self._create_objects(registrar, registrar.objects_in(spec.namespace))
            registrar.guard_app(self, name, f"manifests/{spec.namespace}/{name}", self._objects)
        paths = [each.obj.key.path for each in self._objects]
        self._finish({"namespace": spec.namespace, OBJECTS: paths, "urnPrefix": urn_prefix})

    @property
    def namespace(self) -> pulumi.Output[str]:
        """The namespace's name. A resource that takes it waits for all the objects."""
        return after_creating(self._objects, self._namespace)
