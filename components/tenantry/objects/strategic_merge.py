"""Kubernetes' strategic merge, in which a schema says how the entries of each list are found."""

from dataclasses import dataclass, field
from typing import Any

from tenantry.errors import Problem, SpecPath
from tenantry.objects.kinds import dig
from tenantry.spec.built_in import field_of
from tenantry.spec.conformance import is_unknown, where_meant
from tenantry.spec.openapi import (
    GO_TYPE,
    LIST_KEYS,
    LIST_TYPE,
    PATCH_KEY,
    PATCH_STRATEGY,
    Schema,
    items_of,
    key_of_item,
)
from tenantry.text import some

_PATCH = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder/"
_DELETE_VALUES = "$deleteFromPrimitiveList/"
_REPLACE = {_PATCH: "replace"}
_Positions = dict[str, list[int]]
"""Where a list's items are, by the value of their first key."""


@dataclass
class StrategicMerge:
    """Merges patches, and collects what is wrong or surprising in them.

    A map or a keyed list is copied when a patch first changes it. Later patches change that copy
    in place, so each costs only its own size, and no result but the last may be kept.
    """

    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    _maps: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The copies of maps, by their `id`."""
    _lists: dict[int, tuple[list[Any], _Positions]] = field(default_factory=dict)
    """The copies of lists, by their `id`."""

    def merged(self, old: Any, patch: Any, schema: Schema, path: SpecPath = ()) -> Any:
        """Returns what a patch makes of a value, and None if it deletes the value."""
        return self._merged(old, patch, schema, path, is_built_in=False)

    def _merged(
        self, old: Any, patch: Any, schema: Schema, path: SpecPath, is_built_in: bool
    ) -> Any:
        is_built_in = is_built_in or GO_TYPE in schema
        if isinstance(patch, list):
            return self._list(
                old if isinstance(old, list) else [], patch, schema, path, is_built_in
            )
        if not isinstance(patch, dict):
            return patch
        directive = patch.get(_PATCH, schema.get(PATCH_STRATEGY) == "replace" and "replace")
        if directive == "delete":
            return None
        if directive not in (False, "merge", "replace"):
            self.problems.append(Problem('write "replace" or "delete"', (*path, _PATCH)))
        result = self._own_map(old if isinstance(old, dict) and directive != "replace" else {})
        for key, value in patch.items():
            if not key.startswith((_PATCH, _RETAIN, _ORDER, _DELETE_VALUES)):
                if value is None and key not in result and is_unknown(schema, key):
                    message = f"is no field, so this removes nothing; {where_meant(key, schema)}"
                    self.warnings.append(Problem(message, (*path, key)))
                child = field_of(schema, key) or {}
                result[key] = self._merged(result.get(key), value, child, (*path, key), is_built_in)
                if result[key] is None:
                    del result[key]
        return self._after_directives(result, patch, schema, path)

    def _own_map(self, old: dict[str, Any]) -> dict[str, Any]:
        """Returns a copy of a map that may be changed, or the map itself if it is such a copy."""
        if id(old) in self._maps:
            return old
        copy = dict(old)
        self._maps[id(copy)] = copy
        return copy

    def _own_list(self, old: list[Any], key: str) -> tuple[list[Any], _Positions]:
        """Returns a copy of a list that may be changed, with its items' positions by `key`."""
        if id(old) in self._lists:
            return self._lists[id(old)]
        copy, positions = [item for item in old if item is not None], _Positions()
        for position, item in enumerate(copy):
            positions.setdefault(str(dig(item, key)), []).append(position)
        self._lists[id(copy)] = copy, positions
        return copy, positions

    def _after_directives(
        self, result: dict[str, Any], patch: dict[str, Any], schema: Schema, path: SpecPath
    ) -> dict[str, Any]:
        """Obeys the directives of a map that prune it, or that prune or order one of its lists."""
        for key, listed in patch.items():
            name = key.partition("/")[2]
            if not key.startswith((_RETAIN, _ORDER, _DELETE_VALUES)):
                continue
            if not isinstance(listed, list):
                self.problems.append(Problem("expected a list, written as [a, b]", (*path, key)))
            elif key == _RETAIN:
                result = {k: value for k, value in result.items() if k in listed}
            elif not isinstance(result.get(name), list):
                self.problems.append(Problem(f'there is no list "{name}" here', (*path, key)))
            elif key.startswith(_DELETE_VALUES):
                gone = set(map(str, listed))
                result[name] = [value for value in result[name] if str(value) not in gone]
            else:
                result[name] = _in_order(result[name], listed, field_of(schema, name) or {})
        return result

    def _list(
        self, old: list[Any], patch: list[Any], schema: Schema, path: SpecPath, is_built_in: bool
    ) -> list[Any]:
        """Merges a list by its keys or, if it is a set, by its values. Any other is replaced."""
        entries = [(index, entry) for index, entry in enumerate(patch) if entry != _REPLACE]
        if not _merges(schema, is_built_in) or len(entries) < len(patch):
            return self._replaced(old if len(entries) == len(patch) else [], entries, schema, path)
        if old and not patch:
            self.warnings.append(Problem("changes nothing; write null to empty this list", path))
        if not (keys := _keys_of(schema)):
            present = set(map(str, old))
            return old + [value for value in patch if str(value) not in present]
        result, positions = self._own_list(old, keys[0])
        has_lost_one = False
        for index, entry in entries:
            if dig(entry, keys[0]) is None:
                message = f"needs its {keys[0]}, by which this list's entries are found"
                self.problems.append(Problem(message, (*path, index)))
                continue
            alike = positions.setdefault(str(entry[keys[0]]), [])
            found = self._matches([p for p in alike if result[p]], result, entry, schema)
            if not found and entry.get(_PATCH) == "delete":
                message = f'the list has no entry with the {keys[0]} "{entry[keys[0]]}" to delete'
                self.problems.append(Problem(message, (*path, index)))
            elif not found:
                found = [len(result)]
                alike += found
                result.append(None)
            for position in found:
                here = (*path, index)
                result[position] = self._merged(
                    result[position], entry, items_of(schema), here, is_built_in
                )
                has_lost_one |= dig(result[position], keys[0]) != entry[keys[0]]
        # A new list has its positions worked out anew.
        return [item for item in result if item is not None] if has_lost_one else result

    def _matches(
        self, alike: list[int], items: list[Any], entry: dict[str, Any], schema: Schema
    ) -> list[int]:
        """Picks, of the items that share an entry's first key, those that share its other keys.

        A key that the entry leaves out matters only if items differ in it. Its default then holds.
        """
        for key in _keys_of(schema)[1:]:
            by_key = {**schema, LIST_KEYS: [key]}
            values = {position: key_of_item(items[position], by_key) for position in alike}
            if key in entry or len(set(values.values())) > 1:
                alike = [each for each in alike if values[each] == key_of_item(entry, by_key)]
        return alike

    def _replaced(
        self, old: list[Any], entries: list[tuple[int, Any]], schema: Schema, path: SpecPath
    ) -> list[Any]:
        """Returns a patch's entries as the whole list, and warns if that drops named `old` ones."""
        result = []
        for index, entry in entries:
            if dig(entry, _PATCH) == "delete":
                message = (
                    "cannot be deleted alone, as this list has no key; write the list without it"
                )
                self.problems.append(Problem(message, (*path, index)))
            else:
                result.append(self.merged(None, entry, items_of(schema), (*path, index)))
        named = {str(dig(item, "name")): item for item in result if dig(item, "name")}
        lost = [str(name) for item in old if (name := dig(item, "name")) and _loses(item, named)]
        if named and lost:
            message = (
                f"replaces the whole list, which has no key, and so drops {some(lost)} or "
                "part of it; repeat what is to stay, or add the entry {$patch: replace}"
            )
            self.warnings.append(Problem(message, path))
        return result


class MergeResult:
    """A merged object, whose parts can be traced to the patches or the object that had them."""

    def __init__(self, body: dict[str, Any], schema: Schema) -> None:
        self._body, self._schema = body, schema
        self._positions: dict[int, _Positions] = {}

    def source_in(self, source: dict[str, Any], path: SpecPath) -> SpecPath:
        """Translates a path in the result to one in `source`, for as far as that has it."""
        result: Any = self._body
        part: Any = source
        schema, is_built_in, found = self._schema, False, []
        for step in path:
            is_built_in = is_built_in or GO_TYPE in schema
            at: str | int | None
            if isinstance(step, str):
                at = step if isinstance(part, dict) and step in part else None
                result, schema = dig(result, step), field_of(schema, step) or {}
            elif isinstance(part, list) and isinstance(result, list) and step < len(result):
                result = result[step]
                at = self._position(part, result, step, schema, is_built_in)
                schema = items_of(schema)
            else:
                break
            if at is None:
                break
            found.append(at)
            part = part[at]
        return tuple(found)

    def _position(
        self, entries: list[Any], item: Any, index: int, schema: Schema, is_built_in: bool
    ) -> int | None:
        """Finds the entry that became, or was merged into, the item at `index` of the result."""
        if not _merges(schema, is_built_in):
            kept = index + (_REPLACE in entries[: index + 1])
            return kept if kept < len(entries) else None
        keys = _keys_of(schema)
        if id(entries) not in self._positions:
            positions = self._positions.setdefault(id(entries), {})
            for position, entry in enumerate(entries):
                positions.setdefault(str(dig(entry, *keys[:1])), []).append(position)
        alike = self._positions[id(entries)].get(str(dig(item, *keys[:1])), [])
        same = [p for p in alike if key_of_item(entries[p], schema) == key_of_item(item, schema)]
        # A patch may leave out the keys after the first.
        same = same or [p for p in alike if all(dig(entries[p], key) is None for key in keys[1:])]
        return index if index in same else same[-1] if same else None


def _merges(schema: Schema, is_built_in: bool) -> bool:
    """Whether a patch's list is merged into the old one, and does not replace it."""
    if is_built_in:
        return "merge" in schema.get(PATCH_STRATEGY, "")
    return schema.get(LIST_TYPE) in ("map", "set")


def _loses(item: dict[str, Any], named: dict[str, Any]) -> bool:
    """Whether the new entry of the same name is missing, or lacks one of the old one's fields."""
    return not item.keys() <= named.get(str(item["name"]), {}).keys()


def _keys_of(schema: Schema) -> list[str]:
    """Returns the fields by which a list's entries are found, the main one first."""
    keys = [schema[PATCH_KEY]] if PATCH_KEY in schema else []
    return list(dict.fromkeys([*keys, *schema.get(LIST_KEYS, ())]))


def _in_order(items: list[Any], order: list[Any], schema: Schema) -> list[Any]:
    """Sorts the items that `order` names as it lists them. The others keep their places."""
    keys = _keys_of(schema)[:1]
    rank = {str(dig(entry, *keys)): index for index, entry in enumerate(order)}
    named = [item for item in items if str(dig(item, *keys)) in rank]
    ordered = iter(sorted(named, key=lambda item: rank[str(dig(item, *keys))]))
    return [next(ordered) if str(dig(item, *keys)) in rank else item for item in items]
