"""Reads the events that `pulumi up --json` prints as it runs."""

import json
import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenantry.components.support import urns
from tenantry.components.support.notes import is_note
from tenantry.components.support.recorder import NEEDS_FULL_RUN
from tenantry.objects.kinds import dig
from tenantry.objects.model import Key, KubeObject, key_of
from tenantry.plan.holds import HELD

_VERBS = {
    "create": "created",
    "update": "updated",
    "replace": "replaced",
    "delete": "deleted",
    "same": "unchanged",
}
# What the engine adds to any error of the program, even to a refusal.
_ECHO = re.compile(
    r"(update|preview|refresh) failed|BAIL: run bailed"
    r"|an unhandled error occurred: [Pp]rogram exited with non-zero exit code: \d+"
)
# Half of what the engine prints of a small change, and of no use here.
_BEFORE_NO_CHANGE = re.compile(r'\{[^{]*"resourcePreEvent":\{"metadata":\{"op":"same",')


@dataclass
class Tally:
    """What the engine has reported so far."""

    counts: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The new exceptions, and the line that counts the notices which were not shown."""
    forgotten: list[KubeObject] = field(default_factory=list)
    """What Pulumi dropped from its state without deleting it."""
    held: list[str] = field(default_factory=list)
    """What the program has held back, and why."""
    arriving: Container[Key] = ()
    """What comes from another stack. It counts as moved, though Pulumi creates a resource."""
    given_up: Container[Key] = ()
    """What the files give to other stacks. It is counted there."""
    expected: set[Key] = field(default_factory=set)
    """The objects that get a step: those of the files, and those of the state, which may leave."""
    _done: set[Key | str] = field(default_factory=set)
    _errors: list[str] = field(default_factory=list)
    _printed: list[str] = field(default_factory=list)
    _error_by_urn: dict[str, str] = field(default_factory=dict)

    def read(self, line: str) -> None:
        """Takes in one line of output. One that is no event, such as a notice, is passed over."""
        if _BEFORE_NO_CHANGE.match(line):
            return
        try:
            event = json.loads(line)
        except ValueError:
            return
        if diagnostic := dig(event, "diagnosticEvent"):
            self._note_diagnostic(diagnostic)
        elif step := dig(event, "resOutputsEvent", "metadata"):
            self._note_step(step)
        elif (step := dig(event, "resourcePreEvent", "metadata")) and is_lifting(step):
            # A component's step has no later event.
            self._note_step({**step["old"], "op": "delete", "old": step["old"]})

    def causes(self) -> list[str]:
        """Why the run failed: the objects' errors if there are any, and otherwise the program's.

        When an object fails, the engine interrupts the program, whose complaints are then noise.
        """
        errors = ((_object_prefix(urn), text) for urn, text in self._error_by_urn.items())
        of_objects = [prefix + text for prefix, text in errors if prefix]
        return of_objects or (failure_reasons(self._errors, self._printed) if self._errors else [])

    @property
    def progress(self) -> tuple[int, int]:
        """How many objects are done, and of how many. One with several steps counts once."""
        done = self._done.copy()  # Another thread is adding to it.
        return len(done), len(done | self.expected)

    @property
    def needs_full_run(self) -> bool:
        """Whether the program found more to do than the run was narrowed to."""
        return any(NEEDS_FULL_RUN in error for error in self._errors)

    def start_again(self) -> None:
        """Forgets the errors of a run whose place another takes."""
        self._errors, self._printed, self._error_by_urn = [], [], {}

    @property
    def has_only_holds(self) -> bool:
        """Whether the run failed for no other reason than that it held something back."""
        return bool(self.held) and all(_ECHO.fullmatch(error) for error in self._errors)

    @property
    def has_failed_only_tenants(self) -> bool:
        """Whether the run got as far as its objects, and each that failed is a tenant's."""
        failed = filter(_object_prefix, self._error_by_urn)
        return self.counts.total() > 0 and all(f"{urns.TENANT}$" in urn for urn in failed)

    def _note_step(self, step: dict[str, Any]) -> None:
        """Counts a finished step of a Kubernetes object, and notes it if Pulumi only forgot it."""
        if not step["type"].startswith("kubernetes:") or step["op"] not in _VERBS:
            return
        inputs = dig(step, "new", "inputs") or dig(step, "old", "inputs")
        is_named = isinstance(dig(inputs, "metadata", "name"), str)
        key = key_of(inputs) if is_named and {"apiVersion", "kind"} <= inputs.keys() else None
        self._done.add(key or step["urn"])
        if key in self.arriving:
            self.counts["moved"] += 1
        if key in self.arriving or key in self.given_up:
            return
        is_kept = step["op"] == "delete" and dig(step, "old", "retainOnDelete")
        self.counts["kept" if is_kept else _VERBS[step["op"]]] += 1
        if is_kept and key:
            self.forgotten.append(KubeObject(inputs))

    def _note_diagnostic(self, diagnostic: dict[str, Any]) -> None:
        """Keeps an error, a warning or what the program wrote to stderr, unless it is ephemeral."""
        if diagnostic.get("ephemeral"):
            return
        urn, message = diagnostic.get("urn") or "", diagnostic_text(diagnostic)
        match diagnostic["severity"]:
            case "error" if message.startswith(HELD):
                self.held.append(message)
            case "error":
                self._error_by_urn.setdefault(urn, message)
                self._errors.append(_object_prefix(urn) + message)
            case "warning":
                self.warnings.append(_object_prefix(urn) + message)
            case "info" if is_note(message):
                self.notes.append(message)
            case "info#err":
                self._printed.append(message)


def is_lifting(step: dict[str, Any]) -> bool:
    """Whether a step replaces a part of a fence with a component, as an audit does to lift it."""
    return step["op"] == "replace" and urns.type_in(step["urn"]) == urns.LIFTED


def failure_reasons(errors: Sequence[str], printed: Sequence[str]) -> list[str]:
    """Picks the messages that say why a program failed, each once.

    Those are the `errors` that say more than that it failed. If there are none, they are what the
    program `printed`, and then all the errors.
    """
    given = [error for error in errors if error and not _ECHO.fullmatch(error)]
    return list(dict.fromkeys(given or filter(None, [*printed, *errors])))


def diagnostic_text(diagnostic: dict[str, Any]) -> str:
    """A diagnostic's message, without the severity that Pulumi puts before it."""
    return str(diagnostic["message"]).strip().removeprefix(f"{diagnostic['severity']}: ")


def _object_prefix(urn: str) -> str:
    """Words a Kubernetes object's URN as `Kind name: `. Any other URN gives nothing."""
    if "kubernetes:" not in urn:
        return ""
    _, _, types, name = urn.split("::", 3)
    return f"{types.rpartition(':')[2]} {name}: "
