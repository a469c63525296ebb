"""Finds the NetworkPolicies of a tenant's own that do less, or more, than they were written for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from tenantry.checks.isolation import network
from tenantry.checks.isolation.network import ANY_PORT, Ports, Traffic
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.errors import Problem
from tenantry.objects.closed_pods import ClosedPods
from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.model import CLOSED, CONTROLLER, TENANT, Body, KubeObject
from tenantry.objects.network import ALLOW, NAMESPACE_NAME
from tenantry.objects.selectors import Selector, selects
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
    tenant = tenancy.owner[namespace]
    for direction in network.DIRECTIONS:
        if not network.governs(policy, direction):
            continue
        ours = traffic.built_in(namespace, direction)
        theirs = traffic.added(namespace, direction)
        pods = network.selected_pods(policy)
        homes = _told_apart(ours.named_namespaces | theirs.named_namespaces, tenant, tenancy)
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
                _is_meant_to_block(policy, direction, tenancy),
            )
            break


class OtherEnds:
    """Finds the rules for a tenant's own pods that no policy answers at the other end."""

    def __init__(self, traffic: Traffic, tenancy: Tenancy) -> None:
        self._traffic, self._tenancy = traffic, tenancy
        self._answered = cache(self._whom_they_answer)

    def one_sided(self, policy: KubeObject) -> Iterator[Problem]:
        """Yields a warning for each such rule of a policy."""
        namespace = policy.key.namespace
        tenant = self._tenancy.owner[namespace]
        labels = _labels_of(namespace, tenant)
        for direction, opposite in zip(network.DIRECTIONS, network.DIRECTIONS[::-1], strict=True):
            for path, peer, _ in network.peers_in(policy, direction):
                if not (first := _first_matched(peer, namespace, self._tenancy)):
                    continue
                answered = self._answered(tenant, network.namespaces_of(peer, namespace), opposite)
                selectors = chain(answered.get(namespace, ()), answered.get(None, ()))
                if not any(selects(selector, labels) for selector in selectors):
                    message = (
                        f"{policy.key} allows no connection here, since network.internal is false "
                        f"and no policy in {first} allows the {opposite}; add one"
                    )
                    yield Problem(message, path)

    def _whom_they_answer(
        self, tenant: str, ends: Selector, direction: str
    ) -> dict[str | None, set[Selector]]:
        """Returns whom the rules select, in those of a tenant's namespaces that `ends` matches.

        Each selector is under the names that it is limited to, or else under None.
        """
        found: dict[str | None, set[Selector]] = defaultdict(set)
        may_be_pods = self._traffic.pod_addresses.may_be_in
        for end in _only_names(ends) or self._tenancy.spec.tenants[tenant].namespace_names(tenant):
            if self._tenancy.owner.get(end) == tenant and selects(ends, _labels_of(end, tenant)):
                for rules in (self._traffic.built_in, self._traffic.added):
                    for peer in rules(end, direction).peers:
                        if "ipBlock" not in peer or may_be_pods(*network.ip_block(peer)):
                            selector = network.namespaces_of(peer, end)
                            for name in _only_names(selector) or (None,):
                                found[name].add(selector)
        return found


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


def _is_meant_to_block(policy: KubeObject, direction: str, tenancy: Tenancy) -> bool:
    """Says whether a policy picks among its tenant's pods, or denies a direction outright."""
    if peers := [peer for _, peer, _ in network.peers_in(policy, direction)]:
        return any(_first_matched(peer, policy.key.namespace, tenancy) for peer in peers)
    # Kubernetes takes a policy that has only `egress` to deny ingress too, which few authors know.
    spec = policy.body.get("spec") or {}
    return bool(spec.get("policyTypes") or "ingress" in spec or not spec.get("egress"))


def _only_names(namespaces: Selector) -> Sequence[str]:
    """Returns the names that a selector of namespaces is limited to, or none if it is not."""
    limits = (each.values for each in namespaces if each[:2] == (NAMESPACE_NAME, "In"))
    return next(limits, ())


def _first_matched(peer: Body, own: str, tenancy: Tenancy) -> str | None:
    """Returns the first namespace that a peer matches, of the tenant that has the one `own`."""
    if not peer or dig(peer, "ipBlock"):
        return None
    tenant, selector = tenancy.owner[own], network.namespaces_of(peer, own)
    homes = _told_apart(set(network.names_in(selector)), tenant, tenancy)
    return next((home for home in homes if selects(selector, _labels_of(home, tenant))), None)


def _told_apart(named: Set[str], tenant: str, tenancy: Tenancy) -> list[str]:
    """Returns, in order, a tenant's namespaces that are named, and the first of the others.

    To selectors that have only these names, that one stands for all the rest.
    """
    others = (n for n in tenancy.spec.tenants[tenant].namespaces or [tenant] if n not in named)
    homes = [*islice(others, 1), *(name for name in named if tenancy.owner.get(name) == tenant)]
    return sorted(homes, key=tenancy.positions.__getitem__)


def _labels_of(namespace: str, tenant: str) -> dict[str, str]:
    return {TENANT: tenant, NAMESPACE_NAME: namespace}


def _all_pods_of(namespace: str, tenant: str) -> Body:
    return {"namespaceSelector": {"matchLabels": _labels_of(namespace, tenant)}}
