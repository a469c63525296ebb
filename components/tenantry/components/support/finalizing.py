"""The step of a deploy in which finalizers finish, before Pulumi deletes what they need."""

from collections.abc import Collection

import pulumi

from tenantry.components.support import messages
from tenantry.components.support.deletions import take_step
from tenantry.components.support.root import Root
from tenantry.errors import Problem, TenantryError
from tenantry.live.finalizers import Finalization, names_of
from tenantry.live.preflight.model import Preflight
from tenantry.objects.model import Key
from tenantry.plan.holds import HELD, held_with


async def finalize(
    root: Root, preflight: Preflight, declared: Collection[Key]
) -> tuple[set[Key], list[str]]:
    """Deletes the objects with finalizers, and returns what must be held back, and why.

    `declared` has all the program's objects. What has only passed to a later component stays.
    """
    teardowns = [
        each
        for each in preflight.finalizations
        if not any(part.key in declared for part in each.teardown.parts)
    ]
    due = [each for each in teardowns if each.verdict.awaited and not each.is_stopped]
    listed = sorted({f"{live.key} {live.uid}" for each in due for live in each.verdict.awaited})
    if await take_step(root.name_for("tenantry-finalizers"), listed) and preflight.finalizers:
        awaited = names_of(live for each in due for live in each.verdict.awaited)
        pulumi.log.info(str(Problem(f"Waiting for the finalizers of {awaited}")))
        try:
            await preflight.finalizers.finish(due)
        except TenantryError as error:  # It must not end the deploy for the other tenants.
            for each in due:
                if each.verdict.awaited and not each.problems:
                    each.problems.append(Problem(f"{each.teardown.title} must stay, as {error}"))
        messages.warn(map(Problem, preflight.finalizers.warnings))
    stopped = [each for each in teardowns if each.is_stopped]
    problems = (problem for each in stopped if not each.is_held for problem in each.problems)
    errors = [messages.redacted(f"{HELD}{problem}") for problem in problems]
    return _held_for(stopped, preflight, declared), errors


def _held_for(
    stopped: Collection[Finalization], preflight: Preflight, declared: Collection[Key]
) -> set[Key]:
    """What Pulumi would delete, and must stay as long as these teardowns cannot go on."""
    keys = (preflight.doomed - preflight.deleted_first.keys()).difference(declared)
    needed = (obj for each in stopped for obj in (*each.teardown.needed, *each.awaited.values()))
    at_fault = keys & {obj.key for obj in needed}
    return held_with(at_fault, (), {}, [preflight.leaving[key] for key in keys], ())
