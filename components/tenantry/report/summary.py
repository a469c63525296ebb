"""Folds the clusters' summaries into one, in which what many have in common is said once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tenantry.plan.model import ClusterPlan, Event, OwnerType
from tenantry.report.changes import Line, Section
from tenantry.report.placeholders import Placeholders

_CLUSTER, _TENANT = "<cluster>", "<tenant>"
_MANY_NEW = 4
"""From how many new tenants on a statement is said once. Fewer are easier to read one by one."""

_Heading = tuple[Event, OwnerType]
_Said = tuple[int, str, tuple[str, ...]]
"""A statement's topic, text and namespaces."""
_Where = dict[str, list[str]]
"""The clusters of each owner."""
_Found = dict[tuple[_Heading, _Said], _Where]


def fold_summaries(plans: Sequence[ClusterPlan]) -> list[Section]:
    """Returns a section for each owner, and one for each set of owners that share statements."""
    found: _Found = defaultdict(lambda: defaultdict(list))
    for plan in plans:
        for owner, event, topic, text, namespaces in plan.summary:
            found[(event, owner.type), (topic, text, namespaces)][owner.name].append(plan.name)
    for marks in ({_CLUSTER}, {_TENANT}, {_CLUSTER, _TENANT}):
        found = _merge_alike(found, marks)

    position = {plan.name: index for index, plan in enumerate(plans)}

    def ordered(clusters: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(set(clusters), key=position.__getitem__))

    # One owner has one section. Several share one only where all of its lines hold for each alike.
    grouped: dict[tuple[_Heading, object], list[tuple[_Said, _Where]]] = defaultdict(list)
    for (heading, said), where in found.items():
        if _is_shared(heading, len(where)):
            footprint = frozenset((name, ordered(on)) for name, on in where.items())
            grouped[heading, footprint].append((said, where))
        else:
            for name, on in where.items():
                grouped[heading, name].append((said, {name: on}))
    sections = []
    for (heading, _), statements in grouped.items():
        names = sorted(statements[0][1])
        owners = {n: ordered(c for _, where in statements for c in where[n]) for n in names}
        lines = [
            Line(text, namespaces, ordered(c for on in where.values() for c in on))
            for (_, text, namespaces), where in sorted(statements, key=lambda each: each[0][0])
        ]
        clusters = ordered(name for line in lines for name in line.clusters)
        sections.append(Section(*heading, owners, clusters, lines))
    return sorted(sections, key=_display_order)


def _is_shared(heading: _Heading, owners: int) -> bool:
    """Whether a statement that so many owners have is said once for them all."""
    return owners >= (_MANY_NEW if heading[0] is Event.NEW else 2)


def _display_order(section: Section) -> tuple[object, ...]:
    """Puts tenants first and, among those, what leaves and then what many have in common."""
    rank = list(OwnerType).index(section.type), list(Event).index(section.event)
    return rank, -len(section.owners), next(iter(section.owners))


def _merge_alike(found: _Found, marks: set[str]) -> _Found:
    """Joins the statements that differ only by the names that these placeholders stand for."""
    alike: dict[tuple[_Heading, _Said], list[tuple[_Said, _Where]]] = defaultdict(list)
    for (heading, said), where in found.items():
        topic, text, namespaces = said
        if names := {name: mark for name, mark in _own_names(heading, where) if mark in marks}:
            general = Placeholders(names).text
            text, namespaces = general(text), tuple(map(general, namespaces))
        alike[heading, (topic, text, namespaces)].append((said, where))
    merged: _Found = defaultdict(lambda: defaultdict(list))
    for (heading, said), each in alike.items():
        owners = {name for _, where in each for name in where}
        is_merged = len(each) > 1 and (_TENANT not in marks or _is_shared(heading, len(owners)))
        for own, where in each:
            for name, clusters in where.items():
                merged[heading, said if is_merged else own][name] += clusters
    return merged


def _own_names(heading: _Heading, where: _Where) -> Iterator[tuple[str, str]]:
    """Yields the names of a statement's only cluster and only tenant, each with its placeholder."""
    clusters = {name for names in where.values() for name in names}
    if len(clusters) == 1:
        yield clusters.pop(), _CLUSTER
    if heading[1] is OwnerType.TENANT and len(where) == 1:
        yield next(iter(where)), _TENANT
