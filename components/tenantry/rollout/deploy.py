"""Deploys one stack: looks for gaps in its state, runs Pulumi, and accounts for orphans."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tenantry.components.support.recorder import NEEDS_FULL_RUN
from tenantry.components.support.urns import is_spared
from tenantry.errors import Refusal, TenantryError
from tenantry.kube.client import ApiError, Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live import writes
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Key
from tenantry.plan.model import Action, Address, ClusterPlan, Step
from tenantry.plan.steps import created
from tenantry.rollout.connect import connect
from tenantry.rollout.events import Tally
from tenantry.rollout.extent import Extent, Forecast
from tenantry.rollout.prerequisites import Prerequisites
from tenantry.rollout.recovery import StateGaps, find_gaps, prunable, read_ours
from tenantry.rollout.state import State
from tenantry.rollout.survey import FleetCluster, StackToRun
from tenantry.text import visible

_SIGNALLED = "stopped by a signal"
_MORE_TO_DO = "the program found more to do than was foreseen"


@dataclass
class Outcome:
    """How one stack's deploy is going, or how it went."""

    cluster: str
    stack: str
    team: str | None
    wave: int
    objects: int
    status: Literal["skipped", "running", "deployed", "failed"] = "skipped"
    tally: Tally = field(default_factory=Tally)
    seconds: float = 0.0
    error: str | None = None
    is_partial: bool = False
    """Whether it failed only in that something was held back. All the rest is deployed."""
    recovered: int = 0
    """The number of objects about which the state was wrong."""
    orphans: list[Key] = field(default_factory=list)
    pruned: list[Key] = field(default_factory=list)
    extent: Extent | None = None
    """How much of the stack Pulumi ran in its last deploy or preview, once that is decided."""

    @property
    def name(self) -> str:
        """What messages call it: a team's stack by its name, and any other as its cluster."""
        return self.stack if self.team else self.cluster

    @property
    def lets_others_follow(self) -> bool:
        """Whether it is deployed, or only held something back, which a tenant can bring about."""
        return self.status == "deployed" or self.is_partial


class StackRollout:
    """The deploy of the part of a cluster's files that one Pulumi stack has."""

    def __init__(self, cluster: FleetCluster, target: StackToRun, wave: int) -> None:
        self._cluster, self._rendering, self._stack = cluster, cluster.rendering, target.stack
        self.target = target
        self._marks = {obj.key: obj.mark for obj in cluster.objects_of(target.given)}
        self._of_others = cluster.keys_of_others(target.given)
        name, team = target.stack.short_name, target.given.team
        self.outcome = Outcome(cluster.name, name, team, wave, len(self._marks))
        self.has_let_go = False
        """Whether its last run gave objects up to another stack. Only the next forgets them."""

    def preview(self, with_others: bool, refresh: bool) -> ClusterPlan:
        """Previews plain `pulumi up`."""

        def preview(config: Path | None) -> ClusterPlan:
            if refresh:
                extent = Extent("full", "--refresh was given")
            else:
                extent = Forecast(self._cluster, self.target, is_preview=True).extent(with_others)
            return self._preview(extent, with_others, config, refresh=[] if refresh else None)

        return self._planned(preview)

    def plan(self, with_others: bool, prune: bool) -> ClusterPlan:
        """Previews the deploy, with warnings for what it will do beyond Pulumi's own steps."""
        return self._planned(lambda config: self._plan(with_others, prune, config))

    def run(self, with_others: bool, prune: bool, signalled: Callable[[], bool]) -> None:
        """Deploys, and records the result or any error in `outcome`. A second run adds to it.

        `prune` deletes orphans afterwards. `signalled` says whether SIGINT or SIGTERM has come.
        """
        outcome, started, earlier = self.outcome, time.monotonic(), self.outcome.tally
        is_first = outcome.status == "skipped"
        arriving = self.target.arriving if is_first else ()
        outcome.tally = Tally(
            warnings=earlier.warnings,
            notes=earlier.notes,
            arriving=arriving,
            given_up=self._of_others,
        )
        outcome.status, outcome.error = "running", None
        try:
            if is_first:
                prerequisites = Prerequisites(self._cluster, self.target)
                warnings = [*prerequisites.warnings()]
                prerequisites.supply()
                outcome.tally.warnings += warnings
            self._deploy(with_others, prune, signalled)
        except TenantryError as error:
            outcome.error = str(error)
        except Exception as error:  # The other stacks' results must still be told.
            said = visible(f"{type(error).__name__}: {error}")
            outcome.error = _SIGNALLED if signalled() else said
        if not is_first:
            del outcome.tally.counts["unchanged"]
            outcome.tally.counts.update(earlier.counts)
        outcome.seconds += time.monotonic() - started
        outcome.is_partial = bool(outcome.tally.held) and not outcome.error
        lines = [*dict.fromkeys(outcome.tally.held), *filter(None, [outcome.error])]
        outcome.error = "\n".join(lines) or None
        outcome.status = "failed" if outcome.error else "deployed"

    def _planned(self, preview: Callable[[Path | None], ClusterPlan]) -> ClusterPlan:
        """Previews with the configuration that the deploy will have, and shows moves as such."""
        try:
            prerequisites = Prerequisites(self._cluster, self.target)
            warnings = [*prerequisites.warnings()]
            if prerequisites.is_missing:
                plan = self._foreseen()
            else:
                with prerequisites.trial_config() as config:
                    plan = preview(config)
        except TenantryError as error:
            return ClusterPlan(self.outcome.cluster, failure=str(error))
        plan.warnings += warnings
        plan.steps = [
            (Step(Action.ADOPT, at.key.group, at.key.kind, at.key.name), at)
            if step.action is Action.CREATE and at.key in self.target.arriving
            else (step, at)
            for step, at in plan.steps
            if not (step.action is Action.KEEP and at.key in self._of_others)
        ]
        return plan

    def _foreseen(self) -> ClusterPlan:
        """The plan, as far as the files tell it, of a stack that does not exist yet."""
        plan = ClusterPlan(self.outcome.cluster)
        for obj in self._cluster.objects_of(self.target.given):
            plan.steps.append((created(obj.key, obj.body), Address(obj.key, obj.tenant or "")))
            plan.bodies[obj.key] = None, obj.body
        return plan

    def _plan(self, with_others: bool, prune: bool, config: Path | None) -> ClusterPlan:
        """Compares the state with the cluster, and previews what `run` would do."""
        client = self._connect()
        _, gaps, extent = self._look(client, with_others, is_preview=True)
        doomed = prunable(client, gaps.unrecorded.values(), self._rendering) if prune else []
        refresh = gaps.unrefreshed if gaps.needs_refresh else None
        plan = self._preview(extent, with_others, config, refresh=refresh, holding=True)
        if gaps.changed:
            plan.warnings.append(
                f"the state is out of date on {len(gaps.changed):,} of the objects, as after a "
                "run that did not finish, so those are applied again"
            )
        # What the preview creates is a component's, which an unfinished run left unrecorded.
        for key in sorted({live.key for live in doomed} - {at.key for _, at in plan.steps}):
            plan.warnings.append(f"{key} is an orphan, which --prune deletes")
        return plan

    def _preview(
        self,
        extent: Extent,
        with_others: bool,
        config: Path | None,
        *,
        refresh: Sequence[str] | None,
        holding: bool = False,
    ) -> ClusterPlan:
        """Runs as much of `pulumi preview` as `extent` says. See `PulumiStack.preview`."""
        self.outcome.extent = extent
        if extent.kind == "none":
            warnings = [*dict.fromkeys(extent.warnings), *filter(None, [self._stack.lock_damage()])]
            return ClusterPlan(self.outcome.cluster, warnings=warnings, notes=[*extent.notes])
        with extent.asking() as request:
            plan = self._stack.preview(
                self._rendering,
                objects=self.outcome.objects,
                holding=holding,
                refresh=refresh,
                with_others=with_others,
                config=config,
                request=request if extent.targets else None,
                targets=extent.targets,
            )
        if extent.targets and NEEDS_FULL_RUN in (plan.failure or ""):
            full = extent.in_full(_MORE_TO_DO)
            return self._preview(full, with_others, config, refresh=refresh, holding=holding)
        return plan

    def _deploy(self, with_others: bool, prune: bool, signalled: Callable[[], bool]) -> None:
        """Runs `pulumi up`, refreshing a state with gaps, and lists or prunes the orphans."""
        client = self._connect()
        state, gaps, extent = self._look(client, with_others, is_preview=False)
        self.outcome.tally.expected = {*self._marks, *state.objects}
        taken_back = gaps.unrecorded.keys() & self._marks.keys()
        self.outcome.recovered += len({*gaps.changed, *gaps.gone, *taken_back})
        self.outcome.orphans = sorted(gaps.unrecorded.keys() - taken_back)
        given_up = (each for key, each in state.objects.items() if key in self._of_others)
        self.has_let_go = not all(is_spared(each.urn) for each in given_up)
        if extent.kind == "none" and self._stack.seems_locked():
            extent = extent.in_full("the stack seems to be locked")
        self.outcome.extent = extent
        if extent.kind == "none":
            self.outcome.tally.warnings += extent.warnings
            self.outcome.tally.notes += extent.notes
            self.outcome.tally.counts["unchanged"] = len(self._marks)
        else:
            self._refresh_and_up(extent, state, gaps, with_others, signalled)
        self._count_what_stayed(client)

        if gaps.unrecorded:
            left = self._find_gaps(client, self._stack.state()).unrecorded
            # One that is new since the first look belongs to a run that started after this one.
            self.outcome.orphans = sorted(left.keys() & gaps.unrecorded.keys())
            if prune and not signalled():
                self._prune(client, [left[key] for key in self.outcome.orphans])

    def _connect(self) -> Client:
        return connect(self._rendering.spec, self._cluster.folder, self._stack)

    def _look(
        self, client: Client, with_others: bool, *, is_preview: bool
    ) -> tuple[State, StateGaps, Extent]:
        """Reads the state and the cluster side by side, and decides how much Pulumi must run."""
        with ThreadPoolExecutor(1) as pool:
            ours = pool.submit(read_ours, client)
            forecast = Forecast(self._cluster, self.target, is_preview=is_preview)
            state = forecast.state()
        gaps = self._find_gaps(client, state, ours.result())
        if gaps.needs_refresh:
            return state, gaps, forecast.in_full("the state is out of date")
        return state, gaps, forecast.extent(with_others)

    def _find_gaps(self, client: Client, state: State, ours: Snapshot | None = None) -> StateGaps:
        """Finds the state's gaps. What waits for another stack to take it is no orphan."""
        gaps = find_gaps(client, state, self._stack.stamp, self._rendering, ours)
        gaps.unrecorded = {k: v for k, v in gaps.unrecorded.items() if k not in self._of_others}
        return gaps

    def _refresh_and_up(
        self,
        extent: Extent,
        state: State,
        gaps: StateGaps,
        with_others: bool,
        signalled: Callable[[], bool],
    ) -> None:
        """Runs `pulumi up`, after a refresh if the state has gaps."""
        tally, objects = self.outcome.tally, max(len(state.objects), self.outcome.objects)

        def up(extent: Extent = extent) -> None:
            """Runs `pulumi up` once, or refuses if a signal has come."""
            # A signal that came before Pulumi started has reached only this process.
            if signalled():
                raise Refusal(_SIGNALLED)
            del tally.counts["unchanged"]
            self.outcome.extent = extent
            try:
                with extent.asking() as request:
                    self._stack.up(
                        tally,
                        objects=objects,
                        checkpoints=self._changes_a_mark(state),
                        with_others=with_others,
                        request=request,
                        targets=extent.targets,
                    )
            except Refusal:
                if not (extent.targets and tally.needs_full_run):
                    raise
                tally.start_again()
                up(extent.in_full(_MORE_TO_DO))

        if gaps.needs_refresh and not signalled():
            try:
                self._stack.refresh(objects=objects, skipped=gaps.unrefreshed)
            except Refusal:
                # The state may have a context or a credential that only a deploy brings up to date.
                up()
                self._stack.refresh(objects=objects, skipped=gaps.unrefreshed)
        up()

    def _changes_a_mark(self, state: State) -> bool:
        """Whether the files change or remove a mark, in which case every step must be saved.

        `pulumi destroy` deletes by the marks in the state, so those must not lag behind.
        """
        recorded = ((key, each.inputs.mark) for key, each in state.objects.items())
        return any(mark and self._marks.get(key, mark) != mark for key, mark in recorded)

    def _count_what_stayed(self, client: Client) -> None:
        """Counts as deleted, not kept, what Pulumi only dropped from its state but is gone.

        That happens to revoked access, and to the contents of a deleted namespace.
        """
        forgotten, found = self.outcome.tally.forgotten, Snapshot(client)
        found.read_each(forgotten)
        kept = sum(not live.terminating for live in found)
        self.outcome.tally.counts.update(kept=kept - len(forgotten), deleted=len(forgotten) - kept)

    def _prune(self, client: Client, orphans: list[LiveObject]) -> None:
        """Deletes the orphans that may go. One that cannot be deleted stays listed."""
        for live in prunable(client, orphans, self._rendering):
            try:
                writes.delete(client, live)
                self.outcome.pruned.append(live.key)
            except ApiError as error:
                self.outcome.tally.warnings.append(f"cannot delete {live.key}: {error}")
        self.outcome.orphans = sorted({*self.outcome.orphans} - {*self.outcome.pruned})
