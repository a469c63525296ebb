"""The result of a diff or a preview over many clusters, before it is put into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tenantry.plan.model import Action, Address, Danger, Event, Move, OwnerType, Risk, Step


class FoldedStep(NamedTuple):
    """One step, with each object that gets it and the clusters where that object does."""

    step: Step
    addresses: dict[Address, list[str]]


class ClusterGroup(NamedTuple):
    """The steps that exactly these clusters share."""

    clusters: Sequence[str]
    changes: Sequence[FoldedStep]


class RiskEntry(NamedTuple):
    """A risk, with its clusters and the step that has it, if it is not a whole cluster's."""

    risk: Risk
    clusters: Sequence[str]
    change: FoldedStep | None


class RiskGroup(NamedTuple):
    """Risks that are shown as one: those that some objects in the same places all have."""

    danger: Danger
    messages: Sequence[str]
    clusters: Sequence[str]
    changes: list[FoldedStep]


class Line(NamedTuple):
    """One statement of the summary, with where it holds. No namespaces means all the tenant's."""

    text: str
    namespaces: Sequence[str]
    clusters: Sequence[str]


class Section(NamedTuple):
    """The statements about one tenant, add-on or operator, or those that several share."""

    event: Event
    type: OwnerType
    owners: Mapping[str, Sequence[str]]
    """The name of each, with its clusters."""
    clusters: Sequence[str]
    lines: Sequence[Line]


class FoldedMove(NamedTuple):
    """A tenant's move, and the clusters on which it is made. With several, it says `<cluster>`."""

    move: Move
    clusters: Sequence[str]


class Notice(NamedTuple):
    """A warning or a failure, and the clusters that have it."""

    clusters: Sequence[str]
    message: str


@dataclass(frozen=True)
class DiffReport:
    """The plans of many clusters, with what they have in common told once."""

    title: str
    changed: Sequence[str]
    added: Sequence[str]
    unchanged: Sequence[str]
    counts: dict[Action, int]
    """Objects, counted once for each cluster."""
    failures: Sequence[Notice]
    risks: Sequence[RiskEntry]
    risk_groups: Sequence[RiskGroup]
    warnings: Sequence[Notice]
    entries: Sequence[ClusterGroup]
    moves: Sequence[FoldedMove]
    summary: Sequence[Section]
    notes: Sequence[Notice]
