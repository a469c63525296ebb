"""Explains one value: each place that set, changed, removed or locked it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tenantry.errors import BadInput, Place, Problem, SpecPath, format_path, overlap
from tenantry.fleet import operator_defaults
from tenantry.fleet.ceilings import Bounds, ClusterCeilings
from tenantry.fleet.effective import effective, mask_if_secret, shown_data
from tenantry.fleet.layers import NOTHING, Layers
from tenantry.fleet.nodes import Node, rooted
from tenantry.fleet.overrides import path_of
from tenantry.fleet.reader import Fleet
from tenantry.fleet.references import used_variables
from tenantry.fleet.required import required_paths
from tenantry.spec.merge import FOREIGN_KEYS, SUBJECT_LISTS
from tenantry.spec.quota import spellings
from tenantry.spec.tenant import NOT_MERGED
from tenantry.text import did_you_mean


class ValueSource(NamedTuple):
    """One source of a value: a place, and what it did to the value."""

    action: str
    """default, sets, overrides, merges, adds, removes, variable, locks, bounds or requires."""
    path: SpecPath
    value: Any
    place: Place | None


class Explanation(NamedTuple):
    """A final value, with its sources."""

    path: SpecPath
    value: Any
    steps: list[ValueSource]
    """Its sources in the order of merging, then the variables that it uses, then its rules."""


def explain(fleet: Fleet, cluster: str, path: SpecPath) -> Explanation:
    """Returns the value at `path` in a cluster's settings, and how it came about."""
    spec = fleet.cluster(cluster).spec
    layers = fleet.merged(cluster, every_tenant=True)
    if path[0] == "tenants" and path[1:]:
        name = str(path[1])
        if name not in fleet.folder.tenants:
            remedy = did_you_mean(name, fleet.folder.tenants)
            raise BadInput(f'there is no tenant "{name}"; {remedy}')
        if name not in spec.tenants:
            # The tenant does not run here, and what decided that is the explanation.
            cause = ("tenants", name, *(("runsOn",) if layers.tenant(name) else ()))
            return Explanation(path, None, list(_written_sources(layers, cause)))
    data = effective(fleet, spec, layers, path)
    path = _with_dotted_keys(path, data)
    ceilings = ClusterCeilings(layers, fleet.validator, [])
    bounds = ceilings.of(str(path[1])) if path[0] == "tenants" and path[1:] else None
    steps = list(_written_sources(layers, path, bounds))
    if path[0] == "tenants" and path[2:3] == ("namespaces",) and path[4:]:
        _lookup(data, path[:4], required=True)
    value = _lookup(data, path, required=not steps)
    live = [step for step in steps if step.action != "removes"]
    if value is not None and (not live or steps[-1].action == "removes"):
        steps.append(ValueSource("default", path, value, None))
    elif unwritten := _default_entries(value, live):
        steps.insert(0, ValueSource("default", path, unwritten, None))
    steps += _variable_sources(layers, path)
    steps += dict.fromkeys(_lock_sources(layers, path))
    steps += _rule_sources(layers, path, bounds)
    return Explanation(path, value, steps)


class _Origin(NamedTuple):
    """A place where a value may be written: a path, in a tree that starts as a layer does."""

    path: SpecPath
    tree: Node
    as_typed: Node
    """The same tree, with the references to variables that hold maps and lists still in it."""


def _settings_paths(path: SpecPath) -> list[SpecPath]:
    """Returns the paths in a tenant that give its value at `path`, the weaker first."""
    is_merged = path[2:3] == ("namespaces",) and len(path) > 4 and path[4] not in NOT_MERGED
    return [path[4:], path[2:]] if is_merged else [path[2:]]


def _origins(layers: Layers, path: SpecPath, bounds: Bounds | None = None) -> Iterator[_Origin]:
    """Yields each place where the value at `path` may be written, weakest first."""
    pairs = list(zip(layers.layers, layers.as_typed, strict=True))
    if path[0] != "tenants" or len(path) < 2:
        if path[0] == "tiers":
            tiers = rooted(("tiers",), Node(dict(layers.tiers.files), NOTHING.place))
            pairs = [(tiers, tiers)]
        yield from (_Origin(path, tree, typed) for tree, typed in pairs)
        return
    name = str(path[1])

    def in_layers(origin: SpecPath) -> Iterator[_Origin]:
        for tree, typed in pairs:
            yield _Origin(origin, layers.for_tenant(name, tree.only(origin[:1])), typed)

    def in_part(at: SpecPath, below: SpecPath, node: Node, typed: Node) -> _Origin:
        return _Origin((*at, *below), rooted(at, node), rooted(at, typed))

    as_typed = dict(layers.tiers.all_parts())
    for below in _settings_paths(path):
        if bounds and below and below[0] != "namespaces":
            yield in_part(("ceilings",), below, bounds.fallbacks, NOTHING)
        for operator, rest in _in_operator(layers, path[:2], below):
            yield from in_layers(("operators", operator, operator_defaults.KEY, *rest))
        yield from in_layers(("tenantDefaults", *below))
        for at, node in layers.tiers_of(name, layers.own_values(name)):
            yield in_part(at, below, node, as_typed[at])
        for position, (tree, typed) in enumerate(pairs):
            if not (where := layers.own_layers.get(position)):
                yield _Origin((*path[:2], *below), tree, typed)
            elif own := tree.at(path[:2]):
                yield in_part(path_of(path[:2], where), below, own, typed.at(path[:2]) or own)


def _in_operator(
    layers: Layers, tenant: SpecPath, below: SpecPath
) -> Iterator[tuple[str, SpecPath]]:
    """Yields the operator whose entry a path in a tenant leads into, and the rest of the path."""
    for entry, _ in operator_defaults.turned_on(layers.tenant(str(tenant[1])) or NOTHING):
        if below[: len(entry)] == entry:
            yield str(entry[-1]), below[len(entry) :]


def _nodes_on_path(origins: Iterable[_Origin]) -> Iterator[tuple[SpecPath, Node, bool]]:
    """Yields the path and node of each value that is written at one of these places.

    The flag is false if the node is not at the path, but replaces a map above it, as null does.
    """
    for path, tree, _ in origins:
        node = tree
        for depth, step in enumerate(path):
            child = mask_if_secret(node).child(step)
            if child is None:
                if depth and not isinstance(node.value, dict) and not node.blank:
                    yield path[:depth], node, False
                break
            node = child
        else:
            yield path, node, True


def _written_sources(
    layers: Layers, path: SpecPath, bounds: Bounds | None = None
) -> Iterator[ValueSource]:
    """Yields each line that sets, changes or removes the value, in the order of merging."""
    previous: Node | None = None
    for origin, node, reached in _nodes_on_path(_origins(layers, path, bounds)):
        if not reached or node.value is None:
            if not node.blank and (previous or reached):
                yield ValueSource("removes", origin, None, node.place)
                previous = None
            continue
        if previous is None:
            action = "sets"
        elif isinstance(node.value, dict):
            action = "merges"
        else:
            is_subjects = path[-1] in SUBJECT_LISTS and path[0] not in FOREIGN_KEYS
            action = "adds" if is_subjects or path in (("locked",), ("required",)) else "overrides"
        yield ValueSource(action, origin, shown_data(node), node.place)
        previous = node


def _default_entries(value: Any, steps: list[ValueSource]) -> dict[str, Any]:
    """Returns a map's entries that only a built-in default sets, apart from maps and empty ones."""
    if not isinstance(value, dict) or any(isinstance(step.value, str) for step in steps):
        return {}
    written = {key for step in steps if isinstance(step.value, dict) for key in step.value}
    return {k: v for k, v in value.items() if k not in written and v and not isinstance(v, dict)}


def _variable_sources(layers: Layers, path: SpecPath) -> Iterator[ValueSource]:
    """Yields each line that sets a variable which the value uses."""
    nodes: list[Node] = []
    for origin, tree, typed in _origins(layers, path):
        if value := tree.at(origin):
            reference, reached = typed.nearest(origin)
            own = [reference, value] if reached or not reference.entries else [value]
            if not isinstance(value.value, dict | list):
                nodes.clear()
            nodes += own
    variables = {}
    for name, values in layers.variables.maps.written.items():
        short = name.removeprefix("vars.")
        merges = layers.merged.entries["vars"].entries_of(short)
        variables[short] = Node(values if merges else values[-1:], NOTHING.place)
    for name in used_variables(Node(nodes, NOTHING.place), variables):
        for step in _written_sources(layers, ("vars", name)):
            yield step._replace(action="variable")


def _lock_sources(layers: Layers, path: SpecPath) -> Iterator[ValueSource]:
    """Yields each lock on the path, above it or below it."""
    origins = {origin.path for origin in _origins(layers, path)}
    for lock in layers.locks:
        if any(overlap(origin, lock.path) for origin in origins):
            yield ValueSource("locks", lock.cause or lock.path, None, lock.place)


def _rule_sources(layers: Layers, path: SpecPath, bounds: Bounds | None) -> Iterator[ValueSource]:
    """Yields each ceiling and each required path at, above or below one of a tenant's values."""
    if path[0] != "tenants" or len(path) < 3:
        return
    below = _settings_paths(path)[0]
    if bounds:
        keys = spellings(str(below[-1])) if below[0] == "quota" else ()
        wanted = [("quota", key) for key in keys]
        for ceiling in (*bounds.ceilings.paths(), ("tiers",)):
            is_about = overlap(below, ("extends",) if ceiling == ("tiers",) else ceiling)
            if (is_about or ceiling in wanted) and (node := bounds.written.at(ceiling)):
                yield ValueSource("bounds", ("ceilings", *ceiling), shown_data(node), node.place)
    for required, place in required_paths(layers, []).items():
        if overlap(below, required):
            yield ValueSource("requires", required, None, place)


def _with_dotted_keys(path: SpecPath, data: Any) -> SpecPath:
    """Reads quota.requests.cpu as quota["requests.cpu"], since a shell removes the quotes."""
    for index, step in enumerate(path):
        if not isinstance(data, dict):
            break
        joined = ".".join(map(str, path[index:]))
        if step not in data and joined in data:
            return (*path[:index], joined)
        data = data.get(step)
    return path


def _lookup(data: Any, path: SpecPath, required: bool) -> Any:
    """Returns the value at a path. A missing one is None, or BadInput if it is `required`."""
    for index, step in enumerate(path):
        steps = range(len(data)) if isinstance(data, list) else data
        if isinstance(data, dict | list) and step in steps:
            data = data[step]  # type: ignore[index]
        elif not required:
            return None
        else:
            where = format_path(path[:index]) or "a cluster"
            remedy = did_you_mean(str(step), data) if isinstance(data, dict) else "ask for less"
            raise BadInput([Problem(f'{where} has no "{step}"; {remedy}', path)])
    return data
