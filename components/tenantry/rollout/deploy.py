"""Deploys one cluster: survey it, catch the state up, run Pulumi, and account for orphans."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tenantry.errors import Refusal, TenantryError
from tenantry.live.client import Client
from tenantry.live.connect import connect
from tenantry.objects.model import Key
from tenantry.rollout.engine import Engine, Tally
from tenantry.rollout.offline import Checked
from tenantry.rollout.state import State, read_state, with_objects_due
from tenantry.rollout.survey import Stray, Survey, delete, survey

_IMMUTABLE = ("immutable", "cannot change", "may not change", "updates to statefulset spec")


@dataclass
class Outcome:
    cluster: str
    wave: int
    objects: int
    status: Literal["skipped", "running", "deployed", "failed"] = "skipped"
    tally: Tally = field(default_factory=Tally)
    seconds: float = 0.0
    error: str | None = None
    recovered: int = 0
    """Objects about which the state was wrong."""
    orphans: list[Stray] = field(default_factory=list)
    pruned: list[Stray] = field(default_factory=list)


@dataclass
class Deployment:
    checked: Checked
    stacks: Path
    open_engine: Callable[[], Engine]
    outcome: Outcome

    def look(self) -> tuple[Engine, Client, State, Survey]:
        engine, client = self.open_engine(), connect(self.checked.cluster, self.stacks)
        state = read_state(engine.export())
        return engine, client, state, survey(client, state, engine.stamp)

    def run(self, prune: bool) -> None:
        started = time.monotonic()
        self.outcome.status = "running"
        try:
            self._run(prune)
        except TenantryError as error:
            self.outcome.error = str(error)
        self.outcome.seconds = time.monotonic() - started
        self.outcome.status = "failed" if self.outcome.error else "deployed"

    def _run(self, prune: bool) -> None:
        engine, client, state, found = self.look()
        strays = {key: stray for key, stray in found.strays.items() if not stray.is_retained}
        taken_back = strays.keys() & self.checked.marks.keys()
        self.outcome.recovered = len({*found.changed, *found.gone, *taken_back})
        if state.root_urn and (found.changed or found.has_pending_operations):
            engine.edit_state(state.root_urn, lambda text: with_objects_due(text, found.changed))

        checkpoints = self._changes_a_mark(state)
        objects = max(len(state.objects), self.outcome.objects)
        while True:
            tally = self.outcome.tally = Tally(self.outcome.tally.counts)
            del tally.counts["unchanged"]
            try:
                engine.up(
                    tally, objects=objects, refresh=found.needs_refresh, checkpoints=checkpoints
                )
                break
            except Refusal:
                if not _replace_clashing(client, strays, tally):
                    raise

        if strays:
            left = survey(client, read_state(engine.export()), engine.stamp).strays
            # One that is new since the first survey belongs to a run that started after this one.
            self._settle(client, [left[key] for key in sorted(left) if key in strays], prune)

    def _changes_a_mark(self, state: State) -> bool:
        """Pulumi deletes by the marks in its state, so a change to one must never be lost.

        Were `delete` turned to `keep` in the cluster alone, the next removal would destroy data.
        """
        marks = self.checked.marks
        return any(
            recorded.mark and marks.get(key, recorded.mark) != recorded.mark
            for key, recorded in state.objects.items()
        )

    def _settle(self, client: Client, strays: list[Stray], prune: bool) -> None:
        # An orphaned namespace may be in use, so it keeps its policies for as long as it stays.
        standing = {s.live.key.name for s in strays if s.live.key.kind == "Namespace"}
        for stray in strays:
            if prune and stray.is_disposable and stray.live.key.namespace not in standing:
                delete(client, stray)
                self.outcome.pruned.append(stray)
            elif not stray.is_retained:
                self.outcome.orphans.append(stray)


def _replace_clashing(client: Client, strays: dict[Key, Stray], tally: Tally) -> bool:
    """Deletes what a lost run created and has since had an immutable field edited.

    With its state, Pulumi would have replaced it. Every guard has passed, or no create had begun.
    """
    clashing = [
        key
        for key in tally.failed_creates
        if key in strays
        and strays[key].is_disposable
        and any(phrase in tally.error_creating(key) for phrase in _IMMUTABLE)
    ]
    for key in clashing:
        delete(client, strays.pop(key))
    return bool(clashing)
