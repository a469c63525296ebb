"""Runs the isolation proof over the cluster's own roles, bindings and NetworkPolicies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tenantry.checks.isolation.authorizer import Grant
from tenantry.checks.isolation.findings import Finding, Verdict
from tenantry.checks.isolation.network import (
    POLICY,
    USE_INTERNET,
    ip_block,
    is_built_in,
    means_internet,
    namespaces_of,
    peers_in,
    selected_pods,
)
from tenantry.checks.isolation.own_policies import overruled, reopened
from tenantry.checks.isolation.powers import only_reads
from tenantry.errors import Problem
from tenantry.kube.snapshot import Snapshot
from tenantry.live.verify.evidence import REDEPLOY, Evidence, Home
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.live.verify.server import describe
from tenantry.objects.cilium import CILIUM_POLICY, is_twin
from tenantry.objects.closed_pods import closed_pods
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.rules import Request, Rule
from tenantry.objects.selectors import includes
from tenantry.spec.internet import is_internet
from tenantry.spec.openapi import canonical_json


def verdict_results(check: Check, verdict: Verdict, evidence: Evidence) -> Iterator[Result]:
    """Turns the isolation proof's findings and exceptions into the results of one check.

    Every tenant also gets a pass, which any worse result of its own outranks.
    """
    grants = {
        evidence.tenancy.grant_link(grant).message: grant for grant in evidence.live_rbac.grants
    }
    for finding in verdict.findings:
        if finding.summary.message in evidence.unsettled:
            message = (
                f"{finding.summary.message}, which other files or an earlier release deployed; "
                "only those say whether it is declared"
            )
            yield result(check, Status.NOT_CHECKED, finding.tenant, message)
        else:
            confirmed = _with_confirmations(finding, grants, evidence)
            yield Result(check, Status.FAILED, finding.tenant, confirmed)
    for exception in verdict.exceptions:
        yield Result(check, Status.ACCEPTED, exception.tenant, exception)
    for tenant in dict.fromkeys(home.tenant for home in evidence.homes):
        yield Result(check, Status.PASSED, tenant)


def _with_confirmations(finding: Finding, grants: dict[str, Grant], evidence: Evidence) -> Finding:
    """Adds to a finding what the API server says of each grant in its chain."""
    chain = list(finding.chain)
    for index, step in enumerate(finding.chain):
        grant = grants.get(step.message)
        if grant is None:
            continue
        if not grant.binding.origin:
            chain.append(
                Problem(f"{grant.binding.key} is not in the fleet's files, or was changed")
            )
        later = finding.chain[index + 1 :]
        if request := _example_request(grant, evidence.live_rbac.rules(grant.role), later):
            word = "confirms" if evidence.server.can(grant.subject, request) else "denies, for now,"
            claim = f"{grant.subject} can {describe(request)}"
            chain.append(Problem(f"the API server {word} that {claim}"))
    return replace(finding, chain=chain)


def _example_request(
    grant: Grant, rules: Sequence[Rule], later: Sequence[Problem]
) -> Request | None:
    """Picks a request that a grant's `rules` allow, for the API server to confirm.

    If possible, it is the one that the `later` steps of the finding's chain name.
    """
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


def open_ends(evidence: Evidence) -> Iterator[Result]:
    """Reports namespaces that are open by default, or to peers that the files do not name.

    Such a namespace reaches no other tenant yet, but is open to whatever belongs to no tenant.
    """
    traffic = evidence.live_traffic
    for home in (each for each in evidence.homes if not each.is_audited):
        for direction in ("ingress", "egress"):
            if any(o.policy is None for o in traffic.openings(home.name, direction)):
                message = f"no NetworkPolicy closes {home.name} to {direction} by default"
                yield result(Check.NETWORK, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
            for policy in evidence.live_in[home.name]:
                if policy.key[:2] == POLICY:
                    yield from _undeclared_peers(evidence, home, policy, direction)


def twins(evidence: Evidence) -> Iterator[Result]:
    """Reports each of our CiliumNetworkPolicies that is missing, or not as it was rendered."""
    # Of a tenant that is in no file, only the metadata is known.
    declared = [obj for obj in evidence.declared.values() if is_twin(obj) and "spec" in obj.body]
    live = Snapshot(evidence.server.client)
    live.read([live.client.find_resource(*CILIUM_POLICY)] if declared else (), whole=True)
    for obj in declared:
        found = live.get(obj.key)
        if not found or "specs" in found.body or found.body.get("spec") != obj.body["spec"]:
            message = f"{obj.key} {'differs from the files' if found else 'is missing'}"
            yield result(Check.NETWORK, Status.FAILED, obj.tenant or "", message, remedy=REDEPLOY)


def overruled_policies(evidence: Evidence) -> Iterator[Problem]:
    """Names each live policy of a tenant's own that blocks in vain, or opens closed pods."""
    closed = closed_pods(evidence.declared.values())
    for home in evidence.homes:
        for policy in evidence.live_in[home.name]:
            if policy.key[:2] != POLICY or is_built_in(policy) or policy.operator or policy.addon:
                continue
            yield from (Problem(problem.message) for problem in reopened(policy, closed))
            for found in overruled(policy, evidence.live_traffic, evidence.tenancy):
                if found.is_meant_to_block:
                    yield Problem(f"{found.message}: {found.cause.message}; {found.remedy}")


def _undeclared_peers(
    evidence: Evidence, home: Home, policy: KubeObject, direction: str
) -> Iterator[Result]:
    """Reports the peers outside its namespace that a live policy allows and the files do not."""
    declared = evidence.declared.get(policy.key)
    entries = peers_in(declared, direction) if declared else ()
    known = {(canonical_json(peer), ports) for _, peer, ports in entries}
    has_more_pods = bool(declared and not includes(selected_pods(declared), selected_pods(policy)))
    own = (NAMESPACE_NAME, "In", (home.name,))
    for _, peer, ports in peers_in(policy, direction):
        is_known = (canonical_json(peer), ports) in known and not has_more_pods
        if is_known or own in namespaces_of(peer, home.name):
            continue
        if not evidence.declared_traffic.repeats(policy, direction, peer, ports):
            who = _peer_in_words(peer) + (" for other pods" if has_more_pods else "")
            way = "in from" if direction == "ingress" else "out to"
            message = f"{policy.key} lets traffic {way} {who}, which the files do not say"
            remedy = f"delete it, or list the peer under network.{direction}"
            if direction == "egress" and means_internet(peer):
                remedy += f"; {USE_INTERNET}"
            remedy = REDEPLOY if declared else remedy
            yield result(Check.NETWORK, Status.FAILED, home.tenant, message, remedy=remedy)


def _peer_in_words(peer: Body) -> str:
    if not peer:
        return "anywhere"
    cidr, excepted = ip_block(peer)
    return "the internet" if is_internet(cidr, excepted) else cidr or "other namespaces"
