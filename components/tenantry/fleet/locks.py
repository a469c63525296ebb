"""Holds later layers, tenants and namespaces to what a layer has locked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tenantry.errors import Place, Problem, SpecPath, format_path
from tenantry.fleet.nodes import Node
from tenantry.fleet.paths import parse_path


class Lock(NamedTuple):
    path: SpecPath
    value: Node
    place: Place


def declared_locks(layer: Node, merged: Node, problems: list[Problem]) -> Iterator[Lock]:
    """The layer's locks, each with the value that it has once that layer is merged."""
    locked = layer.child("locked")
    for entry in locked.items if locked else ():
        try:
            path = parse_path(str(entry.value))
        except ValueError as error:
            problems.append(Problem(str(error), ("locked",), entry.place))
            continue
        value = merged.at(path)
        if value is None or value.value is None:
            message = f"{format_path(path)} is not set here or earlier; set it, or fix the path"
            problems.append(Problem(message, ("locked",), entry.place))
        else:
            yield Lock(path, value, entry.place)


def broken_by_layer(locks: Sequence[Lock], layer: Node) -> Iterator[Problem]:
    for lock in locks:
        yield from _changes(lock, layer, lock.path, ())


def broken_by_tenant(locks: Sequence[Lock], name: str, own: Node) -> Iterator[Problem]:
    """For one layer's values of one tenant, whether that layer comes before the lock or after."""
    for lock in locks:
        if lock.path[0] == "tenantDefaults":
            yield from _changes(lock, own, lock.path[1:], ("tenants", name))
            yield from broken_by_namespaces(lock, lock.path[1:], name, own)


def broken_by_namespaces(lock: Lock, path: SpecPath, tenant: str, own: Node) -> Iterator[Problem]:
    namespaces = own.child("namespaces")
    for name, node in (namespaces.entries if namespaces else {}).items():
        if node.value is not None:
            yield from _changes(lock, node, path, ("tenants", tenant, "namespaces", name))


def _changes(lock: Lock, over: Node, path: SpecPath, prefix: SpecPath) -> Iterator[Problem]:
    node = over
    for step in path:
        if not isinstance(node.value, dict | list):
            break
        child = node.child(step)
        if child is None:
            if isinstance(node.value, dict):
                return
            break
        node = child
    reached = over.at(path) is node
    culprit = _difference(lock.value, node) if reached else node
    if culprit:
        verb = "removed" if culprit.value is None else "changed"
        message = (
            f"cannot be {verb}: {format_path(lock.path)} is locked at {lock.place}; "
            "delete this line, or change the value there"
        )
        yield Problem(message, (*prefix, *path), culprit.place)


def _difference(locked: Node | None, over: Node) -> Node | None:
    """The first part of `over` that would change `locked` if it were merged over it."""
    if locked is None:
        return None if over.value is None and not over.blank else over
    if isinstance(locked.value, dict) and isinstance(over.value, dict):
        differences = (_difference(locked.child(key), node) for key, node in over.value.items())
        return next(filter(None, differences), None)
    return None if locked.data() == over.data() else over
