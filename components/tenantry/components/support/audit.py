"""Finds out whether the namespace of a controller that is used alone is under audit."""

from collections.abc import Callable
from contextlib import suppress

import pulumi

from tenantry.components.support.declared import Declared
from tenantry.components.support.engine import is_mocked, wait_for
from tenantry.components.support.provider import Connection
from tenantry.kube.client import ApiError
from tenantry.kube.snapshot import Snapshot
from tenantry.objects.audit import is_audited
from tenantry.objects.model import AUDIT, kube_object
from tenantry.spec.cluster import ClusterSpec


def with_their_enforcement(
    spec: ClusterSpec,
    declared: Declared,
    component: pulumi.Resource,
    connect: Callable[[], Connection | None],
) -> ClusterSpec:
    """Puts a controller's tenant under audit if an earlier component or the cluster has it so.

    No policy allows DNS there, so the controller's own would leave it only the API server.
    """
    ((name, tenant),) = spec.tenants.items()
    wanted = kube_object("v1", "Namespace", tenant.namespace_names(name)[0])
    namespace = declared.objects.get(wanted.key)
    if namespace is None and not is_mocked():
        wait_for(component.urn, component)
        if connection := connect():
            found = Snapshot(connection.client())
            with suppress(ApiError):  # Preflight reports a lack of rights.
                found.read_each([wanted])
            namespace = found.get(wanted.key)
    if namespace is None or not is_audited(namespace):
        return spec
    tenants = {name: tenant.model_copy(update={"enforcement": AUDIT})}
    return spec.model_copy(update={"tenants": tenants})
