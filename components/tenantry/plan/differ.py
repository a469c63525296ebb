"""Finds where two versions of some JSON data differ. `diff`, `preview` and `drift` all use this."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

from tenantry.errors import SpecPath
from tenantry.objects.kinds import dig
from tenantry.spec.secret import SecretInput, SecretText

ABSENT: Any = object()
"""Stands for the side of a difference that has no such key or list item."""

_LOOK_AHEAD = 20


class NamedIndex(int):
    """The index of an item in a list whose items all have names of their own."""

    name: str

    def __new__(cls, index: int, name: str) -> Self:
        made = super().__new__(cls, index)
        made.name = name
        return made


class Difference(NamedTuple):
    """A value that was added, removed or changed."""

    path: SpecPath
    """It leads into the new data. Only a removed list item ends with its index in the old list."""
    old: Any
    new: Any


def differences(
    old: Any, new: Any, path: SpecPath = (), *, whole_scalar_lists: bool = False
) -> Iterator[Difference]:
    """Yields the smallest values that differ. A list whose order changed is one value.

    With `whole_scalar_lists`, so is any list that holds something other than maps.
    """
    if same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        children = [(key, old.get(key, ABSENT), new.get(key, ABSENT)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list):
        is_whole = whole_scalar_lists and not all(isinstance(item, dict) for item in old + new)
        children = [] if is_whole else _matched_items(old, new)
    else:
        children = []
    if not children:
        yield Difference(path, old, new)
    for step, before, after in children:
        yield from differences(before, after, (*path, step), whole_scalar_lists=whole_scalar_lists)


def same(old: Any, new: Any) -> bool:
    """Whether two values are equal as JSON, where true is not 1. Secrets compare by content."""
    if old is new:
        return True
    if isinstance(old, str):
        return bool(old == new)
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(map(same, old.values(), map(new.get, old)))
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    if isinstance(old, SecretInput) and isinstance(new, SecretInput):
        return same(old.value, new.value)
    if isinstance(old, SecretText) and isinstance(new, SecretText):
        return str(old) == str(new) and same(list(old.parts), list(new.parts))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def contains(whole: Any, part: Any) -> bool:
    """Whether two values are the same, but for map keys that only `whole` has."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return same(whole, part)


def by_name(items: list[Any]) -> dict[str, Any] | None:
    """Indexes a list by its items' names, or gives None unless each has a name of its own."""
    named = {name: item for item in items if (name := _name_of(item))}
    return named if len(named) == len(items) else None


def _matched_items(old: list[Any], new: list[Any]) -> list[tuple[Any, Any, Any]]:
    """Lists each item's index with its old and new value, or nothing if the order has changed."""
    pairs = _pair_indexes(old, new)
    # Order decides what arguments and init containers do.
    if list(pairs.values()) != sorted(pairs.values()):
        return []
    paired = set(pairs.values())
    items = [
        (pairs[index], item, new[pairs[index]]) if index in pairs else (index, item, ABSENT)
        for index, item in enumerate(old)
    ]
    items += [(index, ABSENT, item) for index, item in enumerate(new) if index not in paired]
    if by_name(old) is None or by_name(new) is None:
        return items
    return [(NamedIndex(i, (b if a is ABSENT else a)["name"]), a, b) for i, a, b in items]


def _pair_indexes(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Maps each old item's index to that of the new item that it became, if there is one.

    That is an equal item, else one with the same name, else an unnamed one in its place or like it.
    """
    pairs: dict[int, int] = {}
    free = dict(enumerate(new))
    for identity in (_as_text, _name_of):
        # Each list has its first index last. A deque for each item would take far more memory.
        waiting: dict[str | None, list[int]] = defaultdict(list)
        for index, item in reversed(free.items()):
            waiting[identity(item)].append(index)
        for index, item in enumerate(old):
            if index not in pairs and (found := identity(item)) and waiting.get(found):
                pairs[index] = waiting[found].pop()
                del free[pairs[index]]
    old_rest = [i for i, item in enumerate(old) if i not in pairs and not _name_of(item)]
    new_rest = deque(i for i, item in free.items() if not _name_of(item))
    if len(old_rest) == len(new_rest):
        pairs |= zip(old_rest, new_rest, strict=True)
    else:
        for index in old_rest:
            for other in list(islice(new_rest, _LOOK_AHEAD)):
                if contains(new[other], old[index]):
                    pairs[index] = other
                    new_rest.remove(other)
                    break
    return dict(sorted(pairs.items()))


def _as_text(item: Any) -> str:
    """An item as JSON with sorted keys, so that equal items give equal text."""
    return json.dumps(item, sort_keys=True, default=str)


def _name_of(item: Any) -> str | None:
    name = dig(item, "name")
    return name if isinstance(name, str) else None
