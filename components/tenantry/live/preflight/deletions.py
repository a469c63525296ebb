"""Finds the deletions that cannot be left to Pulumi, which makes them last and waits for each."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from tenantry.errors import Problem
from tenantry.kube.snapshot import Snapshot
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.live.preflight.removal import still_going
from tenantry.lookups import built_once
from tenantry.objects.kinds import dig, gives_access, is_custom, is_webhook, is_workload
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.plan.holds import lets_people_in
from tenantry.plan.lifecycle import is_fence
from tenantry.plan.ownership import AUTOSCALER
from tenantry.spec.openapi import canonical_json
from tenantry.text import some

_CLAIM = ("", "PersistentVolumeClaim")
_NO_GRANT = ("metadata", "status", "apiGroup", "policyTypes")
_IN_USE = "kubernetes.io/pvc-protection"


def check(proposal: Proposal, result: Preflight) -> None:
    """Sorts out what tenantry deletes first or last, and the claims that could not go."""
    successors: dict[tuple[str, str], list[KubeObject]] = {}
    for obj in proposal.selection.objects if result.doomed else ():
        if not result.snapshot.get(obj.key):
            successors.setdefault((obj.key.kind, obj.key.namespace), []).append(obj)
    workloads = (result.leaving[key] for key in result.doomed if is_workload(key))
    homes = {obj.key.namespace if obj.tenant else "" for obj in workloads}
    data = (result.leaving[key] for key in result.doomed if result.lifecycle.holds_data(key))
    copies_with_data = {(obj.home, obj.operator) for obj in data if obj.operator}
    users_in = cache(partial(_users_of_claims, result, cache(partial(_changing, result))))
    for key in sorted(result.doomed - result.being_finalized):
        obj, live = result.leaving[key], result.snapshot.get(key)
        if live is None:
            continue
        if _goes_first(obj, live, successors.get((key.kind, key.namespace), [])):
            result.deleted_first[key] = live
        elif live.terminating and is_custom(key) and not gives_access(key):
            result.faults.append(still_going(live))
        elif namespace_key(key.namespace) in result.doomed and not is_custom(key):
            continue  # It goes with its namespace, for which Pulumi does not wait.
        elif key[:2] == _CLAIM and result.is_in_tenants_reach(key):
            if obstacle := _obstacle(live, users_in):
                problem = Problem(f"{key} has left the files, but cannot go: {obstacle}")
                result.faults.append(Fault([key], problem))
        elif live.finalizers and result.is_in_tenants_reach(key):
            # A controller that leaves too must first be given the time that Pulumi gives it.
            loses_controller = is_custom(key) and homes & {key.namespace, ""}
            # Data may need its operator's other objects as it goes, and only Pulumi has the order.
            serves_data = (obj.home, obj.operator) in copies_with_data and not obj.editable
            if not (loses_controller or serves_data or result.lifecycle.holds_data(key)):
                result.deleted_last[key] = live


def _goes_first(obj: LiveObject, live: LiveObject, successors: list[KubeObject]) -> bool:
    """Whether an object is revoked access, or could undo or refuse the deploy's other steps.

    `successors` are the new objects of its kind and namespace. One that is only renamed stays
    until its successor exists.
    """
    key = obj.key
    if is_webhook(key) or key.kind == "APIService":
        return not any(each.addon == obj.addon for each in successors)
    if key[:2] == AUTOSCALER:
        return not (successors or live.finalizers)
    is_tenants = bool(obj.tenant) and not obj.operator and not is_fence(key)
    if not (gives_access(key) and (is_tenants or lets_people_in(obj))):
        return False
    is_renamed = canonical_json(_grants(obj.body)) in _all_grants(successors)
    return bool(live.finalizers) or not is_renamed


def _grants(data: Any) -> Any:
    """What a role, a binding or a policy grants, without its name and the server's defaults."""
    if isinstance(data, dict):
        parts = ((k, v) for k, v in data.items() if k not in _NO_GRANT and v not in ([], "TCP"))
        return {key: _grants(value) for key, value in parts}
    return [*map(_grants, data)] if isinstance(data, list) else data


@built_once
def _all_grants(objects: list[KubeObject]) -> set[str]:
    return {canonical_json(_grants(each.body)) for each in objects}


def _obstacle(claim: LiveObject, users_in: Callable[[str], Mapping[str, set[Key]]]) -> str:
    """Says what the deletion of a tenant's claim would wait for without end, or gives ""."""
    if names := [name for name in claim.finalizers if name != _IN_USE]:
        return f"it has the finalizer {some(names)}. Remove that, or delete the claim with kubectl"
    users = users_in(claim.key.namespace).get(claim.key.name)
    return f"it is used by {some(sorted(map(str, users)))}. Delete that first" if users else ""


def _changing(result: Preflight) -> set[str]:
    """Returns the UIDs of the objects that the deploy deletes or edits."""
    changing = (result.snapshot.get(key) for key in result.doomed | result.edited)
    return {live.uid for live in changing if live}


def _users_of_claims(
    result: Preflight, changing: Callable[[], set[str]], namespace: str
) -> dict[str, set[Key]]:
    """Returns, by the name of a claim, the running pods that use it and that the deploy leaves."""
    pods = Snapshot(result.snapshot.client)
    kind = pods.client.find_resource("", "Pod")
    pods.read([kind], namespace=namespace, whole=True, optional=True)
    users: dict[str, set[Key]] = {}
    for pod in pods:
        is_placed = dig(pod.body, "spec", "nodeName")
        volumes = (dig(pod.body, "spec", "volumes") or ()) if is_placed else ()
        names = {dig(volume, "persistentVolumeClaim", "claimName") for volume in volumes}
        going = [n for n in names if n and Key(*_CLAIM, namespace, n) in result.doomed]
        if going and changing().isdisjoint({pod.uid, *result.dependents.owners_above(pod)}):
            for name in going:
                users.setdefault(name, set()).add(pod.key)
    return users
