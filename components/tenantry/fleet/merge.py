"""The merge rules: maps merge by key, subjects add up, and anything else replaces."""

from collections.abc import Iterable, Iterator

from tenantry.errors import Problem, SpecPath
from tenantry.fleet.nodes import Node

_SUBJECT_LISTS = frozenset({"groups", "users", "serviceAccounts"})
# Below these keys of a layer the data is someone else's, and a list named `users` is just a list.
_FOREIGN = frozenset({"vars", "addons"})


class Merger:
    """Remembers its results, so that clusters with the same layers share one tree."""

    def __init__(self) -> None:
        self._results: dict[tuple[Node, Node], tuple[Node, list[Problem]]] = {}

    def fold(self, first: Node, rest: Iterable[Node | None], problems: list[Problem]) -> Node:
        merged = first
        for node in rest:
            if node is None or node.value == {}:
                continue
            if (merged, node) not in self._results:
                found: list[Problem] = []
                self._results[merged, node] = _merge(merged, node, "", True, found), found
            merged, found = self._results[merged, node]
            problems += found
        return merged


def adds_up(path: SpecPath) -> bool:
    return path[-1] in _SUBJECT_LISTS and path[0] not in _FOREIGN


def blanks_in_namespaces(tenant: Node) -> Iterator[Problem]:
    """A namespace inherits from its tenant, so a blank is as unclear there as in a later layer."""
    namespaces = tenant.child("namespaces")
    for namespace in namespaces.entries.values() if namespaces else ():
        if namespace.entries:
            found: list[Problem] = []
            _merge(tenant, namespace.without(("operators", "manifests")), "", False, found)
            yield from found


def _blank(key: str, base: Node, over: Node) -> Problem:
    message = (
        f'"{key}" is blank, but inherits a value from {base.place}; '
        "write null to remove that, or delete this line to keep it"
    )
    return Problem(message, place=over.place)


def _merge(base: Node, over: Node, key: str, subjects_add: bool, problems: list[Problem]) -> Node:
    if over.blank and base.value is not None:
        problems.append(_blank(key, base, over))
        return base
    if isinstance(base.value, dict) and isinstance(over.value, dict):
        entries = dict(base.value)
        for name, node in over.value.items():
            if name in entries:
                adds = subjects_add and (bool(key) or name not in _FOREIGN)
                node = _merge(entries[name], node, name, adds, problems)
            entries[name] = node
        return Node(entries, over.place)
    lists = isinstance(base.value, list) and isinstance(over.value, list)
    if lists and subjects_add and key in _SUBJECT_LISTS:
        known = {node.value for node in base.items if isinstance(node.value, str)}
        added = [n for n in over.items if not isinstance(n.value, str) or n.value not in known]
        return Node(base.items + added, over.place)
    return over
