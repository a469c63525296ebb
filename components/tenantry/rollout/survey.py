"""Finds a cluster's stacks, also those that the files no longer name, and the tenants that move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tenantry.errors import BadInput, TenantryError
from tenantry.fleet.reader import Fleet
from tenantry.fleet.stack_configs import StackConfigs
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.objects.cluster import Rendering
from tenantry.objects.crds import PIN
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.objects.published import TEAM_STACK
from tenantry.pipeline import JudgedCluster, load_cluster
from tenantry.plan.model import Move
from tenantry.plan.moves import pending_moves
from tenantry.rollout.connect import connect
from tenantry.rollout.runner import STACKS_VARIABLE, PulumiProject, project_name
from tenantry.rollout.stack import MissingStack, PulumiStack
from tenantry.spec.stacks import ClusterStack, Wanted, readings, stacks_of


@dataclass
class StackToRun:
    """A Pulumi stack that is to be run, with what the files and the cluster say of it."""

    given: ClusterStack
    stack: PulumiStack
    moves: list[Move] = field(default_factory=list)
    """The tenants that come to it from other stacks."""
    arriving: set[Key] = field(default_factory=set)
    """The objects of those tenants that exist."""


@dataclass(frozen=True)
class FleetCluster:
    """A cluster of the fleet in `folder`, and the stacks of it that are wanted."""

    judged: JudgedCluster
    folder: Path
    project: PulumiProject
    clusters: Sequence[str]
    """The names of all the fleet's clusters."""
    wanted: Wanted = field(default_factory=Wanted)
    in_full: bool = False
    """Whether Pulumi is to run over every object, whatever has changed."""

    @property
    def rendering(self) -> Rendering:
        return self.judged.rendering

    def as_the_program_reads(self, has_shared: bool) -> JudgedCluster:
        """The cluster with its pinned CRDs in place of stand-ins, if the stack deploys those."""
        if has_shared and any(PIN in obj.annotations for obj in self.rendering.objects):
            return load_cluster(Fleet(self.folder), self.name, download=True)
        return self.judged

    @property
    def name(self) -> str:
        return self.rendering.spec.name

    @cached_property
    def configs(self) -> StackConfigs:
        return StackConfigs(self.project.root)

    def stack(self, name: str | None = None) -> PulumiStack:
        """One of the cluster's stacks, by default its own."""
        return PulumiStack(self.project, self.name, name)

    def targets(self) -> list[StackToRun]:
        """The wanted stacks that the files name, the cluster's own first."""
        found = [StackToRun(each, self.stack(each.name)) for each in stacks_of(self.rendering.spec)]
        for team in (each for each in found[1:] if each.stack.name == found[0].stack.name):
            raise BadInput(
                f"{STACKS_VARIABLE} gives {self.name} the stack {team.stack.name}, which is that "
                f"of `stack: {team.given.team}` too; rename one"
            )
        return [each for each in found if self.wanted.includes(each.given)]

    def objects_of(self, stack: ClusterStack) -> list[KubeObject]:
        """The objects that the files give to a stack."""
        tenants = {tenant for tenant in (None, *stack.tenants) if stack.deploys(tenant)}
        return [obj for obj in self.rendering.objects if obj.tenant in tenants]

    def keys_of_others(self, stack: ClusterStack) -> set[Key]:
        """The keys of the objects that the files give to the cluster's other stacks."""
        own = {obj.key for obj in self.objects_of(stack)}
        return {obj.key for obj in self.rendering.objects} - own


class Survey:
    """What a cluster's Namespaces say of its stacks, read once before any of them runs."""

    def __init__(self, cluster: FleetCluster) -> None:
        self._cluster, self.targets = cluster, cluster.targets()
        self.is_addon_waiting = False
        """Whether a team stack is yet to make a namespace in which an add-on has objects."""
        self.error: str | None = None
        """Why the cluster could not be read, so that a stack may be missing from `targets`."""
        try:
            self._read()
        except TenantryError as error:
            self.error = str(error)

    def _read(self) -> None:
        cluster, spec = self._cluster, self._cluster.rendering.spec
        client = connect(spec, cluster.folder, self.targets[0].stack)
        found = Snapshot(client)
        found.read([client.find_resource("", "Namespace")], selector=OURS)
        if cluster.wanted.is_everything:
            self.targets += self._emptied(found)
        moves = pending_moves(spec, found.get, project_name(cluster.project.root))
        with_addons = {obj.key.namespace for obj in cluster.rendering.objects if obj.addon}
        for target in self.targets:
            objects = cluster.objects_of(target.given)
            missing = {obj.home for obj in objects if not found.get(namespace_key(obj.home))}
            if target.given.team and (missing - {""}) & with_addons:
                self.is_addon_waiting = True
            target.moves = [
                move
                for move in moves
                if move.new == target.given.name and move.old != target.stack.short_name
            ]
            tenants = {move.tenant for move in target.moves}
            moving = [obj for obj in objects if obj.tenant in tenants]
            found.read_each(moving)
            target.arriving = {obj.key for obj in moving if found.get(obj.key)}

    def _emptied(self, namespaces: Snapshot) -> Iterator[StackToRun]:
        """Yields the team stacks that no tenant names any more, and whose states have objects.

        Only such a stack can let go of its last tenant, or delete it. Its Namespaces name it until
        another stack takes them, and its configuration file does for as long as it exists.
        """
        cluster, project = self._cluster, project_name(self._cluster.project.root)
        stamps = (live.stack or "" for live in namespaces if TEAM_STACK in live.annotations)
        stamped = {stamp.partition("/")[2] for stamp in stamps if stamp.startswith(f"{project}/")}
        named = {name for each in self.targets for name in (each.given.name, each.stack.short_name)}
        for name in sorted({*stamped, *filter(self._may_be_a_teams, cluster.configs.names())}):
            if name in named or name in cluster.clusters:
                continue
            stack = cluster.stack(name)
            try:
                state = stack.state()
            except MissingStack:
                continue
            except TenantryError:
                state = None  # Running it says what is wrong, and stops no other stack.
            team = next((each.team for each in readings(name, [cluster.name])), None)
            if state is None or (state.objects and state.cluster is None):
                team = team if name in stamped else None
            else:
                team = state.team if state.objects and state.cluster == cluster.name else None
            if team:
                yield StackToRun(ClusterStack(cluster.name, team), stack)

    def _may_be_a_teams(self, name: str) -> bool:
        """Whether a stack's name and configuration file fit a team stack of this cluster."""
        cluster = self._cluster
        # Of the clusters `prod` and `eu-prod`, the second is taken to have `shop-eu-prod`.
        fitting = sorted((each.cluster for each in readings(name, cluster.clusters)), key=len)
        return fitting[-1:] == [cluster.name] and cluster.configs.of(name).scope is None
