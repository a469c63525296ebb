"""Keeps a deploy from taking over an object, unless it is ours, was kept, or has `adopt`."""

from collections.abc import Sequence

from tenantry.errors import Problem
from tenantry.live.preflight.handover import Handover
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.lookups import built_once
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import gives_access, is_made_by_kubernetes
from tenantry.objects.live import LiveObject
from tenantry.objects.model import MANAGED_BY, MANAGER, Key, KubeObject, namespace_key
from tenantry.plan.lifecycle import is_namespace
from tenantry.spec.cluster import ClusterSpec


def check(proposal: Proposal, result: Preflight) -> None:
    """Finds each object that exists, and that this stack may not take over.

    In a tenant's namespace the tenant may have made it, so it is a fault. Any other is a refusal.
    """
    # Report a refused namespace without its contents, and another stack's shared half only once.
    told: set[object] = set()
    handover = Handover(proposal, result)
    handover.check()
    for obj in proposal.selection.objects:
        live = result.snapshot.get(obj.key)
        if live is None or obj.home in told:
            continue
        is_foreign = bool(live.stack) and live.stack not in proposal.stacks
        is_going = live.terminating and _must_be_gone_first(live, result)
        if is_going:
            message: str | None = f"{live.awaited_deletion}; deploy again once it is gone"
        elif is_foreign and handover.takes(obj, live):
            message = _why_not_ours(obj, live, proposal.selection.rendering)
            if not message and result.stored_as(obj.key):
                # It comes back, and the state still has it as it was before it left.
                result.reapplied.add(obj.key)
        elif is_foreign:
            message = handover.why_not_yet(obj) or _why_not_from_other_stack(obj, live, proposal)
        else:
            message = _why_not_ours(obj, live, proposal.selection.rendering)
        if not message:
            continue
        if obj.tenant and not is_going and is_still_ours(live, proposal, result):
            result.reapplied.add(obj.key)
        elif is_going and is_namespace(obj.key) and live.tenant and proposal.whole_stack:
            # A finalizer of the tenant that left may keep it for ever.
            told.add(obj.home or obj.key)
            inside = _by_namespace(proposal.selection.objects)[obj.key.name]
            problem = Problem(f"{obj.key} {message}", obj.origin)
            result.faults.append(Fault([obj.key, *inside], problem))
        elif result.is_in_tenants_reach(obj.key):
            result.add_fault(obj, message)
        else:
            whole = obj.home if is_namespace(obj.key) else None
            group = whole or (("stack", live.stack) if is_foreign else obj.key)
            if group not in told:
                told.add(group)
                result.refusals.append(Problem(f"{obj.key} {message}", obj.origin))


@built_once
def _by_namespace(objects: Sequence[KubeObject]) -> dict[str, list[Key]]:
    """Returns the keys of the objects that are in each namespace, or that were made for it."""
    found: dict[str, list[Key]] = {}
    for obj in objects:
        for name in {obj.home, obj.key.namespace}:
            found.setdefault(name, []).append(obj.key)
    return found


def is_still_ours(live: LiveObject, proposal: Proposal, result: Preflight) -> bool:
    """Whether an object is the one in our state, whatever a tenant has made its labels say.

    It must be in a tenant's namespace that this stack has, whose own stamp no tenant can change.
    One that was deleted and made again counts too, unless it holds data or another stack made it.
    """
    stored, namespace = result.stored.get(live.key), namespace_key(live.key.namespace)
    home = result.snapshot.get(namespace)
    if not (stored and home and home.tenant and home.stack in proposal.stacks):
        return False
    is_same = live.uid == stored.obj.uid
    if result.lifecycle.holds_data(live.key):
        # A refresh copies a newcomer's UID into the state, so that alone proves nothing.
        was_ours = live.was_applied or stored.obj.stack in proposal.stacks
        return is_same and was_ours and not stored.obj.addon
    return is_same or gives_access(live.key) or live.stack in (None, *proposal.stacks)


def _must_be_gone_first(live: LiveObject, result: Preflight) -> bool:
    """Whether an object that is being deleted is left alone. Access can still be narrowed."""
    matters = result.lifecycle.holds_data(live.key) or result.is_in_tenants_reach(live.key)
    return matters and not gives_access(live.key)


def _why_not_from_other_stack(obj: KubeObject, live: LiveObject, proposal: Proposal) -> str | None:
    """Says why an object cannot be taken from the stack that has it, or None if it can."""
    if live.mark != "keep":
        return (
            f"belongs to the stack {live.stack}. To move a tenant within a project, change its "
            "`stack`. Otherwise mark it `decommission: keep`, deploy that stack, take it out of "
            "that stack's scope and deploy again; with `decommission: release`, adopt it "
            "afterwards. If that stack was "
            f"renamed or is gone, run `pulumi config set tenantry:takeOverFrom {live.stack}`"
        )
    if _stays_kept(obj, proposal):
        # Otherwise both stacks would see it as given up, and each would take it from the other.
        return f"was kept by the stack {live.stack}; remove `decommission: keep` to take it"
    return _why_not_ours(obj, live, proposal.selection.rendering)


def _stays_kept(obj: KubeObject, proposal: Proposal) -> bool:
    """Whether the files say `keep` for the object's namespace or, with no tenant, the cluster.

    Its own mark does not count, since an object may be kept for its own sake.
    """
    spec = proposal.selection.rendering.spec
    if not obj.tenant:
        return spec.decommission == "keep"
    if namespace_key(obj.home) in proposal.selection.keys:
        return spec.tenants[obj.tenant].settings_of(obj.home).decommission == "keep"
    return obj.mark == "keep"


def _why_not_ours(obj: KubeObject, live: LiveObject, rendering: Rendering) -> str | None:
    """Says why a live object that no other stack holds cannot be taken, or None if it can."""
    spec, holds_data = rendering.spec, rendering.catalog.holds_data
    if is_made_by_kubernetes(obj.key):
        return None
    if not live.stack and live.labels.get(MANAGED_BY) != MANAGER:
        adopted, where = _adoption(obj, spec)
        remedy = f"set `adopt: true` on {where} to take it over" if where else "delete it first"
        return None if adopted else f"already exists and is not tenantry's; {remedy}"
    if (
        live.tenant
        and not obj.tenant
        and obj.key.kind == "Namespace"
        and live.mark in (None, "release")
    ):
        return (
            f"belongs to the tenant {live.tenant}, and would lose its policies. Put the tenant "
            "back, set `decommission: keep` on the namespace, deploy, and then remove it. With "
            "`decommission: release`, remove it before the add-on comes, and then adopt it"
        )
    if live.tenant != obj.tenant and holds_data(obj.key):
        adopted, where = _adoption(obj, spec)
        owner = f"the tenant {live.tenant}" if live.tenant else "the platform"
        remedy = f"set `adopt: true` on {where} to move it there with its data"
        return None if adopted else f"belongs to {owner}; {remedy}"
    return None


def _adoption(obj: KubeObject, spec: ClusterSpec) -> tuple[bool, str]:
    """Whether the object may be adopted, and the setting on which `adopt` goes."""
    if obj.tenant:
        return spec.tenants[obj.tenant].settings_of(obj.home).adopt, f"the tenant {obj.tenant}"
    if obj.addon:
        return spec.addons[obj.addon].adopt, f"addons.{obj.addon}"
    if obj.operator:
        settings = spec.operators.get(obj.operator)
        return bool(settings and settings.adopt), f"the cluster's operators.{obj.operator}"
    return False, ""
