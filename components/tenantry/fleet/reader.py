"""Turns a stacks folder into one validated spec for each cluster."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from pydantic import ValidationError

from tenantry.errors import BadInput, Place, Problem, SpecPath, TenantryError, did_you_mean
from tenantry.fleet import locks
from tenantry.fleet.definitions import read_definitions
from tenantry.fleet.folder import Folder, is_text_list
from tenantry.fleet.includes import Includes
from tenantry.fleet.merge import Merger
from tenantry.fleet.nodes import Node
from tenantry.fleet.profiles import ordered_profiles
from tenantry.fleet.variables import Variables
from tenantry.spec.access import Subjects
from tenantry.spec.base import FileContext, Spec, problems_of
from tenantry.spec.claims import bad_claims
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.layer import TenantFile

S = TypeVar("S", bound=Spec)
# The keys that reach the ClusterSpec as they are. The reader uses up the others.
_CLUSTER_KEYS = frozenset(
    {"context", "kubeconfig", "apiServer", "operators", "addons", "platformAdmins", "decommission"}
)
_NO_DEFAULTS = Node({}, Place(""))

SecretCheck = Callable[[str, str | None], str | None]
"""Given a secret's name and the tenant that uses it, says what is wrong with it, if anything."""


@dataclass(frozen=True)
class ResolvedCluster:
    """`tree` has the shape of `spec`, so a path into the spec leads to a file and line."""

    name: str
    profiles: tuple[str, ...]
    spec: ClusterSpec
    tree: Node
    secret_names: frozenset[str]

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds file and line to the problems raised inside."""
        try:
            yield
        except TenantryError as error:
            raise type(error)(self.tree.locate(error.problems)) from None


class _Validated(NamedTuple, Generic[S]):
    spec: S | None
    problems: list[Problem]
    secrets: list[tuple[str, SpecPath]]


class Fleet:
    def __init__(self, root: Path) -> None:
        self.folder = Folder(root)
        self._problems = list(self.folder.problems)
        self._operators = read_definitions(self.folder.operators, self._problems)
        self._profiles = {
            name: ordered_profiles(entry.child("profiles"), self.folder.profiles, self._problems)
            for name, entry in self.folder.clusters.items()
        }
        for profile in self.folder.profiles.values():
            ordered_profiles(profile.child("extends"), self.folder.profiles, self._problems)
        self._merger = Merger()
        self._includes = Includes(root)
        self._tenants: dict[tuple[str, Node], _Validated[TenantFile]] = {}
        place = self.folder.base.place
        self._file_layer = Node({"tenants": Node(self.folder.tenants, place)}, place)

    @property
    def clusters(self) -> list[str]:
        return list(self._profiles)

    def profiles_of(self, cluster: str) -> list[str]:
        return self._profiles[cluster]

    def select(self, names: Iterable[str] = ()) -> list[str]:
        """Clusters by their own names or a profile's. No name means all of them."""
        selected: list[str] = []
        for name in names:
            if name not in self._profiles and name not in self.folder.profiles:
                self._unknown("cluster or profile", name, [*self._profiles, *self.folder.profiles])
            selected += [c for c, profiles in self._profiles.items() if name in (c, *profiles)]
            if name in self.folder.profiles and not any(name in p for p in self._profiles.values()):
                raise BadInput([*self._problems, Problem(f'no cluster has the profile "{name}"')])
        if not self._profiles:
            raise BadInput(self._problems)
        return list(dict.fromkeys(selected)) or self.clusters

    def layers(self, cluster: str) -> list[Node]:
        """In the order in which they apply. The tenants' files are one layer."""
        if cluster not in self._profiles:
            self._unknown("cluster", cluster, self._profiles)
        own = self.folder.cluster_files.get(cluster)
        return [
            self.folder.base,
            self._file_layer,
            *(self.folder.profiles[name] for name in self._profiles[cluster]),
            self.folder.clusters[cluster],
            *([own] if own else []),
        ]

    def cluster(self, name: str, check_secret: SecretCheck | None = None) -> ResolvedCluster:
        """Raises BadInput with every problem that it can find."""
        layers = [layer for layer in self.layers(name) if isinstance(layer.value, dict)]
        problems = list(self._problems)
        merged, held = self._merge_layers(layers, problems)
        variables = Variables(name, merged.child("vars"), problems)

        tenant_nodes = dict(self._tenant_nodes(name, layers, merged, held, variables, problems))
        own = variables.substitute(merged.only(_CLUSTER_KEYS))
        own = self._includes.in_cluster(own, variables, problems)
        in_files = {t: Node(n.value, self.folder.tenants[t].place) for t, n in tenant_nodes.items()}
        entry = self.folder.clusters[name].place
        tree = Node(own.entries | {"tenants": Node(in_files, entry)}, entry)

        cluster = self._validate(ClusterSpec, own, ())
        tenants = {tenant: self._tenant(tenant, node) for tenant, node in tenant_nodes.items()}
        results: list[tuple[str | None, _Validated[Any]]] = [(None, cluster), *tenants.items()]
        for tenant, result in results:
            problems += result.problems
            for secret, path in result.secrets if check_secret else ():
                if check_secret and (message := check_secret(secret, tenant)):
                    problems.append(Problem(message, path))
        problems += bad_claims({t: _namespaces(node) for t, node in tenant_nodes.items()})
        if cluster.spec and not (cluster.spec.context or cluster.spec.kubeconfig):
            problems.append(Problem(f"{name} needs a context, or kubeconfig: {{secret: NAME}}"))
        if problems or cluster.spec is None:
            raise BadInput(_once_each(tree.locate(problems)))

        defaults = variables.substitute(merged.child("tenantDefaults") or _NO_DEFAULTS)
        spec = cluster.spec.model_copy(
            update={
                "name": name,
                "tenants": {tenant: result.spec for tenant, result in tenants.items()},
                "staff": _subjects_in(defaults),
            }
        )
        secrets = {secret for _, result in results for secret, _ in result.secrets}
        return ResolvedCluster(name, tuple(self._profiles[name]), spec, tree, frozenset(secrets))

    def _merge_layers(
        self, layers: Sequence[Node], problems: list[Problem]
    ) -> tuple[Node, list[locks.Lock]]:
        merged = layers[0]
        held = list(locks.declared_locks(merged, merged, problems))
        for layer in layers[1:]:
            problems += locks.broken_by_layer(held, layer)
            merged = self._merger.fold(merged, [layer], problems)
            held += locks.declared_locks(layer, merged, problems)
        return merged, held

    def _tenant_nodes(
        self,
        cluster: str,
        layers: Sequence[Node],
        merged: Node,
        held: Sequence[locks.Lock],
        variables: Variables,
        problems: list[Problem],
    ) -> Iterator[tuple[str, Node]]:
        """Each tenant that runs on the cluster: its own values over all the defaults."""
        defaults = merged.child("tenantDefaults")
        if defaults is None or not isinstance(defaults.value, dict):
            defaults = _NO_DEFAULTS
        overrides = [node.entries for layer in layers if (node := layer.child("tenants"))]
        for name in self.folder.tenants:
            own = [entries[name] for entries in overrides if name in entries]
            if own[-1].value is None and not own[-1].blank:
                continue
            node = self._merger.fold(defaults, (n for n in own if n.value is not None), problems)
            if not self._runs_on(cluster, name, node, problems):
                continue
            for values in own:
                problems += locks.broken_by_tenant(held, name, values)
            for lock in held:
                if lock.path[:2] == ("tenants", name) and lock.path[2:3] != ("namespaces",):
                    problems += locks.broken_by_namespaces(lock, lock.path[2:], name, node)
            node = self._includes.in_tenant(variables.substitute(node), variables, problems)
            yield name, node

    def _runs_on(self, cluster: str, tenant: str, node: Node, problems: list[Problem]) -> bool:
        listed = node.child("runsOn")
        if listed is None or not is_text_list(listed):
            return True
        for index, entry in enumerate(listed.items):
            if entry.value not in self._profiles and entry.value not in self.folder.profiles:
                remedy = did_you_mean(entry.value, [*self._profiles, *self.folder.profiles])
                message = f'there is no cluster or profile "{entry.value}"; {remedy}'
                problems.append(Problem(message, ("tenants", tenant, "runsOn", index), entry.place))
        return any(entry.value in (cluster, *self._profiles[cluster]) for entry in listed.items)

    def _tenant(self, name: str, node: Node) -> _Validated[TenantFile]:
        if (name, node) not in self._tenants:
            self._tenants[name, node] = self._validate(TenantFile, node, ("tenants", name))
        return self._tenants[name, node]

    def _validate(self, model: type[S], node: Node, prefix: SpecPath) -> _Validated[S]:
        used: set[str] = set()
        spec, problems = None, []
        try:
            spec = model.model_validate(node.data(), context=FileContext(self._operators, used.add))
        except ValidationError as error:
            problems = [p._replace(path=(*prefix, *p.path)) for p in problems_of(error)]
        secrets = list(_secret_paths(node, used, prefix)) if used else []
        return _Validated(spec, problems, secrets)

    def _unknown(self, what: str, name: str, known: Iterable[str]) -> NoReturn:
        message = f'there is no {what} "{name}"; {did_you_mean(name, known)}'
        raise BadInput([*self._problems, Problem(message, place=self.folder.cluster_list.place)])


def _namespaces(tenant: Node) -> list[str]:
    listed = tenant.child("namespaces")
    entries = listed.entries if listed else {}
    return [name for name, node in entries.items() if node.value is not None or node.blank]


def _subjects_in(defaults: Node) -> Subjects:
    found: dict[str, list[str]] = {"groups": [], "users": [], "serviceAccounts": []}
    for role, kind in itertools.product(("owners", "editors", "viewers"), found):
        listed = defaults.at((role, kind))
        found[kind] += [str(item.value) for item in (listed.items if listed else ())]
    return Subjects.model_construct(None, **found)


def _secret_paths(node: Node, names: set[str], path: SpecPath) -> Iterator[tuple[str, SpecPath]]:
    name = node.child("secret")
    if name and isinstance(name.value, str) and name.value in names:
        yield str(name.value), path
    children: list[tuple[str | int, Node]] = [*node.entries.items(), *enumerate(node.items)]
    for step, child in children:
        yield from _secret_paths(child, names, (*path, step))


def _once_each(problems: Iterable[Problem]) -> list[Problem]:
    """In file order. A fault in tenantDefaults is told once, not for each tenant."""
    unique: dict[object, Problem] = {}
    for problem in problems:
        unique.setdefault((problem.place, problem.message, problem.path[-1:]), problem)
    return sorted(unique.values(), key=lambda problem: problem.place or Place(""))
