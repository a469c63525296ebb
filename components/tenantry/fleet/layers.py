"""Merges one cluster's layers, and each tenant over its tiers and the defaults."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial

from tenantry.errors import BadInput, Place, Problem, SpecPath
from tenantry.fleet import locks, operator_defaults, overrides
from tenantry.fleet.merging import NodeMerger
from tenantry.fleet.nodes import Node
from tenantry.fleet.overrides import Part
from tenantry.fleet.paths import listed_paths
from tenantry.fleet.references import used_variables, whole_reference
from tenantry.fleet.tiers import Tiers
from tenantry.fleet.variables import Variables

NOTHING = Node({}, Place(""))
TENANT_FILES = 1
"""The position of the layer that holds the tenants' own files. Those of their overrides follow."""
MAX_LOCKING_LAYERS = 100
"""Each layer that locks something is merged by itself, and held against every later one."""


class Layers:
    """One cluster's layers, merged in order, with their locks, variables and problems.

    :param here: The cluster's profiles in their order, and then its name.
    :param files: The tenants' files as layers, by the profile or cluster that each is for.
    :param later: The platform's layers after `base`.
    """

    def __init__(
        self,
        here: Sequence[str],
        base: Node,
        files: Mapping[str, Node],
        later: Sequence[Node],
        tiers: Tiers,
        overrides_of: locks.OverridesOf,
    ) -> None:
        self.tiers, self._overrides_of = tiers, overrides_of
        self.places = frozenset(here)
        self.cluster = cluster = here[-1]
        self.ranks = {name: rank for rank, name in enumerate((overrides.EVERYWHERE, *here))}
        """The order of the places that hold here, of which the first stands for all clusters."""
        own = [name for name in self.ranks if name in files]
        self.own_layers = dict(enumerate(own, TENANT_FILES))
        """By position, the profile or cluster that each layer of the tenants' files is for."""
        layers = [base, *(files[name] for name in own), *later]
        self.as_typed = [layer if isinstance(layer.value, dict) else NOTHING for layer in layers]
        _limit_locking_layers(self.as_typed, cluster)
        self.variables = Variables(cluster, self.as_typed)
        self.layers = [_written_out(layer, self.variables) for layer in self.as_typed]
        """The layers, with each map or list in place of the variable that holds it."""
        self.problems: list[Problem] = []
        self.bad_locks: list[Problem] = []
        self.locks: list[locks.Lock] = []
        self._defaults: list[Node] = []
        self.merger = NodeMerger(self.problems, self.variables.maps.is_unset)
        self._locked_paths: set[SpecPath] = set()
        self._mentions = _mentions(self.layers)
        self.merged, unmerged = self.layers[0], []
        for position, layer in enumerate(self.layers):
            self._check_references(self.as_typed[position], layer)
            for lock in self.locks:
                self.problems += locks.violations(lock, layer, lock.path, ())
            listed = list(listed_paths(self.as_typed[position], "locked", self.bad_locks))
            unmerged += [layer] if position else []
            # Only locks ask how things stood at an earlier layer: at theirs, or the tenants' files.
            if listed or position in (len(own), len(layers) - 1):
                self.merged, unmerged = self.merger.merge_all(self.merged, unmerged), []
            defaults = self.merged.child("tenantDefaults")
            self._defaults.append(defaults if defaults and defaults.entries else NOTHING)
            if listed:
                self._add_locks(listed, position)
        self.operator_defaults = operator_defaults.defaults_in(self.merged, self.problems)

    def _check_references(self, as_typed: Node, layer: Node) -> None:
        """Reports a variable that stands for a whole tenant or the defaults, and holds no map."""
        tenants = [("tenants", name) for name in as_typed.entries_of("tenants")]
        for path in [("tenantDefaults",), *tenants] if as_typed.templated else ():
            typed, node = as_typed.at(path), layer.at(path)
            if typed and node and whole_reference(typed) and not isinstance(node.value, dict):
                message = f"expected a map, which {typed.value} is not on {self.cluster}"
                self.problems.append(Problem(message, path, typed.place))

    def _add_locks(self, listed: Sequence[tuple[SpecPath, Place]], position: int) -> None:
        """Adds the locks of the layer at `position`, and reports later variables that break one."""
        changed = self._changed_variables(position)
        variables_at = cache(partial(self._variables_at, position, changed))
        with_tiers = cache(partial(self._with_tiers, last=position))

        @cache
        def merged_with(variables: Variables, start: SpecPath) -> Node:
            """Merges what lies below `start` in the layers so far, with other variables."""
            earlier = self.as_typed[: position + 1]
            first, *later = (_written_out(_towards(each, start), variables) for each in earlier)
            return NodeMerger([], variables.maps.is_unset).merge_all(first, later)

        for typed, place in listed:
            path = substituted_path(typed, self.variables)
            # These have locks of their own, which name the very line that breaks them.
            held = used_variables(self.merged.at(path) or NOTHING, self.merged.entries_of("vars"))
            variables = variables_at(changed.intersection(held))
            if variables is not self.variables:
                then = merged_with(variables, typed[: 2 if typed[0] == "tenants" else 1])
                before = locks.declared_locks(
                    substituted_path(typed, variables), place, position, then, []
                )
                if broken := [
                    p for lock in before for p in locks.broken_by_variables(lock, self.merged)
                ]:
                    self.problems += broken
                    continue
            merged = with_tiers(str(path[1])) if path[0] == "tenants" and path[1:] else self.merged
            declared = list(locks.declared_locks(path, place, position, merged, self.bad_locks))
            self._locked_paths.update(lock.path for lock in declared)
            for lock in declared[:1]:
                implied = locks.against_overrides(lock, merged, self._overrides_of)
                declared += [each for each in implied if each.path not in self._locked_paths]
            self._locked_paths.update(lock.path for lock in declared)
            self.locks += declared

    def _with_tiers(self, name: str, last: int) -> Node:
        """Returns the layers that are merged so far, for a lock on one tenant, over its tiers."""
        own = self.merged.at(("tenants", name))
        if not (own and isinstance(own.value, dict)):
            return self.merged
        tiers = [part.node for part in self.tiers_of(name, self.own_values(name, last), last)]
        if not tiers:
            return self.merged
        whole = self._quiet_merger().merge_all(NOTHING, [*tiers, own])
        tenants = Node({name: whole}, self.merged.entries["tenants"].place)
        return self.merged.with_entries({"tenants": tenants})

    def _quiet_merger(self) -> NodeMerger:
        """Returns a merger for values that are merged in full, and reported on, elsewhere."""
        return NodeMerger([], self.variables.maps.is_unset)

    def _changed_variables(self, position: int) -> frozenset[str]:
        """Returns the variables that are set by now, and that a layer after `position` sets."""
        now = self.merged.entries_of("vars")
        later = (
            name for layer in self.as_typed[position + 1 :] for name in layer.entries_of("vars")
        )
        return frozenset(name for name in later if name in now and now[name].value is not None)

    def _variables_at(
        self, position: int, changed: frozenset[str], but: frozenset[str]
    ) -> Variables:
        """Returns the variables without the later layers' changes to those in `changed`.

        Changes to the variables in `but` still count.
        """
        earlier, later = self.as_typed[: position + 1], self.as_typed[position + 1 :]
        fixed = changed - but
        holders = [holder for layer in later if (holder := layer.child("vars"))]
        if not fixed and all(holder.entries for holder in holders):
            return self.variables
        rest = [Node({"vars": holder.without(fixed)}, holder.place) for holder in holders]
        return Variables(self.cluster, [*earlier, *rest])

    @property
    def defaults(self) -> Node:
        """The merged `tenantDefaults`."""
        return self._defaults[-1]

    def positions_of(self, tenant: str) -> list[int]:
        """Returns the positions of the layers that name a tenant, or that have `tenants: null`."""
        return sorted([*self._mentions.get(tenant, ()), *self._mentions.get(None, ())])

    def own_values(self, tenant: str, last: int | None = None) -> list[Node]:
        """Returns what each layer up to `last` says of a tenant. `tenants: null` counts too."""
        found = []
        for position in self.positions_of(tenant):
            if last is not None and position > last:
                break
            holder = self.layers[position].child("tenants")
            node = holder and (holder if holder.value is None else holder.child(tenant))
            if node and not node.blank:
                found.append(node)
        return found

    def own_file(self, name: str) -> Node:
        """Returns a tenant's file as it was typed, with its overrides for this cluster."""
        positions = (each for each in self.positions_of(name) if each in self.own_layers)
        parts = (self.as_typed[position].at(("tenants", name)) for position in positions)
        file, *later = filter(None, parts)
        return self._quiet_merger().merge_all(file, later)

    def tiers_of(self, name: str, own: Sequence[Node], last: int | None = None) -> list[Part]:
        """Returns the values of the tiers that a tenant extends, weakest first.

        `own` is what layers say of the tenant, and `last` the layer as of which its defaults count.
        """
        holders = (self._defaults[-1 if last is None else last], *own)
        lists = [node for each in holders if (node := each.child("extends")) and not node.blank]
        if not lists:
            return []
        listed = self.variables.of_tenant(name).substitute(lists[-1])
        names = Node([entry for entry in listed.items if not entry.templated], listed.place)
        parts = self.tiers.parts(names, self.ranks, self.problems)
        return [part._replace(node=self.for_tenant(name, part.node)) for part in parts]

    def tenant(self, name: str) -> Node | None:
        """Merges a tenant over its tiers and the defaults. None if a layer removed it."""
        own = self.own_values(name)
        return self._merged_tenant(name, self.defaults, self.tiers_of(name, own), own, self.merger)

    def tenant_when_locked(self, name: str, lock: locks.Lock) -> Node | None:
        """Merges a tenant as of a lock's layer. Its file counts even for a lock in base.yaml."""
        last = max(lock.layer, len(self.own_layers))
        tiers = self.tiers_of(name, self.own_values(name, lock.layer), lock.layer)
        own = self.own_values(name, last)
        return self._merged_tenant(name, self._defaults[last], tiers, own, self._quiet_merger())

    def granted(self, name: str, keys: Collection[str]) -> Node:
        """Returns these keys of a tenant as they would be if its file were empty, substituted."""
        own = [
            node
            for position in self.positions_of(name)
            if position not in self.own_layers
            and (node := self.layers[position].at(("tenants", name)))
        ]
        parts = (self.for_tenant(name, self.defaults), *(p.node for p in self.tiers_of(name, own)))
        merged = self._quiet_merger().merge_all(NOTHING, (n.only(keys) for n in (*parts, *own)))
        if namespaces := merged.entries_of("namespaces"):
            each = {n: own.only(keys) if own.entries else own for n, own in namespaces.items()}
            merged = merged.with_entries({"namespaces": Node(each, merged.place)})
        return self.variables.of_tenant(name).quiet().substitute(merged)

    def _merged_tenant(
        self,
        name: str,
        defaults: Node,
        tiers: Sequence[Part],
        own: Sequence[Node],
        merger: NodeMerger,
    ) -> Node | None:
        """Merges what the layers say of a tenant over its tiers, and those over the defaults."""
        if own[-1].value is None:
            return None
        maps = [*(part.node for part in tiers), *(n for n in own if isinstance(n.value, dict))]
        return merger.merge_all(self.for_tenant(name, defaults), maps)

    def for_tenant(self, name: str, common: Node) -> Node:
        """Returns values that many tenants take, with the keys that they have for one."""
        return self.variables.of_tenant(name).written_out(common) if common.templated else common


def _limit_locking_layers(layers: Sequence[Node], cluster: str) -> None:
    """Raises BadInput if too many of a cluster's layers lock something."""
    firsts = [entries[0] for layer in layers if (entries := layer.items_of("locked"))]
    if len(firsts) > MAX_LOCKING_LAYERS:
        message = (
            f"more than {MAX_LOCKING_LAYERS} of the files for {cluster} lock something; "
            "put the locks in fewer profiles"
        )
        raise BadInput([Problem(message, ("locked",), firsts[MAX_LOCKING_LAYERS].place)])


def _mentions(layers: Sequence[Node]) -> dict[str | None, list[int]]:
    """Returns the positions of the layers by each tenant they name, and by None if all go."""
    found: dict[str | None, list[int]] = {}
    for position, layer in enumerate(layers):
        if holder := layer.child("tenants"):
            for name in (None,) if holder.value is None else holder.entries:
                found.setdefault(name, []).append(position)
    return found


def _written_out(layer: Node, variables: Variables) -> Node:
    """Readies a layer for merging. Each tenant and variable has a size limit of its own."""
    if not layer.templated:
        return layer
    entries = {}
    for key, node in layer.entries.items():
        if key in ("tenants", "vars") and node.entries:
            each = {
                name: (variables.of_tenant(name) if key == "tenants" else variables).written_out(
                    own
                )
                for name, own in node.entries.items()
                if own.templated
            }
            entries[key] = node.with_entries(each)
        else:
            entries[key] = variables.written_out(node)
    return Node(entries, layer.place)


def substituted_path(path: SpecPath, variables: Variables) -> SpecPath:
    """Returns a path with its keys as they are in the layers once those are ready for merging."""
    if path[0] == "tenants" and path[1:]:
        variables = variables.of_tenant(str(path[1]))
    return tuple(variables.key_text(s) if isinstance(s, str) and "${" in s else s for s in path)


def _towards(layer: Node, path: SpecPath) -> Node:
    """Returns the part of a layer in which a path can lie: one key, and of `tenants` one tenant."""
    part = layer.only([str(path[0])])
    if path[1:] and part.entries_of("tenants"):
        return part.with_entries({"tenants": part.entries["tenants"].picked([str(path[1])])})
    return part
