"""Checks what a deploy removes, and finds where Pulumi's state would have it do otherwise."""

from collections.abc import Collection, Iterator, Mapping

from tenantry.errors import Problem
from tenantry.kube.snapshot import Snapshot
from tenantry.live.preflight.adoption import is_still_ours
from tenantry.live.preflight.handover import Handover
from tenantry.live.preflight.model import Fault, Preflight, Proposal, Stored
from tenantry.objects.kinds import RBAC, gives_access, is_crd, is_custom, is_made_by_kubernetes
from tenantry.objects.live import LiveObject
from tenantry.objects.model import (
    APP,
    EDITABLE,
    OPERATOR,
    TENANT,
    Key,
    KubeObject,
    namespace_key,
    with_metadata,
)
from tenantry.objects.published import DECLARATIONS
from tenantry.plan.data import claims_in_files
from tenantry.plan.lifecycle import Removal, is_namespace
from tenantry.plan.release import is_marked_for_release
from tenantry.plan.removals import Decision, Leaving, Remaining, decide, why_foreign
from tenantry.text import some

_NAMES_SHOWN = 5
_KEPT = "it is marked `keep`"


def check(proposal: Proposal, result: Preflight) -> None:
    """Decides on all that has left the files, and records what the deploy must do about it."""
    snapshot, handover = result.snapshot, Handover(proposal, result)
    leaving = {each.obj.key: each for each in _leaving(proposal, result, handover)}
    remaining = Remaining([*proposal.selection.objects, *handover.given_up.values()], snapshot)
    given_up = (stored for key, stored in result.stored.items() if key in handover.given_up)
    result.spared += (stored for stored in given_up if not _is_forgotten(stored, result))
    decisions = decide(leaving.values(), result.lifecycle, remaining, result.dependents.taken_with)
    result.given_up, result.stacks = handover.given_up.keys(), proposal.stacks
    result.released = {k.name for k, d in decisions.items() if d.is_released and is_namespace(k)}
    for key, decision in decisions.items():
        each = leaving[key]
        result.leaving[key] = _with_settings(result.stored[key].obj if each.stored else each.obj)
        _carry_out(each, decision, proposal, result)
        if remaining.lifts(each.obj) and decision.removal is Removal.DELETE:
            result.lifted[key] = LiveObject(each.obj.body)
    result.deleted_first |= {live.key: live for live in _access_to_revoke(decisions, result)}
    for key, each in leaving.items():
        stays_whole = each.foreign or each.obj.mark or namespace_key(key.namespace) in leaving
        if is_made_by_kubernetes(key) and not stays_whole and (live := snapshot.get(key)):
            result.deleted_first[key] = live
    _check_what_is_going(proposal, result, handover.given_up)

    ours = [each.obj for each in leaving.values() if not each.foreign]
    result.refusals += _shared_half_dropped(proposal, ours)
    result.faults += _shared_halves_still_used(proposal, snapshot, ours)
    result.faults += _marks_withdrawn(proposal, result)
    if crds := sorted(obj.key.name for obj in ours if is_crd(obj.key) and not obj.mark):
        message = (
            f"no longer in the files, but left in the cluster with their objects: "
            f"{some(crds, _NAMES_SHOWN)}. tenantry never deletes a CRD; `kubectl delete crd` does"
        )
        result.notices.append(Problem(message))


def _leaving(proposal: Proposal, result: Preflight, handover: Handover) -> Iterator[Leaving]:
    """Yields the live objects that are no longer in the files, with or without a resource."""
    snapshot = result.snapshot
    in_files = {live.key for key in proposal.selection.keys if (live := snapshot.get(key))}
    in_files.update(handover.given_up)
    homes = (snapshot.get(namespace_key(name)) for name in proposal.namespaces)
    tenants = {*proposal.selection.tenants, *(home.tenant for home in homes if home)} - {None}
    for live in snapshot:
        # Access that waits for a finalizer is still in force.
        if live.key in in_files or (live.terminating and not gives_access(live.key)):
            continue
        stored = result.stored.get(live.key)
        if stored and _is_this_components(stored, proposal, result):
            is_data = result.lifecycle.holds_data(live.key)
            foreign = why_foreign(live, stored.obj, proposal.stacks, is_data)
            is_access = gives_access(live.key) and live.uid == stored.obj.uid
            if is_access and is_still_ours(live, proposal, result):
                # No label or stamp that a tenant puts on it keeps it from being revoked.
                home = snapshot.get(namespace_key(live.key.namespace))
                labels = {TENANT: home.tenant} if home and home.tenant and not live.addon else None
                live, foreign = LiveObject(with_metadata(live.body, labels)), ""
            yield Leaving(live, stored.obj, foreign)
        elif (APP in live.labels) != proposal.is_apps:
            continue
        elif not stored and live.was_applied and proposal.covers(live):
            if _is_another_components(live, proposal, snapshot):
                continue
            # What another stack has kept comes along with a namespace that this one has taken.
            is_inside = live.tenant and live.key.namespace in proposal.namespaces
            was_taken = is_inside or live.tenant in tenants
            was_kept = was_taken and live.mark == "keep"
            is_revoked = is_inside and handover.revokes(live)
            if live.stack in proposal.stacks or was_kept or is_revoked:
                yield Leaving(live, None)


def _is_another_components(live: LiveObject, proposal: Proposal, snapshot: Snapshot) -> bool:
    """Whether a component beside `deploy_stack()` made the object's namespace, and may yet come."""
    name = live.key.name if is_namespace(live.key) else live.key.namespace
    home = snapshot.get(namespace_key(name))
    is_files = proposal.selection.rendering.spec._rules is not None
    is_a_programs = home is not None and DECLARATIONS in home.annotations
    return is_files and is_a_programs and name not in proposal.namespaces


def _with_settings(obj: KubeObject) -> LiveObject:
    """An object of the state or the cluster, with `editable` and `home` as they were rendered."""
    home = obj.key.name if is_namespace(obj.key) else obj.key.namespace
    return LiveObject(obj.body, editable=EDITABLE in obj.labels, home=home if obj.tenant else "")


def _check_what_is_going(proposal: Proposal, result: Preflight, given_up: Collection[Key]) -> None:
    """Keeps Pulumi from stopping at what has left the files, and is gone or going already.

    It would wait for a tenant's finalizer, and refuse to delete what its state protects.
    """
    for key, stored in result.stored.items():
        is_in_files = key in proposal.selection.keys or key in given_up
        if is_in_files or key in result.leaving or stored.is_spared:
            continue
        live = result.snapshot.get(key)
        is_awaited = live is not None and is_custom(key)
        is_ours = stored.obj.tenant or (stored.obj.addon and is_awaited)
        is_ours = is_ours and _is_this_components(stored, proposal, result)
        if not is_ours or _is_forgotten(stored, result) or (live and not live.terminating):
            continue
        if live and is_awaited:
            result.leaving[key] = _with_settings(stored.obj)
            if _is_protected(stored, result):
                result.faults.append(still_going(live))
            else:
                result.doomed.add(key)
        elif live or (result.is_in_tenants_reach(key) and _is_protected(stored, result)):
            result.spared.append(stored)
            if live:
                result.notices.append(Problem(f"{key} {live.awaited_deletion}"))


def still_going(live: LiveObject) -> Fault:
    """The fault of a custom object that has left the files, and whose finalizer has not finished.

    Its controller may need what else is leaving, such as its credentials.
    """
    return Fault([live.key], Problem(f"{live.key} has left the files, and {live.awaited_deletion}"))


def _is_protected(stored: Stored, result: Preflight) -> bool:
    """Whether the state has an object as data with no mark, which Pulumi refuses to delete."""
    return result.lifecycle.on_removal(stored.obj) is Removal.REFUSE


def _is_this_components(stored: Stored, proposal: Proposal, result: Preflight) -> bool:
    """Whether a resource is below the component, or in a namespace that is moving below it.

    Any other may be declared by a component that comes later in the program.
    """
    if stored.is_apps != proposal.is_apps:
        return False
    namespace = stored.obj.key.namespace
    home = result.stored.get(namespace_key(namespace)) if namespace in proposal.namespaces else None
    is_moving = home is not None and f"{proposal.root_type}$" not in home.urn
    is_below = f"{proposal.root_type}$" in stored.urn
    return stored.urn_prefix is not None and proposal.covers(stored.obj) and (is_below or is_moving)


def _carry_out(leaving: Leaving, decision: Decision, proposal: Proposal, result: Preflight) -> None:
    """Turns one decision into a fault, or into what the deploy does with its resource."""
    obj, stored = leaving.obj, result.stored.get(leaving.obj.key)
    if decision.removal is Removal.REFUSE:
        # An orphan is not deleted, but one with no mark may have been dropped by accident.
        if decision.reason and (stored or result.lifecycle.holds_data(obj.key)):
            problem = _refusal(leaving, decision, proposal)
            result.faults.append(Fault([obj.key], problem, _is_in_files(obj.key, stored, result)))
    elif stored and decision.removal is Removal.DELETE and not decision.is_released:
        if _is_protected(stored, result):
            result.spared.append(stored)  # Its mark was held back, and its namespace takes it.
        else:
            result.doomed.add(obj.key)
    elif stored and not _is_forgotten(stored, result):
        result.spared.append(stored)
        is_kept = is_namespace(obj.key) and obj.tenant and not decision.is_released
        if reason := decision.reason or (_KEPT if is_kept else ""):
            message = f"{obj.key} has left the files, and stays in the cluster: {reason}"
            result.notices.append(Problem(message))


def _is_in_files(key: Key, stored: Stored | None, result: Preflight) -> bool:
    """Whether a removal would be refused whatever any tenant had done in the cluster."""
    if stored and (_is_protected(stored, result) or claims_in_files(key, stored.obj.body)):
        return True
    if is_namespace(key):
        return not (stored and stored.obj.tenant)
    return bool(key.namespace) and not result.is_in_tenants_reach(key)


def _is_forgotten(stored: Stored, result: Preflight) -> bool:
    """Whether Pulumi is sure to leave the object in the cluster.

    The guard's list is not enough, since `--target` can update a guard without its objects.
    """
    return stored.is_spared or (stored.is_retained and result.lifecycle.leaves_behind(stored.obj))


def _refusal(leaving: Leaving, decision: Decision, proposal: Proposal) -> Problem:
    """Words the refusal to remove an object, at its tenant's line if the files still have that."""
    obj = leaving.obj
    is_listed = obj.tenant in proposal.selection.rendering.spec.tenants
    whose = f" of the tenant {obj.tenant}" if obj.tenant else ""
    effect = "deploying that would delete it with" if leaving.stored else "nothing would look after"
    return Problem(
        f"{obj.key}{whose} has left this stack, and {effect} its data, "
        f"as {decision.reason}. {decision.remedy}",
        ("tenants", str(obj.tenant)) if is_listed else (),
    )


def _access_to_revoke(decisions: Mapping[Key, Decision], result: Preflight) -> Iterator[LiveObject]:
    """Yields the access that has left the files, and that Pulumi has lost or been told to keep."""
    for key, decision in decisions.items():
        live, stored = result.snapshot.get(key), result.stored.get(key)
        is_left = (
            not stored
            or stored.is_retained
            or stored.is_spared
            or result.lifecycle.leaves_behind(stored.obj)
        )
        is_revoked = decision.removal is Removal.DELETE and gives_access(key)
        if decision.is_released or key in result.lifted:
            continue
        if live and is_left and is_revoked and namespace_key(key.namespace) not in result.doomed:
            message = f"{key} gives access that the files no longer give, so this deploy deletes it"
            result.notices.append(Problem(message))
            yield live


def _marks_withdrawn(proposal: Proposal, result: Preflight) -> Iterator[Fault]:
    """Finds the data whose mark was taken back by a commit that was never deployed."""
    data = [key for key in result.doomed if result.stored[key].obj.mark == "delete"]
    withdrawn = proposal.withdrawn_marks(data) if data else {}
    for key, commit in sorted(withdrawn.items()):
        if namespace_key(key.namespace) not in withdrawn:
            message = (
                f"{key} has left the files and is marked `delete` in the cluster, but the commit "
                f"{commit} took that mark back and was never deployed. Put it back, commit and "
                "deploy the mark that you mean, and then remove it"
            )
            yield Fault([key], Problem(message), is_in_files=True)


def _shared_half_dropped(proposal: Proposal, left: Collection[KubeObject]) -> Iterator[Problem]:
    """Refuses to remove the admission policies that every cluster gets, unless they are marked."""
    policies = (obj for obj in left if obj.key.kind == "ValidatingAdmissionPolicy")
    core = (obj for obj in policies if not (obj.tenant or obj.operator or obj.addon))
    if not proposal.selection.shared and any(not obj.mark for obj in core):
        yield Problem(
            "this stack holds the shared half, on which every tenant's isolation rests, and its "
            "scope no longer does. Put `shared` back; to move it to another stack, first set "
            "`decommission: keep` on the cluster and deploy"
        )


def _shared_halves_still_used(
    proposal: Proposal, snapshot: Snapshot, left: Collection[KubeObject]
) -> Iterator[Fault]:
    """Finds each operator's shared half that must stay, as other stacks have its controllers."""
    staying = {obj.operator for obj in proposal.selection.objects if not obj.tenant}
    client = snapshot.client
    # A release copies the ClusterRoles that its controllers need, so those must still be there.
    unreleased = {live.key.name for live in snapshot if is_marked_for_release(live)}
    leaving = {live.operator for live in left if not (live.tenant or live.mark)}
    for operator in sorted(filter(None, leaving - staying)):
        bindings, selector = Snapshot(client), f"{OPERATOR}={operator}"
        bindings.read([client.find_resource(RBAC, "RoleBinding")], selector=selector)
        in_use = (b for b in bindings if b.mark != "keep" or b.key.namespace in unreleased)
        stacks = {live.stack for live in in_use if not live.is_editable}
        if others := sorted(filter(None, stacks - set(proposal.stacks))):
            problem = Problem(
                f"the shared half of {operator} would be removed, but "
                f"{some(others, _NAMES_SHOWN)} still has its controllers; "
                f"deploy that first, or set operators.{operator}.always: true"
            )
            half = [obj.key for obj in left if obj.operator == operator and not obj.tenant]
            # `tenantry up` deploys those stacks next, and then this one again.
            yield Fault(half, problem, is_in_files=not proposal.selection.is_with_others)
