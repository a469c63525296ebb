"""Turns the faults that preflight found into what the deploy holds back, or into a refusal."""

from tenantry.errors import Problem
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.objects.kinds import gives_access
from tenantry.objects.model import Key, namespace_key
from tenantry.plan.holds import held_with
from tenantry.text import some

_NAMES_SHOWN = 5


def settle(proposal: Proposal, result: Preflight) -> None:
    """Holds back what is at fault with all that relies on it, and takes those out of the plan.

    No tenant's act may stop a deploy. A fault of the files may, unless the proposal says otherwise.
    """
    if not result.faults:
        return
    if not proposal.holds_any_fault and any(fault.is_in_files for fault in result.faults):
        result.refusals += (fault.problem for fault in result.faults)
        return
    at_fault = result.at_fault
    needs = proposal.selection.rendering.needs
    # What would be deleted, and all in a namespace that was to go and cannot.
    leaving = [
        obj
        for key, obj in result.leaving.items()
        if key in result.doomed or key in at_fault or namespace_key(key.namespace) in at_fault
    ]
    result.held = held_with(
        at_fault,
        proposal.selection.objects,
        {key: (*needs[key], *result.waits_for.get(key, ())) for key in proposal.selection.owners},
        leaving,
        {live.key for live in result.snapshot},
    )
    settled = result.held | result.doomed
    for obj in leaving:
        live = result.snapshot.get(obj.key)
        if live and gives_access(obj.key) and obj.key not in settled:
            result.deleted_first[obj.key] = live
            message = f"{obj.key} is deleted all the same, as the files no longer give that access"
            result.notices.append(Problem(message))
    _name_the_rest(result.held - at_fault, result)
    _leave_out(result)


def _name_the_rest(held: set[Key], result: Preflight) -> None:
    """Adds a fault that names the changes which are held back only with others."""
    changes = (key for key in held if key in result.edited or key in result.doomed)
    if names := sorted(map(str, changes)):
        message = f"with that, the changes to {some(names, _NAMES_SHOWN)}"
        result.faults.append(Fault([], Problem(message)))


def _leave_out(result: Preflight) -> None:
    """Takes the held objects out of all that the deploy was to do."""
    held = result.held
    for keys in (result.edited, result.reapplied, result.doomed):
        keys.difference_update(held)
    for plans in (result.replaced, result.preparations, result.deleted_first, result.deleted_last):
        for key in held & plans.keys():
            del plans[key]
    result.spared = [each for each in result.spared if each.obj.key not in held]
