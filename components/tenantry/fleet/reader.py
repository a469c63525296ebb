"""Turns a stacks folder into one validated spec for each cluster."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tenantry.errors import BadInput, Problem, SpecPath, TenantryError
from tenantry.fleet import overrides, validation
from tenantry.fleet.ceilings import ClusterCeilings
from tenantry.fleet.common import Common
from tenantry.fleet.copies import Copies
from tenantry.fleet.definitions import read_definitions
from tenantry.fleet.extends import Extensions
from tenantry.fleet.faults import InvalidCluster, as_written
from tenantry.fleet.folder import Folder
from tenantry.fleet.includes import IncludeCache, Includes
from tenantry.fleet.layers import Layers
from tenantry.fleet.merging import NodeMerger
from tenantry.fleet.nodes import Node
from tenantry.fleet.operator_defaults import without_defaults
from tenantry.fleet.placement import Placement, with_tenants
from tenantry.fleet.published import Publisher
from tenantry.fleet.required import missing_values, required_paths
from tenantry.fleet.running import blanks_in_namespaces, running_tenants
from tenantry.fleet.sizes import VALUES_PER_NAMESPACE, VALUES_PER_SETTING, ValueCount
from tenantry.fleet.team_rules import TeamRules
from tenantry.fleet.teams import team_file_of
from tenantry.fleet.tenant_manifests import listed_namespaces, read_manifests, read_paths
from tenantry.fleet.tiers import Tiers
from tenantry.fleet.validation import Validated, Validator, once_each, validate
from tenantry.objects.catalog import Catalog
from tenantry.operators.catalog import known_operators
from tenantry.spec.cluster import ClusterSpec, bad_claims
from tenantry.spec.layer import TenantFile
from tenantry.spec.tenant import NOT_MERGED
from tenantry.text import did_you_mean

# The keys that reach the ClusterSpec as they are. The reader uses up the others.
_CLUSTER_KEYS = frozenset(
    {
        "context",
        "kubeconfig",
        "apiServer",
        "distribution",
        "dns",
        "networkPlugin",
        "podCidrs",
        "operators",
        "addons",
        "platformAdmins",
        "decommission",
    }
)

SecretCheck = Callable[[str, str | None], str | None]
"""Given a secret's name and the tenant that uses it, says what is wrong with it, if anything."""


@dataclass(frozen=True)
class ResolvedCluster:
    """A cluster's validated spec, with a `tree` of the same shape that knows files and lines."""

    spec: ClusterSpec
    tree: Node
    secret_uses: Sequence[tuple[str, SpecPath]]
    """The name and the path of each `{secret: NAME}`."""
    own_files: Mapping[str, Node]
    """Each tenant's file as it was typed, with its overrides for this cluster."""

    @property
    def secret_names(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.secret_uses)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds file and line to the problems of a TenantryError raised in the `with` block."""
        try:
            yield
        except TenantryError as error:
            located = self.tree.locate(error.problems)
            if isinstance(error, BadInput):
                raise BadInput(located) from None
            raise error.with_problems(located) from None


class PartlyValid(InvalidCluster):
    """Bad input that leaves a `rest`: the cluster's valid part, in which to look for more."""

    def __init__(
        self, own: Iterable[Problem], common: Sequence[Problem], rest: ResolvedCluster
    ) -> None:
        super().__init__(own, common)
        self.rest = rest


class Fleet:
    """A stacks folder, from which the spec of each cluster is read.

    `drafts` has the content of files in its subfolders that are read as if they had been written.
    """

    def __init__(
        self, root: Path, copies: Copies | None = None, drafts: Mapping[Path, bytes] | None = None
    ) -> None:
        copies = copies or Copies(root)
        self.folder = Folder(root, copies, drafts or {})
        self._problems = list(self.folder.problems)
        defined = read_definitions(self.folder.operators, self._problems)
        self.catalog = Catalog({**known_operators().operators, **defined})
        """The operators that the files may name, with those that the fleet defines itself."""
        self._profiles: dict[str, list[str]] = {}
        self._short_of_profiles: set[str] = set()
        self._clusters_with: dict[str, list[str]] = {name: [] for name in self.folder.profiles}
        extensions = Extensions("profile", self.folder.profiles, self._problems)
        for name, entry in self.folder.clusters.items():
            found: list[Problem] = []
            listed = entry.child("profiles")
            self._profiles[name] = extensions.in_order(listed, found)
            self._problems += found
            for place in dict.fromkeys((*self._profiles[name], name)):
                self._clusters_with.setdefault(place, []).append(name)
            is_short = found or not extensions.incomplete.isdisjoint(self._profiles[name])
            if is_short or (listed and not isinstance(listed.value, list | None)):
                self._short_of_profiles.add(name)
        self._places = {*self._profiles, *self.folder.profiles}
        self._lacks_a_tier = not self.folder.unparsed.isdisjoint(self.folder.tiers.values())
        self._included = IncludeCache(root, self.catalog, copies)
        self.validator = Validator(self.catalog.operators)
        self._tiers = Tiers(self.folder.tiers, self._places, self._problems)
        self._file_layers = overrides.as_layers(
            self.folder.tenants, self.folder.base.place, self._places, self._problems
        )

    @property
    def clusters(self) -> list[str]:
        """The clusters' names, in the order of clusters.yaml."""
        return list(self._profiles)

    @property
    def problems(self) -> list[Problem]:
        """The faults that show before any cluster is read."""
        return once_each(self._problems)

    def with_additions(self, additions: Iterable[tuple[str, Node]]) -> "Fleet":
        """Returns the fleet as it would be with these values merged into these tenants' files."""
        fleet = copy.copy(self)
        fleet.folder, fleet._problems = copy.copy(self.folder), list(self._problems)
        fleet.folder.tenants = files = dict(self.folder.tenants)
        for tenant, node in additions:
            files[tenant] = NodeMerger([]).merge(files[tenant], node)
        fleet._file_layers = overrides.as_layers(files, self.folder.base.place, self._places, [])
        for worked_out in ("_placement", "_common_problems", "_common_to_vendoring"):
            vars(fleet).pop(worked_out, None)
        return fleet

    def profiles_of(self, cluster: str) -> list[str]:
        """Returns a cluster's profiles, in the order in which they apply."""
        return self._profiles[cluster]

    def select(self, names: Iterable[str] = ()) -> list[str]:
        """Returns the clusters with these names or profiles. No name means all of them."""
        selected: list[str] = []
        for name in names:
            self._require_known("cluster or profile", name, self._places)
            selected += self._clusters_with[name]
            if not self._clusters_with[name]:
                raise BadInput([*self._problems, Problem(f'no cluster has the profile "{name}"')])
        if not self._profiles:
            raise BadInput(self._problems)
        return list(dict.fromkeys(selected)) or self.clusters

    def _later_layers(self, cluster: str) -> list[Node]:
        """Returns the layers of a cluster that come after the tenants' files, in order."""
        own = self.folder.cluster_files.get(cluster)
        profiles = [self.folder.profiles[name] for name in self._profiles[cluster]]
        return [*profiles, self.folder.clusters[cluster], *([own] if own else [])]

    def merged(self, cluster: str, every_tenant: bool = False) -> Layers:
        """Merges a cluster's layers, without validating the result.

        Tenants that cannot run there may be left out, unless `every_tenant` is set.
        """
        self._require_known("cluster", cluster, self._profiles)
        here, later = [*self._profiles[cluster], cluster], self._later_layers(cluster)
        base, places = self.folder.base, (overrides.EVERYWHERE, *here)
        files = {place: self._file_layers[place] for place in places if place in self._file_layers}
        placement = None if every_tenant else self._placement
        layers = [base, *files.values(), *later]
        names = placement.tenants_for(here, layers) if placement else None
        if names is not None:
            base, later = with_tenants(base, names), [with_tenants(each, names) for each in later]
            files = {place: with_tenants(layer, names) for place, layer in files.items()}
        return Layers(here, base, files, later, self._tiers, self.catalog.overrides_of)

    @cached_property
    def _placement(self) -> Placement | None:
        """Where the tenants run. With one cluster, knowing that would save nothing."""
        folder = self.folder
        if len(folder.clusters) < 2:
            return None
        later = (
            *folder.profiles.values(),
            *folder.clusters.values(),
            *folder.cluster_files.values(),
        )
        return Placement(folder.base, self._file_layers, later, self._tiers, self._places)

    @cached_property
    def _common_problems(self) -> list[Problem]:
        """The faults that every cluster has."""
        return once_each([*self._problems, *(self._placement.problems if self._placement else ())])

    @cached_property
    def _common_to_vendoring(self) -> list[Problem]:
        """Those of them that keep the copies from being made."""
        elsewhere = self._placement.problems if self._placement else ()
        return once_each([*self._problems, *(p for p in elsewhere if not team_file_of(p.place))])

    def _start_reading(self, cluster: str) -> ValueCount:
        """Makes room for one more cluster, and returns the count of its values."""
        self._included.make_room()
        self.validator.make_room()
        return ValueCount(
            f"with this, the cluster {cluster} counts as {{}}, with what each namespace "
            "inherits; give it less, or spread its tenants over more clusters"
        )

    def read_includes(self, cluster: str) -> None:
        """Reads only the files and copies that a cluster's layers name, or raises BadInput."""
        layers = self.merged(cluster)
        tally = self._start_reading(cluster)
        includes = Includes(self._included, tally, layers.variables)
        if not (self._problems or self._is_incomplete(cluster)):
            tenants = dict(self._counted_tenants(layers, tally))
            for tenant in tenants.values():
                read_paths(tenant, includes)
            includes.in_cluster(_own_keys(layers), tenants.values())
        # A team's file is judged once it has a copy, in which the faulty line can be seen.
        platforms = [problem for problem in layers.problems if not team_file_of(problem.place)]
        problems = platforms + includes.problems + layers.variables.problems
        if problems or self._common_to_vendoring:
            raise InvalidCluster(problems, self._common_to_vendoring)

    def _counted_tenants(self, layers: Layers, tally: ValueCount) -> Iterator[tuple[str, Node]]:
        """Yields the tenants that run on a cluster, and counts each before more is made of it."""
        for name, tenant in running_tenants(layers, self._places):
            inherited = tenant.without((*NOT_MERGED, "namespaces", "runsOn")).size
            namespaces = len(tenant.entries_of("namespaces")) or 1
            settings = tenant.size + (namespaces - 1) * inherited
            values = settings * VALUES_PER_SETTING + namespaces * VALUES_PER_NAMESPACE
            tally.add(values, self.folder.tenants[name].place)
            yield name, tenant

    def cluster(self, name: str, check_secret: SecretCheck | None = None) -> ResolvedCluster:
        """Reads and validates one cluster, or raises BadInput with every problem that it finds."""
        layers = self.merged(name)
        tally = self._start_reading(name)
        variables, reader = layers.variables, partial(Includes, self._included, tally)
        includes = reader(variables)
        unread = includes.problems
        broken_rules: list[Problem] = []
        ceilings = ClusterCeilings(layers, self.validator, broken_rules)
        required = required_paths(layers, broken_rules)
        settings = {
            tenant: ceilings.with_fallbacks(tenant, node)
            for tenant, node in self._counted_tenants(layers, tally)
            if self.folder.tenants[tenant] not in self.folder.unparsed
        }
        read = {t: read_manifests(t, n, variables, reader, unread) for t, n in settings.items()}
        nodes = {tenant: each.node for tenant, each in read.items()}
        own_keys = _own_keys(layers)
        tally.add(own_keys.size * VALUES_PER_SETTING, self.folder.clusters[name].place)
        own = includes.in_cluster(own_keys, nodes.values())
        in_files = {t: Node(n.value, self.folder.tenants[t].place) for t, n in nodes.items()}
        entry = self.folder.clusters[name].place
        tree = Node(own.entries | {"tenants": Node(in_files, entry)}, entry)
        own_files = {tenant: layers.own_file(tenant) for tenant in nodes}

        cluster = validate(ClusterSpec, own, (), self.catalog.operators)
        tenants = {tenant: self._validate_tenant(tenant, node) for tenant, node in nodes.items()}
        specs = {tenant: result.spec for tenant, result in tenants.items() if result.spec}
        results: list[tuple[str | None, Validated[Any]]] = [(None, cluster), *tenants.items()]
        faults = list(bad_claims({t: listed_namespaces(node) for t, node in nodes.items()}))
        faults += TeamRules(self.folder, nodes, own, layers.merged, self.catalog).problems(tenants)
        for tenant, result in results:
            faults += result.problems
            for secret, path in result.secrets:
                if check_secret and (message := check_secret(secret, tenant)):
                    faults.append(Problem(message, path))
        if not any(node.value for node in own.only(("context", "kubeconfig")).entries.values()):
            faults.append(Problem(f"{name} needs a context, or kubeconfig: {{secret: NAME}}"))
        for tenant, valid in specs.items():
            merged = settings[tenant]
            broken_rules += ceilings.excesses(tenant, merged, valid)
            broken_rules += ceilings.exemptions_past_locks(tenant, merged, valid)
            broken_rules += missing_values(required, tenant, valid, merged, own_files[tenant])

        if variables.problems:
            faults = [fault for fault in faults if not validation.about_a_variable(fault, tree)]
            unread = [p for p in unread if "${" not in p.message and "vendor`" not in p.message]
        problems = list(layers.problems)
        if self._is_incomplete(name):
            problems += [fault for fault in faults if not validation.needs_every_layer(fault, tree)]
        else:
            problems += layers.bad_locks + variables.problems + unread + faults + broken_rules
        problems = list(as_written(tree.locate(problems), layers))
        is_faulty = bool(problems or self._common_problems)
        # With a layer, a variable or a file missing, rendering would only echo that.
        has_gaps = self._problems or variables.problems or unread or self._is_incomplete(name)
        if cluster.spec is None or (is_faulty and has_gaps):
            raise InvalidCluster(problems, self._common_problems)

        common = Common(layers, settings)
        spec = cluster.spec.model_copy(
            update={"name": name, "tenants": specs, "staff": common.staff()}
        )
        uses = [use for _, result in results for use in result.secrets]
        spec._common_secrets = common.secrets(uses, read)
        reader = partial(
            Includes, self._included, ValueCount("with this, the locks hold {}; lock less")
        )
        publisher = Publisher(self.folder.root, layers, reader, self.catalog.operators)
        spec._rules = publisher.rules(ceilings, required)
        spec._common_sharing = publisher.common_sharing()
        resolved = ResolvedCluster(spec, tree, uses, own_files)
        if is_faulty:
            raise PartlyValid(problems, self._common_problems, resolved)
        return resolved

    def _is_incomplete(self, cluster: str) -> bool:
        """Whether one of a cluster's layers, or a tier, is missing or unparsed.

        It might then set any value.
        """
        files = (self.folder.base, *self._later_layers(cluster))
        is_short = self._lacks_a_tier or cluster in self._short_of_profiles
        return is_short or not self.folder.unparsed.isdisjoint(files)

    def _validate_tenant(self, name: str, node: Node) -> Validated[TenantFile]:
        """Validates a tenant, and finds the blanks that its namespaces put over its values."""
        result = self.validator.validate(TenantFile, node, ("tenants", name))
        return result._replace(problems=result.problems + blanks_in_namespaces(node))

    def _require_known(self, what: str, name: str, known: Collection[str]) -> None:
        """Raises BadInput, with the fleet's other problems, unless `name` is among `known`."""
        if name in known:
            return
        message = f'there is no {what} "{name}"; {did_you_mean(name, known)}'
        raise BadInput([*self._problems, Problem(message, place=self.folder.cluster_list.place)])


def _own_keys(layers: Layers) -> Node:
    """Returns the part of the merged layers that is the cluster's own, substituted."""
    return layers.variables.substitute(without_defaults(layers.merged.only(_CLUSTER_KEYS)))
