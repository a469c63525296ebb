"""A YAML tree in which every value knows its file and line."""

from collections.abc import Container, Iterable
from typing import Any

from tenantry.errors import Place, Problem, SpecPath
from tenantry.fleet.sizes import CHARACTERS_PER_VALUE

# An entry of these maps that is left blank exists, with its defaults.
_NAMED_ENTRIES = frozenset({"namespaces", "operators", "tenants", "addons"})
# Below these keys the data is someone else's, and a blank is null, as it is to kubectl and Helm.
_FOREIGN = frozenset({"manifests", "crds", "values", "merge"})


class Node:
    """A YAML value with its place. It never changes, so merged trees share their parts.

    `value` is a dict or list of nodes, text (`Plain` if it was unquoted), or None. `blank` tells
    nothing at all from `null`, and `templated` says whether `${` occurs anywhere in it. `size`
    counts its values, and those that it shares each time.
    """

    __slots__ = ("blank", "place", "size", "templated", "value")

    def __init__(self, value: Any, place: Place, blank: bool = False) -> None:
        self.value = value
        self.place = place
        self.blank = blank
        size, templated = 1, False
        if isinstance(value, dict | list):
            text = " ".join(value) if isinstance(value, dict) else ""
            for node in value.values() if isinstance(value, dict) else value:
                size += node.size
                templated = templated or node.templated
        else:
            text = value or ""
        self.size: int = size + len(text) // CHARACTERS_PER_VALUE
        self.templated: bool = templated or "${" in text

    @property
    def entries(self) -> dict[str, "Node"]:
        """Its entries, which are none if it is no map."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["Node"]:
        """Its items, which are none if it is no list."""
        return self.value if isinstance(self.value, list) else []

    def entries_of(self, key: str) -> dict[str, "Node"]:
        """Returns the entries of the map under `key`, which are none if it is no map."""
        return self.entries[key].entries if key in self.entries else {}

    def items_of(self, key: str) -> list["Node"]:
        """Returns the items of the list under `key`, which are none if it is no list."""
        return self.entries[key].items if key in self.entries else []

    def child(self, step: str | int) -> "Node | None":
        """Returns the entry with this key, or the item with this index, if there is one."""
        if isinstance(step, str):
            return self.entries.get(step)
        return self.items[step] if step < len(self.items) else None

    def at(self, path: SpecPath) -> "Node | None":
        """Returns the node at a path below it, if there is one."""
        node, reached = self.nearest(path)
        return node if reached else None

    def nearest(self, path: SpecPath) -> tuple["Node", bool]:
        """Follows a path as far as it exists. Returns that node, and whether it is the end."""
        node = self
        for step in path:
            child = node.child(step)
            if child is None:
                return node, False
            node = child
        return node, True

    def with_entries(self, changes: dict[str, "Node"]) -> "Node":
        """Returns a map with these entries added or replaced."""
        return Node({**self.entries, **changes}, self.place)

    def only(self, keys: Container[object]) -> "Node":
        """Returns a map with only these keys."""
        return Node({key: node for key, node in self.entries.items() if key in keys}, self.place)

    def picked(self, keys: Iterable[str]) -> "Node":
        """Returns a map with only these keys, in their order, without a look at the others."""
        return Node({key: self.entries[key] for key in keys if key in self.entries}, self.place)

    def without(self, keys: Container[str]) -> "Node":
        """Returns a map without these keys."""
        return Node({k: node for k, node in self.entries.items() if k not in keys}, self.place)

    def settings(self, key: str = "") -> Any:
        """Returns its data for a spec, to which a blank is not null: it says nothing."""
        if not isinstance(self.value, dict) or key in _FOREIGN:
            return self.data()
        if key in _NAMED_ENTRIES:
            return {k: {} if node.blank else node.settings() for k, node in self.value.items()}
        return {k: node.settings(k) for k, node in self.value.items() if not node.blank}

    def data(self) -> Any:
        """Returns it as plain dicts, lists and text."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data() for node in self.value]
        return self.value

    def locate(self, problems: Iterable[Problem]) -> list[Problem]:
        """Gives each problem the place of the nearest value on its path."""
        return [p if p.place else p._replace(place=self.place_of(p.path)) for p in problems]

    def place_of(self, path: SpecPath) -> Place:
        """Returns the place of the value at a path, or of its nearest parent that exists."""
        return self.nearest(path)[0].place


def rooted(path: SpecPath, node: Node) -> Node:
    """Returns the tree that has nothing but this node, at this path."""
    for step in reversed(path):
        node = Node({str(step): node}, node.place)
    return node


class Contents:
    """Numbers nodes so that those which say the same, wherever they stand, get one number."""

    def __init__(self) -> None:
        self._of_node: dict[Node, int] = {}
        self._numbers: dict[object, int] = {}

    def __len__(self) -> int:
        """How many nodes it holds on to."""
        return len(self._of_node)

    def number(self, node: Node) -> int:
        """Returns the number of this node's content."""
        if node not in self._of_node:
            value = node.value
            if isinstance(value, dict):
                value = (*value, *map(self.number, value.values()))
            elif isinstance(value, list):
                value = tuple(map(self.number, value))
            content = (type(node.value), value, node.blank)
            self._of_node[node] = self._numbers.setdefault(content, len(self._numbers))
        return self._of_node[node]
