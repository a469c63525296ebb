"""Says what runs in a cluster now and would break under the files, from the objects alone.

It applies the rules of `check` to live objects. `live/impact.py` reads those from a cluster.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from tenantry.checks.impact.admission import limit_breaks, pod_security_breaks
from tenantry.checks.impact.calls import Calls
from tenantry.checks.impact.closures import Closures
from tenantry.checks.impact.model import Break, Transition
from tenantry.checks.impact.network import LostCalls
from tenantry.checks.impact.resources import NamespaceResources
from tenantry.checks.impact.workloads import workloads_by_namespace
from tenantry.checks.isolation.packets import PodTraffic
from tenantry.errors import Problem
from tenantry.objects.kinds import Kind
from tenantry.objects.tenant import holders
from tenantry.spec.network import ApiServer


class Breakage(NamedTuple):
    """What would break in some namespaces."""

    breaks: Sequence[Break]
    """By namespace, and in each the certain ones first."""
    stale: Sequence[Problem]
    """The entries of `acceptedBreaks` for these namespaces that match no break."""
    occupied: Collection[str]
    """The namespaces that have workloads."""


def find_breaks(
    transition: Transition,
    namespaces: Collection[str],
    plurals: Mapping[Kind, str],
    api_servers: Sequence[ApiServer] = (),
) -> Breakage:
    """Finds what the settings of some tenants' namespaces would break.

    :param plurals: The name by which a quota counts each kind of object that was read.
    :param api_servers: The API server's addresses, as far as they are known.
    """
    workloads = workloads_by_namespace(transition)
    before, after = (
        PodTraffic(each, transition.spec) for each in (transition.before, transition.after)
    )
    closures = Closures(transition, before, after, api_servers)
    # Where the Service's own address is among them, it comes last, and calls never come from it.
    calls = Calls(transition.after, workloads, api_servers[0].cidrs if api_servers else ())
    found = [*LostCalls(transition, set(namespaces), before, after).breaks(calls)]
    found += limit_breaks(transition, namespaces, workloads)
    for namespace in namespaces:
        own = workloads.get(namespace, [])
        found += pod_security_breaks(transition, namespace, own)
        found += NamespaceResources(transition, namespace, own, plurals).breaks()
        found += closures.breaks(namespace, own)

    used: set[tuple[str, str]] = set()
    accepted = {name: transition.settings(name).accepted_breaks for name in namespaces}
    globs = {name: [key for key in entries if "*" in key] for name, entries in accepted.items()}
    breaks = []
    for each in _once_each(found):
        entries = accepted[each.namespace]
        matching = [each.name] if each.name in entries else []
        matching += (key for key in globs[each.namespace] if fnmatchcase(each.name, key))
        used.update((transition.tenant_of[each.namespace], key) for key in matching)
        breaks.append(replace(each, reason=entries[matching[0]]) if matching else each)
    occupied = {name for name in namespaces if workloads.get(name)}
    return Breakage(breaks, list(_stale(transition, accepted.keys(), used)), occupied)


def _once_each(breaks: Iterable[Break]) -> list[Break]:
    """Sorts breaks, and keeps one of those that several pods of a workload have in common."""
    unique: dict[tuple[str, str], Break] = {}
    for each in sorted(breaks, key=lambda b: (b.namespace, not b.is_certain, b.name, b.message)):
        unique.setdefault((each.name, each.message), each)
    return list(unique.values())


def _stale(
    transition: Transition, judged: Collection[str], used: Collection[tuple[str, str]]
) -> Iterator[Problem]:
    """Finds the entries that accept nothing, but for those that may be for another namespace."""
    for name, tenant in transition.spec.tenants.items():
        for path, holder, namespaces in holders(name, tenant):
            is_whole = all(namespace in judged for namespace in namespaces)
            for key in holder.accepted_breaks:
                is_judged = is_whole or key.partition("/")[0] in judged
                if is_judged and (name, key) not in used:
                    message = "matches nothing that would break on this cluster; remove it"
                    yield Problem(message, (*path, "acceptedBreaks", key))
