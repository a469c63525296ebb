"""Says what becomes of a tenant's namespaces: their settings, their size and their data."""

import json
from collections.abc import Iterator, Mapping

from tenantry.objects import allowances
from tenantry.objects.audit import is_audited
from tenantry.objects.container_limits import container_limits
from tenantry.objects.lenient import maps, text_map
from tenantry.objects.model import (
    DECOMMISSION,
    ENFORCE,
    ENFORCEMENT,
    MANAGED_BY,
    TENANT,
    WARN,
    Body,
    KubeObject,
)
from tenantry.objects.namespace import DEFAULT_QUOTA, FOUNDATION, quota_of
from tenantry.objects.published import TEAM_STACK
from tenantry.plan.changes import Change, Changes
from tenantry.plan.model import Action, Event
from tenantry.plan.summary.objects import refusal_of
from tenantry.plan.summary.sentences import Sentence, Told, Topic, listed
from tenantry.spec.names import POD_SECURITY
from tenantry.spec.tenant import LimitRange, NamespaceSpec

_POD_SECURITY_LABELS = tuple(POD_SECURITY + mode for mode in ("enforce", "warn", "audit"))
_LIMITS = {annotation: f"limits.{name}" for name, annotation in allowances.ANNOTATIONS.items()}
_MARKS = {
    "delete": "is marked `delete`: once removed from the files, it is deleted with its data",
    "keep": "is marked `keep`: once removed from the files, it stays in the cluster as it is",
    "release": "is marked `release`: once removed from the files, it stays without tenantry's "
    "policies, quota and members",
    None: "loses its decommission mark, so it cannot be removed",
}
_AUDIT = {
    True: "enforcement is audit: Pod Security and limits only warn, and no quota, LimitRange or "
    "network policy is in force",
    False: "enforcement goes from audit to enforce: Pod Security, limits, the quota and the "
    "network policies take effect",
}
_ALWAYS_SHOWN = ("requests.cpu", "requests.memory")


def of_namespace(change: Change, changes: Changes) -> Told:
    """Says that a tenant's Namespace comes or goes, and how its labels and annotations change."""
    name = (change.key.name,)
    if change.step.action is Action.DELETE:
        start, end = "deletes the namespace(s) ", f" and all data there{refusal_of(change)}"
        return Told([Sentence(Topic.NAMESPACES, start, name, end, is_local=False)])
    if is_released(change):
        end = ": workloads and data stay, and tenantry's policies, quota and members go"
        return Told([Sentence(Topic.NAMESPACES, "releases the namespace(s) ", name, end, False)])
    if change.new is None:
        end = " in the cluster, with all workloads and data, and no longer managed"
        return Told([Sentence(Topic.NAMESPACES, "leaves the namespace(s) ", name, end, False)])
    sentences = []
    if change.is_creation and changes.event_of(change.owner) is Event.NEW:
        sentences.append(Sentence(Topic.NAMESPACES, "namespaces: ", name, is_local=False))
    elif change.is_creation:
        sentences.append(Sentence(Topic.NAMESPACES, "adds the namespace(s) ", name, is_local=False))
    elif (former := text_map(change.old, "metadata", "labels").get(TENANT)) != change.owner.name:
        end = f" from {f'the tenant {former}' if former else 'the platform'}"
        sentences.append(
            Sentence(Topic.NAMESPACES, "takes over the namespace(s) ", name, end, False)
        )
    sentences += (*_labels(change.old, change.new), *_annotations(change.old, change.new))
    return Told(sentences, ("metadata.labels", "metadata.annotations"))


def is_released(namespace: Change) -> bool:
    """Whether a Namespace leaves the files with the mark `release`."""
    mark = text_map(namespace.old, "metadata", "annotations").get(DECOMMISSION)
    return namespace.step.action is Action.KEEP and mark == "release"


def is_size(change: Change) -> bool:
    """Whether it is the quota or the LimitRange that tenantry gives a tenant's namespace."""
    is_kind = change.key[:2] in (("", "ResourceQuota"), ("", "LimitRange"))
    return is_kind and change.key.name == FOUNDATION and bool(change.address.tenant)


def of_size(change: Change) -> Told:
    """Says how a quota or a LimitRange changes. Of a new one, it gives what is not the default."""
    is_quota = change.key.kind == "ResourceQuota"
    noun, amounts = ("quota", _hard) if is_quota else ("limitRange", _bounds)
    if change.new is None:
        return Told([Sentence(Topic.SIZE, f"its {noun} no longer applies")])
    after = amounts(change.new)
    if change.old is not None:
        found = _differences(amounts(change.old), after)
        sentences = [Sentence(Topic.SIZE, f"{noun} {_goes(*each)}") for each in found]
        return Told(sentences, ("spec.hard" if is_quota else "spec.limits",))
    if is_quota:
        usual = quota_of(NamespaceSpec()) | dict.fromkeys(_ALWAYS_SHOWN, "")
    else:
        usual = _bounds({"spec": {"limits": [container_limits(LimitRange(), DEFAULT_QUOTA, ())]}})
    entries = tuple(f"{key} {new or 'not set'}" for key, _, new in _differences(usual, after))
    return Told([Sentence(Topic.SIZE, f"{noun}: ", entries)] if entries else (), is_implied=True)


def _labels(old: Body | None, new: Body) -> Iterator[Sentence]:
    """Says how a Namespace's enforcement, Pod Security level and other labels change."""
    is_audit = is_audited(KubeObject(new))
    if is_audit != bool(old and is_audited(KubeObject(old))):
        yield Sentence(Topic.LIFECYCLE, _AUDIT[is_audit])
    before, after = (text_map(body, "metadata", "labels") for body in (old, new))
    # Under audit, the level that the files ask for is only warned of.
    was, level = (labels.get(WARN, labels.get(ENFORCE)) for labels in (before, after))
    if old and was != level:
        yield Sentence(Topic.SETTINGS, _goes("Pod Security", was, level))
    elif not old and level != "restricted":
        yield Sentence(Topic.SETTINGS, f"Pod Security: {level}")
    for key, one, other in _differences(before, after):
        if key not in (MANAGED_BY, TENANT, ENFORCEMENT, *_POD_SECURITY_LABELS):
            yield _entry("label", key, one, other, is_new=old is None)


def _annotations(old: Body | None, new: Body) -> Iterator[Sentence]:
    """Says how a Namespace's mark, limits, stack and other annotations change."""
    before, after = (text_map(body, "metadata", "annotations") for body in (old, new))
    for key, one, other in _differences(before, after):
        if key == DECOMMISSION:
            yield Sentence(Topic.LIFECYCLE, _MARKS.get(other, f"is marked {other}"))
        elif key in _LIMITS:
            yield Sentence(Topic.SETTINGS, _limit(_LIMITS[key], one, other))
        elif key == TEAM_STACK:
            stack = f"the team stack {other}" if other else "the cluster's own stack"
            yield Sentence(Topic.SETTINGS, f"is deployed by {stack}")
        else:
            yield _entry("annotation", key, one, other, is_new=old is None)


def _limit(name: str, old: str | None, new: str | None) -> str:
    """Words the change of one of the `limits`, whose annotation is a list with commas."""
    if new is None:
        return f"{name} goes back to its default"
    before, after = (dict.fromkeys(filter(None, (text or "").split(","))) for text in (old, new))
    if old is None:
        return f"{name}: {listed(after) or 'none'}"
    parts = {
        "gains": [e for e in after if e not in before],
        "loses": [e for e in before if e not in after],
    }
    return f"{name} " + " and ".join(
        f"{verb} {listed(each)}" for verb, each in parts.items() if each
    )


def _entry(noun: str, key: str, old: str | None, new: str | None, is_new: bool) -> Sentence:
    """Words one label or annotation. Those of a new namespace make one list."""
    if is_new:
        return Sentence(Topic.SETTINGS, f"{noun}s: ", (f"{key}={_quoted(new or '')}",))
    return Sentence(Topic.SETTINGS, f"the {noun} {_goes(key, old, new)}")


def _goes(what: str, old: str | None, new: str | None) -> str:
    if new is None:
        return f"{what} is removed, and was {_quoted(old or '')}"
    if old is None:
        return f"{what} is set to {_quoted(new)}"
    return f"{what} goes from {_quoted(old)} to {_quoted(new)}"


def _quoted(value: str) -> str:
    """A value in quotes, unless it is one word."""
    return value if value.split() == [value] else json.dumps(value, ensure_ascii=False)


def _differences(
    old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[tuple[str, str | None, str | None]]:
    """Yields each key whose value differs, with both values."""
    for key in sorted({*old, *new}):
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)


def _hard(quota: Body) -> dict[str, str]:
    return text_map(quota, "spec", "hard")


def _bounds(limit_range: Body) -> dict[str, str]:
    """A LimitRange's amounts by paths such as `max.cpu`. tenantry's has only a container's."""
    return {
        f"{bound}.{resource}": value
        for entry in maps(limit_range, "spec", "limits")
        for bound in entry
        for resource, value in text_map(entry, bound).items()
    }
