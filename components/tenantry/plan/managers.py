"""Reads and edits `metadata.managedFields`, in which an object's writers name themselves."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.lookups import built_once
from tenantry.objects.live import is_our_apply
from tenantry.objects.model import Body
from tenantry.spec.openapi import canonical_json

_MAPS = ("f:labels", "f:annotations", "f:data", "f:binaryData")
# Before each update, Pulumi's provider gives itself the fields of managers whose names start so.
_TAKEN_OVER = ("kubectl", "before-first-apply")
_KEPT = "kept-from-"


class Writers(NamedTuple):
    """The field managers that own one field."""

    deploy: bool = False
    """Whether tenantry's own apply set the live value."""
    others: tuple[str, ...] = ()
    exact: bool = False
    """False if they own something around the field as a whole, such as a binding's subjects."""


def writers(live: Body, path: SpecPath) -> Writers:
    """Finds the field managers that own the field at `path`, or else its nearest owned parent."""
    owners: dict[int, list[Body]] = {}
    for entry in live["metadata"].get("managedFields") or ():
        if depth := _claim_depth(entry.get("fieldsV1") or {}, live, path):
            owners.setdefault(depth, []).append(entry)
    if not owners:
        return Writers()
    nearest = owners[max(owners)]
    others = {entry.get("manager", "unknown") for entry in nearest if not is_our_apply(entry)}
    return Writers(any(map(is_our_apply, nearest)), tuple(sorted(others)), max(owners) == len(path))


def our_claims(body: Body) -> Body:
    """The fields that tenantry's apply owns in an object, in the form of `fieldsV1`."""
    entries = body["metadata"].get("managedFields") or ()
    return next((entry.get("fieldsV1") or {} for entry in entries if is_our_apply(entry)), {})


def is_by_hand(manager: str) -> bool:
    """Whether a manager's name is one of kubectl's, also after `shielded` has renamed it."""
    return manager.removeprefix(_KEPT).startswith("kubectl")


def is_exposed(entry: Body) -> bool:
    """Whether the provider's next update would take a manager's fields over, and so remove them."""
    return str(entry.get("manager")).startswith(_TAKEN_OVER) and not entry.get("subresource")


def shielded(entries: Iterable[Body]) -> list[Body]:
    """Renames the exposed managers, so that an update leaves what was written with kubectl."""
    renamed: dict[tuple[Any, ...], Body] = {}
    for entry in entries:
        if is_exposed(entry):
            entry = entry | {"manager": (_KEPT + entry["manager"])[:128]}
        identity = tuple(
            entry.get(f) for f in ("manager", "operation", "apiVersion", "subresource")
        )
        if earlier := renamed.get(identity):
            entry = entry | {"fieldsV1": _union(earlier["fieldsV1"], entry["fieldsV1"])}
        renamed[identity] = entry
    return [*renamed.values()]


def reclaimed(live: Body, former: Body, after: Body) -> list[Body]:
    """An object's managers, changed so that an apply removes each field that has left the files.

    `after` is what that apply will own, and `former` what the last one did. The API server removes
    a field only if nobody else owns it, as whoever made an adopted object or edited a value does.
    """
    before, entries = _union(our_claims(live), former), []
    for entry in live["metadata"].get("managedFields") or ():
        if is_our_apply(entry):
            entries.append(entry | {"fieldsV1": before})
        elif entry.get("subresource"):
            entries.append(entry)
        elif fields := _released(entry.get("fieldsV1") or {}, before, after):
            entries.append(entry | {"fieldsV1": fields})
    return entries


def _union(one: Body, other: Body) -> Body:
    """The fields that either of two claims has."""
    return {name: _union(one.get(name, {}), other.get(name, {})) for name in one | other}


def _released(theirs: Body, before: Body, after: Body) -> Body:
    """What is left of one manager's claims once those that we share and give up are taken out.

    A struct goes whole, with the defaults that the manager owns in it. A map or a list goes entry
    by entry, as the manager may have entries of its own there.
    """
    left = {}
    for name, claim in theirs.items():
        if name == "." or name not in before:
            left[name] = claim
        elif name in after or name in _MAPS or any(key[0] in "kv" for key in before[name]):
            rest = _released(claim, before[name], after.get(name, {}))
            if rest.keys() - {"."} or (name in after and (rest or not claim)):
                left[name] = rest
        elif not _overlap(claim, before[name]):
            left[name] = claim
    return left


def _overlap(one: Body, other: Body) -> bool:
    """Whether two claims on the same field have a value in common."""
    shared = (one.keys() & other.keys()) - {"."}
    return not (one and other) or any(_overlap(one[name], other[name]) for name in shared)


def _claim_depth(fields: Body, value: Any, path: SpecPath) -> int:
    """How many steps of `path` lead to what one manager's `fieldsV1` owns, or 0 if to nothing."""
    for depth, step in enumerate(path):
        if not fields:
            return depth
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
            name = f"f:{step}"
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else None
            name = _name_of_entry(fields, value)
        if name not in fields:
            return 0
        fields = fields[name]
    return len(path)


def _name_of_entry(fields: Body, entry: Any) -> str:
    """Returns the key of `fieldsV1`, such as `k:{"name":"web"}`, that stands for a list's entry."""
    for keys, names in _entry_names(fields).items():
        own = entry
        if keys is not None:
            own = {key: entry.get(key) for key in keys} if isinstance(entry, dict) else None
        if name := names.get(canonical_json(own)):
            return name
    return ""


@built_once
def _entry_names(fields: Body) -> dict[tuple[str, ...] | None, dict[str, str]]:
    """Returns the keys of `fieldsV1` by the fields that they name, if any, and by their values."""
    found: dict[tuple[str, ...] | None, dict[str, str]] = {}
    for name in fields:
        if name.startswith(("k:", "v:")):
            value = json.loads(name[2:])
            keys = tuple(value) if isinstance(value, dict) else None
            found.setdefault(keys, {}).setdefault(canonical_json(value), name)
    return found
