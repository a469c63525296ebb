"""Writes out the variables that hold maps and lists, so that they merge as if typed in place."""

from collections.abc import Callable, Sequence

from tenantry.errors import Place, Problem
from tenantry.fleet.merging import NodeMerger
from tenantry.fleet.nodes import Node
from tenantry.fleet.references import whole_reference
from tenantry.fleet.teams import as_written_at, team_file_of

MAX_CHAIN = 20
MAX_DEPTH = 100
MAX_ADDED = 16 * 1024 * 1024
VALUE_SIZE = 64
"""What a map, list or scalar counts for towards MAX_ADDED, beside its characters."""
TOO_MUCH = f"variables add more than {MAX_ADDED // 2**20} MiB here; use fewer"

KeyText = Callable[[str], str]
"""Gives the key that a key with references in it stands for."""


class VariableChain:
    """The variables that are being looked up for one another, and how deep each known one goes."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._depths: dict[str, int] = {}

    def fault(self, name: str) -> str | None:
        """Says why `name` cannot be looked up for the variables in the chain, if it cannot."""
        if name in self.names:
            cycle = " -> ".join([*self.names[self.names.index(name) :], name])
            return f"variables refer to each other: {cycle}; give one a value"
        if len(self.names) + self._depths.get(name, 1) > MAX_CHAIN:
            return f"variables refer to variables more than {MAX_CHAIN} deep"
        return None

    def enter(self, name: str) -> None:
        """Starts to work out a variable's value."""
        self.names.append(name)
        self._depths[name] = 1

    def leave(self) -> None:
        """Ends the work on the last variable that was entered."""
        self.note_use(self.names.pop())

    def note_use(self, name: str) -> None:
        """Notes that the last variable in the chain uses one that has been worked out."""
        for user in self.names[-1:]:
            self._depths[user] = max(self._depths[user], self._depths[name] + 1)


class VariableMaps:
    """The maps and lists among one cluster's variables. Text stays as it was written."""

    def __init__(self, layers: Sequence[Node], key_text: KeyText, problems: list[Problem]) -> None:
        self.written: dict[str, list[Node]] = {}
        """By `vars.NAME`: the value that each layer gives it, since it was last removed."""
        for holder in filter(None, (layer.child("vars") for layer in layers)):
            if holder.value is None and not holder.blank:
                self.written.clear()
            for name, node in holder.entries.items():
                if node.value is not None:
                    self.written.setdefault(f"vars.{name}", []).append(node)
                elif not node.blank:
                    self.written.pop(f"vars.{name}", None)
        self._key_text = key_text
        self._problems = problems
        self._values: dict[str, Node | None] = {}
        self._measures: dict[Node, tuple[int, int]] = {}
        self._chain = VariableChain()
        self._added = 0

    def is_unset(self, node: Node) -> bool:
        """Whether the node is a reference, direct or not, to a variable that has no value."""
        name = whole_reference(self._followed(node))
        return name is not None and name.startswith("vars.") and name not in self.written

    def written_out(self, node: Node) -> Node:
        """Returns the node with each map or list in place of the reference to it."""
        self._added = 0
        return self._write_out(node, 0)

    def _followed(self, node: Node) -> Node:
        """Follows a variable that is only another variable, for as far as that is allowed."""
        for _ in range(MAX_CHAIN):
            values = self.written.get(whole_reference(node) or "")
            if not values:
                break
            node = values[-1]
        return node

    def _write_out(self, node: Node, depth: int) -> Node:
        """Writes out a node that stands `depth` levels down. One that cannot be stays as it is."""
        if not node.templated:
            return node
        if isinstance(node.value, list):
            return Node([self._write_out(item, depth + 1) for item in node.value], node.place)
        if isinstance(node.value, dict):
            entries = {key: self._write_out(child, depth + 1) for key, child in node.value.items()}
            return Node(entries, node.place)
        name = whole_reference(node)
        if name is None or isinstance(self._followed(node).value, str):
            return node
        value = self._value(name, node.place, depth)
        if value is None or self._added > MAX_ADDED:
            return node
        self._added += self._measure(value)[0]
        if self._added > MAX_ADDED:
            self._problems.append(Problem(TOO_MUCH, place=node.place))
            return node
        if team_file_of(node.place):
            # What a team takes from a variable counts as written by the team.
            return as_written_at(value, node.place)
        return Node(value.value, node.place)

    def _value(self, name: str, place: Place, depth: int) -> Node | None:
        """Returns a variable's map or list, merged over the layers, or reports why it has none."""
        if name in self._values and self._values[name] is None:
            return None
        too_deep = f"variables nest this more than {MAX_DEPTH} levels deep; use fewer"
        if fault := too_deep if depth > MAX_DEPTH else self._chain.fault(name):
            self._problems.append(Problem(fault, place=place))
            return None
        if name in self._values:
            self._chain.note_use(name)
            return self._values[name]
        self._chain.enter(name)
        added, self._added, reported = self._added, 0, len(self._problems)
        values: list[Node] = []
        for node in reversed(self.written[name]):
            values.append(with_keys(self._write_out(node, depth), self._key_text))
            if not isinstance(values[-1].value, dict):
                break
        self._chain.leave()
        self._added = added
        merger = NodeMerger(self._problems, self.is_unset)
        value = values.pop()
        value = merger.merge_each(value, values[::-1], subjects_add=False)
        if self._measure(value)[1] > MAX_DEPTH:
            self._problems.append(Problem(too_deep, place=place))
        self._values[name] = value if len(self._problems) == reported else None
        return self._values[name]

    def _measure(self, node: Node) -> tuple[int, int]:
        """Returns what a node counts for towards MAX_ADDED, and how many levels it has."""
        if node not in self._measures:
            size = len(node.value) if isinstance(node.value, str) else sum(map(len, node.entries))
            levels = 0
            for child in (*node.entries.values(), *node.items):
                child_size, child_levels = self._measure(child)
                size, levels = size + child_size, max(levels, child_levels + 1)
            self._measures[node] = (VALUE_SIZE + size, levels)
        return self._measures[node]


def with_keys(node: Node, key_text: KeyText) -> Node:
    """Returns a map with its keys, and those of the maps in it, as `key_text` gives them.

    A key that would meet another stays as it is, for substitution to report.
    """
    if not node.templated or not node.entries:
        return node
    entries: dict[str, Node] = {}
    for key, child in node.entries.items():
        name = key_text(key) if "${" in key else key
        is_taken = name in entries or name in node.entries
        entries[key if is_taken else name] = with_keys(child, key_text)
    return Node(entries, node.place)
