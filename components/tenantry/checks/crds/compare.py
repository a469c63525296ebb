"""Compares two CRDs: their identity, their versions, and each version's schema."""

import json
import re
from collections.abc import Iterator
from functools import partial

from packaging.version import InvalidVersion, Version

from tenantry.checks.crds.findings import CrdFinding
from tenantry.checks.crds.model import CrdVersion, ParsedCrd
from tenantry.checks.crds.schemas import PRUNING_CHECKS, SchemaChange, compare_schemas
from tenantry.errors import BadInput, Problem
from tenantry.lookups import set_of
from tenantry.spec.openapi import PRESERVE, Schema

MAX_CHANGED_SCHEMAS = 100
"""Each new or changed schema of a CRD is compared with those of all its other versions."""
_VERSION_NAME = re.compile(r"v(\d+)(?:(alpha|beta)(\d+))?")
_IMMUTABLE = "the API server allows that only by deleting the CRD, and every object with it"


def compare_crds(old: ParsedCrd, new: ParsedCrd) -> list[CrdFinding]:
    """Returns what is unsafe about replacing `old` with `new`, whole-CRD findings first."""
    if new.is_stand_in and not old.is_open:
        message = (
            "an open stand-in would replace a real schema; "
            "set `crds` to `upstream`, to your own files or to `external`"
        )
        return [CrdFinding(new.name, "openSchema", message, waivable=False)]
    findings = [
        *_compare_identity(old, new),
        *_find_downgrades(old, new),
        *_find_removed_versions(old, new),
    ]
    findings += _compare_each_version(old, new)
    if not new.has_webhook:
        findings += _compare_across_versions(old, new, findings)
    return findings


def _compare_identity(old: ParsedCrd, new: ParsedCrd) -> Iterator[CrdFinding]:
    """Finds changes to a CRD's scope, kind and names, and the loss of its conversion webhook."""
    finding = partial(CrdFinding, new.name)
    if old.scope != new.scope:
        message = f"the scope changes from {old.scope} to {new.scope}; {_IMMUTABLE}"
        yield finding("scope", message, waivable=False)
    if old.names["kind"] != new.names["kind"]:
        message = f"the kind changes from {old.names['kind']} to {new.names['kind']}; {_IMMUTABLE}"
        yield finding("kind", message, waivable=False)
    else:
        for key in ("singular", "listKind"):
            if old.names[key] != new.names[key]:
                message = f"{key} changes from {old.names[key]} to {new.names[key]}"
                yield finding("names", message, detail=key)
    for key in ("shortNames", "categories"):
        if lost := [name for name in old.names[key] if name not in set_of(new.names[key])]:
            yield finding("names", f"{key} loses {', '.join(lost)}", detail=key)
    if old.has_webhook and not new.has_webhook and len(new.versions) > 1:
        message = "the conversion webhook is removed, so versions are no longer converted"
        yield finding("conversion", message)


def _find_downgrades(old: ParsedCrd, new: ParsedCrd) -> Iterator[CrdFinding]:
    """Finds a release, or a storage version, that is older than the one it replaces."""
    if old.release and new.release and _is_older_release(new.release, old.release):
        message = f"the release goes back from {old.release} to {new.release}"
        yield CrdFinding(new.name, "downgrade", message, detail=new.release)
    before, after = _version_order(old.storage), _version_order(new.storage)
    if before and after and after < before:
        message = f"the storage version goes back from {old.storage} to {new.storage}"
        yield CrdFinding(new.name, "storageDowngrade", message, new.storage)


def _is_older_release(release: str, other: str) -> bool:
    """Says whether `release` is older than `other`. It is not if either is no version number."""
    try:
        return Version(release) < Version(other)
    except InvalidVersion:
        return False


def _version_order(name: str) -> tuple[int, ...]:
    """Returns a key that sorts v1alpha1 < v1beta1 < v1 < v2alpha1, or () for other names."""
    match = _VERSION_NAME.fullmatch(name)
    if not match:
        return ()
    return int(match[1]), ("alpha", "beta", None).index(match[2]), int(match[3] or 0)


def _find_removed_versions(old: ParsedCrd, new: ParsedCrd) -> Iterator[CrdFinding]:
    """Finds the stored versions that are removed, and those that are no longer served."""
    gone = old.stored - new.versions.keys()
    for name in sorted(gone):
        message = (
            f"objects may be stored as {name}, which is removed; go through a release that has "
            f"both {name} and {new.storage}, rewrite every object, then take {name} out of the "
            "CRD's status.storedVersions"
        )
        yield CrdFinding(new.name, "storedVersionRemoval", message, name, waivable=False)
    served = set(new.served)
    for name in old.served:
        if name not in served and name not in gone:
            message = f"{name} is no longer served, so manifests and controllers that use it fail"
            yield CrdFinding(new.name, "servedVersionRemoval", message, name)


def _compare_each_version(old: ParsedCrd, new: ParsedCrd) -> Iterator[CrdFinding]:
    """Compares the old and new schema and endpoints of each version that is still in use."""
    for name, after in new.versions.items():
        before = old.versions.get(name)
        # A schema matters while clients use it or objects are stored under it.
        if before is None or not (name in old.stored or (before.served and after.served)):
            continue
        if old.is_stand_in and not new.is_stand_in:
            message = "a real schema replaces the open stand-in"
            yield CrdFinding(new.name, "newSchema", message, name, only_if_hit=True)
            continue
        stored = old.versions[old.storage].schema
        changes = list(compare_schemas(_as_read(before.schema, stored, after.schema), after.schema))
        if new.prunes and not old.prunes:
            message = "spec.preserveUnknownFields is turned off, so unlisted fields are dropped"
            changes.append(SchemaChange("preserveUnknownFields", (), message))
        yield from _compare_endpoints(new.name, before, after)
        for change in {(change.check, change.path): change for change in changes}.values():
            yield _as_finding(new.name, change, name)


def _as_read(old: Schema, stored: Schema, new: Schema) -> Schema:
    """Adds to a version's old schema the fields that it gains and that the storage version has.

    Objects may hold such a field already, so it is not new.
    """
    if old in (stored, new):
        return old
    result = dict(old)
    for key in ("items", "additionalProperties"):
        if all(isinstance(schema.get(key), dict) for schema in (old, stored, new)):
            result[key] = _as_read(old[key], stored[key], new[key])
    before, kept, after = (schema.get("properties", {}) for schema in (old, stored, new))
    read = {
        name: _as_read(before.get(name, after[name]), kept[name], after[name])
        for name in kept.keys() & after.keys()
        if name in before or PRESERVE not in old
    }
    if read:
        result["properties"] = before | read
    return result


def _compare_endpoints(crd: str, old: CrdVersion, new: CrdVersion) -> Iterator[CrdFinding]:
    """Finds unsafe changes to a version's subresources and selectable fields."""
    finding = partial(CrdFinding, crd, version=new.name)
    for name, settings in old.subresources.items():
        if name not in new.subresources:
            yield finding("subresources", f"the {name} subresource is removed", detail=name)
        elif any(new.subresources[name].get(key) != value for key, value in settings.items()):
            yield finding("subresources", f"the {name} subresource uses other fields", detail=name)
    gains_status = "status" in new.subresources and "status" not in old.subresources
    if gains_status and "status" in old.schema.get("properties", {}):
        message = "status becomes a subresource, so an older controller's writes to it are ignored"
        yield finding("subresources", message, detail="status")
    if lost := sorted(old.selectable_fields - new.selectable_fields):
        yield finding("selectableFields", f"field selectors can no longer use {', '.join(lost)}")


def _compare_across_versions(
    old: ParsedCrd, new: ParsedCrd, reported: list[CrdFinding]
) -> list[CrdFinding]:
    """Finds new unsafe differences between one version's schema and another's, unless `reported`.

    They matter if no webhook converts objects between the versions.
    """
    already = {(finding.version, finding.check, finding.path) for finding in reported}
    findings: dict[str, CrdFinding] = {}

    def add_unless_reported(change: SchemaChange, source: str, target: str) -> None:
        """Keeps a change between two versions as a finding, unless `target` has it already."""
        if (target, change.check, change.path) not in already:
            finding = _as_finding(new.name, change, target, source)
            findings.setdefault(finding.id, finding)

    for source, target, changes in _new_differences(old, new):
        for change in changes:
            only_if_hit = change.only_if_hit or old.is_stand_in
            add_unless_reported(change._replace(only_if_hit=only_if_hit), source, target)

    if old.storage != new.storage:
        before, after = old.versions[old.storage].schema, new.versions[new.storage].schema
        for change in compare_schemas(before, after):
            if change.check in PRUNING_CHECKS:
                add_unless_reported(change._replace(only_if_hit=True), old.storage, new.storage)
    return list(findings.values())


def _new_differences(old: ParsedCrd, new: ParsedCrd) -> list[tuple[str, str, list[SchemaChange]]]:
    """Returns each served version and later one that differ in ways that they did not before.

    Versions with the same schemas are compared once for all, and two that did not change never.
    """
    order = {name: at for at, name in enumerate(sorted(new.served, key=_version_order))}
    comparable = set() if old.has_webhook else set(old.served)
    alike: dict[str, list[str]] = {}
    for name in order:
        before = old.versions[name].schema if name in comparable else None
        alike.setdefault(json.dumps([before, new.versions[name].schema], default=str), []).append(
            name
        )
    groups = list(alike.values())
    changed = [
        group
        for group in groups
        if group[0] not in comparable
        or old.versions[group[0]].schema != new.versions[group[0]].schema
    ]
    if len(changed) > MAX_CHANGED_SCHEMAS:
        message = (
            f"CRD {new.name}: more than {MAX_CHANGED_SCHEMAS} served versions have a new or "
            "changed schema, each a different one; serve fewer, or change them in several steps"
        )
        raise BadInput([Problem(message, place=new.place)])
    pairs = {(a[0], b[0]): (a, b) for c in changed for g in groups for a, b in ((c, g), (g, c))}
    found = []
    for (source, target), (sources, targets) in pairs.items():
        if source == target or order[source] > order[targets[-1]]:
            continue
        known: set[SchemaChange] = set()
        if source in comparable and target in comparable:
            known.update(compare_schemas(old.versions[source].schema, old.versions[target].schema))
        differences = compare_schemas(new.versions[source].schema, new.versions[target].schema)
        if changes := [change for change in differences if change not in known]:
            found += [(s, t, changes) for s in sources for t in targets if order[s] < order[t]]
    return sorted(found, key=lambda each: (order[each[0]], order[each[1]]))


def _as_finding(crd: str, change: SchemaChange, version: str, source: str = "") -> CrdFinding:
    """Turns a schema's change into a finding about `version`, or from `source` to `version`."""
    message = f"from {source} to {version}, {change.message}" if source else change.message
    return CrdFinding(
        crd,
        change.check,
        message,
        version,
        change.path,
        source,
        only_if_hit=change.only_if_hit,
        rules=change.rules,
        old_default=change.old_default,
    )
