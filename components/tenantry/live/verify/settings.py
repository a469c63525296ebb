"""Checks that only read: the admission policies, the Namespaces and the quotas."""

from collections.abc import Iterator
from typing import Any

from tenantry.checks.rules import broken_in_cluster
from tenantry.live.verify.evidence import REDEPLOY, Evidence, Home
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.objects import allowances
from tenantry.objects.audit import is_audited
from tenantry.objects.kinds import dig
from tenantry.objects.limits import Claim, hostname_clashes, quotas_in_force
from tenantry.objects.live import LiveObject
from tenantry.objects.model import ENFORCE, ENFORCEMENT, TENANT, KubeObject, namespace_key
from tenantry.objects.namespace import quota_of
from tenantry.objects.published import RULES, RULES_HOLDER, rules_on
from tenantry.plan.distributions import with_live_exemptions
from tenantry.spec.quantity import amount
from tenantry.spec.tenant import TenantSpec

_SERVER_DEFAULTS: tuple[tuple[str, Any], ...] = (
    ("matchPolicy", "Equivalent"),
    ("namespaceSelector", {}),
    ("objectSelector", {}),
    ("scope", "*"),
    ("failurePolicy", "Fail"),
)
_QUOTAS = {
    Check.COMPUTE_QUOTA: "cpu memory ephemeral-storage",
    Check.OBJECT_QUOTA: (
        "pods services replicationcontrollers resourcequotas secrets configmaps "
        "persistentvolumeclaims services.nodeports services.loadbalancers"
    ),
}


def policies(evidence: Evidence) -> Iterator[Result]:
    """Checks that each admission policy and binding is as the files say."""
    for declared in evidence.declared_in[""]:
        if not declared.key.kind.startswith("ValidatingAdmissionPolicy") or declared.addon:
            continue
        live = evidence.live.get(declared.key)
        if live and live.annotations.get(RULES) != declared.annotations.get(RULES):
            message = f"{declared.key} does not publish the locks that the files have"
            yield result(Check.POLICIES, Status.FAILED, "", message, remedy=REDEPLOY)
        elif is_in_force(declared, evidence):
            yield Result(Check.POLICIES, Status.PASSED)
        else:
            message = f"{declared.key} {'differs from the files' if live else 'is missing'}"
            yield result(Check.POLICIES, Status.FAILED, "", message, remedy=REDEPLOY)


def is_in_force(policy: KubeObject, evidence: Evidence) -> bool:
    """Whether the cluster has this admission policy or binding, with the spec that is rendered."""
    live = evidence.live.get(policy.key)
    if live is None:
        return False
    wanted = with_live_exemptions(policy.body, live.body, evidence.distribution)
    return bool(_without_defaults(live.body["spec"]) == _without_defaults(wanted["spec"]))


def _without_defaults(data: Any) -> Any:
    """A copy of a policy's spec without the values that the API server fills in."""
    if isinstance(data, dict):
        return {k: _without_defaults(v) for k, v in data.items() if (k, v) not in _SERVER_DEFAULTS}
    return [_without_defaults(item) for item in data] if isinstance(data, list) else data


def namespaces(evidence: Evidence) -> Iterator[Result]:
    """Checks the namespaces' labels and limits, and that no hostname has two tenants."""
    for name, tenant in evidence.tenancy.owner.items():
        declared, live = (
            evidence.declared[namespace_key(name)],
            evidence.live.get(namespace_key(name)),
        )
        for message in _namespace_differences(declared, live):
            yield result(Check.NAMESPACES, Status.FAILED, tenant, message, remedy=REDEPLOY)
        yield Result(Check.NAMESPACES, Status.PASSED, tenant)

    claims = []
    for obj in evidence.live_in[""]:
        if obj.key.kind != "Namespace" or not obj.tenant:
            continue
        hostnames = obj.annotations.get(allowances.HOSTNAMES, "").split(",")
        claims += [Claim(host, obj.tenant, ()) for host in hostnames if host]
        if obj.key.name in evidence.tenancy.owner:
            continue
        if obj.tenant in evidence.spec.tenants and not LiveObject(obj.body).terminating:
            message = f"{obj.key} is not {obj.tenant}'s, but its label lets its pods in there"
            remedy = f"remove its label {TENANT}, or list it under {obj.tenant}'s namespaces"
            yield result(Check.NAMESPACES, Status.FAILED, obj.tenant, message, remedy=remedy)
        else:
            message = f"{obj.key} was {obj.tenant}'s, and is left behind or being deleted"
            yield result(Check.NAMESPACES, Status.NOT_CHECKED, obj.tenant, message)
    for one, other in hostname_clashes(claims):
        message = (
            f'{one.tenant}\'s hostname "{one.value}" overlaps {other.tenant}\'s "{other.value}"'
        )
        remedy = "give each tenant its own"
        yield result(Check.NAMESPACES, Status.FAILED, one.tenant, message, remedy=remedy)


def other_tenants(evidence: Evidence) -> Iterator[Result]:
    """Checks that the tenants which are in no file are as deployed, and within the rules."""
    for name, obj in evidence.others.edited:
        message = f"{obj.key} has values that no deploy wrote"
        yield result(Check.NAMESPACES, Status.FAILED, name, message, remedy=REDEPLOY)
    rules = rules_on(evidence.live.get(RULES_HOLDER))
    for name, namespaces in evidence.others.settings.items() if rules else ():
        every = evidence.spec.tenants[name].namespace_names(name)
        quotas = quotas_in_force({each: evidence.tenancy.settings[each] for each in every})
        tenant = TenantSpec.model_construct(namespaces=namespaces)
        for problem in dict.fromkeys(broken_in_cluster(rules, name, tenant, quotas)):
            # A namespace under audit has no quota from which to read what its program says.
            if "quota" in problem.path and namespaces.keys() - quotas.keys():
                continue
            remedy = "change the program that deploys it, and deploy that"
            yield result(Check.NAMESPACES, Status.FAILED, name, str(problem), remedy=remedy)


def _namespace_differences(declared: KubeObject, live: KubeObject | None) -> Iterator[str]:
    """Says where a live namespace's tenant, Pod Security level or limits are not as declared."""
    if live is None:
        yield f"{declared.key} is missing"
        return
    # Under audit, a level that is enforced is someone else's.
    pod_security = () if is_audited(declared) else (ENFORCE, f"{ENFORCE}-version")
    for keys, wanted, found in (
        ((TENANT, ENFORCEMENT, *pod_security), declared.labels, live.labels),
        (tuple(allowances.ANNOTATIONS.values()), declared.annotations, live.annotations),
    ):
        for key in keys:
            is_default = (key, found.get(key)) == (f"{ENFORCE}-version", "latest")
            if found.get(key) != wanted.get(key) and not is_default:
                has, want = (f'"{v[key]}"' if key in v else "unset" for v in (found, wanted))
                yield f"{declared.key} has {key} {has}, not {want}"


def quotas(evidence: Evidence, home: Home) -> Iterator[Result]:
    """Checks that a namespace has a quota for each resource, and no larger than declared."""
    declared = quota_of(home.settings)
    live = [
        dig(obj.body, "spec", "hard") or {}
        for obj in evidence.live_in[home.name]
        # A scoped quota leaves the other pods unbounded.
        if obj.key.kind == "ResourceQuota" and set(obj.body.get("spec") or ()) == {"hard"}
    ]
    for check, resources in _QUOTAS.items():
        missing: list[str] = []
        left_out: list[str] = []
        for resource in resources.split():
            wanted, found = _tightest_quota(resource, [declared]), _tightest_quota(resource, live)
            if found is None:
                (left_out if wanted is None else missing).append(resource)
            elif wanted is not None and amount(found) > amount(wanted):
                message = f"{home.name} has a quota of {found} for {resource}, not {wanted}"
                yield result(check, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
        if missing:
            message = f"{home.name} has no quota for {', '.join(missing)}"
            yield result(check, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
        if left_out:
            message = f"the files remove the quota for {', '.join(left_out)}"
            path = evidence.tenancy.path(home.name, "quota")
            yield result(check, Status.ACCEPTED, home.tenant, message, path=path)
        yield Result(check, Status.PASSED, home.tenant)


def _tightest_quota(resource: str, hard: list[dict[str, str]]) -> str | None:
    """The smallest amount that any of these quotas allows of a resource, if any limits it."""
    keys = (resource, f"requests.{resource}")
    return min(
        (quota[key] for quota in hard for key in keys if key in quota), key=amount, default=None
    )
