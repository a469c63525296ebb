"""Applies a patch to an operator's objects, and refuses what a tenant may not change in them.

The platform applies the result, so RBAC does not limit it. What passes here still goes through the
limits and the isolation proof, as a tenant's manifest does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from tenantry.errors import Problem, SpecPath, format_path
from tenantry.lookups import built_once
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.closed_pods import closed_ports
from tenantry.objects.custom import CustomSchemas
from tenantry.objects.fixed_settings import changed_settings
from tenantry.objects.kinds import dig
from tenantry.objects.manifests import cleaned
from tenantry.objects.model import HELM_POLICY, MANAGED_BY, Body, KubeObject
from tenantry.objects.operator import Site
from tenantry.objects.patches import Misses, matches, merged_object, schema_for
from tenantry.objects.pod_operator import PodOperator
from tenantry.objects.pod_security import refused_pods
from tenantry.objects.referrers import Referrers
from tenantry.objects.strategic_merge import MergeResult, StrategicMerge
from tenantry.spec.addon import Target
from tenantry.spec.base import under

# The proof takes an operator's objects of these kinds for what the tenant has declared.
_ACCESS = {
    "RoleBinding": "give access with owners, editors and viewers, or in a manifest of your own",
    "Role": "grant more with a Role and a RoleBinding of your own, under manifests",
    "NetworkPolicy": "allow traffic under `network`",
}
_RESERVED = ("tenantry/", "pulumi.com/", MANAGED_BY, SOLVER_LABEL, HELM_POLICY)


class Unmatched(NamedTuple):
    """A patch that matches nothing in one copy."""

    problem: Problem
    is_idle: bool
    """Whether other settings would give it something to match, so that it is no mistake."""


@dataclass
class Remarks:
    """What is wrong with one copy's common keys. Paths start at the operator's settings."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    unmatched: dict[str, Unmatched] = field(default_factory=dict)
    """The patches that match nothing here. That is reported only if it is so in every copy."""


def unmatched(operator: PodOperator, label: str, site: Site, misses: Misses) -> Unmatched:
    """Says why a patch matches none of one copy's objects."""
    target = operator.patches[label].target
    message = misses.why(target)
    if is_idle := _is_turned_off(target, operator, misses):
        message = (
            f"has no effect, as {operator.operator} has no such {target.kind} in "
            f"{site.tenant}; remove it, or set the patch to null in that tenant"
        )
    return Unmatched(Problem(message, ("patches", label, "target")), is_idle)


def patched_once(
    operator: PodOperator,
    labels: Sequence[str],
    site: Site,
    matched: Iterable[KubeObject],
    referrers: Referrers,
    remarks: Remarks,
) -> Iterator[KubeObject | None]:
    """Yields what some patches for one target make of each `matched` object, or None if it goes.

    One that may not change stays as it is. The remarks are about the first of the `labels`.
    """
    patch, at = operator.patches[labels[0]], ("patches", labels[0])
    schemas = _schemas_of(type(operator))
    for obj in matched:
        if why := _why_off_limits(obj, site):
            remarks.problems.append(Problem(f"{obj.key} {why}", (*at, "target")))
            yield obj
        elif patch.remove:
            if user := _needed_by(obj, patch.target, referrers, operator, site):
                message = (
                    f"{obj.key} cannot be removed, as {user} needs it; narrow or drop the patch"
                )
                remarks.problems.append(Problem(message, (*at, "target")))
            yield obj if user else None
        else:
            merge = StrategicMerge()
            merged = merged_object(obj, (operator.patches[n].merge for n in labels), schemas, merge)
            result = MergeResult(merged, schema_for(obj, schemas))
            faults = list(_changed_identity(obj.body, merged))
            after = obj if faults or merge.problems else obj.but(body=cleaned(merged, faults))
            faults = faults or list(_overreach(obj, after, operator, site))
            for fault in faults:
                where = f"in {obj.key}, {format_path(fault.path)}: " if fault.path else ""
                line = result.source_in(patch.merge, fault.path)
                merge.problems.append(Problem(where + fault.message, line))
            remarks.problems += under((*at, "merge"), merge.problems)
            remarks.warnings += under((*at, "merge"), merge.warnings)
            yield obj if merge.problems else after


@built_once
def _schemas_of(operator: type[PodOperator]) -> CustomSchemas:
    return CustomSchemas(map(KubeObject, operator.crd_objects() or ()))


def _is_turned_off(target: Target, operator: PodOperator, misses: Misses) -> bool:
    """Whether a target names an object that this copy lacks, and that other settings would add."""
    present = misses.names_of(target.kind)
    if present and (target.name is None or target.name in present):
        return False
    names = operator.optional_objects.get(target.kind, ())
    return any(target.name is None or fnmatchcase(target.name, name) for name in names)


def _needed_by(
    obj: KubeObject, target: Target, referrers: Referrers, operator: PodOperator, site: Site
) -> str | None:
    """Returns the name of an object or operator that needs `obj`, so that no patch may remove it.

    Objects that `target` matches do not count, since the same patch removes them too.
    """
    key = obj.key
    for other in referrers.of(obj):
        if not matches(target, other):
            return str(other.key)
    if key.kind == "ServiceAccount" and key.name in (operator.annotated_accounts(site) or ()):
        return operator.operator
    return None


def _why_off_limits(obj: KubeObject, site: Site) -> str | None:
    """Says why no patch may change or remove an object, if that is so."""
    if obj.key.namespace != site.namespace:
        return f"is outside {site.namespace}, so it cannot be patched; narrow or remove the target"
    if obj.key.kind in _ACCESS:
        return f"decides who may do what, so it cannot be patched; {_ACCESS[obj.key.kind]}"
    return None


def _changed_identity(before: Body, after: Body) -> Iterator[Problem]:
    """Finds changes to what an object is, and to its metadata but for labels and annotations."""
    fields = sorted({*before["metadata"], *after["metadata"]} - {"labels", "annotations"})
    for path in (("apiVersion",), ("kind",), *(("metadata", name) for name in fields)):
        if dig(before, *path) != dig(after, *path):
            yield Problem("cannot be patched; remove this", path)


def _overreach(
    before: KubeObject, after: KubeObject, operator: PodOperator, site: Site
) -> Iterator[Problem]:
    """Finds changes to tenantry's own keys, settings and ports, and what Pod Security refuses."""
    old, new = (dict(_reserved_entries(obj.body, ())) for obj in (before, after))
    for path in {**old, **new}:
        if old.get(path) != new.get(path):
            yield Problem("is reserved for tenantry; remove this", path)
    yield from map(Problem, changed_settings(before, after, operator))
    if opened := closed_ports(before) - closed_ports(after):
        yield Problem(
            f"would open the closed port {min(opened)} of {before.key} to other pods; keep it and "
            "its name, and let a pod in with a NetworkPolicy of your own"
        )
    level = site.settings.pod_security
    if not any(refused_pods(before, level)):
        yield from (Problem(problem.message) for problem in refused_pods(after, level))


def _reserved_entries(data: Any, path: SpecPath) -> Iterator[tuple[SpecPath, Any]]:
    """Yields the reserved labels and annotations of an object and of its templates, by path."""
    if isinstance(data, dict | list):
        is_metadata = path[-1:] in (("labels",), ("podLabels",), ("annotations",))
        for step, item in data.items() if isinstance(data, dict) else enumerate(data):
            if is_metadata and str(step).startswith(_RESERVED):
                yield (*path, step), item
            yield from _reserved_entries(item, (*path, step))
