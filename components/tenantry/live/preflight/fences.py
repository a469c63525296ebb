"""Finds the fences that a deploy raises or lifts around running workloads, and its releases."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from tenantry.checks.isolation.network import DIRECTIONS, peers_in
from tenantry.errors import Problem, SpecPath
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.objects.audit import is_audited, is_restriction
from tenantry.objects.cilium import is_twin
from tenantry.objects.closed_pods import is_own_pods_policy
from tenantry.objects.kinds import RBAC
from tenantry.objects.lenient import text, text_map
from tenantry.objects.live import LiveObject
from tenantry.objects.model import TENANT, Key, KubeObject, namespace_key
from tenantry.objects.namespace import FOUNDATION
from tenantry.plan.fences import default_deny_key, is_policy
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.release import is_deleted_by_release, is_released_with
from tenantry.text import some

_NEED_A_VALUE = {"cpu", "memory"}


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
    result.notices += _cut_off_by_release(proposal, result)


def _released_members(result: Preflight) -> Iterator[LiveObject]:
    """Yields the bindings of the released namespaces' members, since access is revoked first."""
    for key, obj in result.leaving.items() if result.released else ():
        live, home = result.snapshot.get(key), result.snapshot.get(namespace_key(key.namespace))
        if live and home and key.namespace in result.released and key.group == RBAC:
            is_ours = live.stack in result.stacks and is_released_with(live, home)
            if is_ours and is_deleted_by_release(obj):
                yield live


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
    left = _restrictions_left(result, lifted | result.released)
    for name in sorted(lifted | result.released):
        if name in lifted:
            what = "goes under audit, so this deploy deletes its quota, LimitRange and policies"
        else:
            what = (
                "has left the files, so this deploy releases it: its members, quota, LimitRange "
                "and policies go, and its workloads stay"
            )
        yield Problem(f"{namespace_key(name)} {what}", origins.get(name, ()))
        if quotas := _needing_defaults(left[name], result.snapshot.client):
            yield Problem(
                f"without tenantry's LimitRange, {some(quotas)} refuses each new pod that does not "
                "give its own CPU and memory; add a LimitRange with defaults first",
                origins.get(name, ()),
            )
        if policies := [str(live.key) for live in left[name] if is_policy(live.key)]:
            yield Problem(
                f"without tenantry's policies, the pods that {some(policies)} selects get only "
                "what is allowed there, which may leave out DNS and the tenant's other pods",
                origins.get(name, ()),
            )


def _restrictions_left(
    result: Preflight, namespaces: Collection[str]
) -> dict[str, list[LiveObject]]:
    """Returns the policies, quotas and LimitRanges that stay in these namespaces."""
    left: dict[str, list[LiveObject]] = defaultdict(list)
    for live in result.snapshot if namespaces else ():
        key = live.key
        if is_restriction(key) and key.namespace in namespaces and not is_own_pods_policy(live):
            is_ours = key.namespace in result.released and key in result.leaving and live.tenant
            if not (key in result.lifted or (is_ours and is_deleted_by_release(live))):
                left[key.namespace].append(live)
    return left


def _needing_defaults(left: Collection[LiveObject], client: Client) -> list[str]:
    """Names a namespace's quotas that count CPU or memory, if no LimitRange stays beside them."""
    if any(live.key.kind == "LimitRange" for live in left):
        return []
    quotas = Snapshot(client)
    quotas.read_each(live for live in left if live.key.kind == "ResourceQuota")
    return [
        str(quota.key)
        for quota in quotas
        if any(e.rpartition(".")[2] in _NEED_A_VALUE for e in text_map(quota.body, "spec", "hard"))
    ]


def _cut_off_by_release(proposal: Proposal, result: Preflight) -> Iterator[Problem]:
    """Names the namespaces whose policies know a released one only by its tenant's label."""
    allowing: dict[str, set[str]] = defaultdict(set)
    for obj in proposal.selection.objects if result.released else ():
        for direction in DIRECTIONS if is_policy(obj.key) else ():
            for _, peer, _ in peers_in(obj, direction):
                tenant = text(peer, "namespaceSelector", "matchLabels", TENANT)
                allowing[tenant].add(obj.key.namespace)
    for name in sorted(result.released):
        live = result.snapshot.get(namespace_key(name))
        if live and live.tenant and (others := sorted(allowing[live.tenant])):
            yield Problem(
                f"{live.key} leaves the tenant {live.tenant}, so its connections to and from "
                f"{some(others)} are cut. For those in use, first add entries with `namespace: "
                f"{name}` to `network` there"
            )
