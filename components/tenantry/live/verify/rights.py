"""Asks the API server what a tenant's members and controllers may do."""

from collections.abc import Iterator, Sequence

from tenantry.checks.isolation.authorizer import Subject
from tenantry.errors import Problem
from tenantry.live.verify.evidence import REDEPLOY, Evidence, Home
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.live.verify.server import PROBE, describe, signed_in
from tenantry.objects import rbac
from tenantry.objects.admission.managed import FOREIGN_PEERS
from tenantry.objects.kinds import RBAC
from tenantry.objects.network import network_policy
from tenantry.objects.rules import Request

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


def forbidden(evidence: Evidence, home: Home, neighbours: Sequence[str]) -> Iterator[Result]:
    """Checks what a namespace's members and ServiceAccounts must not be able to do.

    That is to reach cluster-scoped resources or other tenants, to write the quota, or to escalate.
    """
    cluster_wide = []
    for resource in evidence.resources:
        for verb in () if resource.namespaced else ("update", "get"):
            request = Request(verb, resource.group, resource.plural)
            if (
                verb in resource.verbs
                and request[:3] != _PUBLIC
                and not evidence.common_rights.has(request)
            ):
                cluster_wide.append(request)
    quota = [Request(verb, "", "resourcequotas", home.name, "tenantry") for verb in _WRITES]
    escalation = [
        Request("escalate", RBAC, "roles", home.name),
        Request("bind", RBAC, "clusterroles", home.name, "cluster-admin"),
    ]
    for who in home.everyone:
        yield _expect_denied(evidence, Check.CLUSTER_RESOURCES, home, who, cluster_wide)
        yield _expect_denied(evidence, Check.QUOTA_WRITE, home, who, quota)
        yield _expect_denied(evidence, Check.ROLE_ESCALATION, home, who, escalation)
        for namespace in dict.fromkeys([*neighbours, *_namespaces_naming(evidence, home, who)]):
            yield _expect_denied(
                evidence, Check.OTHER_TENANTS, home, who, list(_sample_requests(namespace))
            )


def _sample_requests(namespace: str) -> Iterator[Request]:
    """Yields a read and a write of each common kind in a namespace."""
    for group, resources in _SAMPLE.items():
        for resource in resources.split():
            yield from (Request(verb, group, resource, namespace) for verb in ("get", "update"))


def _namespaces_naming(evidence: Evidence, home: Home, who: Subject) -> Iterator[str]:
    """Other tenants' namespaces where a binding names this subject."""
    for tenant, namespaces in evidence.bound_in(who).items():
        if tenant != home.tenant:
            yield from namespaces


def _expect_denied(
    evidence: Evidence, check: Check, home: Home, who: Subject, requests: Sequence[Request]
) -> Result:
    """Passes if the subject may make none of the requests, and otherwise says what grants one.

    That is a failure, unless the files declare all such rights and pass the isolation proof.
    """
    allowed = evidence.server.allowed(who, requests)
    if not allowed:
        return Result(check, Status.PASSED, home.tenant)
    undeclared = [
        request
        for request in allowed
        if not (
            evidence.files_are_isolated and evidence.declared_rbac.allows(signed_in(who), request)
        )
    ]
    first, *others = undeclared or allowed
    message = f"{who} can {describe(first)}" + (f", and {len(others)} more" if others else "")
    chain = list(_granted_by(evidence, who, first))
    if not undeclared:
        message += ", as the files declare"
        return result(check, Status.ACCEPTED, home.tenant, message, chain=chain)
    chain = chain or [Problem("no role or binding grants it, so another authorizer does")]
    remedy = "remove the grant, or declare it in the fleet's files"
    return result(check, Status.FAILED, home.tenant, message, chain=chain, remedy=remedy)


def _granted_by(evidence: Evidence, who: Subject, request: Request) -> Iterator[Problem]:
    """Names each live binding that lets a subject make this request."""
    for subject in signed_in(who):
        for grant in evidence.live_rbac.grants_to(subject):
            if grant.namespace not in ("", request.namespace):
                continue
            for rule in evidence.live_rbac.rules(grant.role):
                if rule.allows(request):
                    part = "" if rule.role.key == grant.role else f", with {rule.role.key.name}"
                    message = f"{grant.binding.key} gives {subject} the {grant.role}{part}"
                    yield Problem(message, grant.binding.origin)
                    break


def self_service(evidence: Evidence, home: Home) -> Iterator[Result]:
    """Checks that owners can manage their own Roles and NetworkPolicies, within bounds."""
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
            allowed = evidence.server.allowed(who, requests)
            if lacking := [request for request in requests if request not in allowed]:
                yield _missing_right_result(evidence, check, home, who, lacking[0])
            elif (answer := evidence.server.create(who, probe.body)).admitted:
                yield Result(check, Status.PASSED, home.tenant)
            else:
                message = f"{who} cannot create a plain {probe.key.kind}: {answer.refusal}"
                yield result(check, Status.FAILED, home.tenant, message)
    if not home.is_audited:
        yield from _check_cannot_open_network(evidence, home)


def _missing_right_result(
    evidence: Evidence, check: Check, home: Home, who: Subject, request: Request
) -> Result:
    """The result for a right that an owner lacks: failed if the files give it, else accepted."""
    if evidence.declared_rbac.allows(signed_in(who), request):
        message = f"{who} cannot {describe(request)}"
        return result(check, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
    message = f"the owners' role does not let them {request.verb} {request.resource}"
    return result(
        check,
        Status.ACCEPTED,
        home.tenant,
        message,
        path=evidence.tenancy.path(home.name, "owners"),
    )


def _check_cannot_open_network(evidence: Evidence, home: Home) -> Iterator[Result]:
    """Checks that nobody can undo the default denial with a NetworkPolicy that allows all."""
    request = Request("create", "networking.k8s.io", "networkpolicies", home.name)
    policy = network_policy(home.name, PROBE, {}, ingress=[{}])
    for who in home.everyone:
        if evidence.server.allowed(who, [request]):
            answer = evidence.server.create(who, policy.body)
            if who in evidence.server.not_impersonated:
                message = f"the cluster lets nobody act as {who}, so no policy was tried as it"
                yield result(Check.NETWORK, Status.NOT_CHECKED, home.tenant, message)
            elif not answer.says(FOREIGN_PEERS):
                message = f"{who} can open {home.name} to everyone with a NetworkPolicy"
                chain = (
                    [] if answer.admitted else [Problem(f"only this stops it: {answer.refusal}")]
                )
                yield result(
                    Check.NETWORK, Status.FAILED, home.tenant, message, chain=chain, remedy=REDEPLOY
                )
