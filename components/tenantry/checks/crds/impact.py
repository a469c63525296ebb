"""Finds the objects that each CRD finding hits, and their tenants, without showing any value."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from tenantry.checks.crds.findings import CrdFinding, Effect, Harm
from tenantry.checks.crds.model import FieldPath, ParsedCrd, Wildcard, show_path
from tenantry.checks.crds.schemas import PRUNING_CHECKS
from tenantry.objects.kinds import dig
from tenantry.spec.openapi import canonical_json
from tenantry.text import count, some

# These checks concern the kind as a whole, and no field of its schema.
WHOLE_KIND = {
    *("openSchema", "scope", "kind", "names", "conversion", "downgrade", "storageDowngrade"),
    *("storedVersionRemoval", "servedVersionRemoval", "subresources", "selectableFields"),
}
# These checks stand for every change at or beneath their field.
_WHOLE_FIELD = {"type", "newSchema", "unhandled", *PRUNING_CHECKS}
_HEADINGS = {
    Effect.INVALID: "would become invalid",
    Effect.PRUNED: "would lose fields",
    Effect.UNKNOWN: "may become invalid (this rule is not evaluated)",
    Effect.DEFAULTED: "may read differently (the default applies)",
    None: "in use by",
}
_TENANTS_SHOWN, _OBJECTS_SHOWN, _FIELDS_SHOWN = 10, 3, 5


class Hit(NamedTuple):
    """A live object that a finding concerns, and what would happen to it."""

    namespace: str
    name: str
    tenant: str | None
    effect: Effect | None
    """None if the finding concerns the whole kind."""
    lost_fields: tuple[str, ...] = ()


def find_hits(
    new: ParsedCrd,
    findings: Sequence[CrdFinding],
    objects: Iterable[dict[str, Any]],
    tenants: Mapping[str, str],
) -> dict[str, list[Hit]]:
    """Returns the objects that each finding concerns, by its id. `tenants` is by namespace."""
    # Imported here because jsonschema is slow to import, and most deploys have no finding.
    from tenantry.checks.crds.admission import harms

    whole_kind = [finding for finding in findings if finding.check in WHOLE_KIND]
    by_version: dict[str, list[CrdFinding]] = defaultdict(list)
    at_path: dict[tuple[str, FieldPath], list[CrdFinding]] = defaultdict(list)
    below_path: dict[tuple[str, FieldPath], list[CrdFinding]] = defaultdict(list)
    for finding in findings:
        if finding.check not in WHOLE_KIND:
            by_version[finding.version].append(finding)
            at_path[finding.version, finding.path].append(finding)
            for end in range(len(finding.path) + 1):
                below_path[finding.version, finding.path[:end]].append(finding)

    hits: dict[str, list[Hit]] = {finding.id: [] for finding in findings}
    causes: dict[tuple[str, Harm], list[str]] = {}
    for manifest in objects:
        metadata = manifest["metadata"]
        namespace = metadata.get("namespace", "")
        hit = Hit(namespace, metadata["name"], tenants.get(namespace), None)
        for finding in whole_kind:
            if names_suffice(finding) or "status" in manifest:
                hits[finding.id].append(hit)
        for version, candidates in by_version.items():
            fields: dict[tuple[str, Effect], set[str]] = defaultdict(set)
            for harm in harms(new.versions[version].schema, manifest):
                if (version, harm) not in causes:
                    # A finding explains only what lies at or below its own path.
                    steps = takewhile(lambda step: step is not Wildcard.VALUES, harm.path)
                    start = tuple(steps)
                    above = (start[:end] for end in range(len(start)))
                    near = [f for path in above for f in at_path[version, path]]
                    is_whole = start == harm.path
                    near += (at_path if is_whole else below_path)[version, start]
                    causes[version, harm] = [f.id for f in near if _explains(f, harm)]
                for name in causes[version, harm]:
                    fields[name, harm.effect].add(show_path(harm.path))
            for finding in candidates:
                if unseen := _unvalidated_effect(finding, manifest):
                    fields.setdefault((finding.id, unseen), set())
            for (name, effect), paths in fields.items():
                lost = tuple(sorted(paths)) if effect is Effect.PRUNED else ()
                hits[name].append(hit._replace(effect=effect, lost_fields=lost))
    return hits


def names_suffice(finding: CrdFinding) -> bool:
    """Says whether a finding hits every object. The status subresource hits those with a status."""
    is_status = (finding.check, finding.detail) == ("subresources", "status")
    return finding.check in WHOLE_KIND and not is_status


def _explains(finding: CrdFinding, harm: Harm) -> bool:
    """Says whether a finding is the cause of a harm to an object."""
    if finding.check == harm.check and finding.path == harm.path:
        return finding.check != "cel" or harm.rule in finding.rules
    # A field that is no longer listed may now be one of a map's values.
    beneath = len(harm.path) >= len(finding.path) and all(
        step == other or (isinstance(step, str) and other is Wildcard.VALUES)
        for step, other in zip(finding.path, harm.path, strict=False)
    )
    return beneath and finding.check in _WHOLE_FIELD


def _unvalidated_effect(finding: CrdFinding, manifest: dict[str, Any]) -> Effect | None:
    """Returns what a finding does to an object although the object may stay valid."""
    if finding.check not in ("default", "unhandled"):
        return None
    values = list(_values_at(manifest, finding.path))
    if finding.check == "unhandled":
        return Effect.UNKNOWN if any(value is not None for value in values) else None
    if None in values:
        return Effect.DEFAULTED
    # The server fills in defaults as it reads, so a value equal to the old one may not be stored.
    is_default = any(canonical_json(value) == finding.old_default for value in values)
    return Effect.DEFAULTED if is_default and not _was_written(manifest, finding.path) else None


def _was_written(manifest: dict[str, Any], path: FieldPath) -> bool:
    """Says whether a field outside any list or map has a manager, and so is certainly stored."""
    keys = [f"f:{name}" for name in path if isinstance(name, str)]
    return len(keys) == len(path) and any(
        entry.get("apiVersion") == manifest["apiVersion"]
        and dig(entry, "fieldsV1", *keys) is not None
        for entry in manifest["metadata"].get("managedFields") or ()
    )


def _values_at(value: Any, path: FieldPath) -> Iterator[Any]:
    """Yields each value at a path, and None where only the last field of the path is missing."""
    if not path:
        yield value
        return
    children: Iterable[Any] = ()
    if isinstance(value, list) and path[0] is Wildcard.ITEMS:
        children = value
    elif isinstance(value, dict) and path[0] is not Wildcard.ITEMS:
        children = value.values() if path[0] is Wildcard.VALUES else [value.get(path[0])]
    for child in children:
        yield from _values_at(child, path[1:])


def spares_objects(finding: CrdFinding) -> bool:
    """Says whether a finding changes nothing for any object, whatever objects there are."""
    is_alias = finding.check == "names" and finding.detail in ("shortNames", "categories")
    return is_alias or finding.check in ("downgrade", "selectableFields")


def is_harmed(hits: Iterable[Hit]) -> bool:
    """Says whether any of the objects would certainly become invalid or lose a field."""
    return any(hit.effect in (Effect.INVALID, Effect.PRUNED) for hit in hits)


def describe_hits(hits: Sequence[Hit]) -> list[str]:
    """Words the hits by effect and tenant, in a few lines however many objects are hit."""
    lines = []
    for effect, heading in _HEADINGS.items():
        group = [hit for hit in hits if hit.effect is effect]
        if not group:
            continue
        objects = count(len(group), "live object")
        title = f"{objects} {heading}" if effect else f"{heading} {objects}"
        lost: set[str] = set()
        by_tenant: dict[str, list[str]] = defaultdict(list)
        for hit in group:
            lost.update(hit.lost_fields)
            owner = f"tenant {hit.tenant}" if hit.tenant else "with no tenant"
            by_tenant[owner].append(f"{hit.namespace}/{hit.name}".lstrip("/"))
        lines.append(f"{title} ({some(sorted(lost), _FIELDS_SHOWN)}):" if lost else f"{title}:")
        owners = sorted(by_tenant)
        for owner in owners[:_TENANTS_SHOWN]:
            lines.append(f"  {owner}: {some(sorted(by_tenant[owner]), _OBJECTS_SHOWN)}")
        if rest := [owner.removeprefix("tenant ") for owner in owners[_TENANTS_SHOWN:]]:
            lines.append(f"  and of {count(len(rest), 'more tenant')}: {some(rest, 50)}")
    return lines
