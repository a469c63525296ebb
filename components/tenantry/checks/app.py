"""Judges an app team's objects: by the proof for a tenant's manifests, and by an owner's bounds."""

from collections.abc import Iterator
from dataclasses import replace

from tenantry.checks.isolation import network
from tenantry.checks.isolation.findings import Finding, Verdict
from tenantry.checks.isolation.owner_rights import FOR_THE_FILES
from tenantry.checks.judge import judge
from tenantry.errors import Problem
from tenantry.objects.app import AppNamespace, AppSelection, in_apps_terms, is_of_app
from tenantry.objects.audit import once_enforced
from tenantry.objects.kinds import dig, is_custom
from tenantry.objects.lenient import path_in
from tenantry.objects.model import KubeObject
from tenantry.objects.network import NAMESPACE_NAME

# These depend on the namespace's members, roles and policies.
_NEED_THE_NAMESPACE = ("outsider", "unknown-role", "overruled-policy")
_NEED_OUR_POLICIES = ("network-policy", "overruled-policy")
_ASK = "have the platform deploy it among the tenant's manifests"


def judge_app(selection: AppSelection, home: AppNamespace) -> Verdict:
    """Runs the proof, and keeps what it says of the app's own objects.

    What only the namespace can settle is a warning for as long as that is unknown.
    """
    verdict = judge(selection.rendering)
    findings = []
    # No CRD is at hand, so the proof doubts every custom kind. Preflight asks the cluster.
    warnings = [each for each in verdict.warnings if is_of_app(each) and each.path[6:] != ("kind",)]
    for finding in verdict.findings:
        # The namespace's Pod Security level is the platform's choice.
        if finding.kind == "privileged-pods" or not any(map(is_of_app, finding.chain)):
            continue
        if home.namespace is None and finding.kind in _NEED_THE_NAMESPACE:
            message = f"not proven without the cluster: {finding.summary.message}"
            warnings.append(finding.summary._replace(message=message))
        elif home.is_audited and finding.kind in _NEED_OUR_POLICIES:
            warnings.append(once_enforced(finding.summary))
        else:
            findings.append(_with_apps_remedy(finding))
    refused = {finding.summary.path for finding in findings}
    for obj in selection.objects:
        for problem in _beyond_an_owner(obj):
            if home.is_audited and obj.key[:2] == network.POLICY:
                warnings.append(once_enforced(problem))
            elif problem.path not in refused:
                findings.append(Finding(problem, kind="borrowed-rights"))
    return Verdict(findings, (), warnings).located(in_apps_terms)


def _with_apps_remedy(finding: Finding) -> Finding:
    """Replaces the offer of a `sharing` entry, which an app can neither write nor read."""
    remedy, offer, _ = finding.remedy.partition(", or declare it")
    return replace(finding, remedy=f"{remedy}, or {_ASK}") if offer else finding


def _beyond_an_owner(obj: KubeObject) -> Iterator[Problem]:
    """Finds what a tenant's manifests may have, and yet its owners may not apply."""
    if obj.key.kind in FOR_THE_FILES and not is_custom(obj.key):
        yield Problem(f"an owner may not write {obj.key}; {_ASK}", path_in(obj, "kind"))
    for direction in network.DIRECTIONS if obj.key[:2] == network.POLICY else ():
        for path, peer, _ in network.peers_in(obj, direction):
            selector = peer.get("namespaceSelector")
            is_own = dig(selector, "matchLabels", NAMESPACE_NAME) == obj.key.namespace
            if not peer or "ipBlock" in peer or not (selector is None or is_own):
                message = (
                    f"{obj.key} may name only pods of its own namespace; give the rule a "
                    "podSelector alone, or have the platform list the peer under `network`"
                )
                if direction == "egress" and network.means_internet(peer):
                    message += ", with `internet: true` for every public address"
                yield Problem(message, path)
