"""Answers `tenantry can-reach`: yes or no, the rules that decide it, and what would open it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tenantry.checks.isolation.network import ANY_PORT, Ports, ip_block, is_built_in
from tenantry.checks.isolation.packets import PeerRule, Pod
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.checks.queries.connection import (
    ANY_VALUE,
    Attempt,
    ConnectionOutcome,
    ConnectionQuestion,
    ExactTraffic,
)
from tenantry.checks.queries.ends import API_SERVER, End, label_text
from tenantry.checks.queries.openings import Addition, addition_for
from tenantry.errors import Problem
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.controllers import is_api_server_policy
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text
from tenantry.objects.model import CLOSED, CONTROLLER, KubeObject
from tenantry.objects.network import ALLOW, DEFAULT_DENY, SOLVER_PODS
from tenantry.objects.selectors import Selector, selects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.internet import METADATA_SERVICES, is_internet
from tenantry.spec.ranges import overlaps, span_of
from tenantry.text import some

_IN_ORDER = ("egress", "ingress")


@dataclass(frozen=True)
class Passage:
    """What happens to a connection at one of its ends."""

    direction: str
    namespace: str
    is_allowed: bool
    cause: Problem
    near_misses: Sequence[Problem] = ()
    """Where it is blocked: the rules for the same peer, each with what it lacks."""


@dataclass(frozen=True)
class ConnectionPath:
    """The passages of a connection between some pods."""

    conditions: Sequence[str]
    """What those pods must be like, beyond what the question says."""
    passages: Sequence[Passage]


@dataclass
class Reachability:
    """The answer to one question about a connection."""

    source: End
    target: End
    port: Ports
    is_allowed: bool
    """Whether at least some of the pods that were asked about can connect."""
    paths: Sequence[ConnectionPath]
    """Each way that is open or, if none is, the blocked one that needs the least."""
    additions: list[Addition] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_conditional(self) -> bool:
        return self.is_allowed and bool(self.paths[0].conditions)


def can_reach(
    spec: ClusterSpec, objects: Sequence[KubeObject], source: End, target: End, port: Ports
) -> Reachability:
    """Answers the question from a cluster's Namespaces, NetworkPolicies, workloads and Services."""
    number = target.target_ports.get(port.first, port.first)
    port = Ports(port.protocol, number, number)
    question = ConnectionQuestion(ExactTraffic(objects, spec), objects, source, target, port)
    outcome, tenancy = question.outcome(), Tenancy(spec, ())
    shown = outcome.passing or [_nearest(outcome)]
    paths: dict[tuple[str, ...], ConnectionPath] = {}
    for attempt in shown:
        conditions = tuple(_conditions(question, attempt))
        passages = list(_passages(question, attempt, tenancy))
        paths.setdefault(conditions, ConnectionPath(conditions, passages))
    answer = Reachability(source, target, port, bool(outcome.passing), list(paths.values()))
    blocked = outcome.plain if outcome.passing else shown[0]
    if CLOSED in blocked.target.labels and "ingress" in blocked.prediction.blocked_by:
        answer.notes.append(
            f"{target.name} is closed on purpose, and only its operator's own pods may connect."
        )
    else:
        for direction in blocked.prediction.blocked_by:
            answer.additions.append(addition_for(question, blocked, direction, tenancy))
    answer.notes += _pods_left_out(outcome)
    answer.notes += _service_ports(objects, target, port)
    for end in (each for each in (source, target) if each.is_on_host_network):
        answer.notes.append(
            f"{end.name} has hostNetwork, so most network plugins take it for its node and apply "
            "no policy to it. Ask about the node's address too."
        )
    # Under Cilium, tenantry gives an operator's pods a policy of Cilium's own as well.
    rules = (rule for each in shown for rule in each.prediction.allowed_by)
    is_by_range = any(rule.is_range and not is_api_server_policy(rule.policy) for rule in rules)
    is_in_doubt = answer.additions or is_by_range
    if target.name == API_SERVER and is_in_doubt and spec.hosting().plugin.needs_entities:
        answer.notes.append(
            "Cilium matches no node by a range. If the API server runs on one, an add-on must "
            "allow it with a CiliumNetworkPolicy that has `toEntities: [kube-apiserver]`."
        )
    if not {*target.addresses}.isdisjoint(METADATA_SERVICES):
        answer.notes.append(
            f"{target.name} is a cloud's metadata service, which hands out the node's credentials."
        )
    return answer


def _nearest(outcome: ConnectionOutcome) -> Attempt:
    """Picks the attempt that the fewest ends block, of those that a team could make by labels."""
    plain = outcome.plain

    def differs_by_labels(made_up: Pod, given: Pod) -> bool:
        is_reserved = any(
            key.startswith("tenantry/") for key in made_up.labels.keys() - given.labels.keys()
        )
        return (
            not is_reserved
            and ANY_VALUE not in made_up.labels.values()
            and made_up._replace(labels=given.labels) == given
        )

    usable = [
        each
        for each in outcome.others
        if each.port == plain.port and all(map(differs_by_labels, each[:2], plain[:2]))
    ]
    return min([plain, *usable], key=lambda each: len(each.prediction.blocked_by))


def _conditions(question: ConnectionQuestion, attempt: Attempt) -> Iterator[str]:
    """Words what the pods of an attempt have that the question did not give them."""
    rules = attempt.prediction.allowed_by
    for way, end, pod in (
        ("from", question.source, attempt.source),
        ("to", question.target, attempt.target),
    ):
        if end.labels is None and pod.labels:
            yield _pods_in_words(way, pod)
    is_by_number = all(rule.has_port(question.port) for rule in rules)
    if question.target.named_ports is None and not is_by_number:
        yield f'to pods that call this port "{attempt.port.name}"'
    if question.source.namespace and question.target.namespace:
        for rule in (each for each in rules if each.is_range):
            yield (
                f"if the network plugin matches pods by their address in {ip_block(rule.peer)[0]}"
            )


def _pods_in_words(way: str, pod: Pod) -> str:
    """Words a made-up pod, as in `from pods with app=web`."""
    if CLOSED in pod.labels and (way == "to" or CONTROLLER not in pod.labels):
        return f"{way} an operator's closed pods"
    if CONTROLLER in pod.labels:
        return f"{way} the pods of the operator {pod.labels[CONTROLLER]}"
    return f"{way} pods with {label_text(pod.labels)}"


def _passages(
    question: ConnectionQuestion, attempt: Attempt, tenancy: Tenancy
) -> Iterator[Passage]:
    """Yields what happens to an attempt at each end that is in the cluster."""
    allowing = iter(attempt.prediction.allowed_by)
    for direction in _IN_ORDER:
        own, _ = attempt.own_and_other(direction)
        if not own.namespace:
            continue
        if not question.traffic.selectors_on(own, direction):
            yield Passage(direction, own.namespace, True, _unrestricted(own.namespace, tenancy))
        elif direction in attempt.prediction.blocked_by:
            policies = question.isolating(own, direction)
            policy = min(policies, key=lambda each: each.key.name != DEFAULT_DENY)
            cause = Problem(f"{_named(policy)} denies all that no rule allows", policy.origin)
            misses = list(dict.fromkeys(_near_misses(question, attempt, direction)))
            yield Passage(direction, own.namespace, False, cause, misses)
        else:
            rule = next(allowing)
            cause = Problem(f"{_named(rule.policy)} allows {_ports_in_words(rule)}", rule.path)
            yield Passage(direction, own.namespace, True, cause)


def _unrestricted(namespace: str, tenancy: Tenancy) -> Problem:
    """Says why no policy decides at one end."""
    if namespace not in tenancy.owner:
        return Problem(f"{namespace} is no tenant's, and no NetworkPolicy restricts these pods")
    if tenancy.settings[namespace].enforcement == "audit":
        message = f"{namespace} has `enforcement: audit`, so tenantry deploys no policy there"
        return Problem(message, tenancy.path(namespace, "enforcement"))
    return Problem(
        f"no NetworkPolicy restricts these pods, as {DEFAULT_DENY} is missing or was changed"
    )


def _named(policy: KubeObject) -> str:
    """Names a policy, and says where it is from if no line of the files shows it."""
    if not policy.origin:
        lack = "as the files have it" if is_built_in(policy) else "in the files"
        return f"{policy.key}, which is not {lack},"
    return (
        f"the built-in {policy.key}"
        if policy.key.name in (ALLOW, DEFAULT_DENY)
        else str(policy.key)
    )


def _ports_in_words(rule: PeerRule) -> str:
    if rule.ports == ANY_PORT:
        return "any port"
    return some([f'the port named "{p.name}"' if p.name else str(p) for p in rule.ports], 8)


def _near_misses(
    question: ConnectionQuestion, attempt: Attempt, direction: str
) -> Iterator[Problem]:
    """Yields the rules that are about the other end, each with why it does not apply."""
    own, other = attempt.own_and_other(direction)
    mine, theirs = ("from", "to") if direction == "egress" else ("to", "from")
    for rule in question.traffic.rules_for(own.namespace, direction, other.namespace):
        if dig(rule.policy.body, "spec", "podSelector") == SOLVER_PODS:
            continue
        if rule.is_range and not question.traffic.is_peer(rule, other):
            cidr, excepted = ip_block(rule.peer)
            is_inside = not other.namespace and overlaps([cidr], [span_of(other.address)])
            if is_inside and rule.has_port(attempt.port):
                whole = "the internet" if is_internet(cidr, excepted) else cidr
                hole = some(overlaps(excepted, [span_of(other.address)])) or "part of the range"
                yield Problem(
                    f"{_named(rule.policy)} allows {whole}, which leaves out {hole}", rule.path
                )
            continue
        limits = []
        if not rule.has_port(attempt.port):
            limits.append(f"on {_ports_in_words(rule)}")
        if not selects(rule.pods, own.labels):
            limits.append(f"{mine} pods with {_selector_text(rule.pods)}")
        if not question.traffic.is_peer(rule, other):
            limits.append(f"{theirs} pods with {_selector_text(rule.peer_pods)}")
        if len(limits) == 1:
            yield Problem(f"{_named(rule.policy)} allows it only {limits[0]}", rule.path)


def _selector_text(selector: Selector) -> str:
    """Writes a selector as kubectl takes it."""
    parts = []
    for key, operator, values in selector:
        if operator == "In" and len(values) == 1:
            parts.append(f"{key}={values[0]}")
        elif values:
            parts.append(f"{key} {operator.lower()} ({','.join(values)})")
        else:
            parts.append(key if operator == "Exists" else f"!{key}")
    return ",".join(parts)


def _pods_left_out(outcome: ConnectionOutcome) -> Iterator[str]:
    """Names the pods that cannot connect, though those with no labels can."""
    plain = outcome.plain
    found: dict[str, None] = {}
    for attempt in outcome.others if plain.passes else ():
        for way, pod, given in (
            ("from", attempt.source, plain.source),
            ("to", attempt.target, plain.target),
        ):
            if not attempt.passes and pod.labels != given.labels and SOLVER_LABEL not in pod.labels:
                found[_pods_in_words(way, pod)] = None
    # Closing a pod restricts only what comes in.
    found.pop(_pods_in_words("from", Pod("", {CLOSED: "true"})), None)
    if found:
        yield f"It is blocked {some(list(found), 6)}."


def _service_ports(objects: Sequence[KubeObject], target: End, port: Ports) -> Iterator[str]:
    """Points out a Service that has the port, but sends its traffic to another of the pods'."""
    for obj in objects:
        if obj.key[:3] == ("", "Service", target.namespace):
            for entry in maps(obj.body, "spec", "ports"):
                is_asked = (text(entry, "protocol") or "TCP", entry.get("port")) == port[:2]
                if is_asked and entry.get("targetPort") not in (None, port.first):
                    yield (
                        f"{obj.key} sends its port {port.first} to the pods' port "
                        f"{entry['targetPort']}. Policies see that one, so ask about it."
                    )
