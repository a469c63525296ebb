"""Finds the traffic that is open now and would close, though no object shows that it is in use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from tenantry.checks.impact.model import Break, Inventory, Transition
from tenantry.checks.impact.network import entry
from tenantry.checks.impact.workloads import Workload
from tenantry.checks.isolation.network import (
    ANY_PORT,
    DIRECTIONS,
    Ports,
    Rules,
    includes_ports,
    ip_block,
    means_internet,
)
from tenantry.checks.isolation.packets import PeerRule, Pod, PodTraffic
from tenantry.objects.kinds import RBAC, dig
from tenantry.objects.lenient import maps, text
from tenantry.objects.model import TENANT, Body, Key, namespace_key
from tenantry.objects.selectors import Selector
from tenantry.spec.internet import is_internet
from tenantry.spec.network import ApiServer
from tenantry.text import some

BINDINGS = ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))

_EXAMPLES = {
    "ingress": "{namespace: NAME, ports: [8080], reason: WHY}",
    "egress": "{cidrs: [10.1.2.0/24], ports: [5432]}",
}


class _Restriction:
    """What a namespace's policies with one selector of pods allow in one direction.

    All the pods that it selects share it, so that each question about its rules is answered once.
    """

    def __init__(self, pods: Selector, direction: str, rules: Sequence[PeerRule]) -> None:
        self.pods, self.rules = pods, rules
        self._written = {(repr(rule.peer), rule.ports) for rule in rules}
        self._index = Rules({rule.policy.key: rule.policy for rule in rules}.values(), direction)
        self._ports: dict[object, list[Ports]] = {}
        self.has_internet = any(
            means_internet(rule.peer) or is_internet(*ip_block(rule.peer)) for rule in rules
        )

    def has(self, rule: PeerRule) -> bool:
        """Whether one of its rules has the very same peer and ports."""
        return (repr(rule.peer), rule.ports) in self._written

    def ports_for(self, peer: Body, ports: tuple[Ports, ...]) -> list[Ports]:
        """Returns the ports of its rules that allow all of a peer on any of `ports`."""
        if (key := (repr(peer), ports)) not in self._ports:
            self._ports[key] = self._index.ports_for(self.pods, peer, ports)
        return self._ports[key]


_Restrictions = tuple[_Restriction, ...]
"""All that a pod is allowed in one direction. It is empty if no policy restricts the pod."""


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
        self._allowed = cache(
            lambda traffic, namespace, direction, pods: _Restriction(
                pods, direction, traffic.rules_of(namespace, direction, pods)
            )
        )
        self._lost_rules = cache(self._rules_that_go)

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
        offline = [w.key for w, pod in pods if self._loses(pod, _reaches_the_internet)]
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
        alike: dict[tuple[_Restrictions, ...], list[Key]] = defaultdict(list)
        for workload, pod in pods:
            alike[self._now_and_then(pod, direction)].append(workload.key)
        narrowed: dict[Key, list[Key]] = defaultdict(list)
        for (old, new), keys in alike.items():
            if new and not old and not _allows(new, {}, ANY_PORT):
                were_open += keys
            for policy in self._narrowed_policies(old, new) if new else ():
                narrowed[policy] += keys
        if names := _names(were_open):
            message = f"{direction} is open for {names}, and closes to all but the listed peers"
            advice = f"list each peer in use under {cause}, as in {_EXAMPLES[direction]}"
            yield Break(namespace, None, cause, message, False, advice=advice)
        for policy, keys in narrowed.items():
            message = f"{direction} that {policy} allows now would close for {_names(keys)}"
            advice = "if it is in use, put back what made that policy"
            yield Break(namespace, None, cause, message, False, advice=advice)

    def _now_and_then(self, pod: Pod, direction: str) -> tuple[_Restrictions, ...]:
        """Returns what a pod is allowed before the deploy, and after it."""
        return tuple(
            tuple(
                self._allowed(traffic, pod.namespace, direction, pods)
                for pods in traffic.selectors_on(pod, direction)
            )
            for traffic in (self._before, self._after)
        )

    def _narrowed_policies(self, old: _Restrictions, new: _Restrictions) -> set[Key]:
        """Returns the policies that allow a pod something now that it would no longer have."""
        found: set[Key] = set()
        for allowed in old:
            # Most rules stay for all of their pods at once, and need no look for each.
            common = tuple(each for each in new if each.pods in (allowed.pods, ()))
            for policy, rules in self._lost_rules(allowed, common).items():
                if common == new or not all(self._stays(rule, new) for rule in rules):
                    found.add(policy)
        return found

    def _rules_that_go(self, old: _Restriction, new: _Restrictions) -> dict[Key, list[PeerRule]]:
        """Returns, by their policy, the old rules of which the new ones do not allow all."""
        lost: dict[Key, list[PeerRule]] = defaultdict(list)
        for rule in old.rules:
            if not self._stays(rule, new):
                lost[rule.policy.key].append(rule)
        return lost

    def _stays(self, rule: PeerRule, new: _Restrictions) -> bool:
        """Whether a pod keeps all that a rule allowed, also if its tenant is being renamed."""
        if any(each.has(rule) for each in new):
            return True
        namespace, peer = rule.policy.key.namespace, rule.peer
        live = self._transition.before.get(namespace_key(namespace))
        if live and peer == _of_tenant(live.tenant):
            peer = _of_tenant(self._transition.tenant_of[namespace])
        return _allows(new, rule.peer, rule.ports) or _allows(new, peer, rule.ports)

    def _loses(self, pod: Pod, reaches: Callable[[_Restrictions], bool]) -> bool:
        """Whether a pod's egress reaches something now, and would not."""
        old, new = self._now_and_then(pod, "egress")
        return (not old or reaches(old)) and bool(new) and not reaches(new)

    def _reaches_the_api_server(self, allowed: _Restrictions) -> bool:
        """Whether any of its addresses is allowed, which is assumed if none is known."""
        return not self._api_servers or any(
            _allows(allowed, {"ipBlock": {"cidr": cidr}}, (port,))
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


def _reaches_the_internet(allowed: _Restrictions) -> bool:
    return any(each.has_internet for each in allowed)


def _allows(allowed: _Restrictions, peer: Body, ports: tuple[Ports, ...]) -> bool:
    """Whether a pod is allowed all of a peer, on all of these ports."""
    opened = [port for each in allowed for port in each.ports_for(peer, ports)]
    return includes_ports(opened, *ports)


def _of_tenant(tenant: str | None) -> Body:
    return {"namespaceSelector": {"matchLabels": {TENANT: tenant}}}


def _ports(server: ApiServer) -> list[Ports]:
    return [Ports("TCP", number, number) for number in server.ports]


def _names(workloads: Collection[Key]) -> str:
    return some(sorted({key.name for key in workloads}))
