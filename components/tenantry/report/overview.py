"""What the HTML page says about a fleet. Clusters and tenants that are alike are told once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tenantry.checks.isolation.findings import UNDER_AUDIT, Edge, Verdict
from tenantry.objects.cluster import Rendering
from tenantry.objects.namespace import members_of, quota_of
from tenantry.objects.rbac import subjects
from tenantry.objects.shared import crd_source
from tenantry.spec.base import Spec
from tenantry.spec.hosting import HostingSpec
from tenantry.spec.operator import OperatorSpec
from tenantry.spec.tenant import POD_SECURITY_LEVELS, TenantSpec

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Settings = dict[str, str]

PLATFORM = "the platform"
_LONGEST_GAP = 8
_WIDEST_CELL = 1000  # HTML allows no larger colspan.

_NOT_SETTINGS = {"owners", "editors", "viewers", "quota", "manifests", "namespaces", "runs_on"}


class Cell(NamedTuple):
    """One tenant on one cluster."""

    namespaces: tuple[str, ...]
    operators: tuple[str, ...]
    pod_security: str
    """The weakest level of its namespaces."""
    is_audited: bool = False


@dataclass
class ClusterFacts:
    """All that the page needs to know of one cluster."""

    name: str
    context: str
    profiles: Sequence[str]
    objects: int
    cells: dict[str, Cell]
    settings: Settings
    tenant_settings: dict[str, Settings]
    verdict: Verdict


@dataclass
class Column:
    """Clusters with the same profiles, tenants and operators."""

    first: ClusterFacts
    members: list[ClusterFacts] = field(default_factory=list)


class Variation(NamedTuple):
    """A setting that differs, with the clusters that have each value."""

    setting: str
    tenants: Sequence[str]
    values: Mapping[str, Sequence[str]]


def cluster_facts(rendering: Rendering, profiles: Sequence[str], verdict: Verdict) -> ClusterFacts:
    """Sums up one cluster for the page."""
    spec, cells, audited = rendering.spec, {}, set(verdict.audited)
    operators = grouped((copy.site.tenant, copy.operator.operator) for copy in rendering.copies)
    for name, tenant in spec.tenants.items():
        namespaces = tenant.namespace_names(name)
        levels = (tenant.settings_of(namespace).pod_security for namespace in namespaces)
        weakest = max(levels, key=POD_SECURITY_LEVELS.index)
        own = tuple(sorted({*operators.get(name, ())}))
        cells[name] = Cell(tuple(namespaces), own, weakest, name in audited)
    of_tenants = {name: _tenant_settings(tenant) for name, tenant in spec.tenants.items()}
    context = spec.context or str(spec.kubeconfig)
    settings, count = _cluster_settings(rendering), len(rendering.objects)
    return ClusterFacts(spec.name, context, profiles, count, cells, settings, of_tenants, verdict)


def _cluster_settings(rendering: Rendering) -> Settings:
    """A cluster's own settings as text, by their dotted paths."""
    spec = rendering.spec
    settings = {f"addons.{name}": "on" for name in spec.addons}
    by_operator = grouped((copy.operator.operator, copy) for copy in rendering.copies)
    for name, copies in sorted(by_operator.items()):
        source = crd_source(copies[0].site.shared, copies)
        settings[f"operators.{name}.crds"] = source if isinstance(source, str) else "own files"
    _flatten(spec.api_server, "apiServer", settings)
    for name, info in HostingSpec.model_fields.items():
        _flatten(getattr(spec, name), info.alias or name, settings)
    _flatten(spec.platform_admins, "platformAdmins", settings)
    _flatten(spec.decommission, "decommission", settings)
    return settings


def _tenant_settings(tenant: TenantSpec) -> Settings:
    """A tenant's settings as text, by path. A namespace's are listed only where they differ."""
    settings: Settings = {}
    for namespace in ("", *tenant.namespaces):
        spec, found = tenant.settings_of(namespace), {}
        for key, value in quota_of(spec).items():
            found[f"quota.{key}"] = value
        for role, members in members_of(spec).items():
            names = ", ".join(subject["name"] for subject in subjects(members))
            found[role] = f"{names} (as {members.role})" if members.role else names
        own = tenant.namespaces[namespace] if namespace else tenant
        _flatten([body["metadata"]["name"] for body in own.manifests], "manifests", found)
        for name, info in type(own).model_fields.items():
            if name not in _NOT_SETTINGS:
                holder = own if name == "operators" else spec
                _flatten(getattr(holder, name), info.alias or name, found)
        prefix = f"namespaces.{namespace}." if namespace else ""
        settings |= {prefix + k: v for k, v in found.items() if settings.get(k) != v}
    _flatten(list(tenant.namespaces), "namespaces", settings)
    return settings


def _flatten(value: object, path: str, found: Settings) -> None:
    """Adds each value in a spec to `found` as text, under its dotted path."""
    if isinstance(value, Spec):
        if isinstance(value, OperatorSpec):
            found[path] = "on"
        for name, info in type(value).model_fields.items():
            _flatten(getattr(value, name), f"{path}.{info.alias or name}", found)
    elif isinstance(value, dict):
        # An inline manifest may hold anything, and its name is enough here.
        for key, item in value.items() if "apiVersion" not in value else ():
            _flatten(item, f"{path}.{key}", found)
    elif isinstance(value, list | tuple) and any(isinstance(v, Spec | dict) for v in value):
        for index, item in enumerate(value):
            _flatten(item, f"{path}[{index}]", found)
    elif isinstance(value, list | tuple):
        if value:
            found[path] = ", ".join(map(str, value))
    elif value is not None:
        found[path] = str(value).lower() if isinstance(value, bool) else str(value)


def columns(clusters: Iterable[ClusterFacts]) -> list[Column]:
    """Groups clusters with the same profiles and tenants into columns of the page's tenant table.

    Each tenant must also have the same namespaces, operators and Pod Security level on them.
    """
    found: dict[object, Column] = {}
    for cluster in clusters:
        key = (tuple(cluster.profiles), tuple(cluster.cells.items()))
        found.setdefault(key, Column(cluster)).members.append(cluster)
    return list(found.values())


def rows(columns: Sequence[Column]) -> dict[str, list[Cell | int]]:
    """Returns each tenant's row. A number stands for so many columns in which it does not run.

    A long gap is one such number, or a fleet with a cluster for each tenant would have the square.
    """
    found: dict[str, list[Cell | int]] = {}
    cells = ((t, (at, cell)) for at, c in enumerate(columns) for t, cell in c.first.cells.items())
    for tenant, own in sorted(grouped(cells).items()):
        row, filled = found.setdefault(tenant, []), 0
        for position, cell in (*own, (len(columns), None)):
            whole, rest = divmod(position - filled, _WIDEST_CELL)
            row += [_WIDEST_CELL] * whole + ([rest] if rest > _LONGEST_GAP else [1] * rest)
            row += [cell] if cell else []
            filled = position + 1
    return found


def variations(clusters: Sequence[ClusterFacts]) -> list[Variation]:
    """Lists the settings that differ between clusters. Tenants that differ alike share a row."""
    found = [
        Variation(setting, (), values)
        for setting, values in _differing_settings({c.name: c.settings for c in clusters}).items()
    ]
    alike: dict[object, tuple[str, list[str], dict[str, list[str]]]] = {}
    homes = grouped((tenant, cluster) for cluster in clusters for tenant in cluster.cells)
    for tenant in sorted(homes):
        where = {cluster.name: cluster.tenant_settings[tenant] for cluster in homes[tenant]}
        for setting, values in _differing_settings(where).items():
            key = (setting, tuple((value, tuple(names)) for value, names in values.items()))
            alike.setdefault(key, (setting, [], values))[1].append(tenant)
    ordered = sorted(alike.values(), key=lambda row: (-len(row[1]), row[0]))
    return found + [Variation(*row) for row in ordered]


def _differing_settings(by_cluster: Mapping[str, Settings]) -> dict[str, dict[str, list[str]]]:
    """For each setting that is not the same everywhere, the clusters that have each value."""
    found = {}
    for setting in sorted(set[str]().union(*by_cluster.values())):
        if len({settings.get(setting) for settings in by_cluster.values()}) > 1:
            found[setting] = grouped((s.get(setting, ""), c) for c, s in by_cluster.items())
    return found


def tenant_names(clusters: Iterable[ClusterFacts]) -> list[str]:
    return sorted(set[str]().union(*(cluster.cells for cluster in clusters)))


def edges(clusters: Iterable[ClusterFacts]) -> dict[Edge, list[str]]:
    """Each way from one tenant into another, with its clusters. Undeclared ones come first."""
    found = grouped((edge, c.name) for c in clusters for edge in dict.fromkeys(c.verdict.edges))
    return dict(sorted(found.items(), key=lambda e: (e[0].declared, e[0].source, e[0].target)))


def platform_edges(clusters: Iterable[ClusterFacts]) -> dict[Edge, list[str]]:
    """An edge to the platform, with its clusters, for each exception that is not between tenants.

    Tenants whose exceptions give the same reason share one edge.
    """
    tenants: dict[str, dict[str, None]] = {}
    where: dict[str, dict[str, None]] = {}
    for cluster in clusters:
        between = {edge.reason for edge in cluster.verdict.edges}
        for exception in cluster.verdict.exceptions:
            # Privileged pods reach the nodes, whatever else a tenant under audit reaches.
            is_beyond = exception.kind == UNDER_AUDIT or exception.reason not in between
            if exception.tenant and is_beyond:
                tenants.setdefault(exception.reason, {})[exception.tenant] = None
                where.setdefault(exception.reason, {})[cluster.name] = None
    found = {}
    for reason, names in tenants.items():
        source = f"{len(names)} tenants" if len(names) > 1 else next(iter(names))
        found[Edge(source, PLATFORM, "access", True, reason)] = list(where[reason])
    return found


def exceptions(clusters: Iterable[ClusterFacts]) -> dict[str, tuple[set[str], list[str]]]:
    """For each declared exception, the places that declare it and its clusters."""
    found: dict[str, tuple[set[str], list[str]]] = {}
    for cluster in clusters:
        for exception in cluster.verdict.exceptions:
            places, names = found.setdefault(exception.summary.message, (set(), []))
            places.add(str(exception.summary.place or ""))
            if names[-1:] != [cluster.name]:
                names.append(cluster.name)
    return found


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Collects the names that are paired with each key."""
    found: dict[K, list[V]] = {}
    for key, name in pairs:
        found.setdefault(key, []).append(name)
    return found
