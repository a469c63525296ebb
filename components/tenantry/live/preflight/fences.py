"""Finds the fences that a deploy raises or lifts around running workloads, and its releases."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from tenantry.errors import Problem, SpecPath
from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.objects.audit import is_audited
from tenantry.objects.cilium import is_twin
from tenantry.objects.closed_pods import is_own_pods_policy
from tenantry.objects.kinds import RBAC
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.objects.namespace import FOUNDATION, TITLES
from tenantry.plan.fences import default_deny_key, is_policy
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.release import is_deleted_by_release
from tenantry.text import some


def settle(proposal: Proposal, result: Preflight) -> None:
    """Takes these steps out of Pulumi's order, once it is known what is held back."""
    namespaces = [obj for obj in proposal.selection.objects if is_namespace(obj.key)]
    result.audited = {obj.key.name for obj in namespaces if is_audited(obj)}
    for key in result.held & result.lifted.keys():
        del result.lifted[key]
    for key in result.lifted:
        result.deleted_first.pop(key, None)
    result.deleted_first |= {live.key: live for live in _released_members(result)}
    _order_new_fences(proposal, result)
    result.notices += _notices(result, {obj.key.name: obj.origin for obj in namespaces})


def _released_members(result: Preflight) -> Iterator[LiveObject]:
    """Yields the bindings of the released namespaces' members, since access is revoked first."""
    for name in result.released:
        keys = (Key(RBAC, "RoleBinding", name, binding) for binding in TITLES)
        yield from filter(None, (result.snapshot.get(k) for k in keys if k in result.leaving))


def _order_new_fences(proposal: Proposal, result: Preflight) -> None:
    """Orders the fence of each namespace that exists, so that no part is in force too early.

    One that was under audit has its tenant's label already, so its policies can come as one.
    """
    policies: dict[str, list[KubeObject]] = defaultdict(list)
    for obj in proposal.selection.objects:
        if (obj.tenant and is_policy(obj.key)) or is_twin(obj):
            policies[obj.key.namespace].append(obj)
    for name, coming in policies.items():
        deny, live = default_deny_key(name), result.snapshot.get(namespace_key(name))
        keys = [obj.key for obj in coming]
        if not (live and deny in keys and deny in result.edited and result.held.isdisjoint(keys)):
            continue
        quota, limits = (
            Key("", kind, name, FOUNDATION) for kind in ("ResourceQuota", "LimitRange")
        )
        if not result.stored_as(deny):
            result.waits_for.setdefault(deny, []).extend(
                k for k in keys if is_policy(k) and k != deny
            )
            result.waits_for.setdefault(quota, []).append(limits)
        if is_audited(live) and not result.snapshot.get(deny):
            result.raised[name] = coming


def _notices(result: Preflight, origins: Mapping[str, SpecPath]) -> Iterator[Problem]:
    """Says which namespaces lose their fence, and which other policies then decide alone."""
    lifted = {key.namespace for key in result.lifted if key == default_deny_key(key.namespace)}
    left = _policies_left(result, lifted | result.released)
    for name in sorted(lifted | result.released):
        if name in lifted:
            what = "goes under audit, so this deploy deletes its quota, LimitRange and policies"
        else:
            what = (
                "has left the files, so this deploy releases it: its members, quota, LimitRange "
                "and policies go, and its workloads stay"
            )
        yield Problem(f"{namespace_key(name)} {what}", origins.get(name, ()))
        if left[name]:
            yield Problem(
                f"without tenantry's policies, the pods that {some(left[name])} selects get only "
                "what is allowed there, which may leave out DNS and the tenant's other pods",
                origins.get(name, ()),
            )


def _policies_left(result: Preflight, namespaces: Collection[str]) -> dict[str, list[str]]:
    """Names the NetworkPolicies that stay in these namespaces."""
    left: dict[str, list[str]] = defaultdict(list)
    for live in result.snapshot if namespaces else ():
        key = live.key
        if is_policy(key) and key.namespace in namespaces and not is_own_pods_policy(live):
            is_ours = key.namespace in result.released and key in result.leaving and live.tenant
            if not (key in result.lifted or (is_ours and is_deleted_by_release(live))):
                left[key.namespace].append(str(key))
    return left
