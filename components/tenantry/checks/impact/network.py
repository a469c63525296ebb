"""Finds the connections to Services that work now, and that the new NetworkPolicies block."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from tenantry.checks.impact.calls import Call, Caller
from tenantry.checks.impact.model import Break, OfferedSetting, Transition
from tenantry.checks.isolation.network import Ports, addresses_of
from tenantry.checks.isolation.packets import PeerRule, Pod, PodTraffic, Prediction
from tenantry.checks.queries.openings import port_as_typed, unused_name
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import text
from tenantry.objects.model import TENANT, Body, Key, KubeObject
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.yaml_out import flow_line
from tenantry.spec.ranges import Span, span_of, subtract
from tenantry.spec.tenant import NamespaceSpec
from tenantry.text import some

# What the namespace of a caller whose pods were not found is likely to be called.
_PROXIES = "ingress|gateway|nginx|traefik|haproxy|contour|envoy|kong|istio"
_LIKELY_NAMES = {
    "ingress": _PROXIES,
    "gateway": _PROXIES,
    "router": "openshift-ingress",
    "metrics": "monitoring|prometheus|metrics|observability",
}
_LONGEST_STEM = 58

_Target = tuple[Pod, Ports]


class LostCalls:
    """Compares each call under the policies of now and of then. It blames only `namespaces`."""

    def __init__(
        self,
        transition: Transition,
        namespaces: Collection[str],
        before: PodTraffic,
        after: PodTraffic,
    ) -> None:
        self._transition, self._namespaces = transition, namespaces
        self._before, self._after = before, after
        self._plugin = transition.spec.hosting().plugin
        self._losses: dict[object, tuple[bool, bool]] = {}
        """What becomes of calls from elsewhere, by all that the policies can tell of them."""

    def breaks(self, calls: Iterable[Call]) -> Iterator[Break]:
        """Yields a break for each end at which a call would be stopped."""
        for call in calls:
            targets = [(_end(pod), port) for pod, port in call.targets]
            if call.caller.pods:
                yield from self._between_pods(call, targets)
            elif call.subject.namespace in self._namespaces:
                yield from self._from_elsewhere(call, targets)

    def _between_pods(self, call: Call, targets: Sequence[_Target]) -> Iterator[Break]:
        """Judges a call whose caller's pods are known. It is lost for sure if all of them lose."""
        home = call.subject.namespace
        callers = {
            (key, *pod.labels.items()): (key, _end(pod))
            for key, pod in call.caller.pods
            if home in self._namespaces or key.namespace in self._namespaces
        }
        refused: dict[str, set[Ports]] = defaultdict(set)
        kept_in: dict[Key, set[Ports]] = defaultdict(set)
        certain: set[str] = set()
        for target, port in _distinct(targets):
            fates = []
            for key, source in callers.values():
                blocked, doubted = self._ends(self._before.predict(source, target, port), home)
                if blocked:
                    continue
                blocked, unsure = self._ends(self._after.predict(source, target, port), home)
                fates.append(set() if doubted else blocked)
                ends = blocked | (unsure - doubted)
                if "ingress" in ends:
                    refused[key.namespace].add(port)
                if "egress" in ends:
                    kept_in[key].add(port)
            lost_at = {end for fate in fates for end in fate if call.is_certain and all(fates)}
            if "ingress" in lost_at and self._may_be_feigned(call, target, port):
                lost_at.remove("ingress")
            certain |= lost_at
        if refused and home in self._namespaces:
            settings, reason = self._transition.settings(home), _reason(call)
            remedy = [
                entry(settings, "ingress", namespace, {"namespace": namespace}, ports, reason)
                for namespace, ports in sorted(refused.items())
            ]
            where = f" in {some(sorted(refused))}" if call.caller.label else ""
            message = _loss(call, set.union(*refused.values()), where)
            yield Break(home, call.subject, _cause(call), message, "ingress" in certain, (*remedy,))
        for key, ports in kept_in.items():
            if key.namespace in self._namespaces:
                settings = self._transition.settings(key.namespace)
                way_out = entry(settings, "egress", home, {"namespace": home}, ports)
                message = (
                    f"it can no longer call {call.subject} on {_shown(ports)}, {call.evidence}"
                )
                # Another tenant can ask any controller for calls, and must not hold it up so.
                is_asked = self._is_anothers(call.written_in or home, key.namespace)
                is_sure = "egress" in certain and (call.is_confirmed or not is_asked)
                yield Break(key.namespace, key, "network.egress", message, is_sure, (way_out,))

    def _ends(self, prediction: Prediction, home: str) -> tuple[set[str], set[str]]:
        """Returns the ends that block a call to `home`, and those where only a range lets it by."""
        ranges = (rule.policy.key.namespace for rule in prediction.allowed_by if rule.is_range)
        unsure = {"ingress" if namespace == home else "egress" for namespace in ranges}
        if self._plugin.ranges_match_pods:
            return {*prediction.blocked_by}, unsure
        return {*prediction.blocked_by, *unsure}, set()

    def _from_elsewhere(self, call: Call, targets: Sequence[_Target]) -> Iterator[Break]:
        """Judges a call from some addresses, or from who knows where.

        It is lost for sure only if the port is then closed to everything that may be the caller.
        """
        caller, home = call.caller, call.subject.namespace
        is_on_nodes = caller.label == "api-server" or (bool(caller.cidrs) and not caller.is_exact)
        # No namespace holds a caller that has been found outside the pods' network. The API
        # server's calls may come through a tunnel's pods.
        is_found = bool(caller.cidrs) and caller.label != "api-server"
        if is_on_nodes and self._plugin.needs_entities:
            caller = caller._replace(cidrs=())
        lost, is_certain = set(), False
        for target, port in _distinct(targets):
            selectors = (t.selectors_on(target, "ingress") for t in (self._before, self._after))
            key = (target.namespace, *selectors, port, caller.label, is_found, *caller.cidrs)
            if key not in self._losses:
                self._losses[key] = self._loss_from_elsewhere(caller, is_found, target, port)
            is_lost, is_sure = self._losses[key]
            if is_lost:
                lost.add(port)
                is_certain |= is_sure
        if not lost:
            return
        settings = self._transition.settings(home)
        peer = {"cidrs": [*caller.cidrs]} if caller.cidrs else {"namespace": "NAMESPACE"}
        way_in = entry(settings, "ingress", caller.label, peer, lost, _reason(call))
        advice = f"its pods were not found, so put their namespace in `{flow_line(*way_in)}`"
        if is_on_nodes:
            advice = f"add a NetworkPolicy to `manifests` that lets anyone in on {_shown(lost)}"
        yield Break(
            home,
            call.subject,
            _cause(call),
            _loss(call, lost),
            is_certain and call.is_certain and not self._is_anothers(call.written_in, home),
            (way_in,) if caller.cidrs else (),
            "" if caller.cidrs else advice,
        )

    def _loss_from_elsewhere(
        self, caller: Caller, is_found: bool, target: Pod, port: Ports
    ) -> tuple[bool, bool]:
        """Says whether one port of a pod closes to such a caller, and whether that is then sure."""
        old, new = (self._outsiders(t, target, port) for t in (self._before, self._after))
        if caller.cidrs:
            wanted = [*map(span_of, caller.cidrs)]
            is_lost = bool(_beyond(subtract(wanted, _beyond(wanted, old)), new))
        else:
            kept = set(map(repr, new))
            gone = [peer for peer in old if repr(peer) not in kept]
            is_lost = any(peer not in new for peer in gone) and {} not in new
        is_lost &= is_found or not any(_is_likely(peer, caller.label) for peer in new)
        is_in_doubt = any(
            "ipBlock" in peer or not is_found or _may_stand_for_nodes(peer) for peer in new
        )
        return is_lost, not is_in_doubt

    def _may_be_feigned(self, call: Call, target: Pod, port: Ports) -> bool:
        """Whether the loss rests on another tenant's objects, which must not hold up this one."""
        home = target.namespace
        if home not in self._namespaces or self._is_anothers(call.written_in, home):
            return True
        is_anothers = all(self._is_anothers(key.namespace, home) for key, _ in call.caller.pods)
        return is_anothers and bool(self._outsiders(self._after, target, port))

    def _is_anothers(self, namespace: str, home: str) -> bool:
        """Whether a namespace belongs to another tenant than `home` does."""
        tenant_in = self._transition.after.tenant_in
        return tenant_in(namespace) not in (None, tenant_in(home))

    def _outsiders(self, traffic: PodTraffic, target: Pod, port: Ports) -> list[Body]:
        """Returns the peers outside its tenant that may call a pod. An empty one is everything."""
        if not (selectors := traffic.selectors_on(target, "ingress")):
            return [{}]
        home, tenant = target.namespace, self._transition.tenant_of[target.namespace]
        rules = (r for pods in selectors for r in traffic.rules_of(home, "ingress", pods, port))
        return [rule.peer for rule in rules if not _is_inside(rule, tenant)]


def entry(
    settings: NamespaceSpec,
    direction: str,
    label: str,
    peer: Body,
    ports: Collection[Ports] = (),
    reason: str = "",
) -> OfferedSetting:
    """Returns a new entry of `network`, for some ports or else for all.

    Its name has the ports in it, so that two entries for one peer do not replace each other.
    """
    listed = [*map(port_as_typed, sorted({port._replace(name="") for port in ports}))]
    words = ["from" if direction == "ingress" else "to", label, *map(str, listed)]
    stem = "-".join(words).lower().replace("/", "-")
    name = unused_name(stem[-_LONGEST_STEM:].strip("-"), getattr(settings.network, direction))
    value = peer | ({"ports": listed} if listed else {"allPorts": True})
    return OfferedSetting(
        ("network", direction, name), value | ({"reason": reason} if reason else {})
    )


def _end(pod: KubeObject) -> Pod:
    return Pod(pod.key.namespace, pod.labels, text(pod.body, "status", "podIP"))


def _distinct(targets: Iterable[_Target]) -> Iterable[_Target]:
    """Keeps one of the targets that no policy can tell apart."""
    return {(port, *pod.labels.items()): (pod, port) for pod, port in targets}.values()


def _is_inside(rule: PeerRule, tenant: str) -> bool:
    """Whether a rule names only pods of its own namespace or tenant."""
    own = ((NAMESPACE_NAME, (rule.policy.key.namespace,)), (TENANT, (tenant,)))
    return any(r.operator == "In" and (r.key, r.values) in own for r in rule.peer_namespaces)


def _is_likely(peer: Body, label: str) -> bool:
    """Whether a peer is a namespace or tenant whose name suggests a caller of this sort."""
    names = dig(peer, "namespaceSelector", "matchLabels") or {}
    pattern = _LIKELY_NAMES.get(label)
    return bool(pattern and re.search(pattern, " ".join(names.values())))


def _may_stand_for_nodes(peer: Body) -> bool:
    """Whether a peer may be one of the namespaces by which OpenShift names its nodes' network."""
    return "openshift" in str(peer.get("namespaceSelector"))


def _beyond(spans: list[Span], peers: Sequence[Body]) -> list[Span]:
    """Returns the addresses in some spans that none of the peers has."""
    ranges = (span for peer in peers for span in addresses_of(peer))
    return [] if {} in peers else subtract(spans, ranges)


def _cause(call: Call) -> str:
    """Names the loss of a sort of caller, so that accepting it accepts the loss of no other."""
    return f"callers.{call.caller.label or 'pods'}"


def _shown(ports: Collection[Ports]) -> str:
    return some(sorted({str(port) for port in ports}))


def _loss(call: Call, ports: Collection[Ports], where: str = "") -> str:
    """Words the loss of a call, as it looks from the end that is called."""
    caller = call.caller.description + where
    return f"it loses the calls on {_shown(ports)} from {caller}, {call.evidence}"


def _reason(call: Call) -> str:
    return f"Calls from {call.caller.description}"
