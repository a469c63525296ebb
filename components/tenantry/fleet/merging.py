"""Applies the merge rule to YAML nodes."""

from collections.abc import Callable, Iterable
from typing import Any

from tenantry.errors import Problem
from tenantry.fleet.nodes import Node
from tenantry.spec.merge import SUBJECT_LISTS, Merger


class NodeMerger(Merger[Node]):
    """Merges nodes, and reports a blank over an inherited value: it could mean keep or remove.

    `is_unset` says whether a node refers to a variable that has no value. A map does not replace
    such a reference: it was meant to merge with the variable, so it stays to be reported.
    """

    def __init__(
        self, problems: list[Problem], is_unset: Callable[[Node], bool] = lambda _: False
    ) -> None:
        self._problems = problems
        self._is_unset = is_unset

    def merge_all(self, base: Node, later: Iterable[Node], subjects_add: bool = True) -> Node:
        """Merges each of `later` over `base`."""
        return self.merge_each(base, [node for node in later if node.value != {}], "", subjects_add)

    def merge(self, base: Node, over: Node, key: str = "", subjects_add: bool = True) -> Node:
        """Merges `over` into `base`, but reports a blank over a value, and keeps that value."""
        if over.blank and base.value is not None:
            message = (
                f'"{key}" is blank, but inherits a value from {base.place}; '
                "write null to remove that, or delete this line to keep it"
            )
            self._problems.append(Problem(message, place=over.place))
            return base
        if base.templated and self._is_unset(base):
            adds = subjects_add and key in SUBJECT_LISTS and isinstance(over.value, list)
            if adds or isinstance(over.value, dict):
                return base
        return super().merge(base, over, key, subjects_add)

    def content(self, tree: Node) -> Any:
        return tree.value

    def build(self, base: Node, over: Node, content: Any) -> Node:
        return Node(content, over.place)
