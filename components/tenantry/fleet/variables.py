"""Substitutes ${vars.NAME}, ${cluster.name} and a tenant's variables. Every other $ stays text."""

import copy
import re
from collections.abc import Sequence
from itertools import chain
from typing import Self

from tenantry.errors import Place, Problem
from tenantry.fleet.nodes import Node
from tenantry.fleet.references import REFERENCE, whole_reference
from tenantry.fleet.variable_maps import (
    MAX_ADDED,
    TOO_MUCH,
    VALUE_SIZE,
    VariableChain,
    VariableMaps,
    with_keys,
)
from tenantry.spec.freeform import Plain
from tenantry.text import Choices, did_you_mean

MAX_TEXT = 1024 * 1024

_NAME, _NAMESPACE = "tenant.name", "tenant.namespace"
_WHERE_SET = {
    _NAME: "in a tenant's values and manifests",
    _NAMESPACE: "in a tenant's manifests, outside metadata.namespace",
}


class Variables:
    """One cluster's variables. A reference that fails is reported, and left as it was written.

    `of_tenant` and `of_manifests` give the same variables with a tenant's added. All of them
    report to one list of `problems`.
    """

    def __init__(self, cluster: str, layers: Sequence[Node]) -> None:
        self.problems: list[Problem] = []
        self.tenants_named: set[str] = set()
        """The tenants for which a tenant's variable has been substituted."""
        self.maps = VariableMaps(layers, self.key_text, self.problems)
        self._given = {"cluster.name": cluster}
        self._default_namespace: str | None = None
        self._values: dict[str, Node] = {}
        self._quiet: Variables | None = None
        self._chain = VariableChain()
        self._choices = Choices(chain(["cluster.name"], self.maps.written))
        self._used_at = Place("")
        self._added = 0

    def of_tenant(self, name: str) -> Self:
        """Returns the variables for a tenant's values."""
        return self._with({_NAME: name})

    def of_manifests(self, default_namespace: str) -> Self:
        """Returns a tenant's variables for manifests, given where those go that name none."""
        variables = self._with({})
        variables._default_namespace = default_namespace
        return variables

    def quiet(self) -> Self:
        """Returns the same variables, for values that may go unused: they report to nobody."""
        variables = self._with({})
        variables.problems, variables.tenants_named = [], set()
        return variables

    def _with(self, given: dict[str, str]) -> Self:
        """Returns a copy with more values, and without the text that was worked out so far."""
        other = copy.copy(self)
        other._given, other._values, other._quiet = self._given | given, {}, None
        other._chain = VariableChain()
        return other

    def written_out(self, node: Node) -> Node:
        """Readies a node for merging: puts in the maps and lists, and substitutes in the keys.

        Other text waits for `substitute`, since a value that is overridden needs no variable.
        """
        return with_keys(self.maps.written_out(node), self.key_text)

    def key_text(self, key: str) -> str:
        """Returns a key substituted, or as it is if that leaves any `${`. It reports nothing."""
        if self._quiet is None:
            self._quiet = self._with({})
            self._quiet.problems = []
        self._quiet._added = 0
        text = self._quiet._substitute_text(key, Place(""))
        return key if "${" in text else text

    def substitute(self, node: Node) -> Node:
        """Returns the node with every reference in its keys and values replaced."""
        if not node.templated:
            return node
        self._added = 0
        node = self.maps.written_out(node)
        if self._default_namespace is None:
            return self._substitute(node)
        namespace = self._default_namespace
        if named := node.at(("metadata", "namespace")):
            if whole_reference(named) == _NAMESPACE:
                metadata = node.entries["metadata"].without(("namespace",))
                node = node.with_entries({"metadata": metadata})
            elif isinstance(named.value, str):
                namespace = self._substitute(named).value or namespace
        return self._with({_NAMESPACE: str(namespace)})._substitute(node)

    def _substitute(self, node: Node) -> Node:
        """Substitutes text in one node, counting towards the size limit of `substitute`."""
        if not node.templated:
            return node
        if isinstance(node.value, list):
            return Node([self._substitute(item) for item in node.value], node.place)
        if isinstance(node.value, dict):
            return self._substitute_map(node)
        name = whole_reference(node)
        if name is None:
            return Node(self._substitute_text(node.value, node.place), node.place)
        value = self._resolve(name, node.place)
        if value is not None and not isinstance(value.value, str):
            # Outside a variable, it is a map that could not be written out, which is reported.
            return value if self._chain.names else node
        if value is None or not self._may_add(value.value, node.place):
            return node
        # An unquoted reference keeps its variable's quotes, or its lack of them.
        is_plain = isinstance(node.value, Plain)
        return Node(value.value if is_plain else str(value.value), node.place)

    def _substitute_map(self, node: Node) -> Node:
        """Substitutes a map's keys and values, and reports keys that become the same."""
        entries: dict[str, Node] = {}
        for key, child in node.entries.items():
            name = self._substitute_text(key, child.place)
            if name in entries:
                self._report(f'"{name}" is set twice once substituted; keep one', child.place)
            entries[name] = self._substitute(child)
        return Node(entries, node.place)

    def _substitute_text(self, text: str, place: Place) -> str:
        """Replaces each reference in text with its variable's text, and `$${` with `${`."""
        length = len(text)

        def replacement(match: re.Match[str]) -> str:
            """Returns the text for one match, or the match itself if it cannot be substituted."""
            nonlocal length
            if not match[1]:
                return "${"
            value = self._resolve(match[1], place)
            if value is None:
                return match[0]
            if not isinstance(value.value, str):
                self._report(f"{match[0]} is a map or list, so it cannot stand in text", place)
                return match[0]
            if not self._may_add(value.value, place):
                return match[0]
            length += len(value.value)
            if length > MAX_TEXT:
                self._report(f"substitution makes this longer than {MAX_TEXT:,} characters", place)
                return match[0]
            return value.value

        return REFERENCE.sub(replacement, text)

    def _resolve(self, name: str, place: Place) -> Node | None:
        """Returns a variable's substituted text, or its map or list, or reports why it has none."""
        if not self._chain.names:
            self._used_at = place
        if name in self._given:
            if name in _WHERE_SET:
                self.tenants_named.add(self._given[_NAME])
            return Node(self._given[name], place)
        if name in _WHERE_SET:
            through = f", which ${{{self._chain.names[0]}}} uses," if self._chain.names else ""
            remedy = f"write $${{{name}}} if you mean that text"
            message = f"${{{name}}}{through} has a value only {_WHERE_SET[name]}; {remedy}"
            self._report(message, self._used_at)
        elif name.startswith("tenant."):
            remedy = f"{did_you_mean(name, _WHERE_SET)} Or write $${{{name}}} for that text"
            self._report(f"${{{name}}} is not a variable; {remedy}", place)
        elif name not in self.maps.written:
            remedy = self._choices.remedy(name)
            cluster = self._given["cluster.name"]
            self._report(f"${{{name}}} is not set for the cluster {cluster}; {remedy}", place)
        elif fault := self._chain.fault(name):
            self._report(fault, place)
            return None
        elif name in self._values:
            self._chain.note_use(name)
        else:
            node = self.maps.written[name][-1]
            self._chain.enter(name)
            self._values[name] = self._substitute(node) if isinstance(node.value, str) else node
            self._chain.leave()
        return self._values.get(name)

    def _may_add(self, text: str, place: Place) -> bool:
        """Counts text towards MAX_ADDED, and says whether it still fits."""
        if self._added > MAX_ADDED:
            return False
        self._added += VALUE_SIZE + len(text)
        if self._added > MAX_ADDED:
            self._report(TOO_MUCH, place)
        return self._added <= MAX_ADDED

    def _report(self, message: str, place: Place) -> None:
        self.problems.append(Problem(message, place=place))
