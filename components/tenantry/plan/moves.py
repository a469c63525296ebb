"""Tells which tenants move between a cluster's stacks, and which no stack deploys.

A tenant moves when the files give it another team stack than its Namespaces say, where having none
counts as one. No tenant can write what they say.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

from tenantry.errors import Problem
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.objects.published import DECLARATIONS, TEAM_STACK
from tenantry.plan.model import Move
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.stacks import team_stacks

Find = Callable[[Key], KubeObject | None]
"""Gives the object that a cluster has under a key."""


def is_moving(namespace: KubeObject | None, team_stack: str | None) -> bool:
    """Whether a live Namespace was deployed from files that gave it another team stack."""
    if not (namespace and namespace.tenant and namespace.stack):
        return False
    notes = namespace.annotations
    return DECLARATIONS not in notes and notes.get(TEAM_STACK) != team_stack


def moves_between(old: ClusterSpec, new: ClusterSpec) -> list[Move]:
    """The tenants whose `stack` differs in two versions of a cluster's files."""
    before, after = team_stacks(old), team_stacks(new)
    return [
        Move(tenant, before.get(tenant, old.name), after.get(tenant, new.name))
        for tenant in new.tenants
        if tenant in old.tenants and before.get(tenant) != after.get(tenant)
    ]


def pending_moves(spec: ClusterSpec, find: Find, project: str | None) -> list[Move]:
    """The moves that the files ask of a cluster, away from the stacks of `project`."""
    teams, moves = team_stacks(spec), []
    for tenant in spec.tenants:
        for namespace in _namespaces(spec, tenant, find):
            its_project, _, holder = (namespace.stack or "").partition("/")
            if its_project == project and is_moving(namespace, teams.get(tenant)):
                moves.append(Move(tenant, holder, teams.get(tenant, spec.name)))
    return list(dict.fromkeys(moves))


def undeployed(
    spec: ClusterSpec, unclaimed: Iterable[str], find: Find, stamps: Collection[str]
) -> Iterator[Problem]:
    """Yields a problem for each tenant that no stack deploys.

    `unclaimed` has those that no known scope lists, and `stamps` stands for the stack that asks.
    A stack whose scope is not known may have one, as its Namespace then shows. One that is marked
    `keep` has been given up, and may be on its way from one scope to another.
    """
    for tenant in unclaimed:
        if not any(
            (live.stack not in (None, *stamps) and not is_moving(live, None))
            or live.mark == spec.tenants[tenant].settings_of(live.key.name).decommission == "keep"
            for live in _namespaces(spec, tenant, find)
        ):
            yield Problem(
                f"no stack deploys the tenant {tenant} to {spec.name}, since it has no `stack` "
                "and no stack's tenantry:scope lists it; give it a `stack`, or add it to a scope",
                ("tenants", tenant),
            )


def _namespaces(spec: ClusterSpec, tenant: str, find: Find) -> Iterator[KubeObject]:
    """Those of a tenant's Namespaces that the cluster has."""
    names = spec.tenants[tenant].namespace_names(tenant)
    return filter(None, (find(namespace_key(name)) for name in names))
