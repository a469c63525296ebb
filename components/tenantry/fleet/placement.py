"""Works out, once for a fleet, which tenants a cluster need not look at.

A fleet may have a cluster for each of its tenants. Merging every tenant for every cluster, only to
find that it runs elsewhere, would then take the square of the time.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tenantry.errors import Problem
from tenantry.fleet import overrides
from tenantry.fleet.faults import as_written
from tenantry.fleet.layers import Layers
from tenantry.fleet.nodes import Node
from tenantry.fleet.paths import listed_paths
from tenantry.fleet.references import references
from tenantry.fleet.running import faults_on_any_cluster, runs_on
from tenantry.fleet.tiers import Tiers


class _Influence(NamedTuple):
    """The tenants that a layer may move onto a cluster, or hold there with a lock."""

    named: frozenset[str]
    by_defaults: bool
    """Whether those count too that have no `runsOn` of their own."""
    on_all: bool


class Placement:
    """Where each tenant runs, as far as base.yaml, the tiers and its own file settle that.

    :param files: The tenants' files as layers, by the profile or cluster that each is for.
    :param later: The platform's layers after `base`, of all clusters.
    :param known: The names of all clusters and profiles.
    """

    def __init__(
        self,
        base: Node,
        files: Mapping[str, Node],
        later: Iterable[Node],
        tiers: Tiers,
        known: Collection[str],
    ) -> None:
        own = files[overrides.EVERYWHERE]
        self._order = {name: position for position, name in enumerate(own.entries_of("tenants"))}
        self._influences = {layer: _influence(layer) for layer in (*files.values(), *later)}
        self._influences[own] = _Influence(frozenset(), False, False)
        self._influences[base] = _influence(base.only(("locked",)))
        self._by_place: dict[str, list[str]] = {}
        self._unsettled: list[str] = []
        self._inheriting: list[str] = []
        self.problems: list[Problem] = []
        """The settled tenants' faults. Every cluster has them, as it could be the one meant."""
        # With no variables, whatever depends on one still shows that it does.
        bare = base.without(("vars", "locked"))
        self._settle(Layers([""], bare, {"": own}, [], tiers, lambda *_: {}), known)

    def _settle(self, layers: Layers, known: Collection[str]) -> None:
        """Files each tenant under the places that it runs on, or as unsettled."""
        influences = self._influences.values()
        named = frozenset().union(*(each.named for each in influences))
        by_defaults = any(each.by_defaults for each in influences)
        is_locked = any(each.on_all for each in influences)
        defaults = layers.layers[0].child("tenantDefaults")
        is_open = bool(defaults and defaults.templated and not defaults.entries) or any(
            "overrides" in path[2:] and _may_move(node) for path, node in layers.tiers.all_parts()
        )
        for name in self._order:
            layers.problems.clear()
            values, tenant = layers.own_values(name), layers.tenant(name)
            listed = runs_on(layers, name, tenant) if tenant else None
            has_own = any(node.items_of("runsOn") for node in values)
            if not (tenant and listed) or _depends_on_cluster(tenant, values):
                self._unsettled.append(name)
                continue
            faults = [*layers.problems, *faults_on_any_cluster(layers, name, tenant, known)]
            may_move = is_locked or name in named or (by_defaults and not has_own)
            if (faults and may_move) or (is_open and not has_own):
                self._unsettled.append(name)
                continue
            self.problems += as_written(faults, layers)
            self._inheriting += [] if has_own else [name]
            for entry in listed.items:
                self._by_place.setdefault(entry.value, []).append(name)

    def tenants_for(self, here: Sequence[str], layers: Iterable[Node]) -> list[str] | None:
        """Returns the tenants that may concern a cluster, in order, or None if all of them may.

        `here` has the cluster's profiles and its name, and `layers` all that it merges.
        """
        influences = [self._influences[layer] for layer in layers]
        if any(each.on_all for each in influences):
            return None
        names = set(self._unsettled).union(
            self._inheriting if any(each.by_defaults for each in influences) else (),
            *(self._by_place.get(place, ()) for place in here),
            *(each.named for each in influences),
        )
        return sorted(names, key=lambda name: (self._order.get(name, -1), name))


def with_tenants(layer: Node, names: Sequence[str]) -> Node:
    """Returns a layer without what it says of other tenants than these."""
    tenants = layer.entries_of("tenants")
    if not tenants:
        return layer
    return layer.with_entries({"tenants": layer.entries["tenants"].picked(names)})


def _influence(layer: Node) -> _Influence:
    """Finds whom a layer may move or hold. In doubt, it may."""
    named = {name for name, node in layer.entries_of("tenants").items() if _may_move(node)}
    on_all = False
    for path, _ in listed_paths(layer, "locked", []):
        if path[0] in ("tenants", "tenantDefaults"):
            key = str(path[1]) if path[1:] else ""
            if path[0] == "tenants":
                named.add(key)
            on_all = on_all or "${" in key or key == ("" if path[0] == "tenants" else "runsOn")
    defaults = layer.child("tenantDefaults")
    return _Influence(frozenset(named), bool(defaults and _may_move(defaults)), on_all)


def _may_move(values: Node) -> bool:
    """Whether values in the shape of a tenant could change where it runs."""
    if not isinstance(values.value, dict):
        return True
    return any(key in ("runsOn", "extends") or "${" in key for key in values.entries)


def _depends_on_cluster(tenant: Node, own: Sequence[Node]) -> bool:
    """Whether a variable has a say in where a tenant runs, other than the tenant's own name."""
    if any(node.templated and not node.entries for node in own):
        return True
    used = references(tenant.only(("runsOn", "extends")))
    return any("${" in key for key in tenant.entries) or any(v != "tenant.name" for v in used)
