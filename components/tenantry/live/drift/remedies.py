"""Decides what `--repair` leaves alone, and says what to do about it instead."""

from tenantry.live.drift.fields import ADDED, REMOVED, FieldDrift
from tenantry.live.drift.find import MISSING, ORPHANED, Drift, DriftReport
from tenantry.live.drift.stacks import Stacks
from tenantry.objects.controllers import SecretChecksum
from tenantry.objects.kinds import dig, is_crd, is_workload, pod_template
from tenantry.objects.model import MANAGED_BY, MANAGER, Key, namespace_key
from tenantry.plan.lifecycle import is_fence
from tenantry.plan.moves import is_moving
from tenantry.plan.release import is_marked_for_release


def advise(report: DriftReport, stacks: Stacks) -> None:
    """Sets the remedy of each drift that a repair must not touch."""
    # A new Secret has a new UID, which changes the checksum that its pods carry.
    checksummed: set[Key] = set()
    for obj in report.cluster.objects:
        notes = dig(pod_template(obj.key, obj.body), "metadata", "annotations")
        for value in notes.values() if isinstance(notes, dict) else ():
            if isinstance(value, SecretChecksum):
                checksummed.update(value.secrets)

    for drift in report.drifts:
        if drift.state == ORPHANED:
            drift.remedy = _remedy_for_orphan(drift, report)
        elif drift.stack and not stacks.is_ours(drift.stack):
            drift.remedy = f"it belongs to {drift.stack}, a stack of another project; go there"
        elif move := _remedy_for_move(drift, report):
            drift.remedy = move
        elif drift.state == MISSING:
            drift.remedy = _remedy_for_missing(drift, report, drift.key in checksummed)
        else:
            drift.remedy = _remedy_for_changed(drift, report)


def redeploy_advice(drift: Drift) -> str:
    """Words the command that deploys this object again."""
    stack = f" --stack {drift.stack.partition('/')[2]}" if drift.stack else ""
    return f"run `pulumi up --refresh{stack}`"


def is_added_data(drift: Drift, change: FieldDrift) -> bool:
    """Whether a change adds a key to a ConfigMap or Secret that is not an operator's.

    A repair leaves such a key, as it may be the only copy.
    """
    is_manifest = drift.obj is not None and not drift.obj.operator and not drift.key.group
    return is_manifest and change.type == ADDED and change.path[0] in ("data", "binaryData")


def _remedy_for_move(drift: Drift, report: DriftReport) -> str:
    """Says how to deploy a tenant that moves or is new to a team stack, or else nothing."""
    cluster = report.cluster
    stack = cluster.team_stacks.get(drift.tenant or "")
    home = cluster.live.get(namespace_key(drift.obj.home)) if drift.obj else None
    command = f"run `tenantry up {cluster.name}`"
    if is_moving(home, stack):
        return f"{command}, which moves its tenant to the stack {stack or cluster.name}"
    if stack and not (home or drift.deployed):
        return f"{command}, which deploys the stack {stack} too"
    return ""


def _remedy_for_orphan(drift: Drift, report: DriftReport) -> str:
    """Says what to do about an orphan, which a repair never deletes."""
    live = report.cluster.live.get(drift.key)
    if live and is_marked_for_release(live):
        return f"{redeploy_advice(drift)}, which releases it"
    if not drift.pending:
        return "declare it, or delete it with kubectl; a repair deletes no orphan"
    if report.cluster.catalog.holds_data(drift.key):
        return "put it back in the files, or decommission it; a repair deletes no orphan"
    return f"{redeploy_advice(drift)}, which deletes it"


def _remedy_for_missing(drift: Drift, report: DriftReport, has_checksum: bool) -> str:
    """Says how to bring a missing object back, or nothing if a repair can."""
    key = drift.key
    if report.cluster.live.get(key):
        return f"it is being deleted; once it is gone, {redeploy_advice(drift)}"
    if drift.pending or not _was_deployed(drift):
        return redeploy_advice(drift)
    if report.cluster.catalog.holds_data(key):
        return f"restore it from a backup or, to start empty, {redeploy_advice(drift)}"
    if is_workload(key) and key.kind in ("Job", "Pod"):
        return f"to run it again, {redeploy_advice(drift)}"
    is_served = drift.obj and report.cluster.client.resource_of(drift.obj)
    return redeploy_advice(drift) if is_crd(key) or has_checksum or not is_served else ""


def _remedy_for_changed(drift: Drift, report: DriftReport) -> str:
    """Says how to restore a changed object, or nothing if a repair can."""
    live = report.cluster.live.get(drift.key)
    is_claimed = live and (live.stack or live.labels.get(MANAGED_BY) == MANAGER)
    if not is_claimed and (
        report.cluster.catalog.holds_data(drift.key) or not _was_deployed(drift)
    ):
        return f"it is not tenantry's; delete it, or adopt it and {redeploy_advice(drift)}"
    if is_crd(drift.key):
        return (
            f"{redeploy_advice(drift)}, which checks a CRD's change; undo any addition with kubectl"
        )
    if drift.pending or not drift.stack:
        by_hand = any(not change.pending for change in drift.changes)
        return redeploy_advice(drift) + (", and then repair what is left" if by_hand else "")
    if not drift.deployed and any(c.type == REMOVED and not c.managers for c in drift.changes):
        return f"{redeploy_advice(drift)}; without the state, a repair might apply a new field"
    if all(is_added_data(drift, change) for change in drift.changes):
        return "declare these keys, or remove them with kubectl; a repair deletes no data"
    return ""


def _was_deployed(drift: Drift) -> bool:
    """Whether the object is known to have been deployed: it is in the state, or a stack's fence."""
    if drift.deployed:
        return True
    return bool(drift.stack) and is_fence(drift.key)
