"""Runs the program's checks in this process, against the real cluster and with no engine.

It is the program's own Cluster that runs them, up to the point where it would create its first
object. So a check that is added to the program runs here too. The SDK's mocks stand in for the
engine, and the state is that of an export.
"""

import asyncio
import contextvars
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pulumi

from tenantry.components.cluster import Cluster
from tenantry.components.support.checks import Checked
from tenantry.components.support.declared import this_run
from tenantry.components.support.notes import is_note
from tenantry.components.support.record import declared_digests
from tenantry.components.support.secrets import config_problem
from tenantry.objects.selection import scoped
from tenantry.pipeline import JudgedCluster
from tenantry.rollout.stack import Setting
from tenantry.spec.stacks import scope_of


class Rehearsed(NamedTuple):
    """What the checks came to."""

    checked: Checked
    declared: Mapping[str, str]
    """What a record of the deploy would have."""
    warnings: list[str]
    notes: list[str]
    has_other_notices: bool
    """Whether the standing notices are not those that the state remembers as shown."""


@dataclass(frozen=True)
class Rehearsal:
    """One stack's program, with all that the engine would give it."""

    cluster: JudgedCluster
    team: str | None
    stamp: str
    root: Path
    config: Mapping[str, Setting]
    secrets: Collection[str]
    """The secrets that the files name for this stack, whether or not an object has them."""
    outputs: dict[str, dict[str, Any]]
    """The outputs of each resource in the state, by URN, with their secrets decrypted."""
    is_preview: bool
    is_with_others: bool

    def run(self) -> Rehearsed | None:
        """Runs the checks. None if they refuse or fail, which the real program then has to say."""
        # The SDK keeps its settings in context variables, so each stack can have its own.
        with suppress(Exception):
            return contextvars.Context().run(asyncio.run, self._run())
        return None

    async def _run(self) -> Rehearsed | None:
        log, (project, _, stack) = _Log(), self.stamp.rpartition("/")
        # A root directory tells the components that this is no unit test, so they ask the cluster.
        pulumi.runtime.configure(
            pulumi.runtime.Settings(project, stack, root_directory=str(self.root))
        )
        pulumi.runtime.set_mocks(_NoEngine(), project, stack, self.is_preview, log)
        pulumi.runtime.set_all_config(
            {key: each.value for key, each in self.config.items()},
            [key for key, each in self.config.items() if each.is_secret],
        )
        if any(map(config_problem, self.secrets)):
            return None
        this_run().state.outputs = self.outputs
        spec, scope = self.cluster.spec, scope_of(self.cluster.spec, self.team, None)
        selection = replace(
            scoped(self.cluster.rendering, scope), is_with_others=self.is_with_others
        )
        cluster = _OnlyChecked(
            spec.name, spec, scope=scope, _judged=self.cluster, _selection=selection
        )
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        if log.said[logging.ERROR] or cluster.checked.preflight is None:
            return None
        return Rehearsed(
            cluster.checked,
            declared_digests(cluster.checked),
            [*map(self._masked, log.said[logging.WARNING])],
            [*map(self._masked, filter(is_note, log.said[logging.INFO]))],
            has_other_notices={*cluster.notices.split()} != this_run().state.notices,
        )

    def _masked(self, message: str) -> str:
        """Hides the configuration's secrets, as the engine does unless they are very short."""
        secrets = (each.value for each in self.config.values() if each.is_secret)
        for value in sorted(secrets, key=len, reverse=True):
            message = message.replace(value, "[secret]") if len(value) >= 3 else message
        return message


class _OnlyChecked(Cluster):
    """A Cluster that keeps what its checks found, and creates nothing."""

    def _create(self, checked: Checked, *_: object) -> None:
        self.checked, self.notices = checked, self._notices.output


class _NoEngine(pulumi.runtime.Mocks):
    """Answers for the few resources that the checks declare, none of which is in a cluster."""

    def new_resource(self, args: pulumi.runtime.MockResourceArgs) -> tuple[str, dict[str, Any]]:
        return args.name, args.inputs

    def call(self, args: pulumi.runtime.MockCallArgs) -> Any:
        raise pulumi.RunError(f"{args.token} needs the engine")


class _Log(logging.Logger):
    """Keeps what the program logs, by its level."""

    def __init__(self) -> None:
        super().__init__("program", logging.INFO)
        self.said: dict[int, list[str]] = defaultdict(list)

    def handle(self, record: logging.LogRecord) -> None:
        self.said[record.levelno].append(record.getMessage().strip())
