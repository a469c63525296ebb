"""Holds each tenant's own file to a cluster's `ceilings`.

What is judged is the merged result, against what the tenant would have with an empty file. So it
does not matter by which way a value came: a tier, an override, a namespace or a variable.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tenantry.errors import Place, Problem, SpecPath, format_path
from tenantry.fleet.layers import NOTHING, Layers
from tenantry.fleet.merging import NodeMerger
from tenantry.fleet.nodes import Node, rooted
from tenantry.fleet.validation import Validator
from tenantry.lookups import set_of
from tenantry.objects.ceilings import (
    EXEMPTING,
    above_the_defaults,
    excesses_over,
    exemptions_asked_for,
    is_lifted_by_exemption,
    room_for,
)
from tenantry.spec.ceilings import Ceilings
from tenantry.spec.layer import TenantFile
from tenantry.spec.limits import TENANT_WIDE
from tenantry.spec.quota import spellings
from tenantry.text import choices_in, some

_BOUNDED = ("quota", "limits", "podSecurity", *EXEMPTING, "extends", "namespaces")
_ANY_NAME = "tenant"
_SAYS_NOTHING = TenantFile()


class Bounds(NamedTuple):
    """The ceilings of one tenant, and what it has without asking."""

    ceilings: Ceilings
    written: Node
    """The ceilings, with their lines."""
    fallbacks: Node
    """The ceilings that are its values too, unless something sets those."""
    granted: Node
    granted_spec: TenantFile | None


class ClusterCeilings:
    """The `ceilings` of one cluster. What is wrong with them is added to `problems`."""

    def __init__(self, layers: Layers, validator: Validator, problems: list[Problem]) -> None:
        self._layers, self._validator, self._problems = layers, validator, problems
        self._bounds: dict[str, Bounds | None] = {}
        self.written = layers.merged.child("ceilings") or NOTHING
        # They also hold for the tenants of programs, so they must be valid with none in the files.
        self.for_any_tenant = self._validated(_ANY_NAME)[0] if self.written.value else None
        for index, entry in enumerate(self.written.items_of("tiers")):
            name = entry.value
            if isinstance(name, str) and not entry.templated and name not in layers.tiers.files:
                remedy = choices_in(layers.tiers.files).remedy(name)
                message = f'there is no tier "{name}"; {remedy}'
                problems.append(Problem(message, ("ceilings", "tiers", index), entry.place))

    @property
    def forbid_exemptions(self) -> bool:
        """Whether any ceiling is set, so that no tenant's own file may ask for audit or release."""
        return bool(self.for_any_tenant and self.for_any_tenant.bounds_anything)

    def _validated(self, name: str) -> tuple[Ceilings | None, Node]:
        """Returns the ceilings as they are for one tenant, as a spec and with their lines."""
        variables = self._layers.variables.of_tenant(name).quiet()
        node = variables.substitute(self.written)
        result = self._validator.validate(Ceilings, node, ("ceilings",))
        faults = rooted(("ceilings",), node).locate(result.problems)
        self._problems += variables.problems or faults
        return result.spec, node

    def of(self, name: str) -> Bounds | None:
        """Returns a tenant's bounds, or None if the cluster has no valid ceilings."""
        if name not in self._bounds:
            ceilings, written = self._validated(name) if self.for_any_tenant else (None, NOTHING)
            self._bounds[name] = self._bounds_of(name, ceilings, written) if ceilings else None
        return self._bounds[name]

    def _bounds_of(self, name: str, ceilings: Ceilings, written: Node) -> Bounds:
        """Works out a tenant's bounds. A budget makes room for what the platform itself gives."""
        given = self._layers.granted(name, _BOUNDED)
        paths = above_the_defaults(ceilings)
        fallbacks = fallbacks_in(written, paths)
        granted = over_fallbacks(given, fallbacks)
        spec = self._validator.validate(TenantFile, granted, ()).spec
        for path in paths:
            is_fallback = path[:2] in TENANT_WIDE and given.at(path) is None
            if spec and is_fallback and (room := room_for(name, spec, path)):
                raised = rooted(path, Node(room, written.place_of(path)))
                fallbacks = NodeMerger([]).merge(fallbacks, raised)
                granted = over_fallbacks(given, fallbacks)
                spec = self._validator.validate(TenantFile, granted, ()).spec
        return Bounds(ceilings, written, fallbacks, granted, spec)

    def with_fallbacks(self, name: str, tenant: Node) -> Node:
        """Returns a tenant that has the ceiling's value wherever saying nothing would get more."""
        bounds = self.of(name)
        return over_fallbacks(tenant, bounds.fallbacks) if bounds else tenant

    def excesses(self, name: str, tenant: Node, spec: TenantFile) -> Iterator[Problem]:
        """Finds what a tenant's own file asks for past the ceilings."""
        bounds = self.of(name)
        if bounds is None or bounds.granted_spec is None:
            return
        for path, ceiling in _own_nulls(bounds, tenant):
            remedy = "write a value or delete this line"
            yield self._problem(name, tenant, path, "null is not less than", ceiling, remedy)
        for excess in excesses_over(bounds.ceilings, name, spec, bounds.granted_spec):
            if tenant.nearest(excess.path)[0].value is not None:
                path, fault, remedy = excess.path, excess.fault, excess.remedy
                yield self._problem(name, tenant, path, fault, excess.ceiling, remedy)
        if (allowed := bounds.ceilings.tiers) is not None:
            remedy = f"choose from {some(allowed, 8)}" if allowed else "extend none"
            granted = set_of(bounds.granted_spec.extends)
            for index, tier in enumerate(spec.extends):
                if tier not in set_of(allowed) and tier not in granted:
                    path, fault = ("extends", index), f'the tier "{tier}" is outside'
                    yield self._problem(name, tenant, path, fault, ("tiers",), remedy)

    def exemptions_past_locks(self, name: str, tenant: Node, spec: TenantFile) -> Iterator[Problem]:
        """Finds where a tenant's own file asks for an audit or a release that would lift a lock.

        Under a ceiling, `excesses` has refused that already.
        """
        if self.forbid_exemptions or not self._layers.locks:
            return
        if not exemptions_asked_for(name, spec, _SAYS_NOTHING):
            return
        given = self._layers.granted(name, (*EXEMPTING, "namespaces"))
        granted = self._validator.validate(TenantFile, given, ()).spec
        for lock in self._layers.locks:
            below = lock.path[1:] if lock.path[0] == "tenantDefaults" else lock.below_tenant(name)
            if granted and is_lifted_by_exemption(below or ()):
                for path, value, remedy in exemptions_asked_for(name, spec, granted):
                    message = (
                        f'"{value}" lifts {format_path(lock.path)}, which is locked at '
                        f"{lock.place}; {remedy}, or have the platform set "
                        f"{format_path(('tenants', name, *path))} in a layer"
                    )
                    place = self._asked_at(name, tenant, path)[0]
                    yield Problem(message, ("tenants", name, *path), place)
                return

    def _problem(
        self, name: str, tenant: Node, path: SpecPath, fault: str, ceiling: SpecPath, remedy: str
    ) -> Problem:
        """Returns the problem for a value past a ceiling, at the line of the tenant's own file."""
        place, set_at = self._asked_at(name, tenant, path)
        setting = format_path(("tenants", name, *(path[:1] if path[0] == "extends" else path)))
        message = f"{fault} the ceiling at {self.written.place_of(ceiling)}"
        message += f", and comes from {set_at}" if set_at else ""
        message += f"; {remedy}, or have the platform set {setting} in a layer"
        return Problem(message, ("tenants", name, *path), place)

    def _asked_at(self, name: str, tenant: Node, path: SpecPath) -> tuple[Place, Place | None]:
        """Returns the line by which a tenant's file gets a value, and any other that has it."""
        own, (value, is_written) = self._layers.own_file(name), tenant.nearest(path)
        asked = own.nearest(path)[0]
        if value.place.file == asked.place.file:
            return value.place, None
        is_variable = asked.templated and isinstance(asked.value, str)
        cause = asked if is_variable else own.child("extends") or asked
        return cause.place, value.place if is_written or value.value is None else None


def fallbacks_in(ceilings: Node, paths: list[SpecPath]) -> Node:
    """Returns the values of the ceilings at these paths, in the shape of a tenant."""
    parts = (rooted(path, node) for path in paths if (node := ceilings.at(path)))
    return NodeMerger([]).merge_all(NOTHING, parts)


def over_fallbacks(tenant: Node, fallbacks: Node) -> Node:
    """Merges a tenant over its fallbacks, less the quota entries that it has by another name."""
    if not fallbacks.entries:
        return tenant
    if quota := fallbacks.child("quota"):
        own = [key for key, node in tenant.entries_of("quota").items() if not node.blank]
        named = {each for key in own for each in spellings(key)}
        fallbacks = fallbacks.with_entries({"quota": quota.without(named)})
    return Node(NodeMerger([]).merge(fallbacks, tenant).value, tenant.place)


def _own_nulls(bounds: Bounds, tenant: Node) -> Iterator[tuple[SpecPath, SpecPath]]:
    """Yields the paths of each null that a tenant puts at or above a ceiling, and of that one."""
    bounded = {path: path for path in bounds.ceilings.paths()}
    if bounds.ceilings.tiers is not None:
        bounded["extends",] = ("tiers",)
    found: dict[SpecPath, SpecPath] = {}
    for holder in ((), *(("namespaces", name) for name in tenant.entries_of("namespaces"))):
        for path, ceiling in bounded.items():
            for end in range(1, len(path) + 1):
                at = (*holder, *path[:end])
                if _is_null(tenant.at(at)) and not _is_null(bounds.granted.at(at)):
                    found.setdefault(at, ceiling)
    return iter(found.items())


def _is_null(node: Node | None) -> bool:
    return node is not None and node.value is None and not node.blank
