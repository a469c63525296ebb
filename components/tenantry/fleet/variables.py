"""Substitutes ${vars.NAME} and ${cluster.name}. Every other $ stays text."""

import re

from tenantry.errors import Place, Problem, did_you_mean
from tenantry.fleet.nodes import Node
from tenantry.spec.freeform import Plain

MAX_TEXT = 1024 * 1024
MAX_CHAIN = 20

_REFERENCE = re.compile(r"\$\$\{|\$\{((?:vars|cluster)\.[^${}\s]*)\}")


class Variables:
    def __init__(self, cluster: str, variables: Node | None, problems: list[Problem]) -> None:
        self._problems = problems
        self._written = {
            f"vars.{name}": node
            for name, node in (variables.entries if variables else {}).items()
            if node.value is not None
        }
        self._values = {"cluster.name": Node(cluster, Place(""))}
        self._chain: list[str] = []

    def substitute(self, node: Node) -> Node:
        if not node.templated:
            return node
        if isinstance(node.value, list):
            return Node([self.substitute(item) for item in node.value], node.place)
        if isinstance(node.value, dict):
            return self._map(node)
        whole = _REFERENCE.fullmatch(node.value)
        # A whole map or list is taken only outside vars, where it cannot grow by repetition.
        if whole and whole[1] and not self._chain:
            value = self._value(whole[1], node.place)
            if value and (isinstance(node.value, Plain) or not isinstance(value.value, str)):
                return value if not isinstance(value.value, str) else Node(value.value, node.place)
        text = self._text(node.value, node.place)
        return Node(Plain(text) if whole and isinstance(node.value, Plain) else text, node.place)

    def _map(self, node: Node) -> Node:
        entries: dict[str, Node] = {}
        for key, child in node.entries.items():
            name = self._text(key, child.place)
            if name in entries:
                self._report(f'"{name}" is set twice once substituted; keep one', child.place)
            entries[name] = self.substitute(child)
        return Node(entries, node.place)

    def _text(self, text: str, place: Place) -> str:
        length = len(text)

        def replacement(match: re.Match[str]) -> str:
            nonlocal length
            if not match[1]:
                return "${"
            value = self._value(match[1], place)
            if value is None:
                return "unset"
            if not isinstance(value.value, str):
                self._report(f"{match[0]} is a map or list, so it cannot stand in text", place)
                return "unset"
            length += len(value.value)
            if length > MAX_TEXT:
                self._report(f"substitution makes this longer than {MAX_TEXT:,} characters", place)
                return ""
            return value.value

        return _REFERENCE.sub(replacement, text)

    def _value(self, name: str, place: Place) -> Node | None:
        if name in self._values:
            return self._values[name]
        if name not in self._written:
            remedy = did_you_mean(name, ["cluster.name", *self._written])
            cluster = self._values["cluster.name"].value
            self._report(f"${{{name}}} is not set for the cluster {cluster}; {remedy}", place)
        elif name in self._chain:
            cycle = " -> ".join([*self._chain[self._chain.index(name) :], name])
            self._report(f"variables refer to each other: {cycle}; give one a value", place)
        elif len(self._chain) >= MAX_CHAIN:
            self._report(f"variables refer to variables more than {MAX_CHAIN} deep", place)
        else:
            self._chain.append(name)
            self._values[name] = self.substitute(self._written[name])
            self._chain.pop()
        return self._values.get(name)

    def _report(self, message: str, place: Place) -> None:
        self._problems.append(Problem(message, place=place))
