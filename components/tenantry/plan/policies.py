"""Describes the changes after which a policy allows more, or may where that cannot be decided."""

from collections.abc import Iterator
from typing import Any

from tenantry.checks.isolation import network
from tenantry.checks.isolation.network import DIRECTIONS, POLICY
from tenantry.objects.closed_pods import COMPANION, with_closed_pods
from tenantry.objects.controllers import is_api_server_policy
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text_map, texts
from tenantry.objects.model import ENFORCE, ENFORCEMENT, Body, Key, KubeObject
from tenantry.objects.network import ALLOW, EGRESS_PREFIX, allow_policy
from tenantry.objects.selectors import includes
from tenantry.plan.traffic import IsUsual, new_traffic
from tenantry.spec.quantity import amount
from tenantry.spec.tenant import POD_SECURITY_LEVELS

_ADMISSION = "admissionregistration.k8s.io"


def weakenings(key: Key, old: Body | None, new: Body) -> Iterator[str]:
    """Describes how a policy allows more than it did. `old` is None for a new object."""
    kind = key[:2]
    if kind == ("", "Namespace"):
        yield from _lower_pod_security(old, new)
    elif kind == POLICY:
        yield from looser_network_policy(old, new)
    elif old is not None and kind in _RESTRICTING_KINDS:
        yield from _RESTRICTING_KINDS[kind](old, new)


def lifted(key: Key, old: Body) -> str | None:
    """Says what deleting a quota, LimitRange, admission check or default-deny policy lets through.

    Returns None for any other object.
    """
    if key[:2] in (("", "ResourceQuota"), ("", "LimitRange")):
        return "its limits no longer apply"
    if key.group == _ADMISSION and key.kind.startswith("Validating"):
        return "what it refused is now admitted"
    if key[:2] == POLICY and not is_api_server_policy(policy := KubeObject(old)):
        governed = [direction for direction in DIRECTIONS if network.governs(policy, direction)]
        denied = [d for d in governed if not any(network.peers_in(policy, d))]
        return f"{' and '.join(denied)} no longer denied by default" if denied else None
    return None


def _lower_pod_security(old: Body | None, new: Body) -> Iterator[str]:
    """Says if a Namespace goes under audit, or its Pod Security drops or starts low."""

    def security_level(body: Body | None) -> str:
        """A Namespace's enforced Pod Security level: `privileged` if it has no valid one."""
        found = dig(body, "metadata", "labels", ENFORCE)
        return found if found in POD_SECURITY_LEVELS else "privileged"

    before, after = security_level(old), security_level(new)
    was_audited, is_audited = (dig(b, "metadata", "labels", ENFORCEMENT) for b in (old, new))
    if is_audited and not was_audited:
        yield (
            "goes under audit, so its tenant is not isolated: its pods may be privileged, limits "
            "only warn, and it has no quota, LimitRange or network policy"
        )
    elif old is None:
        if dig(new, "metadata", "labels", ENFORCE) in POD_SECURITY_LEVELS[1:]:
            yield f"Pod Security is {after}, not restricted"
    elif POD_SECURITY_LEVELS.index(after) > POD_SECURITY_LEVELS.index(before):
        yield f"Pod Security goes from {before} to {after}"


def _looser_quota(old: Body, new: Body) -> Iterator[str]:
    """Says which limits of a ResourceQuota rise or go, and whether its scopes change."""
    if looser := list(_looser_amounts(dig(old, "spec", "hard"), dig(new, "spec", "hard"))):
        yield ", ".join(looser)
    for field in ("scopes", "scopeSelector"):
        if dig(new, "spec", field) not in (None, dig(old, "spec", field)):
            yield f"its {field} change, so it may count fewer pods"


def _looser_limit_range(old: Body, new: Body) -> Iterator[str]:
    """Says which bounds of a LimitRange widen or go."""
    after = {str(entry.get("type")): entry for entry in maps(new, "spec", "limits")}
    for before in maps(old, "spec", "limits"):
        for bound, sign in (("max", 1), ("maxLimitRequestRatio", 1), ("min", -1)):
            now = dig(after, str(before.get("type")), bound)
            for text in _looser_amounts(before.get(bound), now, sign):
                yield f"{before.get('type')} {bound} {text}"


def _looser_amounts(old: Any, new: Any, sign: int = 1) -> Iterator[str]:
    """Says which amounts of a map go or loosen. `sign` is 1 for maximums and -1 for minimums."""
    for name, before in old.items() if isinstance(old, dict) else ():
        after = dig(new, name)
        if after == before:
            continue
        if after is None:
            yield f"{name} is no longer limited"
        elif _is_looser(str(after), str(before), sign):
            yield f"{name} {'rises' if sign > 0 else 'falls'} from {before} to {after}"


def _is_looser(new: str, old: str, sign: int) -> bool:
    """Says whether a bound loosens, and assumes so if either is no valid quantity."""
    try:
        return (amount(new) - amount(old)) * sign > 0
    except ValueError:
        return True


def looser_network_policy(
    old: Body | None, new: Body, is_usual: IsUsual | None = None
) -> Iterator[str]:
    """Says what a NetworkPolicy stops restricting, and which traffic it newly allows."""
    before, after = KubeObject(old) if old else None, KubeObject(new)
    # The default deny closes every pod, so for which ones an entry holds can only change its reach.
    is_entry = network.is_built_in(after) and after.key.name.startswith(EGRESS_PREFIX)
    labels = text_map(new, "spec", "podSelector", "matchLabels") if is_entry else {}
    senders = f", from pods with {','.join(map('='.join, labels.items()))}" if labels else ""
    if before:
        for direction in DIRECTIONS:
            if network.governs(before, direction) and not network.governs(after, direction):
                yield f"no longer restricts {direction}"
        pods, now = network.selected_pods(before), network.selected_pods(after)
        if network.is_built_in(after) or after.operator:
            # They leave closed pods out for as long as there are any.
            pods, now = with_closed_pods(pods), with_closed_pods(now)
        if is_entry and not includes(pods, now):
            before, senders = None, senders or ", from every pod"
        elif not is_entry and not (includes(pods, now) and includes(now, pods)):
            yield "applies to other pods"
    if not old and network.is_built_in(after) and after.key.name in (ALLOW, ALLOW + COMPANION):
        return  # Its DNS is wherever the cluster's is, for every tenant alike.
    known = [before] if before else []
    if after.tenant and not (before and after.key.name == ALLOW):
        # A tenant's reach to its own pods and to DNS is worth reporting only when it is turned on.
        known.append(allow_policy(after.tenant, after.key.namespace))
    for direction, way in zip(DIRECTIONS, ("from", "to"), strict=True):
        for who, ports in new_traffic(known, after, direction, is_usual).items():
            yield f"allows traffic {way} {who} on {', '.join(ports)}{senders}"


def _looser_admission_policy(old: Body, new: Body) -> Iterator[str]:
    """Says how a ValidatingAdmissionPolicy may admit more."""
    kept = {repr(each.get("expression")) for each in maps(new, "spec", "validations")}
    lost = [v for v in maps(old, "spec", "validations") if repr(v.get("expression")) not in kept]
    if lost:
        yield f"{len(lost)} of its checks changed or went, so it may admit more"
    variables = {str(each.get("name")): each for each in maps(new, "spec", "variables")}
    earlier = {str(each.get("name")): each for each in maps(old, "spec", "variables")}
    if names := [name for name, each in earlier.items() if variables.get(name) != each]:
        yield f"the variables {', '.join(names)} change, so it may admit more"
    yield from _narrowed_admission(old.get("spec"), new.get("spec"))


def _looser_admission_binding(old: Body, new: Body) -> Iterator[str]:
    """Says how a ValidatingAdmissionPolicyBinding may enforce less."""
    actions = ("spec", "validationActions")
    if "Deny" in texts(old, *actions) and "Deny" not in texts(new, *actions):
        yield "no longer denies"
    yield from _narrowed_admission(old.get("spec"), new.get("spec"))


def _looser_webhooks(old: Body, new: Body) -> Iterator[str]:
    """Says which validating webhooks are removed, or may see fewer requests."""
    after = {str(hook.get("name")): hook for hook in maps(new, "webhooks")}
    for hook in maps(old, "webhooks"):
        name = str(hook.get("name"))
        found = _narrowed_admission(hook, after[name]) if name in after else iter(["is removed"])
        yield from (f"the webhook {name}: {text}" for text in found)


def _narrowed_admission(old: Any, new: Any) -> Iterator[str]:
    """Says if an admission policy, binding or webhook starts to fail open, or may match less."""
    if dig(new, "failurePolicy") == "Ignore" != dig(old, "failurePolicy"):
        yield "admits requests when it fails"
    fields = (
        "matchConstraints matchConditions matchResources policyName paramKind paramRef "
        "rules namespaceSelector objectSelector"
    )
    if changed := [field for field in fields.split() if dig(old, field) != dig(new, field)]:
        yield f"a change to {' and '.join(changed)} may let requests past it"


# A new object of these kinds can only restrict, so only a change to one can allow more.
_RESTRICTING_KINDS = {
    ("", "ResourceQuota"): _looser_quota,
    ("", "LimitRange"): _looser_limit_range,
    (_ADMISSION, "ValidatingAdmissionPolicy"): _looser_admission_policy,
    (_ADMISSION, "ValidatingAdmissionPolicyBinding"): _looser_admission_binding,
    (_ADMISSION, "ValidatingWebhookConfiguration"): _looser_webhooks,
}
