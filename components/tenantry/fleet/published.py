"""Works out the rules that a cluster's files publish for the tenants of other programs."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tenantry.errors import Place, Problem, SpecPath
from tenantry.fleet.ceilings import ClusterCeilings, fallbacks_in, over_fallbacks
from tenantry.fleet.includes import Includes
from tenantry.fleet.layers import NOTHING, Layers
from tenantry.fleet.locks import Lock
from tenantry.fleet.nodes import Node, rooted
from tenantry.fleet.operator_defaults import locked_defaults
from tenantry.fleet.tenant_manifests import objects_of
from tenantry.fleet.validation import validate
from tenantry.fleet.variables import Variables
from tenantry.objects.ceilings import above_the_defaults
from tenantry.spec.layer import TenantFile
from tenantry.spec.published import (
    ANY_NAMESPACE,
    ANY_TENANT,
    PlatformRules,
    PublishedCeilings,
    PublishedLock,
    PublishedRequirement,
    below_tenant,
    is_held,
)
from tenantry.spec.sharing import Sharing

# These say where the files deploy a tenant, and ask nothing of one that a program deploys.
_PLACEMENT = ("runsOn", "stack")


class Publisher:
    """Turns one cluster's rules into data that needs neither the files nor their variables.

    :param root: The stacks folder.
    :param includes: Gives a reader of manifests that uses these variables.
    :param operators: The operators that the files may name.
    """

    def __init__(
        self,
        root: Path,
        layers: Layers,
        includes: Callable[[Variables], Includes],
        operators: Mapping[str, Any],
    ) -> None:
        self._root, self._operators = root, operators
        self._layers, self._includes = layers, includes
        # Its own, since a value that no tenant in the files takes may lack a variable.
        self._variables = Variables(layers.cluster, layers.as_typed)
        self._settings: dict[SpecPath, dict[str, Any] | None] = {}
        self._tenants: dict[SpecPath, Node | None] = {}

    def rules(self, ceilings: ClusterCeilings, required: Mapping[SpecPath, Place]) -> PlatformRules:
        """Returns the ceilings, the required paths, and the locks that concern tenants."""
        first: dict[SpecPath, Lock] = {}
        for lock in self._layers.locks:
            is_on_tenants = lock.path[0] in ("tenantDefaults", "tenants")
            for each in [lock] if is_on_tenants else locked_defaults(lock):
                first.setdefault((*each.path, *each.only), each)
        published, fallbacks = None, NOTHING
        if bounds := ceilings.for_any_tenant:
            written = self._variables.of_tenant(ANY_TENANT).substitute(ceilings.written)
            published = PublishedCeilings(file=self._file(written.place), value=written.settings())
            fallbacks = fallbacks_in(ceilings.written, above_the_defaults(bounds))
        return PlatformRules(
            locks=[*filter(None, (self._published(lock, fallbacks) for lock in first.values()))],
            ceilings=published,
            required=[
                PublishedRequirement(path=path, file=self._file(place))
                for path, place in required.items()
            ],
        )

    def common_sharing(self) -> dict[str, Sharing]:
        """Returns the entries of `tenantDefaults.sharing` that are about the platform's objects."""
        entries = {
            name: validate(Sharing, self._variables.substitute(node), ()).spec
            for name, node in self._layers.defaults.entries_of("sharing").items()
        }
        return {n: e for n, e in entries.items() if e and (e.addon or e.secret_store)}

    def _file(self, place: Place) -> str:
        """Names a file the same from any working directory, and in any copy of the folder."""
        return Path(os.path.relpath(place.file, self._root)).as_posix()

    def _published(self, lock: Lock, fallbacks: Node) -> PublishedLock | None:
        """Returns a lock as it is published, or None if it asks nothing of a program's tenant."""
        file = self._file(lock.place)
        if lock.path == ("tenants",):
            return PublishedLock(path=lock.path, file=file, files_only=True)
        name = str(lock.path[1]) if lock.path[0] == "tenants" else ANY_TENANT
        whose = lock.path[: 1 if lock.path[0] == "tenantDefaults" else 2]
        if whose not in self._tenants:
            self._tenants[whose] = self._locked_tenant(lock, name)
        if (holder := self._tenants[whose]) is None:
            return None
        variables = self._variables.of_tenant(name)
        path = tuple(variables.key_text(s) if isinstance(s, str) else s for s in lock.path)
        below = below_tenant(path)
        if (part := (*whose, *below[:1])) not in self._settings:
            holder = over_fallbacks(holder, fallbacks)
            self._settings[part] = self._for_programs(holder, name, below[:1])
        if (settings := self._settings[part]) is None:
            return PublishedLock(path=path, file=file, files_only=True)
        if below and below[0] in (*_PLACEMENT, "extends"):
            return None
        value = _at(settings, below)
        if lock.only:
            value = {key: each for key, each in (value or {}).items() if is_held(key, lock.only)}
        return PublishedLock(path=path, file=file, value=value, only=lock.only)

    def _for_programs(self, holder: Node, name: str, key: SpecPath) -> dict[str, Any] | None:
        """Returns one key of a tenant, or else all, as data. None if no program can have that."""
        variables, problems = self._variables.of_tenant(name), self._variables.problems
        problems.clear()
        tree = self._substituted(holder.only(key) if key else holder, variables, problems)
        runs_on = {entry.value for entry in tree.items_of("runsOn")}
        is_elsewhere = "runsOn" in tree.entries and runs_on.isdisjoint(self._layers.places)
        # A program has no tiers, and only the lock on one whole tenant has their values.
        needs_tiers = bool(tree.items_of("extends")) and (name == ANY_TENANT or bool(key))
        if problems or is_elsewhere or needs_tiers or self._shows_a_secret(tree):
            return None
        settings: dict[str, Any] = tree.without((*_PLACEMENT, "extends")).settings()
        return settings

    def _locked_tenant(self, lock: Lock, name: str) -> Node | None:
        """Returns the values that a lock is on in the shape of a tenant, unless that is gone."""
        layers = self._layers
        if lock.path[0] == "tenants":
            return layers.tenant(name) if layers.own_values(name) else None
        if lock.path[0] == "tenantDefaults":
            return layers.for_tenant(name, layers.defaults)
        defaults = layers.operator_defaults.get(str(lock.path[1]))
        return defaults and rooted(lock.path[:2], layers.for_tenant(name, defaults))

    def _shows_a_secret(self, tenant: Node) -> bool:
        """Whether an operator's settings have text where a secret belongs.

        That is an error only once a tenant in the files takes the value.
        """
        found = validate(TenantFile, tenant.only(("operators", "namespaces")), (), self._operators)
        return any("write {secret: NAME}" in problem.message for problem in found.problems)

    def _substituted(self, holder: Node, variables: Variables, problems: list[Problem]) -> Node:
        """Returns a tenant or namespace with its variables put in, and its manifests read."""

        def read(listed: Node) -> Node:
            own = variables.of_manifests(ANY_NAMESPACE)
            entries = Node([e if e.entries else own.substitute(e) for e in listed.items], at)
            objects = objects_of(entries, own, self._includes, problems)
            return Node([_without_secrets(node) for node in objects], at)

        later, at = {}, holder.place
        if namespaces := holder.entries_of("namespaces"):
            each = {n: self._substituted(own, variables, problems) for n, own in namespaces.items()}
            later["namespaces"] = Node(each, at)
        if holder.items_of("manifests"):
            later["manifests"] = read(holder.entries["manifests"])
        if lists := holder.entries_of("eachNamespace"):
            later["eachNamespace"] = Node({key: read(node) for key, node in lists.items()}, at)
        if not later:
            return variables.substitute(holder)
        return variables.substitute(holder.without(later)).with_entries(later)


def _without_secrets(manifest: Node) -> Node:
    """Returns a manifest in which each value of a Secret is a reference that names nothing."""
    kind = manifest.child("kind")
    if not kind or kind.value != "Secret":
        return manifest
    mask = Node({"secret": Node("NAME", manifest.place)}, manifest.place)
    fields = manifest.only(("data", "stringData")).entries.values()
    keys = {key: mask for field in fields for key in field.entries}
    return manifest.without(("data",)).with_entries({"stringData": Node(keys, manifest.place)})


def _at(data: Any, path: SpecPath) -> Any:
    """Returns the value at a path in plain data, or None if there is none."""
    for step in path:
        try:
            data = data[step]
        except (LookupError, TypeError):
            return None
    return data
