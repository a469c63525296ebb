"""Finds the NetworkPolicies of a tenant's own that do less, or more, than they were written for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tenantry.checks.isolation import network
from tenantry.checks.isolation.network import ANY_PORT, Ports, Rules, Traffic
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.errors import Problem
from tenantry.objects.closed_pods import ClosedPods
from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.model import CLOSED, CONTROLLER, TENANT, Body, KubeObject
from tenantry.objects.network import ALLOW, NAMESPACE_NAME
from tenantry.objects.selectors import selects
from tenantry.text import some


class Overruled(NamedTuple):
    """A policy that leaves out some of its tenant's pods, which one of ours allows anyway."""

    message: str
    cause: Problem
    remedy: str
    is_meant_to_block: bool
    """False if the policy only repeats rules for DNS or for peers outside the tenant."""


def overruled(policy: KubeObject, traffic: Traffic, tenancy: Tenancy) -> Iterator[Overruled]:
    """Yields each direction in which a tenant's policy fails to block the tenant's other pods.

    Policies add up, so one that leaves a peer out blocks nothing while another allows that peer.
    """
    namespace = policy.key.namespace
    tenant, homes = tenancy.owner[namespace], _namespaces_of_tenant(namespace, tenancy)
    for direction in network.DIRECTIONS:
        if not network.governs(policy, direction):
            continue
        ours = traffic.built_in(namespace, direction)
        theirs = traffic.added(namespace, direction)
        pods = network.selected_pods(policy)
        left_out = (
            (home, cause)
            for home in homes
            if (cause := ours.allowing(pods, _all_pods_of(home, tenant), ANY_PORT))
            and not theirs.allowing(pods, _all_pods_of(home, tenant), ANY_PORT)
        )
        for home, cause in left_out:
            way = "in from" if direction == "ingress" else "out to"
            remedy = f"narrow network.{direction}.{cause.key.name.split('-', 2)[-1]}"
            if cause.key.name == ALLOW:
                remedy = (
                    f"set `network: {{internal: false}}` for {namespace}, and allow each "
                    "connection at both ends, by ingress and by egress"
                )
            yield Overruled(
                f"{policy.key} blocks no {direction} among {tenant}'s pods, since policies add up",
                Problem(f"{cause.key} lets traffic {way} every pod in {home}", cause.origin),
                f"{remedy}; or remove the policy",
                _is_meant_to_block(policy, direction, homes, tenant),
            )
            break


def one_sided(policy: KubeObject, traffic: Traffic, tenancy: Tenancy) -> Iterator[Problem]:
    """Finds a policy's rules for its tenant's pods that no policy answers at the other end."""
    namespace = policy.key.namespace
    tenant, homes = tenancy.owner[namespace], _namespaces_of_tenant(namespace, tenancy)
    for direction, opposite in zip(network.DIRECTIONS, reversed(network.DIRECTIONS), strict=True):
        for path, peer, _ in network.peers_in(policy, direction):
            ends = _matched(peer, namespace, homes, tenant)
            if ends and not any(
                _names(rules, end, namespace, tenant, traffic)
                for end in ends
                for rules in (traffic.built_in(end, opposite), traffic.added(end, opposite))
            ):
                message = (
                    f"{policy.key} allows no connection here, since network.internal is false and "
                    f"no policy in {ends[0]} allows the {opposite}; add one"
                )
                yield Problem(message, path)


def reopened(policy: KubeObject, closed: Mapping[str, ClosedPods]) -> Iterator[Problem]:
    """Finds a policy that lets other pods in to an operator's closed ones, given by namespace."""
    here, pods = closed.get(policy.key.namespace, ClosedPods()), network.selected_pods(policy)
    names = [
        obj.key.name
        for obj in here.workloads
        if selects(pods, dig(pod_template(obj.key, obj.body), "metadata", "labels"))
    ]
    shut = [Ports("TCP", port, port) for port in here.ports]
    for path, peer, ports in network.peers_in(policy, "ingress") if names else ():
        is_operators = dig(peer, "podSelector", "matchLabels", CONTROLLER)
        if not is_operators and network.common_ports(ports, shut):
            yield Problem(
                f"{policy.key} opens {some(names)}, which tenantry closes to other pods; "
                f"add `matchExpressions: [{{key: {CLOSED}, operator: DoesNotExist}}]` to its "
                "podSelector",
                path,
            )
            return


def _is_meant_to_block(
    policy: KubeObject, direction: str, homes: Sequence[str], tenant: str
) -> bool:
    """Says whether a policy picks among its tenant's pods, or denies a direction outright."""
    if peers := [peer for _, peer, _ in network.peers_in(policy, direction)]:
        return any(_matched(peer, policy.key.namespace, homes, tenant) for peer in peers)
    # Kubernetes takes a policy that has only `egress` to deny ingress too, which few authors know.
    spec = policy.body.get("spec") or {}
    return bool(spec.get("policyTypes") or "ingress" in spec or not spec.get("egress"))


def _names(rules: Rules, own: str, other: str, tenant: str, traffic: Traffic) -> bool:
    """Says whether a rule of the namespace `own` may match pods of the namespace `other`."""
    return any(
        not peer or "ipBlock" in peer or _matched(peer, own, [other], tenant)
        for peer in rules.peers
        if "ipBlock" not in peer or traffic.pod_addresses.may_be_in(*network.ip_block(peer))
    )


def _matched(peer: Body, own: str, homes: Sequence[str], tenant: str) -> list[str]:
    """Returns those of a tenant's namespaces that a peer's selectors match."""
    if not peer or dig(peer, "ipBlock"):
        return []
    selector = network.namespaces_of(peer, own)
    return [home for home in homes if selects(selector, {TENANT: tenant, NAMESPACE_NAME: home})]


def _namespaces_of_tenant(namespace: str, tenancy: Tenancy) -> list[str]:
    tenant = tenancy.owner[namespace]
    return tenancy.spec.tenants[tenant].namespace_names(tenant)


def _all_pods_of(namespace: str, tenant: str) -> Body:
    return {"namespaceSelector": {"matchLabels": {TENANT: tenant, NAMESPACE_NAME: namespace}}}
