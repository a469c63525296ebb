"""Folds equal changes, across tenants and across clusters, into one report."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from tenantry.plan.model import Action, Address, ClusterPlan, Danger, Move, Risk, Step
from tenantry.report.changes import (
    ClusterGroup,
    DiffReport,
    FoldedMove,
    FoldedStep,
    Notice,
    RiskEntry,
    RiskGroup,
)
from tenantry.report.placeholders import Placeholders
from tenantry.report.summary import fold_summaries

Addresses = dict[Address, list[str]]
Names = dict[str, str]
"""Names that are particular to a place, each with what stands for it in a folded change."""


def fold(title: str, results: Sequence[ClusterPlan]) -> DiffReport:
    """Builds one report from many clusters' plans, with equal steps told once."""
    groups: dict[Step, Addresses] = {}
    counts: Counter[Action] = Counter()
    for result in results:
        for step, address in result.steps:
            groups.setdefault(step, {}).setdefault(address, []).append(result.name)
            counts[step.action] += 1
    for names_of in (_own_cluster, _own_tenant, _own_namespace):
        groups = _merge_alike(groups, names_of)

    position = {result.name: index for index, result in enumerate(results)}
    by_clusters: dict[tuple[str, ...], list[FoldedStep]] = {}
    for step, addresses in groups.items():
        clusters = sorted(set().union(*addresses.values()), key=position.__getitem__)
        change = FoldedStep(step, dict(sorted(addresses.items())))
        by_clusters.setdefault(tuple(clusters), []).append(change)
    entries = [
        ClusterGroup(names, sorted(found, key=_display_order))
        for names, found in by_clusters.items()
    ]
    entries.sort(key=lambda entry: (-len(entry.clusters), position[entry.clusters[0]]))

    risks = _collect_risks(results, entries)
    known = [result for result in results if result.failure is None]
    return DiffReport(
        title,
        changed=[r.name for r in known if r.steps or r.risks or r.is_new],
        added=[r.name for r in known if r.is_new],
        unchanged=[r.name for r in known if not (r.steps or r.risks or r.is_new)],
        counts={action: counts[action] for action in Action},
        failures=_fold_notices((r.name, r.failure) for r in results if r.failure is not None),
        risks=risks,
        risk_groups=_group_risks(risks),
        warnings=_fold_notices(
            (r.name, text) for r in results for text in dict.fromkeys(r.warnings)
        ),
        entries=entries,
        moves=_fold_moves(results),
        summary=fold_summaries(results),
        notes=_fold_notes(results),
    )


def _fold_moves(results: Sequence[ClusterPlan]) -> list[FoldedMove]:
    """Joins the moves that differ only in the cluster that their stacks are named after."""
    alike: dict[Move, dict[str, Move]] = {}
    for result in results:
        ending = re.compile(rf"(^|-){re.escape(result.name)}$")
        for move in result.moves:
            old, new = (ending.sub(r"\1<cluster>", stack) for stack in (move.old, move.new))
            alike.setdefault(Move(move.tenant, old, new), {})[result.name] = move
    return [
        FoldedMove(general if len(each) > 1 else next(iter(each.values())), [*each])
        for general, each in sorted(alike.items())
    ]


def _display_order(change: FoldedStep) -> tuple[object, ...]:
    """The sort key that orders steps by action, worst first, and then the most widespread first."""
    first = next(iter(change.addresses))
    action = list(Action).index(change.step.action)
    return action, -len(change.addresses), first.namespace, bool(first.key.namespace), first.key[1:]


def _fold_notices(messages: Iterable[tuple[str, str]]) -> list[Notice]:
    """Groups pairs of a cluster and a message by the message."""
    clusters: dict[str, list[str]] = {}
    for cluster, message in messages:
        clusters.setdefault(message, []).append(cluster)
    return [Notice(names, message) for message, names in clusters.items()]


def _fold_notes(results: Sequence[ClusterPlan]) -> list[Notice]:
    """Joins the notes that differ only by naming their own cluster."""
    alike: dict[str, dict[str, str]] = {}
    for result in results:
        for note in result.notes:
            general = Placeholders({result.name: "<cluster>"}).text(note)
            alike.setdefault(general, {})[result.name] = note
    return [
        Notice([*each], general if len(set(each.values())) > 1 else next(iter(each.values())))
        for general, each in alike.items()
    ]


def _collect_risks(
    results: Sequence[ClusterPlan], entries: Sequence[ClusterGroup]
) -> list[RiskEntry]:
    """Gathers the risks of the clusters and of the steps, worst first."""
    of_clusters: dict[Risk, list[str]] = {}
    for result in results:
        for risk in result.risks:
            of_clusters.setdefault(risk, []).append(result.name)
    found = [RiskEntry(risk, clusters, None) for risk, clusters in of_clusters.items()]
    for entry in entries:
        for change in entry.changes:
            found += (RiskEntry(risk, entry.clusters, change) for risk in change.step.risks)
    return sorted(found, key=lambda each: list(Danger).index(each.risk.danger))


def _group_risks(risks: Sequence[RiskEntry]) -> list[RiskGroup]:
    """Joins an object's risks of one type, and then the objects with equal risks in one place."""
    of_changes: dict[object, tuple[RiskEntry, list[str]]] = {}
    for entry in risks:
        whose = id(entry.change) if entry.change else tuple(entry.clusters)
        of_changes.setdefault((entry.risk.danger, whose), (entry, []))[1].append(entry.risk.message)
    groups: dict[object, RiskGroup] = {}
    for (risk, clusters, change), messages in of_changes.values():
        places = change and frozenset((a.namespace, *on) for a, on in change.addresses.items())
        alike = risk.danger, tuple(messages), tuple(clusters), places
        group = groups.setdefault(alike, RiskGroup(risk.danger, messages, clusters, []))
        group.changes.extend([change] if change else [])
    return list(groups.values())


def _own_cluster(addresses: Addresses) -> Names:
    """The placeholder for the cluster's name, if the step is on only one cluster."""
    return _if_one({name for names in addresses.values() for name in names}, "<cluster>")


def _own_tenant(addresses: Addresses) -> Names:
    """The placeholders for the tenant's and the namespace's name, where there is only one."""
    return _own_namespace(addresses) | _if_one(
        {address.tenant for address in addresses}, "<tenant>"
    )


def _own_namespace(addresses: Addresses) -> Names:
    """The placeholder for the namespace's name, if the step is in only one namespace."""
    return _if_one({address.namespace for address in addresses}, "<namespace>")


def _if_one(names: set[str], mark: str) -> Names:
    """Maps the name to the placeholder `mark` if there is exactly one name, and it is not empty."""
    return dict.fromkeys(names, mark) if len(names) == 1 and all(names) else {}


def _merge_alike(
    groups: dict[Step, Addresses], names_of: Callable[[Addresses], Names]
) -> dict[Step, Addresses]:
    """Joins the steps that differ only by naming their own cluster, tenant or namespace.

    `names_of` gives the names to disregard in a step, each with the placeholder that replaces it.
    """
    alike: dict[Step, list[Step]] = {}
    for step, addresses in groups.items():
        names = names_of(addresses)
        alike.setdefault(Placeholders(names).step(step) if names else step, []).append(step)
    merged: dict[Step, Addresses] = {}
    for general, steps in alike.items():
        joined = merged.setdefault(general if len(steps) > 1 else steps[0], {})
        for step in steps:
            for address, clusters in groups[step].items():
                joined.setdefault(address, []).extend(clusters)
    return merged
