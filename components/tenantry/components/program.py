"""The Pulumi program: this stack's cluster, from a stacks folder."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pulumi

from tenantry.components.cluster import Cluster
from tenantry.components.support import urns
from tenantry.components.support.declared import this_run
from tenantry.components.support.engine import setting, stack_stamp
from tenantry.components.support.messages import without_traceback
from tenantry.components.support.platform import CLUSTER_ID, HAS_SHARED, TEAM
from tenantry.components.support.recorder import Recorder
from tenantry.components.support.secrets import config_problem
from tenantry.components.support.tuning import ending_quietly, tune_process
from tenantry.errors import BadInput, Problem
from tenantry.fleet.reader import Fleet, PartlyValid
from tenantry.fleet.stack_configs import StackConfigs, parse_scope
from tenantry.fleet.stacks import team_stack_named
from tenantry.marks_history import withdrawn_marks
from tenantry.objects.selection import WITH_OTHERS_VARIABLE, check_scope, scoped
from tenantry.pipeline import JudgedCluster, load_cluster
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.names import SHARED
from tenantry.spec.stacks import ClusterStack, readings, scope_of, stacks_of
from tenantry.text import did_you_mean


@ending_quietly()
def deploy_stack(stacks: str | os.PathLike[str] = "stacks") -> Cluster:
    """Deploys this stack's part of its cluster from a folder of files, and exports its outputs.

    A stack named `<stack>-<cluster>` deploys the tenants that have that `stack`, and one named as
    the cluster deploys the rest. `tenantry:cluster` and `tenantry:stack` stand in for the name.

    :param stacks: The fleet's folder, relative to the project.
    """
    tune_process()
    recorder = Recorder.if_asked()
    with without_traceback():
        fleet, text = Fleet(Path(stacks)), setting("scope")
        configured = None if text is None else parse_scope(text)
        name, team, _ = _this_stack(fleet, has_scope=configured is not None)
        check_scope(configured or (), fleet.folder.tenants)
        judged = _load(fleet, name, team, configured)
        try:
            scope = scope_of(judged.spec, team, configured)
        except BadInput as error:
            raise BadInput(judged.locate(error.problems)) from None
    judged = replace(judged, withdrawn_marks=partial(withdrawn_marks, Path(stacks), name))
    selection = replace(
        scoped(judged.rendering, scope),
        unclaimed=() if team else _unclaimed(judged.spec, configured),
        is_with_others=os.environ.get(WITH_OTHERS_VARIABLE) == "true",
    )
    platform = setting("platform")
    cluster = Cluster(
        name,
        judged.spec,
        scope=scope,
        platform=platform,
        _judged=judged,
        _selection=selection,
        _recorder=recorder,
    )
    _export_outputs(name, cluster)
    if team:
        pulumi.export(TEAM, team)
    return cluster


def _this_stack(fleet: Fleet, has_scope: bool) -> ClusterStack:
    """Works out this stack's cluster and team, from its settings or else from its name."""
    name, cluster, team = pulumi.get_stack(), setting("cluster"), setting("stack")
    if not fleet.clusters:
        return ClusterStack(cluster or name)  # Reading that cluster says what is wrong.
    clusters = [each for each in fleet.clusters if cluster in (None, each)]
    if not team and name not in clusters:
        if found := team_stack_named(fleet, name, clusters):
            return found
        for emptied in () if has_scope else filter(_was_this_stack, readings(name, clusters)):
            return emptied
    if (cluster or name) in fleet.clusters:
        return ClusterStack(cluster or name, team)
    message = (
        f'there is no cluster "{cluster or name}"; {did_you_mean(cluster or name, fleet.clusters)} '
        "A stack deploys the cluster of its own name, or the one in its tenantry:cluster"
    )
    if not (cluster or team) and (reading := next(readings(name, clusters), None)):
        message = (
            f'there is no cluster "{name}", and no tenant on {reading.cluster} has '
            f"`stack: {reading.team}`, so this stack has nothing to deploy"
        )
    raise BadInput([Problem(message, place=fleet.folder.cluster_list.place)])


def _was_this_stack(stack: ClusterStack) -> bool:
    """Whether the state is that of a team stack, which the files may no longer name."""
    state = this_run().state
    exported = state.find("pulumi:pulumi:Stack", stack_stamp().replace("/", "-")) or {}
    # A first deploy exports nothing until its end.
    is_teams = exported.get(TEAM) == stack.team or not (exported or setting("cluster"))
    return is_teams and state.find(urns.CLUSTER, stack.cluster) is not None


def _load(
    fleet: Fleet, name: str, team: str | None, configured: Collection[str] | None
) -> JudgedCluster:
    """Reads the cluster, and requires only the secrets of what this stack deploys."""

    @cache
    def given() -> ClusterStack:
        """What the files give this stack. They are read for this only if a secret is amiss."""
        try:
            spec = fleet.cluster(name).spec
        except PartlyValid as error:
            spec = error.rest.spec
        return next((s for s in stacks_of(spec) if s.team == team), ClusterStack(name, team))

    def check_secret(secret: str, tenant: str | None) -> str | None:
        in_scope = configured is None or (tenant or SHARED) in configured
        problem = config_problem(secret) if in_scope else None
        return problem if problem and given().deploys(tenant) else None

    has_shared = not team and (configured is None or SHARED in configured)
    return load_cluster(fleet, name, download=has_shared, check_secret=check_secret)


def _unclaimed(spec: ClusterSpec, configured: Collection[str] | None) -> list[str]:
    """The tenants that fall between the scopes, if this is the stack that answers for those."""
    stack = pulumi.get_stack()
    is_platforms = SHARED in (configured or ()) or stack == spec.name
    if configured is None or not is_platforms:
        return []
    return StackConfigs(Path(pulumi.get_root_directory() or "")).unclaimed(spec, stack, configured)


def _export_outputs(name: str, cluster: Cluster) -> None:
    """Exports the cluster's name and UID, its tenants, and what their controllers give."""
    pulumi.export("cluster", name)
    pulumi.export(CLUSTER_ID, cluster.cluster_id)
    pulumi.export(HAS_SHARED, cluster.shared is not None)
    pulumi.export("tenants", cluster._namespaces)
    by_output: dict[str, dict[str, str]] = {}
    for tenant, namespaces in cluster._namespaces.items():
        for namespace in namespaces:
            for copy in cluster._copies_in(namespace).values():
                for output, value in copy.operator.outputs(copy.site).items():
                    values = by_output.setdefault(output, {})
                    values[f"{tenant}/{namespace}" if tenant in values else tenant] = value
    for output, values in by_output.items():
        pulumi.export(output, values)
