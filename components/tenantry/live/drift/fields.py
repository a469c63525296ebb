"""How one object differs from another, field by field and list entry by list entry."""

import copy
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body

ADDED, CHANGED, REMOVED = "added", "changed", "removed"

# The keys of these are told one by one, even where one side lacks the whole map.
_MAPS = ("labels", "annotations", "data", "binaryData", "hard")
_LOOK_AHEAD = 20


class Change(NamedTuple):
    type: str
    path: SpecPath
    """Into the live object. Only a removed list entry ends with its index in the declared list."""
    declared: Any = None
    live: Any = None
    managers: tuple[str, ...] = ()
    pending: bool = False
    """The files changed, and the cluster did not."""


def differences(declared: Any, live: Any, path: SpecPath = ()) -> Iterator[Change]:
    if declared == live:
        return
    if isinstance(declared, dict) and isinstance(live, dict):
        for key in {**declared, **live}:
            here = (*path, key)
            if key in declared and key in live:
                yield from differences(declared[key], live[key], here)
            elif key in _MAPS and isinstance(declared.get(key, live.get(key)), dict):
                yield from differences(declared.get(key, {}), live.get(key, {}), here)
            elif key in live:
                yield Change(ADDED, here, live=live[key])
            else:
                yield Change(REMOVED, here, declared[key])
    elif isinstance(declared, list) and isinstance(live, list):
        yield from _entries(declared, live, path)
    else:
        yield Change(CHANGED, path, declared, live)


def _entries(declared: list[Any], live: list[Any], path: SpecPath) -> Iterator[Change]:
    pairs = _pairs(declared, live)
    if list(pairs.values()) != sorted(pairs.values()):
        # Order decides what arguments and init containers do.
        yield Change(CHANGED, path, declared, live)
        return
    for index, entry in enumerate(declared):
        if index in pairs:
            yield from differences(entry, live[pairs[index]], (*path, pairs[index]))
        else:
            yield Change(REMOVED, (*path, index), entry)
    paired = set(pairs.values())
    for index, entry in enumerate(live):
        if index not in paired:
            yield Change(ADDED, (*path, index), live=entry)


def _pairs(declared: list[Any], live: list[Any]) -> dict[int, int]:
    """Which live entry each declared one became: an equal one, its namesake, or one like it."""
    pairs: dict[int, int] = {}
    free = dict(enumerate(live))
    for identity in (_text, _name):
        waiting: dict[str | None, deque[int]] = defaultdict(deque)
        for index, entry in free.items():
            waiting[identity(entry)].append(index)
        for index, entry in enumerate(declared):
            if index not in pairs and (found := identity(entry)) and waiting[found]:
                pairs[index] = waiting[found].popleft()
                del free[pairs[index]]

    left = [i for i, entry in enumerate(declared) if i not in pairs and not _name(entry)]
    rest = [i for i, entry in free.items() if not _name(entry)]
    if len(left) == len(rest):
        pairs |= zip(left, rest, strict=True)
    else:
        for index in left:
            for other in rest[:_LOOK_AHEAD]:
                if covers(live[other], declared[index]):
                    pairs[index] = other
                    rest.remove(other)
                    break
    return dict(sorted(pairs.items()))


def _text(entry: Any) -> str:
    return json.dumps(entry, sort_keys=True, default=str)


def _name(entry: Any) -> str | None:
    name = dig(entry, "name")
    return name if isinstance(name, str) else None


def covers(whole: Any, part: Any) -> bool:
    """Whether they are equal, but for map keys that only `whole` has."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and covers(whole[key], value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(covers, whole, part))
    return bool(whole == part)


def restored(live: Body, expected: Body, changes: Iterable[Change]) -> Body:
    """The live object with only these changes undone. A list goes back as a whole."""
    result = copy.deepcopy(live)
    for change in changes:
        keys: list[str] = []
        for step in change.path:
            if isinstance(step, int):
                break
            keys.append(step)
        parent = result
        for key in keys[:-1]:
            parent = parent.setdefault(key, {})
        if (value := dig(expected, *keys)) is None:
            parent.pop(keys[-1], None)
        else:
            parent[keys[-1]] = value
    return result
