"""Replaces each path in a list of manifests or CRDs with the objects of that file."""

from collections.abc import Callable
from pathlib import Path

from tenantry.errors import BadInput, Problem
from tenantry.fleet.manifests import read_object_nodes
from tenantry.fleet.nodes import Node
from tenantry.fleet.variables import Variables
from tenantry.fleet.yaml_in import shown


class Includes:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, list[Node]] = {}

    def in_tenant(self, tenant: Node, variables: Variables, problems: list[Problem]) -> Node:
        def expand(node: Node) -> Node:
            return self._expand(node, "manifests", variables, problems)

        return _each_entry(expand(tenant), "namespaces", expand)

    def in_cluster(self, cluster: Node, variables: Variables, problems: list[Problem]) -> Node:
        cluster = _each_entry(
            cluster, "addons", lambda node: self._expand(node, "manifests", variables, problems)
        )
        return _each_entry(
            cluster, "operators", lambda node: self._expand(node, "crds", None, problems)
        )

    def _expand(
        self, parent: Node, key: str, variables: Variables | None, problems: list[Problem]
    ) -> Node:
        listed = parent.child(key)
        if listed is None or not listed.items:
            return parent
        objects = []
        for entry in listed.items:
            if not isinstance(entry.value, str):
                objects.append(entry)
                continue
            try:
                found = self._read(entry)
            except BadInput as error:
                problems += error.problems
                continue
            objects += map(variables.substitute, found) if variables else found
        return parent.with_entries({key: Node(objects, listed.place)})

    def _read(self, entry: Node) -> list[Node]:
        if entry.value not in self._files:
            path = self._root / entry.value
            message = None
            if "\0" in entry.value or not path.resolve().is_relative_to(self._root.resolve()):
                message = f'"{entry.value}" is outside {shown(self._root)}/; move the file there'
            elif not path.exists():
                message = f"{shown(path)} does not exist; paths start at {shown(self._root)}/"
            if message:
                raise BadInput([Problem(message, place=entry.place)])
            self._files[entry.value] = read_object_nodes(path)
        return self._files[entry.value]


def _each_entry(parent: Node, key: str, change: Callable[[Node], Node]) -> Node:
    """The same parent if nothing changes, so that what is cached for it still applies."""
    holder = parent.child(key)
    if holder is None:
        return parent
    changed = {name: new for name, old in holder.entries.items() if (new := change(old)) is not old}
    return parent.with_entries({key: holder.with_entries(changed)}) if changed else parent
