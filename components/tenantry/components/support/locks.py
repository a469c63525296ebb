"""Finds the platform's rules before a component is rendered, so that it can inherit them."""

import weakref
from collections.abc import Callable

import pulumi

from tenantry.checks.inheritance import inheriting
from tenantry.components.support.declared import Declared, Run, this_run
from tenantry.components.support.engine import is_mocked, wait_for
from tenantry.components.support.provider import Connection
from tenantry.kube.snapshot import Snapshot
from tenantry.objects.model import KubeObject
from tenantry.objects.published import RULES_HOLDER, rules_on, with_hosting_of
from tenantry.spec.cluster import ClusterSpec

_holders: weakref.WeakKeyDictionary[Run, dict[Connection, KubeObject | None]] = (
    weakref.WeakKeyDictionary()
)


def with_locked_values(
    spec: ClusterSpec,
    declared: Declared,
    component: pulumi.Resource,
    connect: Callable[[], Connection | None],
    controllers_only: bool = False,
) -> ClusterSpec:
    """Gives a spec's tenants the values that they leave out, where a lock or a ceiling has one.

    The rules are those that an earlier component publishes, or else the cluster's, if it is known.
    The spec also gets what they say of the cluster's distribution, DNS and network.
    """
    holder = declared.objects.get(RULES_HOLDER)
    if holder is None and not is_mocked():
        wait_for(component.urn, component)
        connection = connect()
        holder = _read_holder(connection) if connection else None
    return inheriting(with_hosting_of(holder, spec), rules_on(holder), controllers_only)


def _read_holder(connection: Connection) -> KubeObject | None:
    """Reads the object that has the locks, once in a run. Preflight reports a lack of rights."""
    known = _holders.setdefault(this_run(), {})
    if connection not in known:
        snapshot = Snapshot(connection.client())
        snapshot.read([snapshot.client.find_resource(*RULES_HOLDER[:2])], optional=True)
        known[connection] = snapshot.get(RULES_HOLDER)
    return known[connection]
