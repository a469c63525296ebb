"""The static proof, run over the cluster's own roles, bindings and NetworkPolicies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tenantry.checks.isolation import Finding, Traffic, Verdict
from tenantry.checks.isolation.authorizer import Grant, Request, Rule
from tenantry.checks.isolation.network import POLICY, governs, namespaces_of, peers_in
from tenantry.checks.isolation.powers import only_reads
from tenantry.errors import Problem
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.live.verify.server import describe
from tenantry.live.verify.survey import REDEPLOY, Home, Survey
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.network import NAMESPACE_NAME


def verdict_results(check: Check, verdict: Verdict, survey: Survey) -> Iterator[Result]:
    grants = {_granting(grant): grant for grant in survey.live_rbac.grants}
    for finding in verdict.findings:
        yield Result(check, Status.FAILED, finding.tenant, _confirmed(finding, grants, survey))
    for exception in verdict.exceptions:
        yield Result(check, Status.ACCEPTED, exception.tenant, exception)
    for tenant in dict.fromkeys(home.tenant for home in survey.homes):
        yield Result(check, Status.PASSED, tenant)


def _granting(grant: Grant) -> str:
    """As a chain words it."""
    return f"{grant.binding.key} gives {grant.subject} the {grant.role}"


def _confirmed(finding: Finding, grants: dict[str, Grant], survey: Survey) -> Finding:
    """Adds the API server's word on each grant of the chain."""
    chain = list(finding.chain)
    for index, step in enumerate(finding.chain):
        grant = grants.get(step.message.removesuffix(", cluster-wide"))
        if grant is None:
            continue
        if not grant.binding.origin:
            chain.append(
                Problem(f"{grant.binding.key} is not in the fleet's files, or was changed")
            )
        later = finding.chain[index + 1 :]
        if request := _example(grant, survey.live_rbac.rules(grant.role), later):
            word = "confirms" if survey.server.can(grant.subject, request) else "denies, for now,"
            claim = f"{grant.subject} can {describe(request)}"
            chain.append(Problem(f"the API server {word} that {claim}"))
    return replace(finding, chain=chain)


def _example(grant: Grant, rules: Sequence[Rule], later: Sequence[Problem]) -> Request | None:
    """A request that the role allows: if possible, the one that the chain goes on to name."""
    named = next((s.message.partition(" allows ")[2] for s in later if " allows " in s.message), "")
    verb, resource, *_ = [*named.split(), "", ""]
    for rule in rules:
        if any(rule.has_resource(g, resource) for g in rule.groups) and rule.has_verb(verb):
            name = next(iter(rule.names), "")
            return Request(verb, rule.groups[0], resource, grant.namespace, name)
    for rule in sorted(rules, key=only_reads):
        if rule.urls and not grant.namespace:
            return Request(rule.verbs[0], url=rule.urls[0])
        if rule.groups and rule.resources:
            name = next(iter(rule.names), "")
            return Request(rule.verbs[0], rule.groups[0], rule.resources[0], grant.namespace, name)
    return None


def open_ends(survey: Survey) -> Iterator[Result]:
    """One open end is no connection between tenants yet, but it lets in all that is no tenant."""
    traffic = Traffic(survey.objects, survey.spec)
    for home in survey.homes:
        for direction in ("ingress", "egress"):
            if any(o.policy is None for o in traffic.openings(home.name, direction)):
                message = f"no NetworkPolicy closes {home.name} to {direction} by default"
                yield result(Check.NETWORK, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
            for policy in survey.live_in[home.name]:
                if policy.key[:2] == POLICY:
                    yield from _undeclared_peers(survey, home, policy, direction)


def _undeclared_peers(
    survey: Survey, home: Home, policy: KubeObject, direction: str
) -> Iterator[Result]:
    declared = survey.declared.get(policy.key)
    known = [entry[1:] for entry in peers_in(declared, direction)] if declared else []
    own = (NAMESPACE_NAME, "In", (home.name,))
    for _, peer, ports in peers_in(policy, direction) if governs(policy, direction) else ():
        if (peer, ports) not in known and own not in namespaces_of(peer, home.name):
            way = "in from" if direction == "ingress" else "out to"
            message = f"{policy.key} lets traffic {way} {_peer(peer)}, which the files do not say"
            remedy = f"delete it, or list the peer under network.{direction}"
            remedy = REDEPLOY if declared else remedy
            yield result(Check.NETWORK, Status.FAILED, home.tenant, message, remedy=remedy)


def _peer(peer: Body) -> str:
    if not peer:
        return "anywhere"
    return str(dig(peer, "ipBlock", "cidr") or "other namespaces")
