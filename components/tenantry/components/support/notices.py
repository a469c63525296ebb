"""Shows a warning or an exception when it is new, and only counts those that were shown before.

Some notices hold at every run, whatever it changes. A component registers a short digest of each
as an output, so the state tells the next run which ones a deploy has shown. An output is no step
of a plan, and a preview or a refused deploy stores none.
"""

import base64
import hashlib
import os
import shlex
from collections.abc import Callable, Iterable

import pulumi

from tenantry.checks.isolation.findings import Finding
from tenantry.components.support.declared import this_run
from tenantry.components.support.engine import is_mocked, program_end
from tenantry.components.support.messages import redacted
from tenantry.components.support.notes import NEW_EXCEPTION, NOT_SHOWN
from tenantry.errors import Problem, format_path
from tenantry.text import count

VARIABLE = "TENANTRY_NOTICES"
"""Set to `all`, it has a run show every notice."""

_MOST_AT_FIRST, _MOST = 10, 50


class Notices:
    """The standing notices of the topmost component that has this name."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.cluster: str | None = None
        """The cluster to name to `tenantry check`, if the component's spec comes from files."""
        self._digests: set[str] = set()

    @property
    def output(self) -> str:
        """The digests, as the state keeps them."""
        return " ".join(sorted(self._digests))

    def warn(self, problems: Iterable[Problem], *, is_from_cluster: bool = False) -> None:
        """Logs the warnings that are new. `check` cannot show one that `is_from_cluster`."""
        found = ((problem, str(problem)) for problem in problems)
        self._log(found, "warning", pulumi.log.warn, is_from_cluster)

    def tell_exceptions(self, exceptions: Iterable[Finding]) -> None:
        """Logs the declared exceptions to isolation that are new."""
        found = ((each.summary, NEW_EXCEPTION + each.headline) for each in exceptions)
        self._log(found, "exception", pulumi.log.info, False)

    def _log(
        self,
        notices: Iterable[tuple[Problem, str]],
        noun: str,
        log: Callable[[str], None],
        is_from_cluster: bool,
    ) -> None:
        """Logs the text of each notice that is new, up to a limit, and counts the others."""
        run, shows_all = this_run(), os.environ.get(VARIABLE) == "all" or is_mocked()
        shown: set[str] = set()
        for problem, text in notices:
            digest = self._digest(problem)
            if digest in self._digests:
                continue
            self._digests.add(digest)
            is_new = digest not in run.state.notices
            has_room = len(shown) < (_MOST if run.state.notices else _MOST_AT_FIRST)
            if not (shows_all or (is_new and has_room)):
                self._count(f"more new {noun}" if is_new else f"unchanged {noun}", is_from_cluster)
            elif text not in shown:
                shown.add(text)
                log(redacted(text))

    def _digest(self, problem: Problem) -> str:
        """Stands for what a notice says and is about, but not for its line or place in a list."""
        path = format_path(tuple(step for step in problem.path if isinstance(step, str)))
        text = redacted("\n".join((self._name, path, problem.message, *problem.details)))
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).digest()
        return base64.b64encode(digest[:9]).decode()

    def _count(self, noun: str, is_from_cluster: bool) -> None:
        """Counts a notice that is not shown, for the one line that the whole program ends with."""
        run = this_run()
        is_first = not run.notices_not_shown
        run.notices_not_shown[noun] += 1
        run.clusters_to_check.add(None if is_from_cluster else self.cluster)
        if is_first:
            ended = program_end()

            async def tell() -> None:
                await ended()
                counts = [count(n, noun) for noun, n in sorted(run.notices_not_shown.items())]
                pulumi.log.info(
                    f"{NOT_SHOWN}{', '.join(counts)}. {_how_to_see(run.clusters_to_check)}"
                )

            # Pulumi does not end a program while it has an Output that is not resolved.
            pulumi.Output.all(tell())


def _how_to_see(clusters: set[str | None]) -> str:
    """Names the command that shows the notices. None stands for those that `check` cannot."""
    preview = f"`{VARIABLE}=all pulumi preview --stack {shlex.quote(pulumi.get_stack())}`"
    check = f"`tenantry check {shlex.join(sorted(filter(None, clusters)))}`"
    if None not in clusters:
        return f"{check} lists them."
    if len(clusters) == 1:
        return f"{preview} lists them."
    return f"{check} lists the ones about the files, and {preview} lists them all."
