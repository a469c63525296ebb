"""The record that `tenantry up` leaves in a stack's state, and what differs from it since.

A tenant that would be declared as the record has it, and for which preflight finds nothing to do,
need not be sent to Pulumi again. The record is a Pulumi secret, since it covers secret values.
"""

import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pulumi

from tenantry.components.support.checks import Checked
from tenantry.live.preflight.model import Preflight
from tenantry.objects.controllers import SecretChecksum
from tenantry.objects.model import MISSING
from tenantry.objects.order import is_gate
from tenantry.plan.lifecycle import is_fence, is_namespace
from tenantry.plan.teardowns import crds_by_operator
from tenantry.spec.secret import SecretInput, SecretRef, SecretText
from tenantry.spec.stacks import team_stacks

RECORD = "record"
"""The output of the Cluster that has the record."""
NO_TENANT = ""
"""Stands, among tenants' names, for the shared half, the add-ons and the way to the cluster."""

# Any field of `Preflight` that is in neither list calls for a full run once it has a value. So a
# check that is added later is safe without a change here.
_ASKS_FOR_NOTHING = frozenset(
    {"identity", "snapshot", "lifecycle", "dependents", "stored", "ownership", "notices"}
    | {"standing", "frozen_fields", "overrides", "left_missing", "not_awaited", "leaving"}
    | {"finalizers", "audited", "given_up", "stacks"}
)
_NAMES_OBJECTS_TO_WRITE = frozenset(
    {"edited", "reapplied", "replaced", "preparations", "unvalidated", "waits_for"}
    | {"doomed", "deleted_first"}
)


class DeployRecord(NamedTuple):
    """What a deploy that left nothing undone had declared, and how it left the state."""

    conditions: Mapping[str, str]
    """A digest of each thing outside the files that the deploy depended on, by its name."""
    declared: Mapping[str, str]
    """A digest of all that decides a tenant's resources, for each tenant and for `NO_TENANT`."""
    resources: int
    """The `checksum` of the state's resources."""
    time: float
    """When it was made. Pulumi had modified every resource before then."""
    unlocked: Sequence[float] = (0, 0)
    """For a narrowed run, the span from the last record until it held the stack's lock.

    It took for granted that nothing was modified in between.
    """

    @classmethod
    def read(cls, outputs: Mapping[str, Any]) -> "DeployRecord | None":
        """Reads a Cluster's record from its outputs, if it has one that this release knows."""
        with suppress(KeyError, TypeError, ValueError):
            return cls(**json.loads(outputs[RECORD]))
        return None

    def covers(self, modified: float) -> bool:
        """Whether the deploy knew of a change that Pulumi made to a resource at this time."""
        return modified <= self.time and not self.unlocked[0] < modified < self.unlocked[1]

    def as_text(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))


@dataclass
class Work:
    """What a deploy has to do."""

    tenants: set[str] = field(default_factory=set)
    """The tenants that Pulumi must be given, since their resources may change."""
    beyond_tenants: str | None = None
    """Why it must run in full, if it must."""


def work_since(record: DeployRecord, checked: Checked, declared: Mapping[str, str]) -> Work:
    """Compares what a deploy would declare with a record, and adds what preflight asks for."""
    preflight = checked.preflight
    if preflight is None:
        return Work(beyond_tenants="the cluster was not asked")
    if reason := unusual_work(preflight):
        return Work(beyond_tenants=reason)
    tenants = {
        name
        for name in {*declared, *record.declared}
        if declared.get(name) != record.declared.get(name)
    }
    objects = {**preflight.leaving, **{obj.key: obj for obj in checked.selection.objects}}
    keys = {key for name in _NAMES_OBJECTS_TO_WRITE for key in getattr(preflight, name)}
    for key in keys | (preflight.leaving.keys() & preflight.stored.keys()):
        tenants.add((key in objects and objects[key].tenant) or NO_TENANT)
    if not tenants <= declared.keys() - {NO_TENANT}:
        return Work(beyond_tenants="something changes that belongs to none of its tenants")
    return Work(tenants)


def unusual_work(preflight: Preflight) -> str | None:
    """Says what a deploy does beyond writing and deleting objects in namespaces that stay.

    Such a deploy runs in full, and so does the next, which may have to finish its work.
    """
    if preflight.faults:
        return "something is held back"
    leaving = preflight.stored.keys() & {*preflight.leaving, *preflight.given_up}
    if preflight.finalizations or any(map(is_namespace, leaving)):
        return "a namespace or a controller leaves the stack"
    # Pulumi replaces nothing that is protected, so only the next deploy protects these again.
    missing = (key for key, reason in preflight.replaced.items() if reason == MISSING)
    if any(is_fence(key) or preflight.lifecycle.holds_data(key) for key in missing):
        return "data or a part of a fence is created again"
    known = _ASKS_FOR_NOTHING | _NAMES_OBJECTS_TO_WRITE
    if any(getattr(preflight, each.name) for each in fields(preflight) if each.name not in known):
        return "the checks found more to do than to write objects"
    return None


def declared_digests(checked: Checked) -> dict[str, str]:
    """Digests all that decides the inputs, options and outputs of each tenant's resources."""
    selection, lifecycle, preflight = checked.selection, checked.lifecycle, checked.preflight
    assert preflight, "a record is only made of a deploy to a cluster"
    spec, catalog = selection.rendering.spec, selection.rendering.catalog
    facts: dict[str, list[Any]] = defaultdict(list)
    facts[NO_TENANT] += [
        (spec.name, selection.shared, checked.connection, preflight.identity.uid),
        selection.shared and lifecycle.shared_half_may_go(spec.decommission, not team_stacks(spec)),
        (sorted(catalog.data_kinds), sorted(preflight.audited)),
        {operator: sorted(crds) for operator, crds in crds_by_operator(catalog, ()).items()},
    ]
    for obj in selection.objects:
        facts[obj.tenant or NO_TENANT] += [
            (obj.body, obj.home, obj.editable, sorted(selection.rendering.needs[obj.key])),
            (lifecycle.on_removal(obj).name, lifecycle.is_protected(obj)),
            (checked.waits.is_skipped(obj), obj.key in preflight.left_missing),
            sorted(map(repr, preflight.ownership.ceded(obj))),
        ]
    for gate in sorted(filter(is_gate, selection.owners)):
        awaited = sorted(selection.rendering.needs[gate])
        facts[selection.owners[gate] or NO_TENANT].append((gate, awaited))
    for copy in selection.copies:
        facts[copy.site.tenant].append(dict(copy.operator.outputs(copy.site)))
    return {name: digest_of(each) for name, each in facts.items()}


def digest_of(data: object) -> str:
    """A short hash of plain data, with the values of its secrets."""
    text = json.dumps(data, sort_keys=True, default=_revealed)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _revealed(value: object) -> object:
    """The value that a stand-in for a secret has in the stack's configuration."""
    if isinstance(value, SecretRef):
        return pulumi.runtime.get_config(pulumi.Config().full_key(value.name))
    if isinstance(value, SecretText):
        return value.build(*map(_revealed, value.parts))
    if isinstance(value, SecretInput):
        return value.value
    if isinstance(value, SecretChecksum):
        return value.secrets  # The workload needs those Secrets, and is declared along with them.
    raise TypeError(f"a {type(value).__name__} is not plain data")


def checksum(resources: Iterable[tuple[str, bool, bool]]) -> int:
    """Sums up resources, each given as its URN, `protect` and `retainOnDelete`, in any order.

    The checksums of two parts of a state make that of the whole by `^`.
    """
    total = 0
    for resource in resources:
        total ^= int(digest_of(resource), 16)
    return total


@cache
def code_digest() -> str:
    """A digest of tenantry's own files, and of the names and versions of all installed packages."""
    package = Path(__file__).parents[2]
    found = hashlib.sha256()
    for path in sorted(package.rglob("*.*")):
        if path.is_file() and "__pycache__" not in path.parts:
            found.update(f"\0{path.relative_to(package).as_posix()}\0".encode() + path.read_bytes())
    installed = {path.name for folder in sys.path for path in Path(folder).glob("*.dist-info")}
    return digest_of([found.hexdigest(), sorted(installed), sys.version_info[:2]])
