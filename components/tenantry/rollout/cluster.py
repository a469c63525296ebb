"""Previews or deploys a cluster's stacks: its own first, and then its teams' side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from tenantry.plan.model import ClusterPlan
from tenantry.plan.review import review
from tenantry.rollout.deploy import Outcome, StackRollout
from tenantry.rollout.survey import FleetCluster, Survey
from tenantry.spec.stacks import team_stacks

T = TypeVar("T")


@dataclass
class Pace:
    """What the rollouts of all clusters share."""

    parallel: int
    """The most stacks that run at a time."""
    signalled: Callable[[], bool] = lambda: False
    """Says whether SIGINT or SIGTERM has come."""
    failed_teams: dict[str, Outcome] = field(default_factory=dict)
    """For each `stack` that has failed on some cluster, the first such outcome."""

    def __post_init__(self) -> None:
        self.slots = threading.Semaphore(self.parallel)


class ClusterRollout:
    """The preview or the deploy of one cluster, in the wave with the number `wave`."""

    def __init__(self, cluster: FleetCluster, pace: Pace, wave: int = 1) -> None:
        self._cluster, self._pace, self._wave = cluster, pace, wave
        self._rollouts = {
            target.stack.name: StackRollout(cluster, target, wave) for target in cluster.targets()
        }
        self._unplanned: dict[StackRollout, str] = {}
        """The failure of each team stack whose preview failed. Nobody has agreed to its deploy."""
        self.can_deploy = True
        """False if the preview of its own stack has failed, or of every stack that is wanted."""

    @property
    def outcomes(self) -> list[Outcome]:
        """How each stack's deploy is going, or how it went."""
        return [rollout.outcome for rollout in [*self._rollouts.values()]]

    def preview(self, refresh: bool) -> ClusterPlan:
        """Previews plain `pulumi up` of each stack, as one plan."""
        return self._planned(lambda rollout, with_others: rollout.preview(with_others, refresh))

    def plan(self, prune: bool) -> ClusterPlan:
        """Previews what `run` would do, as one plan."""
        return self._planned(lambda rollout, with_others: rollout.plan(with_others, prune))

    def run(self, prune: bool, tell: Callable[[Outcome], None]) -> bool:
        """Deploys the stacks, and returns whether other clusters may follow.

        They may unless the cluster's own stack has failed. `tell` gets each outcome that is final.
        """
        survey, own, teams = self._surveyed()

        def run(rollout: StackRollout) -> None:
            rollout.run(self._is_with_others, prune, self._pace.signalled)

        def run_team(rollout: StackRollout) -> None:
            """Deploys a team stack to its end, or says why it is left out."""
            outcome, team = rollout.outcome, rollout.target.given.team or ""
            canary = self._pace.failed_teams.get(team)
            if rollout in self._unplanned:
                outcome.status, outcome.error = "failed", self._unplanned[rollout]
            elif canary and canary.wave < self._wave:
                outcome.tally.warnings.append(f"{canary.stack} has failed in an earlier wave")
            elif not self._pace.signalled():
                run(rollout)
                if rollout.has_let_go and self._may_go_on(rollout):
                    run(rollout)
            if outcome.status == "failed" and not outcome.is_partial:
                self._pace.failed_teams.setdefault(team, outcome)
            tell(outcome)

        if own is None:
            self._side_by_side(run_team, teams)
            return True
        self._side_by_side(run, [own])
        if survey.error and own.outcome.lets_others_follow:
            own.outcome.status, own.outcome.is_partial = "failed", False
            own.outcome.error = survey.error
        # Its second run forgets what it gave up, and deploys what had to wait for the teams.
        has_more = own.has_let_go or own.outcome.is_partial or survey.is_addon_waiting
        may_run_again = bool(teams) and has_more and self._may_go_on(own)
        if not may_run_again:
            tell(own.outcome)
        if own.outcome.lets_others_follow or own.outcome.tally.has_failed_only_tenants:
            self._side_by_side(run_team, teams)
        if may_run_again:
            self._side_by_side(run, [own] if self._may_go_on(own) else [])
            tell(own.outcome)
        return own.outcome.lets_others_follow

    @property
    def _is_with_others(self) -> bool:
        """Whether the cluster has team stacks, and this rollout runs every one of its stacks."""
        has_teams = len(self._rollouts) > 1 or team_stacks(self._cluster.rendering.spec)
        return self._cluster.wanted.is_everything and bool(has_teams)

    def _may_go_on(self, rollout: StackRollout) -> bool:
        return rollout.outcome.lets_others_follow and not self._pace.signalled()

    def _surveyed(self) -> tuple[Survey, StackRollout | None, list[StackRollout]]:
        """Reads the cluster, and returns that with the own stack's rollout and the teams'."""
        with self._pace.slots:
            survey = Survey(self._cluster)
        for target in survey.targets:
            if target.stack.name not in self._rollouts:
                self._rollouts[target.stack.name] = StackRollout(self._cluster, target, self._wave)
            self._rollouts[target.stack.name].target = target
        rollouts = [*self._rollouts.values()]
        own = rollouts.pop(0) if self._cluster.wanted.own else None
        return survey, own, rollouts

    def _side_by_side(
        self,
        work: Callable[[StackRollout], T],
        each: Sequence[StackRollout],
    ) -> list[T]:
        """Does some work for each stack, with no more at a time than all clusters may have."""

        def in_a_slot(rollout: StackRollout) -> T:
            with self._pace.slots:
                return work(rollout)

        with ThreadPoolExecutor(self._pace.parallel) as pool:
            return list(pool.map(in_a_slot, each))

    def _planned(self, plan_of: Callable[[StackRollout, bool], ClusterPlan]) -> ClusterPlan:
        """Previews each stack, and joins the plans. A team stack's failure names that stack."""
        survey, own, teams = self._surveyed()
        plan = ClusterPlan(self._cluster.name)
        if own:
            (plan,) = self._side_by_side(lambda each: plan_of(each, self._is_with_others), [own])
            plan.failure = plan.failure or survey.error
            if plan.failure:
                self.can_deploy = False
                return plan
        # What a team stack lacks may be among these steps, and is then no reason to refuse it.
        follows = any(not address.tenant for _, address in plan.steps)
        failures = []
        plans = self._side_by_side(lambda each: plan_of(each, follows), teams)
        for rollout, part in zip(teams, plans, strict=True):
            plan.steps += part.steps
            plan.warnings += part.warnings
            plan.notes += part.notes
            plan.bodies |= part.bodies
            if part.failure:
                self._unplanned[rollout] = part.failure
                failures.append(f"the stack {rollout.outcome.stack}: {part.failure}")
        plan.failure = "\n".join(failures) or None
        self.can_deploy = bool(own) or len(failures) < len(teams)
        plan.moves = [move for target in survey.targets for move in target.moves]
        review(plan, self._cluster.rendering)
        return plan
