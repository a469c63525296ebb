"""Prints the answer of `tenantry secrets`."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tenantry.errors import format_path
from tenantry.fleet.stack_secrets import NeededSecret, StackSecrets
from tenantry.fleet.yaml_in import shown
from tenantry.report.output import json_text
from tenantry.report.table import as_table
from tenantry.spec.secret import set_command
from tenantry.text import count, some, visible

_STATES = {
    "set": "set",
    "missing": "missing",
    "plaintext": "in the clear",
    "environment": "not checked",
}


class Remedies:
    """Words the commands that put a stack's secrets right.

    :param stacks: All the stacks of the clusters, since a secret may be about to move between two.
    :param flags: What Pulumi needs to find the project from the working directory.
    """

    def __init__(self, stacks: Sequence[StackSecrets], flags: Sequence[str]) -> None:
        self._flags = flags
        self._lacking: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._providers: dict[str, str | None] = {}
        for each in stacks:
            self._providers.setdefault(each.stack.cluster, each.config.secrets_provider)
            for secret in each.needed:
                if secret.state == "missing":
                    self._lacking[each.stack.cluster, secret.name].append(each.name)

    def to_create(self, stack: StackSecrets) -> str | None:
        """The command for a stack with no file, which encrypts as the cluster's own stack does."""
        if stack.config.path.exists() or not any(each.stops_a_deploy for each in stack.needed):
            return None
        provider = self._providers[stack.stack.cluster]
        flags = [*self._flags, *(["--secrets-provider", provider] if provider else [])]
        return shlex.join(["pulumi", "stack", "init", "--no-select", *flags, stack.name])

    def to_set(self, stack: StackSecrets, secret: NeededSecret) -> str | None:
        return None if secret.state == "set" else set_command(stack.name, secret.name, *self._flags)

    def to_list(self, stack: StackSecrets) -> str:
        return shlex.join(["pulumi", "config", *self._flags, "--stack", stack.name])

    def to_remove(self, stack: StackSecrets, name: str) -> str | None:
        """The command for an unused secret, unless it may be the only copy of a missing one."""
        if self.lacking(stack, name):
            return None
        return shlex.join(["pulumi", "config", "rm", *self._flags, "--stack", stack.name, name])

    def lacking(self, stack: StackSecrets, name: str) -> list[str]:
        """Names the stacks of the same cluster that need a secret of this name, and lack it."""
        return self._lacking.get((stack.stack.cluster, name), [])


def as_text(stacks: Sequence[StackSecrets], remedies: Remedies) -> str:
    return "\n\n".join("\n".join(map(visible, _lines(stack, remedies))) for stack in stacks)


def _lines(stack: StackSecrets, remedies: Remedies) -> Iterator[str]:
    """Yields a stack's summary, its table of secrets, and the commands that are due."""
    states = [secret.state for secret in stack.needed]
    counts = [f"{states.count(s)} {word}" for s, word in _STATES.items() if s in states]
    needs = f"{count(len(states), 'secret')}: {', '.join(counts)}" if states else "no secret"
    yield f"{stack.name} needs {needs}"
    rows = [(_STATES[each.state], each.name, _use(each)) for each in stack.needed]
    for name in stack.unused:
        others = some(remedies.lacking(stack, name))
        why = f"keep it until {others} has it; `tenantry up` copies it with a tenant that moves"
        rows.append(("unused", name, why if others else "the files give it no use in this stack"))
    yield from (f"  {line}" for line in as_table(rows).splitlines())
    if command := remedies.to_create(stack):
        yield f"There is no {shown(stack.config.path)}. If the stack does not exist yet, create it:"
        yield f"  {command}"
    if due := [secret for secret in stack.needed if secret.stops_a_deploy]:
        yield "Each of these asks for a value, or reads it from stdin:"
        yield from (f"  {remedies.to_set(stack, secret)}" for secret in due)
    for secret in stack.needed:
        if secret.state == "plaintext" and secret.stored_in:
            yield f"Anyone can read {secret.name} in {shown(secret.stored_in)}, so use a new value."
    if "environment" in states:
        source = f"the ESC environment {some(stack.environments)}"
        yield f"Those not checked must come from {source}, as secrets. To see if they do:"
        yield f"  {remedies.to_list(stack)}"
    if removals := [*filter(None, (remedies.to_remove(stack, name) for name in stack.unused))]:
        yield "Unless your own program reads them, remove the unused:"
        yield from (f"  {command}" for command in removals)


def _use(secret: NeededSecret) -> str:
    """Says who needs a secret, and the first line that names it."""
    users = dict.fromkeys(use.message or "the platform" for use in secret.uses)
    return f"for {some(list(users), 3)}, at {secret.uses[0].place}"


def as_json(stacks: Sequence[StackSecrets], remedies: Remedies) -> str:
    def secret_json(stack: StackSecrets, secret: NeededSecret) -> dict[str, Any]:
        uses = [
            {
                "tenant": use.message or None,
                "file": use.place and use.place.file,
                "line": use.place and use.place.line,
                "path": format_path(use.path),
            }
            for use in secret.uses
        ]
        command = remedies.to_set(stack, secret)
        return {"name": secret.name, "state": secret.state, "command": command, "uses": uses}

    listed = [
        {
            "stack": stack.name,
            "cluster": stack.stack.cluster,
            "file": shown(stack.config.path) if stack.config.path.exists() else None,
            "createCommand": remedies.to_create(stack),
            "environments": stack.environments,
            "needed": [secret_json(stack, secret) for secret in stack.needed],
            "unused": [
                {"name": name, "command": remedies.to_remove(stack, name)} for name in stack.unused
            ],
        }
        for stack in stacks
    ]
    is_ok = not any(secret.stops_a_deploy for stack in stacks for secret in stack.needed)
    return json_text({"ok": is_ok, "stacks": listed})
