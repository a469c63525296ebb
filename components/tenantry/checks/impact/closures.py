"""Finds the traffic that is open now and would close, though no object shows that it is in use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from tenantry.checks.impact.model import Break, Inventory, Transition
from tenantry.checks.impact.network import entry
from tenantry.checks.impact.workloads import Workload
from tenantry.checks.isolation.network import (
    ANY_PORT,
    DIRECTIONS,
    Ports,
    includes_peer,
    includes_ports,
    ip_block,
    means_internet,
)
from tenantry.checks.isolation.packets import PeerRule, Pod, PodTraffic
from tenantry.objects.kinds import RBAC, dig
from tenantry.objects.lenient import maps, text
from tenantry.objects.model import TENANT, Body, Key, namespace_key
from tenantry.spec.internet import is_internet
from tenantry.spec.network import ApiServer
from tenantry.text import some

BINDINGS = ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))

_EXAMPLES = {
    "ingress": "{namespace: NAME, ports: [8080], reason: WHY}",
    "egress": "{cidrs: [10.1.2.0/24], ports: [5432]}",
}


class Closures:
    """Compares what each workload's pods may do under the policies of now and of then.

    :param api_servers: Where pods reach the API server, as far as that is known.
    """

    def __init__(
        self,
        transition: Transition,
        before: PodTraffic,
        after: PodTraffic,
        api_servers: Sequence[ApiServer],
    ) -> None:
        self._transition, self._before, self._after = transition, before, after
        self._api_servers = api_servers
        self._bound_accounts = _bound_accounts(transition.after)

    def breaks(self, namespace: str, workloads: Sequence[Workload]) -> Iterator[Break]:
        """Yields what closes in one namespace. None of it is certain to matter."""
        pods = {
            (each.key, *pod.labels.items()): (each, Pod(namespace, pod.labels))
            for each in workloads
            for pod in each.networked_pods
        }.values()
        for direction in DIRECTIONS:
            yield from self._closing(namespace, direction, pods)
        settings = self._transition.settings(namespace)
        offline = [w.key for w, pod in pods if self._loses(pod, self._reaches_the_internet)]
        if offline:
            message = f"the internet is open for {_names(offline)}, and closes"
            remedy = entry(settings, "egress", "internet", {"internet": True})
            yield Break(namespace, None, "network.egress.internet", message, False, (remedy,))
        for workload, pod in pods:
            if self._has_rights(workload) and self._loses(pod, self._reaches_the_api_server):
                yield self._without_api_server(workload.key)

    def _without_api_server(self, workload: Key) -> Break:
        """Returns the break of a workload that loses the API server."""
        namespace, message = (
            workload.namespace,
            "it loses the API server, where its account has rights",
        )
        found = Break(namespace, workload, "network.egress.apiServer", message, False)
        if self._transition.spec.hosting().plugin.needs_entities:
            advice = "if it calls that, allow the entity kube-apiserver in a CiliumNetworkPolicy"
            return replace(found, advice=advice)
        settings = self._transition.settings(namespace)
        remedy = (
            entry(settings, "egress", "api-server", {"cidrs": each.cidrs}, _ports(each))
            for each in self._api_servers
        )
        return replace(found, remedy=tuple(remedy))

    def _closing(
        self, namespace: str, direction: str, pods: Iterable[tuple[Workload, Pod]]
    ) -> Iterator[Break]:
        """Yields the end of traffic that nothing restricts, and of what a policy allows now."""
        cause, were_open = f"network.{direction}", []
        narrowed: dict[Key, list[Key]] = defaultdict(list)
        for workload, pod in pods:
            old, new = (_rules_of(t, pod, direction) for t in (self._before, self._after))
            if new is None:
                continue
            if old is None and not _allows(new, {}, ANY_PORT):
                were_open.append(workload.key)
            unchanged = {(repr(rule.peer), rule.ports) for rule in new}
            for rule in old or ():
                if (repr(rule.peer), rule.ports) not in unchanged and not self._stays(rule, new):
                    narrowed[rule.policy.key].append(workload.key)
        if names := _names(were_open):
            message = f"{direction} is open for {names}, and closes to all but the listed peers"
            advice = f"list each peer in use under {cause}, as in {_EXAMPLES[direction]}"
            yield Break(namespace, None, cause, message, False, advice=advice)
        for policy, keys in narrowed.items():
            message = f"{direction} that {policy} allows now would close for {_names(keys)}"
            advice = "if it is in use, put back what made that policy"
            yield Break(namespace, None, cause, message, False, advice=advice)

    def _stays(self, rule: PeerRule, rules: Sequence[PeerRule]) -> bool:
        """Whether some rules allow all that one did, also if its tenant is being renamed."""
        namespace, peer = rule.policy.key.namespace, rule.peer
        live = self._transition.before.get(namespace_key(namespace))
        if live and peer == _of_tenant(live.tenant):
            peer = _of_tenant(self._transition.tenant_of[namespace])
        return _allows(rules, rule.peer, rule.ports) or _allows(rules, peer, rule.ports)

    def _loses(self, pod: Pod, reaches: Callable[[Sequence[PeerRule]], bool]) -> bool:
        """Whether a pod's egress reaches something now, and would not."""
        old, new = (_rules_of(traffic, pod, "egress") for traffic in (self._before, self._after))
        return (old is None or reaches(old)) and new is not None and not reaches(new)

    def _reaches_the_internet(self, rules: Sequence[PeerRule]) -> bool:
        return any(means_internet(r.peer) or is_internet(*ip_block(r.peer)) for r in rules)

    def _reaches_the_api_server(self, rules: Sequence[PeerRule]) -> bool:
        """Whether the rules allow any of its addresses, which is assumed if none is known."""
        return not self._api_servers or any(
            _allows(rules, {"ipBlock": {"cidr": cidr}}, [port])
            for server in self._api_servers
            for cidr in server.cidrs
            for port in _ports(server)
        )

    def _has_rights(self, workload: Workload) -> bool:
        """Whether its pods have the token of a ServiceAccount that a binding names."""
        spec = workload.next_pod.body["spec"]
        account = (workload.key.namespace, text(spec, "serviceAccountName") or "default")
        has_token = dig(spec, "automountServiceAccountToken") is not False
        return has_token and account in self._bound_accounts


def _bound_accounts(objects: Inventory) -> set[tuple[str, str]]:
    """Returns the namespace and name of each ServiceAccount that a binding names."""
    return {
        (subject.get("namespace") or binding.key.namespace, text(subject, "name"))
        for kind in BINDINGS
        for binding in objects.of(kind)
        for subject in maps(binding.body, "subjects")
        if subject.get("kind") == "ServiceAccount"
    }


def _rules_of(traffic: PodTraffic, pod: Pod, direction: str) -> list[PeerRule] | None:
    """Returns the rules that hold for a pod, or None if no policy restricts it."""
    if not traffic.is_isolated(pod, direction):
        return None
    return traffic.rules_on(pod, direction)


def _allows(rules: Sequence[PeerRule], peer: Body, ports: Iterable[Ports]) -> bool:
    """Whether some rules allow all of a peer, on all of these ports."""
    wider = (r for r in rules if includes_peer(r.peer, peer, r.policy.key.namespace))
    opened = [port for rule in wider for port in rule.ports]
    return all(includes_ports(opened, port) for port in ports)


def _of_tenant(tenant: str | None) -> Body:
    return {"namespaceSelector": {"matchLabels": {TENANT: tenant}}}


def _ports(server: ApiServer) -> list[Ports]:
    return [Ports("TCP", number, number) for number in server.ports]


def _names(workloads: Collection[Key]) -> str:
    return some(sorted({key.name for key in workloads}))
