"""Finds room for new objects: in their namespace's quota, and among ports that others hold."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from fractions import Fraction

from tenantry.kube.snapshot import Snapshot
from tenantry.live.preflight.model import Preflight, Proposal, addresses
from tenantry.lookups import built_once
from tenantry.objects.kinds import dig
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.namespace import FOUNDATION
from tenantry.objects.quotas import object_usage
from tenantry.spec.quantity import amount
from tenantry.spec.unknown import has_stand_in, is_stand_in

_SERVICE = ("", "Service")


def check(proposal: Proposal, result: Preflight) -> None:
    """Has what leaves make way first, and records a fault for each object that still has no room.

    Pulumi creates before it deletes, so a renamed object would meet its old self.
    """
    keys = result.edited - result.at_fault
    # What a preview does not know yet is measured by `up`.
    edited = [o for o in proposal.selection.objects if o.key in keys and not has_stand_in(o.body)]
    for obj in edited:
        for key in _holders(obj, result):
            if _gives_way(key, obj, result):
                result.unvalidated.add(obj.key)
            else:
                result.add_fault(obj, f"needs a port or an address of {key}; delete that first")
    _check_quotas(proposal, [obj for obj in edited if result.is_in_tenants_reach(obj.key)], result)


def make_way(obj: KubeObject, reason: str, result: Preflight) -> bool:
    """Whether what the cluster says is in an object's way is ours, and leaves or changes first."""
    if obj.key[:2] == _SERVICE:
        others = _holders(obj, result)
    else:
        words = set(re.findall(r"[-.a-z0-9]+", reason))
        named = _by_name(result.stored)
        others = [key for word in sorted(words) for key in named.get((*obj.key[:2], word), ())]
        others = [key for key in others if key != obj.key]
    return bool(others) and all(_gives_way(key, obj, result) for key in others)


@built_once
def _by_name(keys: Iterable[Key]) -> dict[tuple[str, str, str], list[Key]]:
    """Returns keys by their group, kind and name."""
    found: dict[tuple[str, str, str], list[Key]] = {}
    for key in keys:
        found.setdefault((key.group, key.kind, key.name), []).append(key)
    return found


def _holders(obj: KubeObject, result: Preflight) -> list[Key]:
    """Our other Services that have one of the ports or addresses which an object asks for."""
    holders = (result.address_holders.get(address) for address in addresses(obj))
    return sorted({key for key in holders if key and key != obj.key})


def _gives_way(key: Key, to: KubeObject, result: Preflight) -> bool:
    """Has one of our objects deleted or changed before another is written, if it can be."""
    live = result.snapshot.get(key)
    if live is None or (key in result.deleted_first and key in result.replaced):
        return True
    # Nothing starts before it is gone, so no tenant may be able to keep it.
    can_go = not (live.finalizers and result.is_in_tenants_reach(key))
    can_go = can_go and not result.dependents.seen_with(live)
    if key in result.edited and not _waits_for(key, to.key, result):
        result.waits_for.setdefault(to.key, []).append(key)
    elif can_go and key in result.doomed:
        result.waits_for.setdefault(to.key, []).append(key)
        result.deleted_first[key] = live
    elif can_go and key in result.edited:
        # They swap, so one of them must let go first.
        result.replaced[key], result.deleted_first[key] = "a port that it swaps", live
    else:
        return False
    return True


def _waits_for(key: Key, other: Key, result: Preflight) -> bool:
    """Whether one object must wait for another to give way, directly or not."""
    return any(k == other or _waits_for(k, other, result) for k in result.waits_for.get(key, ()))


def _check_quotas(proposal: Proposal, edited: list[KubeObject], result: Preflight) -> None:
    """Counts the edited objects against each namespace's quota, as the deploy will have set it."""
    growing = defaultdict(list)
    for obj in edited:
        growing[obj.key.namespace].append(obj)
    keys = {Key("", "ResourceQuota", namespace, FOUNDATION) for namespace in growing}
    declared = [obj for obj in proposal.selection.rendering.objects if obj.key in keys]
    quotas = Snapshot(result.snapshot.client)
    quotas.read_each(obj for obj in declared if _may_grow(growing[obj.key.namespace], result))
    leaving: dict[tuple[str, ...], deque[Key]] = defaultdict(deque)
    for key in sorted(result.doomed):
        if not result.lifecycle.holds_data(key):
            leaving[key[:3]].append(key)
    for quota in declared:
        if live := quotas.get(quota.key):
            hard = dig((quota if quota.key in result.edited else live).body, "spec", "hard") or {}
            used = dig(live.body, "status", "used") or {}
            known = [name for name in hard.keys() & used if not is_stand_in(hard[name])]
            room = {name: amount(hard[name]) - amount(used[name]) for name in known}
            _fit(growing[quota.key.namespace], room, leaving, result)


def _may_grow(objects: list[KubeObject], result: Preflight) -> bool:
    """Whether any of the objects is new, or of a kind whose change can take more of a quota."""
    resizable = ("Service", "PersistentVolumeClaim")
    return any(obj.key.kind in resizable or not result.snapshot.get(obj.key) for obj in objects)


def _fit(
    objects: list[KubeObject],
    room: dict[str, Fraction],
    leaving: Mapping[tuple[str, ...], deque[Key]],
    result: Preflight,
) -> None:
    """Takes each object's share of what is left of one quota."""
    namespace = objects[0].key.namespace
    for obj in objects:
        stored = result.stored_as(obj.key) if result.snapshot.get(obj.key) else None
        if stored is None and result.snapshot.get(obj.key):
            continue  # It is adopted, and so is counted already.
        had = _usage(stored.obj, result) if stored else {}
        usage = {name: use - had.get(name, 0) for name, use in _usage(obj, result).items()}
        short = [name for name, use in usage.items() if use > 0 and use > room.get(name, use)]
        while short and leaving[obj.key[:3]]:
            if _gives_way(key := leaving[obj.key[:3]].popleft(), obj, result):
                for name, use in _usage(result.leaving[key], result).items():
                    room |= {name: room[name] + use} if name in room else {}
                short = [name for name in short if usage[name] > room[name]]
        if short:
            message = (
                f"does not fit: the quota of {namespace} has no room left for {short[0]}. Raise "
                "it, or delete something there"
            )
            result.add_fault(obj, message)
        else:
            room |= {name: room[name] - use for name, use in usage.items() if name in room}


def _usage(obj: KubeObject, result: Preflight) -> dict[str, Fraction]:
    """What an object itself takes of a quota, by the names of the quota's entries."""
    resource = result.snapshot.client.resource_of(obj)
    return object_usage(obj, resource.plural) if resource else {}
