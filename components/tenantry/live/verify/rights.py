"""What the API server says that a tenant's members and controllers may do."""

from collections.abc import Iterator, Sequence

from tenantry.checks.isolation.authorizer import Request, Subject
from tenantry.errors import Problem
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.live.verify.server import PROBE, describe, signed_in
from tenantry.live.verify.survey import REDEPLOY, Home, Survey
from tenantry.objects import rbac
from tenantry.objects.admission.guards import FOREIGN_PEERS
from tenantry.objects.kinds import RBAC
from tenantry.objects.network import network_policy

_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_MANAGE = ("get", "create", "update", "patch", "delete")
# The proof covers every kind and every pair of tenants. These are asked of the server itself.
_SAMPLE = {
    "": "secrets pods configmaps services serviceaccounts persistentvolumeclaims",
    "apps": "deployments",
    RBAC: "rolebindings",
}
# Kubernetes lets every ServiceAccount read these.
_PUBLIC = ("get", "certificates.k8s.io", "clustertrustbundles")


def forbidden(survey: Survey, home: Home, neighbours: Sequence[str]) -> Iterator[Result]:
    cluster_wide = []
    for resource in survey.resources:
        for verb in () if resource.namespaced else ("update", "get"):
            request = Request(verb, resource.api_version.rpartition("/")[0], resource.plural)
            if verb in resource.verbs and request[:3] != _PUBLIC:
                cluster_wide.append(request)
    quota = [Request(verb, "", "resourcequotas", home.name, "tenantry") for verb in _WRITES]
    escalation = [
        Request("escalate", RBAC, "roles", home.name),
        Request("bind", RBAC, "clusterroles", home.name, "cluster-admin"),
    ]
    for who in home.everyone:
        yield _denied(survey, Check.CLUSTER_RESOURCES, home, who, cluster_wide)
        yield _denied(survey, Check.QUOTA_WRITE, home, who, quota)
        yield _denied(survey, Check.ROLE_ESCALATION, home, who, escalation)
        for namespace in dict.fromkeys([*neighbours, *_named_in(survey, home, who)]):
            yield _denied(survey, Check.OTHER_TENANTS, home, who, list(_sample(namespace)))


def _sample(namespace: str) -> Iterator[Request]:
    for group, resources in _SAMPLE.items():
        for resource in resources.split():
            yield from (Request(verb, group, resource, namespace) for verb in ("get", "update"))


def _named_in(survey: Survey, home: Home, who: Subject) -> Iterator[str]:
    """Other tenants' namespaces where a binding names this subject."""
    for grant in survey.live_rbac.grants_to(who):
        if survey.tenancy.owner.get(grant.namespace, home.tenant) != home.tenant:
            yield grant.namespace


def _denied(
    survey: Survey, check: Check, home: Home, who: Subject, requests: Sequence[Request]
) -> Result:
    allowed = survey.server.allowed(who, requests)
    if not allowed:
        return Result(check, Status.PASSED, home.tenant)
    undeclared = [
        request
        for request in allowed
        if not (survey.files_are_isolated and survey.declared_rbac.allows(signed_in(who), request))
    ]
    first, *others = undeclared or allowed
    message = f"{who} can {describe(first)}" + (f", and {len(others)} more" if others else "")
    chain = list(_granted_by(survey, who, first))
    if not undeclared:
        message += ", as the files declare"
        return result(check, Status.ACCEPTED, home.tenant, message, chain=chain)
    chain = chain or [Problem("no role or binding grants it, so another authorizer does")]
    remedy = "remove the grant, or declare it in the fleet's files"
    return result(check, Status.FAILED, home.tenant, message, chain=chain, remedy=remedy)


def _granted_by(survey: Survey, who: Subject, request: Request) -> Iterator[Problem]:
    for subject in signed_in(who):
        for grant in survey.live_rbac.grants_to(subject):
            if grant.namespace not in ("", request.namespace):
                continue
            for rule in survey.live_rbac.rules(grant.role):
                if rule.allows(request):
                    part = "" if rule.role.key == grant.role else f", with {rule.role.key.name}"
                    message = f"{grant.binding.key} gives {subject} the {grant.role}{part}"
                    yield Problem(message, grant.binding.origin)
                    break


def self_service(survey: Survey, home: Home) -> Iterator[Result]:
    role = rbac.role(home.name, PROBE, [rbac.rule("", "pods", "get")])
    policy = network_policy(home.name, PROBE, {}, ingress=[{"from": [{"podSelector": {}}]}])
    for check, group, resources, probe in (
        (Check.OWN_ROLES, RBAC, ("roles", "rolebindings"), role),
        (Check.OWN_POLICIES, "networking.k8s.io", ("networkpolicies",), policy),
    ):
        if not home.owners:
            yield result(check, Status.NOT_CHECKED, home.tenant, "there are no owners but staff")
        requests = [Request(v, group, r, home.name) for r in resources for v in _MANAGE]
        for who in home.owners:
            allowed = survey.server.allowed(who, requests)
            if lacking := [request for request in requests if request not in allowed]:
                yield _lacking(survey, check, home, who, lacking[0])
            elif (answer := survey.server.create(who, probe.body)).admitted:
                yield Result(check, Status.PASSED, home.tenant)
            else:
                message = f"{who} cannot create a plain {probe.key.kind}: {answer.refusal}"
                yield result(check, Status.FAILED, home.tenant, message)
    yield from _cannot_open(survey, home)


def _lacking(survey: Survey, check: Check, home: Home, who: Subject, request: Request) -> Result:
    if survey.declared_rbac.allows(signed_in(who), request):
        message = f"{who} cannot {describe(request)}"
        return result(check, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
    message = f"the owners' role does not let them {request.verb} {request.resource}"
    return result(check, Status.ACCEPTED, home.tenant, message, path=survey.path(home, "owners"))


def _cannot_open(survey: Survey, home: Home) -> Iterator[Result]:
    """Policies add up, so a tenant that may write any could undo the default denial."""
    request = Request("create", "networking.k8s.io", "networkpolicies", home.name)
    policy = network_policy(home.name, PROBE, {}, ingress=[{}])
    for who in home.everyone:
        if survey.server.allowed(who, [request]):
            answer = survey.server.create(who, policy.body)
            if not answer.says(FOREIGN_PEERS):
                message = f"{who} can open {home.name} to everyone with a NetworkPolicy"
                chain = (
                    [] if answer.admitted else [Problem(f"only this stops it: {answer.refusal}")]
                )
                yield result(
                    Check.NETWORK, Status.FAILED, home.tenant, message, chain=chain, remedy=REDEPLOY
                )
