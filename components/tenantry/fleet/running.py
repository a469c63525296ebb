"""Works out which tenants run on a cluster, with what settings, and which locks they break."""

from collections.abc import Collection, Iterator, Sequence

from tenantry.errors import Problem
from tenantry.fleet import locks, operator_defaults, overrides
from tenantry.fleet.folder import is_text_list
from tenantry.fleet.layers import NOTHING, TENANT_FILES, Layers, substituted_path
from tenantry.fleet.merging import NodeMerger
from tenantry.fleet.near_names import misspelled_namespaces
from tenantry.fleet.nodes import Node
from tenantry.fleet.overrides import Part
from tenantry.fleet.references import references
from tenantry.fleet.variables import Variables
from tenantry.spec.tenant import NOT_MERGED
from tenantry.text import choices_in


def running_tenants(layers: Layers, known: Collection[str]) -> Iterator[tuple[str, Node]]:
    """Yields the name and merged settings of each tenant that runs on the cluster.

    Variables are substituted, except in objects that are written in place. Broken locks are
    added to `problems`. `known` has all the names that runsOn may have.
    """
    by_tenant: dict[object, list[locks.Lock]] = {None: []}
    for lock in layers.locks:
        if lock.path[0] in ("tenants", "tenantDefaults", "operators"):
            is_on_one = lock.path[0] == "tenants" and lock.path[1:]
            by_tenant.setdefault(lock.path[1] if is_on_one else None, []).append(lock)
    with_namespaces = [
        position
        for position, layer in enumerate(layers.layers)
        if layer.at(("tenantDefaults", "namespaces"))
    ]
    for name in layers.layers[TENANT_FILES].entries["tenants"].entries:
        node = layers.tenant(name)
        if node is None:
            continue
        own = layers.own_values(name)
        tiers = layers.tiers_of(name, own)
        concerning = [*by_tenant[None], *by_tenant.get(name, ())]
        layers.problems += faults_on_any_cluster(layers, name, node, known)
        layers.problems += _broken_indirectly(layers, concerning, name, node)
        runs = _runs(layers, name, node)
        # A tenant cannot leave a cluster to which a locked runsOn holds it.
        own_locks = [_lock_for(layers, name, lock) for lock in concerning]
        held = own_locks if runs else [k for k in own_locks if k.path[1:2] == ("runsOn",)]
        for values in (*(part.node for part in tiers), *own):
            if values.value is not None:
                layers.problems += locks.broken_by_tenant(held, name, values)
        if runs:
            node = _with_operator_defaults(layers, name, node, own_locks)
            node = node.without(("overrides",)) if "overrides" in node.entries else node
            node = _substituted_settings(node, layers.variables.of_tenant(name))
            layers.problems += locks.broken_by_namespaces(own_locks, name, node)
            if "namespaces" in node.entries:
                layers.problems += _misspelled_namespaces(layers, name, tiers, with_namespaces)
            yield name, node


def _with_operator_defaults(
    layers: Layers, name: str, tenant: Node, held: Sequence[locks.Lock]
) -> Node:
    """Puts a tenant's operators on their `defaults`, and reports a change to locked ones."""
    if not layers.operator_defaults:
        return tenant
    locked = [each for lock in held for each in operator_defaults.locked_defaults(lock)]
    layers.problems += operator_defaults.broken_locks(locked, name, tenant)
    own = {key: layers.for_tenant(name, node) for key, node in layers.operator_defaults.items()}
    return operator_defaults.with_defaults(tenant, own, layers.merger)


def _lock_for(layers: Layers, name: str, lock: locks.Lock) -> locks.Lock:
    """Returns a lock on what many tenants take, with the keys that it has for one."""
    if lock.path[0] not in ("tenantDefaults", "operators"):
        return lock
    path = substituted_path(lock.path, layers.variables.of_tenant(name))
    return lock._replace(path=path, value=layers.for_tenant(name, lock.value))


def _misspelled_namespaces(
    layers: Layers, name: str, tiers: Sequence[Part], with_namespaces: Sequence[int]
) -> Iterator[Problem]:
    """Finds the namespaces that a layer adds to a tenant by a slip in an earlier one's name.

    `with_namespaces` has the positions of the layers whose `tenantDefaults` list any.
    """
    defaults, own = [], []
    for position in sorted({0, TENANT_FILES, *with_namespaces, *layers.positions_of(name)}):
        layer = layers.layers[position]
        shared = (layer.child("tenantDefaults") or NOTHING).only(("namespaces",))
        defaults.append(layers.for_tenant(name, shared))
        own.append(layer.at(("tenants", name)) or NOTHING)
    # base.yaml merges before the tenant's file, but it is the file that brings in the names.
    later = [node for pair in zip(defaults[2:], own[2:], strict=True) for node in pair]
    first = [defaults[0], *(part.node for part in tiers), own[TENANT_FILES]]
    return misspelled_namespaces(name, first, [own[0], *later])


def _broken_indirectly(
    layers: Layers, held: Sequence[locks.Lock], name: str, now: Node
) -> Iterator[Problem]:
    """Finds where a later runsOn, tier or tenantDefaults changes what is locked of a tenant."""
    as_of: dict[int, Node | None] = {}
    for lock in held:
        if (path := lock.below_tenant(name)) is None:
            continue
        if lock.layer not in as_of:
            as_of[lock.layer] = layers.tenant_when_locked(name, lock)
        if (then := as_of[lock.layer]) is None or not _runs(layers, name, then):
            continue
        if not _runs(layers, name, now):
            where = ("tenants", name, "runsOn")
            yield lock.refusal("switched off", where, now.place_of(("runsOn",)))
        elif value := then.at(path) or (lock.value if lock.cause else None):
            yield from locks.violations(lock._replace(value=value), now, path, ("tenants", name))


def runs_on(layers: Layers, name: str, tenant: Node) -> Node | None:
    """Returns a tenant's `runsOn`, substituted, or None if it has no valid one."""
    listed = tenant.child("runsOn")
    listed = listed and layers.variables.of_tenant(name).substitute(listed)
    return listed if listed and is_text_list(listed) else None


def _runs(layers: Layers, name: str, tenant: Node) -> bool:
    """Whether `runsOn` names the cluster or a profile of it, or is absent or invalid."""
    listed = runs_on(layers, name, tenant)
    return listed is None or any(entry.value in layers.places for entry in listed.items)


def faults_on_any_cluster(
    layers: Layers, name: str, tenant: Node, known: Collection[str]
) -> Iterator[Problem]:
    """Finds misplaced `overrides`, and the entries of `runsOn` that name no cluster or profile."""
    yield from overrides.misplaced(name, tenant)
    listed = runs_on(layers, name, tenant)
    for index, entry in enumerate(listed.items if listed else ()):
        if entry.value not in known and not any(references(entry)):
            remedy = choices_in(known).remedy(entry.value)
            message = f'there is no cluster or profile "{entry.value}"; {remedy}'
            yield Problem(message, ("tenants", name, "runsOn", index), entry.place)


def _substituted_settings(holder: Node, variables: Variables) -> Node:
    """Substitutes in a tenant or a namespace, but not in objects that are written in place.

    Those need to know the namespace that they go to, which the other values decide.
    """
    if not holder.templated:
        return holder

    def with_paths(listed: Node) -> Node:
        entries = [m if m.entries else variables.substitute(m) for m in listed.items]
        return Node(entries, listed.place) if entries else variables.substitute(listed)

    later = {}
    if holder.items_of("manifests"):
        later["manifests"] = with_paths(holder.entries["manifests"])
    if lists := holder.entries_of("eachNamespace"):
        each = {name: with_paths(listed) for name, listed in lists.items()}
        later["eachNamespace"] = holder.entries["eachNamespace"].with_entries(each)
    if namespaces := holder.entries_of("namespaces"):
        own = {n: _substituted_settings(node, variables) for n, node in namespaces.items()}
        # Only a faulty name still has a variable in it, and this reports it.
        names = {name: Node({}, node.place) for name, node in namespaces.items()}
        variables.substitute(Node(names, holder.place))
        later["namespaces"] = Node(own, holder.entries["namespaces"].place)
    return variables.substitute(holder.without(later)).with_entries(later)


def blanks_in_namespaces(tenant: Node) -> list[Problem]:
    """Finds the keys that a namespace leaves blank though its tenant gives them a value."""
    problems: list[Problem] = []
    for namespace in tenant.entries_of("namespaces").values():
        NodeMerger(problems).merge_all(tenant, [namespace.without(NOT_MERGED)])
    return problems
