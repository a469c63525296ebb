"""Reads what the impact check needs from a cluster, with one list of each kind."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from tenantry.checks.impact import Breakage, find_breaks
from tenantry.checks.impact.admission import LIMITED_KINDS, PRIORITY_CLASS
from tenantry.checks.impact.calls import CALLING_KINDS
from tenantry.checks.impact.closures import BINDINGS
from tenantry.checks.impact.model import NAMESPACE, SERVICE, Transition
from tenantry.checks.impact.resources import LIMIT_RANGE, QUOTA
from tenantry.checks.isolation.network import POLICY
from tenantry.errors import Refusal
from tenantry.kube.client import ApiError, ApiResource, Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.api_server import read_servers
from tenantry.objects.audit import is_audited
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import Kind
from tenantry.objects.model import APP, Key, KubeObject, namespace_key
from tenantry.objects.namespace import quota_of
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.network import ApiServer
from tenantry.spec.shapes import POD_TEMPLATE_PATHS
from tenantry.text import some

_NEEDED = (NAMESPACE, *POD_TEMPLATE_PATHS, SERVICE, POLICY, LIMIT_RANGE, QUOTA)
_WANTED = (*LIMITED_KINDS, *CALLING_KINDS, *BINDINGS, PRIORITY_CLASS)
_COUNTED = re.compile(r"count/([^.]+)\.?(.*)|([a-z]+)")


@dataclass
class ClusterContents:
    """The objects of a cluster that show what would break in some of its namespaces."""

    spec: ClusterSpec
    snapshot: Snapshot
    plurals: dict[Kind, str] = field(default_factory=dict)
    api_servers: list[ApiServer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What could not be read, and so was not judged."""

    def breakage(
        self, namespaces: Collection[str], declared: Iterable[KubeObject], leaving: Collection[Key]
    ) -> Breakage:
        """Finds what breaks if a deploy applies the `declared` objects, and deletes others."""
        transition = Transition(self.spec, self.snapshot, declared, leaving)
        return find_breaks(transition, namespaces, self.plurals, self.api_servers)


@dataclass(frozen=True)
class ImpactReport:
    """What would break in a whole cluster, once every namespace is enforced."""

    breakage: Breakage
    namespaces: Collection[str]
    """The tenants' namespaces that exist."""
    audited: Collection[str]
    """Those of them that the files put under audit."""
    warnings: Collection[str]


def read_contents(
    client: Client, spec: ClusterSpec, namespaces: Collection[str]
) -> ClusterContents:
    """Lists the kinds that matter to these namespaces, or raises ApiError if pods stay unknown.

    Callers may be anywhere, so it lists across the cluster. Only what it may not list there is
    listed in each namespace. Of kinds that a quota only counts, such as Secrets, it reads metadata.
    """
    contents = ClusterContents(spec, Snapshot(client))
    snapshot, whole = contents.snapshot, list(_served(client, (*_NEEDED, *_WANTED)))
    counted = [each for each in _counted(client, spec, namespaces) if each not in whole]
    contents.plurals = {each.group_kind: each.plural for each in (*whole, *counted)}
    snapshot.read(whole, whole=True, optional=True)
    snapshot.read(counted, optional=True)
    unlisted, snapshot.unlisted = snapshot.unlisted, []
    needed = [each for each in unlisted if each.group_kind in _NEEDED]
    for namespace in namespaces if unlisted else ():
        snapshot.read(needed, namespace=namespace, whole=True)
        for kinds in (whole, counted):
            rest = [r for r in kinds if r in unlisted and r.namespaced and r not in needed]
            snapshot.read(rest, namespace=namespace, whole=kinds is whole, optional=True)
    groups = {group for group, _ in _WANTED}
    down = [version for version in client.undiscovered if version.partition("/")[0] in groups]
    if names := sorted({*(each.kind for each in unlisted), *down}):
        contents.warnings.append(
            f"could not list {some(names, 8)} across the cluster, so breaks may be missing"
        )
    contents.api_servers = [spec.api_server] if spec.api_server.cidrs else []
    if not contents.api_servers:
        with suppress(Refusal):  # Its calls then count as coming from an unknown place.
            contents.api_servers = read_servers(client, spec.api_server.port)
    return contents


def _served(client: Client, kinds: Iterable[Kind]) -> Iterator[ApiResource]:
    """Yields those of the kinds that the cluster serves, less any whose API is down."""
    for kind in dict.fromkeys(kinds):
        try:
            resource = client.find_resource(*kind, optional=kind not in _NEEDED)
        except ApiError:
            if kind in _NEEDED:
                raise
            continue
        if resource:
            yield resource


def _counted(
    client: Client, spec: ClusterSpec, namespaces: Collection[str]
) -> Iterator[ApiResource]:
    """Yields the kinds whose objects the quotas of these namespaces count."""
    entries = {
        entry
        for name, tenant in spec.tenants.items()
        for namespace in tenant.namespace_names(name)
        if namespace in namespaces
        for entry in quota_of(tenant.settings_of(namespace))
    }
    names = {(m[2] or "", m[1] or m[3]) for m in map(_COUNTED.fullmatch, entries) if m}
    has_groups = any(group for group, _ in names)
    resources = client.all_resources() if has_groups else client.resources("v1").values()
    return (each for each in resources if (each.group, each.plural) in names)


def find_impact(client: Client, rendering: Rendering, as_written: Rendering) -> ImpactReport:
    """Finds what would break in all of a cluster's tenants.

    :param rendering: The cluster with every namespace enforced.
    :param as_written: The cluster as the files have it.
    """
    wanted = [o for o in as_written.objects if o.key[:2] == NAMESPACE and o.tenant]
    contents = read_contents(client, rendering.spec, {obj.key.name for obj in wanted})
    snapshot = contents.snapshot
    found = {obj.key.name: obj for obj in wanted if snapshot.get(obj.key)}
    declared = {obj.key for obj in rendering.objects}
    leaving = set()
    for live in snapshot:
        home = snapshot.get(namespace_key(live.key.namespace))
        if home and home.key.name in found and live.key not in declared and live.was_applied:
            # An app team's objects, and those of another stack, are not the files' to delete.
            is_the_files = live.stack == home.stack and APP not in live.labels
            if is_the_files and (live.mark != "keep" or live.key[:2] == POLICY):
                leaving.add(live.key)
    breakage = contents.breakage(found, rendering.objects, leaving)
    audited = [name for name, obj in found.items() if is_audited(obj)]
    return ImpactReport(breakage, list(found), audited, contents.warnings)
