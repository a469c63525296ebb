"""Says how each tenant is doing on a cluster. It lists each kind once, and writes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from tenantry.errors import Problem, TenantryError
from tenantry.kube.client import ApiError, Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.readiness import why_unready
from tenantry.live.status.pods import RefusedPods, WaitingPods, Workloads
from tenantry.objects.lenient import text, text_map
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body, Key, KubeObject, namespace_key
from tenantry.objects.tenant import setting_path
from tenantry.pipeline import JudgedCluster
from tenantry.spec.quantity import amount

_LASTING = ("Deployment", "StatefulSet", "DaemonSet")
_KINDS = {
    "v1": ("Pod", "ReplicationController", "ResourceQuota"),
    "apps/v1": (*_LASTING, "ReplicaSet"),
    "batch/v1": ("Job", "CronJob"),
}
_SETTINGS = ("podSecurity", "quota", "limitRange", "limits")


class ControllerStatus(NamedTuple):
    """One workload of one of a tenant's operators."""

    key: Key
    operator: str
    fault: str
    """Why it is not ready. Empty if it is."""


class QuotaUse(NamedTuple):
    """One entry of a ResourceQuota."""

    quota: Key
    resource: str
    used: str
    hard: str

    @property
    def share(self) -> Fraction:
        """How much of it is used. An entry of 0 that nothing uses forbids, and is not full."""
        try:
            used, hard = amount(self.used), amount(self.hard)
        except ValueError:
            return Fraction(0)
        return used / hard if hard else Fraction(bool(used))


@dataclass
class TenantStatus:
    """How one tenant is doing on one cluster."""

    name: str
    is_in_files: bool
    namespaces: dict[str, str] = field(default_factory=dict)
    """Each one's state: `deployed`, `missing`, `unmanaged` or `terminating`."""
    controllers: list[ControllerStatus] = field(default_factory=list)
    pods: int = 0
    """How many pods it has, less those that have ended."""
    ready_pods: int = 0
    refused: list[RefusedPods] = field(default_factory=list)
    waiting: list[WaitingPods] = field(default_factory=list)
    quota: list[QuotaUse] = field(default_factory=list)

    @property
    def is_deployed(self) -> bool:
        return not {"deployed", "terminating"}.isdisjoint(self.namespaces.values())

    @property
    def ok(self) -> bool:
        """Whether all of it is deployed, and nothing is amiss but pods that are still starting."""
        return (
            set(self.namespaces.values()) == {"deployed"}
            and not any(controller.fault for controller in self.controllers)
            and not self.refused
            and all(each.is_starting for each in self.waiting)
        )


@dataclass
class ClusterStatus:
    """How the tenants of one cluster are doing, or why that could not be found out."""

    name: str
    tenants: list[TenantStatus] = field(default_factory=list)
    error: TenantryError | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.error is None and all(tenant.ok for tenant in self.tenants)


def read_status(
    cluster: JudgedCluster, client: Client, wanted: Collection[str] = ()
) -> ClusterStatus:
    """Reads the status of the `wanted` tenants or, if there are none, of all.

    For one tenant it reads only that one's namespaces, which takes no more than a viewer's rights.
    """
    status, spec = ClusterStatus(cluster.name), cluster.spec
    tenants = {
        name: TenantStatus(name, True, dict.fromkeys(tenant.namespace_names(name), "missing"))
        for name, tenant in spec.tenants.items()
        if not wanted or name in wanted
    }
    only = (
        [name for each in tenants.values() for name in each.namespaces]
        if len(wanted) == 1
        else None
    )
    snapshot, events = _read(client, only, status.warnings)
    in_namespace: dict[str, list[LiveObject]] = defaultdict(list)
    claimed = {name for each in tenants.values() for name in each.namespaces}
    for live in snapshot:
        in_namespace[live.key.namespace].append(live)
        is_others = live.key.kind == "Namespace" and live.key.name not in claimed
        if is_others and live.tenant and (not wanted or live.tenant in wanted):
            tenant = tenants.setdefault(live.tenant, TenantStatus(live.tenant, False))
            tenant.namespaces[live.key.name] = "missing"
    declared: dict[str, list[KubeObject]] = defaultdict(list)
    for obj in cluster.rendering.objects:
        declared[obj.key.namespace].append(obj)
    for tenant in tenants.values():
        for name in tenant.namespaces:
            tenant.namespaces[name] = state = _state(snapshot.get(namespace_key(name)), tenant.name)
            if state in ("deployed", "terminating"):
                tenant.controllers += _controllers(declared[name], in_namespace[name])
                _add_pods(tenant, Workloads(in_namespace[name], events[name]), cluster)
                tenant.quota += _quota_use(in_namespace[name])
    status.tenants = sorted(tenants.values(), key=lambda tenant: tenant.name)
    return status


def _read(
    client: Client, only: Sequence[str] | None, warnings: list[str]
) -> tuple[Snapshot, dict[str, list[Body]]]:
    """Reads the objects and the warning events, of the cluster or of `only` some namespaces."""
    snapshot, events = Snapshot(client), defaultdict(list)
    core = client.resources("v1")
    if only is None:
        snapshot.read([core["Namespace"]])
    else:
        bodies = ({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in only)
        snapshot.read_each(map(KubeObject, bodies))
    resources = [
        client.resources(version).get(kind) for version, kinds in _KINDS.items() for kind in kinds
    ]
    for namespace in [""] if only is None else only:
        snapshot.read(resources, namespace=namespace, whole=True)
        try:
            for event in client.list(core["Event"].path(namespace), fields="type=Warning"):
                events[text(event, "metadata", "namespace")].append(event)
        except ApiError as error:
            warnings.append(f"some reasons are left out, as the events could not be read: {error}")
    return snapshot, events


def _state(namespace: LiveObject | None, tenant: str) -> str:
    if namespace is None:
        return "missing"
    if namespace.tenant != tenant:
        return "unmanaged"
    return "terminating" if namespace.terminating else "deployed"


def _controllers(
    declared: Sequence[KubeObject], found: Sequence[LiveObject]
) -> Iterator[ControllerStatus]:
    """Yields the operators' workloads that a namespace should have, and any more that it has."""
    live = {each.key: each for each in found}
    for key, obj in (live | {each.key: each for each in declared}).items():
        if obj.operator and key.group == "apps" and key.kind in _LASTING:
            unready = why_unready(live[key].body) if key in live else None
            fault = "it is not deployed" if key not in live else unready.reason if unready else ""
            yield ControllerStatus(key, obj.operator, fault)


def _add_pods(tenant: TenantStatus, workloads: Workloads, cluster: JudgedCluster) -> None:
    """Adds one namespace's pods, and to each refusal the line of the setting that is behind it."""
    tenant.pods += len(workloads.pods)
    tenant.ready_pods += sum(map(workloads.is_ready, workloads.pods))
    tenant.waiting += workloads.waiting()
    spec = cluster.spec.tenants.get(tenant.name)
    for refused in workloads.refused():
        if spec and refused.cause in _SETTINGS:
            path = setting_path(tenant.name, spec, refused.workload.namespace, (refused.cause,))
            refused = refused._replace(setting=cluster.locate([Problem(refused.cause, path)])[0])
        tenant.refused.append(refused)


def _quota_use(objects: Sequence[LiveObject]) -> Iterator[QuotaUse]:
    for quota in (each for each in objects if each.key.kind == "ResourceQuota"):
        used = text_map(quota.body, "status", "used")
        for resource, hard in sorted(text_map(quota.body, "spec", "hard").items()):
            yield QuotaUse(quota.key, resource, used.get(resource, "0"), hard)
