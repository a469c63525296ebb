"""Compares two schemas, field by field."""

import itertools
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from tenantry.checks.crds.harmless import (
    JUNCTORS,
    always_holds,
    is_wider_type,
    rule_always_holds,
    type_of,
)
from tenantry.checks.crds.model import FieldPath, Wildcard
from tenantry.spec import openapi
from tenantry.spec.openapi import PRESERVE, Schema, canonical_json, items_of
from tenantry.text import some

PRUNING_CHECKS = ("existingFieldRemoval", "preserveUnknownFields", "additionalProperties")
"""The checks that find changes after which the API server may drop fields."""

_LIMITS = (*openapi.UPPER_LIMITS, *openapi.LOWER_LIMITS)
_EXCLUSIVE = {"maximum": "exclusiveMaximum", "minimum": "exclusiveMinimum"}
_HANDLED = {
    *(*_LIMITS, *_EXCLUSIVE.values(), *JUNCTORS),
    *("type", "properties", "additionalProperties", "items", "required", "enum", "default"),
    *("pattern", "format", "nullable", "multipleOf"),
    *(
        PRESERVE,
        openapi.INT_OR_STRING,
        openapi.LIST_TYPE,
        openapi.LIST_KEYS,
        openapi.MAP_TYPE,
        openapi.RULES,
    ),
}
_FORMATS_THAT_ALLOW_ALL = (None, "int64", "double", "password", "int-or-string")
_CEL_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|["'].*|\S""", re.DOTALL)
_LONGEST_VALUE = 160

# Pairs of a check's name and its message.
_Found = Iterator[tuple[str, str]]


class SchemaChange(NamedTuple):
    """An unsafe change to one field of a schema, named by the check that found it."""

    check: str
    path: FieldPath
    message: str
    only_if_hit: bool = False
    rules: tuple[str, ...] = ()
    old_default: str | None = None


def compare_schemas(old: Schema, new: Schema, path: FieldPath = ()) -> Iterator[SchemaChange]:
    """Yields the unsafe changes. A field that goes or changes type stands for all beneath it."""
    if old == new:
        return
    before, after = type_of(old), type_of(new)
    if before == after:
        yield from _compare_contents(old, new, path)
    elif not is_wider_type(old, new) or any(_compare_contents(old, new, path)):
        yield SchemaChange("type", path, _show_change("the type", before, after))


def _compare_contents(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Compares all but the type of two schemas."""
    for check, message in itertools.chain(
        _compare_enum(old, new),
        _compare_limits(old, new),
        _compare_room_for_defaults(old, new),
        _compare_pattern_and_format(old, new),
        _compare_structure(old, new),
        _compare_other_keywords(old, new),
    ):
        if not always_holds(check, old, new):
            yield SchemaChange(check, path, message)
    yield from _compare_default(old, new, path)
    yield from _compare_cel_rules(old, new, path)
    yield from _compare_required(old, new, path)
    yield from _compare_fields(old, new, path)
    yield from _compare_map_values(old, new, path)
    if type_of(old) == "array":
        yield from compare_schemas(items_of(old), items_of(new), (*path, Wildcard.ITEMS))


def _shorten(text: str) -> str:
    """Puts text on one line, and cuts it off if it is too long for a message."""
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_VALUE else f"{line[:_LONGEST_VALUE]}…"


def _show_value(schema: Schema, key: str) -> str | None:
    """Words a keyword's value as short JSON, or returns None if the schema lacks it."""
    return _shorten(canonical_json(schema[key])) if key in schema else None


def _show_change(what: str, before: str | None, after: str | None) -> str:
    """Words how something is added, removed or changed. None means that it is absent."""
    if before is None:
        return f"{what} {after} is added"
    if after is None:
        return f"{what} {before} is removed"
    return f"{what} changes from {before} to {after}"


def _compare_enum(old: Schema, new: Schema) -> _Found:
    """Finds an enum that is added, or that loses values."""
    if "enum" not in new:
        return
    allowed = {canonical_json(value) for value in new["enum"]}
    if "enum" not in old:
        yield "enum", f"only these values are now allowed: {some(sorted(allowed), 8)}"
    elif lost := {canonical_json(value) for value in old["enum"]} - allowed:
        yield "enum", f"these values are no longer allowed: {some(sorted(lost), 8)}"


def _compare_default(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Finds a default that is added, removed or changed."""
    if canonical_json(old.get("default")) != canonical_json(new.get("default")):
        before, after = _show_value(old, "default"), _show_value(new, "default")
        message = _show_change("the default", before, after)
        was = canonical_json(old["default"]) if "default" in old else None
        yield SchemaChange("default", path, message, old_default=was)


def _compare_limits(old: Schema, new: Schema) -> _Found:
    """Finds bounds that become tighter, and a `multipleOf` that allows fewer numbers."""
    is_whole = type_of(old) == "integer"
    for key in _LIMITS:
        if key in new and _tightness(new, key, is_whole) > _tightness(old, key, is_whole):
            yield key, _show_change(key, _show_limit(old, key), _show_limit(new, key))
    key = "multipleOf"
    if key in new and (key not in old or Fraction(str(old[key])) % Fraction(str(new[key]))):
        yield key, _show_change(key, _show_value(old, key), _show_value(new, key))


def _compare_room_for_defaults(old: Schema, new: Schema) -> _Found:
    """Finds new fields whose defaults can take an object past a `maxProperties` that is kept."""
    key, before = "maxProperties", old.get("properties", {})
    fields = new.get("properties", {}).items()
    filled = [name for name, field in fields if "default" in field and name not in before]
    if filled and key in old and key in new and old[key] <= new[key]:
        is_open = old.get(PRESERVE) or old.get(openapi.EMBEDDED) or old.get("additionalProperties")
        most = old[key] if is_open else min(old[key], len(before))
        if most + len(filled) > new[key]:
            yield key, f"{key} {new[key]} leaves no room for the new default of {some(filled, 5)}"


def _tightness(schema: Schema, keyword: str, is_whole: bool) -> tuple[float, bool]:
    """Ranks a limit such as `maxLength`: the stricter, the greater. The server uses floats."""
    is_lower = keyword in openapi.LOWER_LIMITS
    if keyword not in schema:
        is_count = keyword not in _EXCLUSIVE
        return (0 if is_count and is_lower else float("-inf")), False
    limit = float(schema[keyword]) * (1 if is_lower else -1)
    is_exclusive = _EXCLUSIVE.get(keyword) in schema
    if is_whole and is_exclusive and abs(limit) < 2**53:
        # Among whole numbers, more than 0 is the same as at least 1.
        return math.floor(limit) + 1, False
    return limit, is_exclusive


def _show_limit(schema: Schema, key: str) -> str | None:
    """Words a bound such as `maximum`, as in `5 (exclusive)`, or returns None if it is not set."""
    shown = _show_value(schema, key)
    return f"{shown} (exclusive)" if shown and _EXCLUSIVE.get(key) in schema else shown


def _compare_pattern_and_format(old: Schema, new: Schema) -> _Found:
    """Finds a pattern or format that is added or changed, unless the format allows anything."""
    if new.get("pattern") not in (None, old.get("pattern")):
        before, after = (
            f"`{_shorten(s['pattern'])}`" if "pattern" in s else None for s in (old, new)
        )
        yield "pattern", _show_change("the pattern", before, after)
    if new.get("format") not in (*_FORMATS_THAT_ALLOW_ALL, old.get("format")):
        yield "format", _show_change("the format", old.get("format"), new["format"])


def _compare_structure(old: Schema, new: Schema) -> _Found:
    """Finds changes to how nulls and unknown fields are kept, and how lists and maps merge."""
    if old.get("nullable") and not new.get("nullable"):
        yield "nullable", "null is no longer allowed"
    if old.get(PRESERVE) and not new.get(PRESERVE):
        yield "preserveUnknownFields", "fields that the schema does not list are no longer kept"
    if _show_list_type(old) != _show_list_type(new):
        yield "listType", _show_change("the list type", _show_list_type(old), _show_list_type(new))
    if old.get(openapi.MAP_TYPE) != new.get(openapi.MAP_TYPE):
        before, after = old.get(openapi.MAP_TYPE, "granular"), new.get(openapi.MAP_TYPE, "granular")
        yield "mapType", _show_change("the map type", before, after)


def _show_list_type(schema: Schema) -> str:
    keys = f" by {', '.join(schema[openapi.LIST_KEYS])}" if openapi.LIST_KEYS in schema else ""
    return f"{schema.get(openapi.LIST_TYPE, 'atomic')}{keys}"


def _compare_cel_rules(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Finds CEL rules that are new or rewritten, and that a value of the old schema may break."""

    def cel_tokens(rule: dict[str, Any]) -> tuple[Any, ...]:
        """Returns the tokens and `optionalOldSelf` of a rule, to compare it without spacing."""
        return (rule["optionalOldSelf"], *_CEL_TOKEN.findall(rule["rule"]))

    known = {cel_tokens(rule) for rule in old.get(openapi.RULES, [])}
    added = {}
    for rule in new.get(openapi.RULES, []):
        if cel_tokens(rule) not in known and not rule_always_holds(rule, old, new):
            says = f" ({_shorten(rule['message'])})" if rule["message"] else ""
            added[rule["rule"]] = f"`{_shorten(rule['rule'])}`{says}"
    if added:
        message = f"new CEL {'rule' if len(added) == 1 else 'rules'}: {some([*added.values()], 5)}"
        yield SchemaChange("cel", path, message, rules=tuple(added))


def _compare_other_keywords(old: Schema, new: Schema) -> _Found:
    """Finds new or changed allOf, anyOf, oneOf and not, and changes that no other check covers."""
    for key in JUNCTORS:
        if key in new and new[key] != old.get(key):
            verb = "changes to" if key in old else "is added:"
            yield key, f"the constraint {key} {verb} {_show_value(new, key)}"
    changes = []
    for key in sorted((old.keys() | new.keys()) - _HANDLED, key=str):
        if old.get(key) != new.get(key):
            changes.append(_show_change(key, _show_value(old, key), _show_value(new, key)))
    if changes:
        yield "unhandled", "; ".join(changes)


def _compare_required(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Finds the fields that become required and have no default."""
    always_there = openapi.META_FIELDS if not path else ()
    for name in sorted(set(new.get("required", [])) - {*old.get("required", []), *always_there}):
        # The server fills in a default before it validates, and when it reads a stored object.
        if "default" not in new.get("properties", {}).get(name, {}):
            yield SchemaChange("required", (*path, name), "the field is now required")


def _compare_fields(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Compares the fields that two schemas list under `properties`."""
    before, after = old.get("properties", {}), new.get("properties", {})
    for name in sorted(before.keys() | after.keys()):
        here = (*path, name)
        if new.get(openapi.EMBEDDED) and name in openapi.META_FIELDS:
            yield from _compare_meta_field(before.get(name, {}), after.get(name, {}), here)
        elif name not in after:
            kept = new.get(PRESERVE) or _is_map(new)
            outcome = "kept, but no longer checked as before" if kept else "dropped"
            message = f"the field is removed, and its values are {outcome}"
            yield SchemaChange("existingFieldRemoval", here, message)
        elif name in before:
            yield from compare_schemas(before[name], after[name], here)
        elif old.get(PRESERVE) and new.get(PRESERVE):
            message = "the field could hold anything, and now has a schema"
            yield SchemaChange("newSchema", here, message, only_if_hit=True)


def _compare_meta_field(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Compares apiVersion, kind or metadata by constraints only: listing one changes nothing."""
    untyped: Schema = {"type": None, "properties": {}, PRESERVE: False}
    yield from compare_schemas({**old, **untyped}, {**new, **untyped}, path)
    for name, field in new.get("properties", {}).items():
        before = old.get("properties", {}).get(name, {})
        yield from _compare_meta_field(before, field, (*path, name))


def _is_map(schema: Schema) -> bool:
    """Says whether a schema takes arbitrary keys, with a schema for their values."""
    return isinstance(schema.get("additionalProperties"), dict)


def _compare_map_values(old: Schema, new: Schema, path: FieldPath) -> Iterator[SchemaChange]:
    """Compares what two schemas allow under arbitrary keys."""
    key, here = "additionalProperties", (*path, Wildcard.VALUES)
    if _is_map(old) and _is_map(new):
        yield from compare_schemas(old[key], new[key], here)
    elif _is_map(old):
        yield SchemaChange(key, path, "the map no longer takes arbitrary keys")
    elif key in new and old.get(key) != new[key] and old.get(PRESERVE) and new.get(PRESERVE):
        message = "the map could hold anything, and now has a schema"
        yield SchemaChange("newSchema", path, message, only_if_hit=True)
