"""Lets a tenant pass from one of its cluster's stacks to another when its `stack` changes.

The old stack forgets the tenant's objects, and the new one applies them as its own. Neither waits
for the other, and neither deletes what the files still have, so any order and any interruption is
safe. A team's stack takes only what the stack with the shared half has published as its.
"""

from collections.abc import Iterator
from functools import cached_property

from tenantry.errors import Problem
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.objects.kinds import cleans_itself_up, gives_access
from tenantry.objects.live import LiveObject
from tenantry.objects.model import APP, Key, KubeObject, namespace_key
from tenantry.objects.published import DECLARATIONS, RULES_HOLDER, team_stacks_on
from tenantry.plan.moves import is_moving, undeployed
from tenantry.spec.stacks import TeamStacks, team_stacks


class Handover:
    """What one stack's deploy takes from the cluster's other stacks, and gives up to them."""

    def __init__(self, proposal: Proposal, result: Preflight) -> None:
        self._proposal, self._result, self._find = proposal, result, result.snapshot.get
        self._selection, self._spec = proposal.selection, proposal.selection.rendering.spec
        self._teams = team_stacks(self._spec)
        self._project = proposal.stacks[0].partition("/")[0]
        self._is_from_files = self._spec._rules is not None

    @cached_property
    def given_up(self) -> dict[Key, KubeObject]:
        """The files' objects that this stack may have, and that are now another's to deploy.

        Each is under the key that the cluster gives it.
        """
        objects = self._selection.rendering.objects if self._is_from_files else ()
        return {
            (self._find(obj.key) or obj).key: obj
            for obj in objects
            if obj.tenant and obj.tenant not in self._selection.tenants and self._has_left(obj)
        }

    def takes(self, obj: KubeObject, live: LiveObject) -> bool:
        """Whether a selected object is another stack's only until its tenant has moved here."""
        home = self._find(namespace_key(obj.home))
        if not (home and obj.tenant and self._is_from_these_files(live, home)):
            return False
        # A move that was interrupted has taken the Namespace first.
        if home.stack in self._proposal.stacks:
            return True
        return self._is_arriving(obj.tenant, home) and self._is_agreed(obj.tenant)

    def revokes(self, live: LiveObject) -> bool:
        """Whether an object in no file is access that an arriving tenant had from its old stack.

        Its revocation does not wait for that stack.
        """
        former = self._former_stack(live.key.namespace) if gives_access(live.key) else None
        if not (former and live.stack == former and live.tenant) or live.addon:
            return False
        # Another operator's may be that of a NamespacedController beside the files.
        return live.operator is None or live.operator in self._operators

    def why_not_yet(self, obj: KubeObject) -> str | None:
        """Says why an object cannot be taken, if only its move has not been published."""
        home = self._find(namespace_key(obj.home))
        if not (obj.tenant and home and self._is_arriving(obj.tenant, home)):
            return None
        if self._is_agreed(obj.tenant):
            return None
        return (
            f"belongs to the stack {home.stack}, and the last deploy of {self._platform} does not "
            f"give {obj.tenant} to this stack. If the tenant is to move here, run `tenantry up "
            f"{self._spec.name}`, or deploy that stack first. If it has moved away, update "
            "your files"
        )

    def check(self) -> None:
        """Refuses a team stack on another's cluster, and finds the tenants that no stack has."""
        result, selection = self._result, self._selection
        result.refusals += self._wrong_cluster()
        problems = undeployed(self._spec, selection.unclaimed, self._find, self._proposal.stacks)
        result.faults += (Fault([], problem, is_in_files=True) for problem in problems)
        result.notices += self._jobs_run_again()
        if not selection.is_with_others:
            result.notices += self._left_to_others()

    def _former_stack(self, namespace: str) -> str | None:
        """The stack from which this deploy takes one of its namespaces, if it does."""
        home = self._find(namespace_key(namespace))
        is_selected = home and home.tenant in self._selection.tenants
        return home.stack if home and is_selected and self._is_arriving(home.tenant, home) else None

    def _has_left(self, obj: KubeObject) -> bool:
        """Whether an object's namespace is on its way to another stack, or has arrived there."""
        home = self._find(namespace_key(obj.home))
        if home and home.stack not in self._proposal.stacks and self._is_siblings(home):
            return DECLARATIONS not in home.annotations
        return is_moving(home, self._teams.get(obj.tenant or ""))

    def _is_arriving(self, tenant: str | None, home: LiveObject | None) -> bool:
        """Whether a selected tenant's Namespace is to come from another stack of this project."""
        if not (self._is_from_files and home and self._is_siblings(home)):
            return False
        is_others = home.stack not in self._proposal.stacks
        return is_others and is_moving(home, self._teams.get(tenant or ""))

    def _is_agreed(self, tenant: str) -> bool:
        """Whether the stack with the shared half gives a tenant the stack that these files do."""
        if self._selection.shared or self._proposal.awaits_resources:
            return True
        return self._published.tenants.get(tenant) == self._teams.get(tenant)

    def _is_from_these_files(self, live: LiveObject, home: LiveObject) -> bool:
        """Whether another stack made a tenant's object from the files, and not by a component."""
        if not (self._is_from_files and live.tenant and self._is_siblings(live)):
            return False
        # A NamespacedController's objects look the same, so only their stack can tell.
        is_teams = f"-{self._spec.name}-" in f"{live.stack}-"
        is_clusters = is_teams or live.stack in (home.stack, self._platform)
        return APP not in live.labels and (is_clusters or not live.operator)

    def _is_siblings(self, live: LiveObject) -> bool:
        """Whether a stack of this project deployed the object."""
        return (live.stack or "").partition("/")[0] == self._project

    @cached_property
    def _published(self) -> TeamStacks:
        return team_stacks_on(self._find(RULES_HOLDER))

    @cached_property
    def _operators(self) -> set[str]:
        return {each.operator.operator for each in self._selection.copies}

    @property
    def _platform(self) -> str:
        """The stack that has the shared half."""
        holder = self._find(RULES_HOLDER)
        return (holder and holder.stack) or f"{self._project}/{self._spec.name}"

    def _wrong_cluster(self) -> Iterator[Problem]:
        """Refuses a team stack that has reached a cluster which was deployed as another.

        A new stack remembers no cluster yet, and has no shared half that it could be refused.
        """
        name, is_teams = self._spec.name, any(t in self._teams for t in self._selection.tenants)
        if not is_teams or self._selection.shared or self._proposal.awaits_resources:
            return
        deployed_as = self._published.cluster or self._platform.partition("/")[2]
        if deployed_as != name:
            yield Problem(
                f"{self._result.identity.label} leads to a cluster that the stack {self._platform} "
                f"has not deployed as {name} with team stacks. Fix the context or, if it is right, "
                f"run `tenantry up {name}`"
            )

    def _jobs_run_again(self) -> Iterator[Problem]:
        """Warns of each finished Job of an arriving tenant, which only the old state knows of."""
        for obj in filter(cleans_itself_up, self._selection.objects):
            is_unknown = not (self._find(obj.key) or self._result.stored_as(obj.key))
            if is_unknown and self._former_stack(obj.home):
                message = f"{obj.key} is not in the cluster, so its tenant's new stack runs it"
                yield Problem(message, obj.origin)

    def _left_to_others(self) -> Iterator[Problem]:
        """Names the tenants that wait for another stack's deploy, which nothing else would say."""
        for tenant, settings in self._spec.tenants.items() if self._is_from_files else ():
            stack = self._teams.get(tenant)
            homes = [self._find(namespace_key(name)) for name in settings.namespace_names(tenant)]
            ours = (home for home in homes if home and home.stack in self._proposal.stacks)
            if tenant in self._selection.tenants:
                continue
            if any(is_moving(home, stack) for home in ours):
                what = f"moves to the stack {stack or self._spec.name}, and stays as it is"
            elif stack and self._selection.shared and not any(homes):
                what = f"belongs to the stack {stack}, and is not there"
            else:
                continue
            remedy = f"until that is deployed; `tenantry up {self._spec.name}` deploys every stack"
            yield Problem(f"the tenant {tenant} {what} {remedy}", ("tenants", tenant, "stack"))
