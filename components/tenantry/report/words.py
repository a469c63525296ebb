"""The wording that the text and Markdown reports share."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from tenantry.plan.fields import plain_value
from tenantry.plan.model import Action, Danger, Event, FieldChange, OwnerType
from tenantry.report.changes import (
    DiffReport,
    FoldedMove,
    FoldedStep,
    Line,
    Notice,
    RiskGroup,
    Section,
)
from tenantry.text import count, some, visible

MAX_NAMES = 6
MAX_FIELDS = 40
MAX_MESSAGES = 20
_CONTEXT = 2
_MOST_ALIGNED = 1000

DANGERS = {
    Danger.DATA_LOSS: "DATA LOSS",
    Danger.DELETION: "Deletion",
    Danger.REPLACEMENT: "Replacement",
    Danger.CLUSTER: "Cluster",
    Danger.RIGHTS: "New rights",
    Danger.POLICY: "Weaker policy",
    Danger.CRD: "CRD change",
}
SIGNS = {
    Action.DELETE: "-",
    Action.REPLACE: "!",
    Action.KEEP: "=",
    Action.UPDATE: "~",
    Action.CREATE: "+",
    Action.ADOPT: "+",
}
_VERBS = {**{action: action.value for action in Action}, Action.KEEP: "leave in the cluster"}
_NOUNS = {
    OwnerType.TENANT: ("tenant", "tenants"),
    OwnerType.ADDON: ("add-on", "add-ons"),
    OwnerType.OPERATOR: ("shared half of the operator", "shared halves of the operators"),
    OwnerType.PLATFORM: ("platform", "platforms"),
}
_EVENTS = {
    Event.LEAVES: ("leaves", "leave"),
    Event.NEW: ("is new", "are new"),
    Event.CHANGES: ("changes", "change"),
}
EVENT_SIGNS = {Event.LEAVES: "-", Event.NEW: "+", Event.CHANGES: "~"}


def headline(report: DiffReport) -> str:
    """The one-line summary: how many clusters and objects change, and how many risks there are."""
    failed = sum(len(notice.clusters) for notice in report.failures)
    total = count(len(report.changed) + len(report.unchanged) + failed, "cluster")
    parts = []
    if failed:
        parts.append(f"{failed} of {total} FAILED, with changes unknown.")
    if report.changed:
        added = f" ({len(report.added)} new)" if report.added else ""
        verb = "changes" if len(report.changed) == 1 else "change"
        amounts = [f"{n:,} to {_VERBS[action]}" for action, n in report.counts.items() if n]
        objects = f": {', '.join(amounts)}" if amounts else ""
        parts.append(f"{len(report.changed)} of {total} {verb}{added}{objects}.")
        if moving := len({each.move.tenant for each in report.moves}):
            parts.append(f"{count(moving, 'tenant')} to move between stacks.")
        risks = len(report.risk_groups)
        parts.append(f"{count(risks, 'risk')}." if risks else "No risks found.")
    elif report.summary:
        parts.append(f"No object changes in {count(len(report.unchanged), 'cluster')}.")
    elif report.unchanged:
        parts.append(f"No changes in {count(len(report.unchanged), 'cluster')}.")
    return " ".join(parts)


def clusters(names: Sequence[str]) -> str:
    """Names some clusters, and only the first few if there are many."""
    listed = visible(some(names, MAX_NAMES))
    return f"{len(names)} clusters ({listed})" if len(names) > MAX_NAMES else listed


def heading(section: Section) -> tuple[str, str, str]:
    """Words a section's heading in three parts, as in `The tenant`, `shop` and `is new`.

    An owner that is on only some of the section's clusters says on which one, or on how many.
    """
    names = [name + _only_on(on, section.clusters) for name, on in section.owners.items()]
    is_many = len(names) > 1
    number = f"{len(names):,} " if len(names) > MAX_NAMES else ""
    noun = f"The {number}{_NOUNS[section.type][is_many]}"
    return noun, visible(some(names, MAX_NAMES)), _EVENTS[section.event][is_many]


def statement(line: Line, section: Section) -> str:
    """Words a statement, with its namespaces and clusters unless it holds in them all."""
    where = [f"in {some(line.namespaces, MAX_NAMES)}"] if line.namespaces else []
    if len(line.clusters) < len(section.clusters):
        where.append(f"on {clusters(line.clusters)}")
    return visible(f"{line.text} ({'; '.join(where)})" if where else line.text)


def risk_subject(group: RiskGroup) -> str:
    """Names the objects that have a group's risks. It is empty for those of whole clusters."""
    if len(group.changes) <= 1:
        return "".join(subject(change, group.clusters) for change in group.changes)
    names, kind = [], ""
    for step, addresses in group.changes:
        name = step.name or next(iter(addresses)).key.name
        names.append(name if step.kind == kind else f"{step.kind} {name}")
        kind = step.kind
    found = group.changes[0].addresses.items()
    places = [at.namespace + _only_on(on, group.clusters) for at, on in found if at.namespace]
    return visible(some(names, MAX_NAMES) + (f" in {some(places, MAX_NAMES)}" if places else ""))


def _only_on(names: Sequence[str], among: Sequence[str]) -> str:
    """Says on which cluster something is, or on how many, unless it is on all of `among`."""
    if len(names) == len(among):
        return ""
    return f" on {names[0] if len(names) == 1 else count(len(names), 'cluster')}"


def note(notice: Notice) -> str:
    """Words what a preview's program said, after the clusters on which it did."""
    return visible(f"{clusters(notice.clusters)}: {notice.message}")


def move(folded: FoldedMove) -> str:
    """Words a tenant's move between stacks."""
    tenant, old, new = folded.move
    where = clusters(folded.clusters)
    return visible(f"the tenant {tenant} moves from the stack {old} to {new}, on {where}")


def subject(change: FoldedStep, among: Sequence[str]) -> str:
    """Names the objects that a step is for, as in `Role reader in 2 namespaces (a, b)`.

    An object that is on only some of the clusters `among` says on which one, or on how many.
    """
    step, addresses = change
    places = []
    for address, names in addresses.items():
        place = address.namespace if len(addresses) > 1 and address.namespace else address.key.name
        if len(addresses) == 1:
            place = address.key.qualified_name
        places.append(place + _only_on(names, among))
    listed = some(places, MAX_NAMES)
    if len(places) == 1 or not step.name:
        total = f" ({len(places)} in all)" if len(places) > MAX_NAMES else ""
        return visible(f"{step.kind} {listed}{total}")
    if not all(address.namespace for address in addresses):
        return visible(f"{step.kind} {step.name} ({listed})")
    return visible(f"{step.kind} {step.name} in {len(places)} namespaces ({listed})")


def change_lines(change: FoldedStep, among: Sequence[str]) -> Iterator[str]:
    """Yields a step's lines. Each starts with a sign or a space, as in a patch.

    `among` has the clusters under whose heading the step is shown.
    """
    step = change.step
    note = {Action.KEEP: "left in the cluster", Action.REPLACE: "replaced", Action.ADOPT: "adopted"}
    suffix = f", {note[step.action]}" if step.action in note else ""
    yield f"{SIGNS[step.action]} {subject(change, among)}{suffix}"
    for field in step.fields[:MAX_FIELDS]:
        yield from map(visible, _field_lines(field))
    if hidden := len(step.fields[MAX_FIELDS:]):
        yield f"      and {count(hidden, 'more field')}; --format json lists them all"


def _field_lines(field: FieldChange) -> Iterator[str]:
    """Yields a changed field as one line or, if it is text of several lines, as a patch."""
    path, old, new = field
    texts = ["" if side is None else json.loads(side) for side in (old, new)]
    if all(isinstance(text, str) for text in texts) and old != new and "\n" in "".join(texts):
        yield f"{'+' if old is None else '-' if new is None else ' '}     {path}:"
        if all(text.endswith("\n") for text in texts if text):
            texts = [text.removesuffix("\n") for text in texts]
        before, after = (text.split("\n") if text else [] for text in texts)
        for line in _patch(before, after):
            # An unchanged line has no sign, and the text must not be the first thing in it.
            margin = "      | " if line[0] == " " else f"{line[0]}       "
            yield "        ..." if line.startswith("@@") else margin + line[1:]
    elif old is None or new is None:
        yield f"{'+' if old is None else '-'}     {path}: {plain_value(old or new)}"
    elif old == new:
        yield f"      {path}: {plain_value(new)} (its value changes)"
    else:
        yield f"      {path}: {plain_value(old)} -> {plain_value(new)}"


def _patch(before: list[str], after: list[str]) -> list[str]:
    """The lines of a unified diff, without its heading.

    difflib's work grows with the square of the text. So it gets only the part that differs, and
    where that is long, the lines that go and those that come are listed with no context.
    """
    for _ in ("the start", "the end"):
        pairs = enumerate(zip(before, after, strict=False))
        equal = next((n for n, (a, b) in pairs if a != b), min(len(before), len(after)))
        before, after = (lines[max(equal - _CONTEXT, 0) :][::-1] for lines in (before, after))
    if len(before) + len(after) <= _MOST_ALIGNED:
        return list(difflib.unified_diff(before, after, n=_CONTEXT, lineterm=""))[3:]
    gone, come = Counter(before) - Counter(after), Counter(after) - Counter(before)
    # Lines that have only changed places show in neither count.
    if [line for line in before if line not in gone] == [ln for ln in after if ln not in come]:
        before, after = [ln for ln in before if ln in gone], [ln for ln in after if ln in come]
    return [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
