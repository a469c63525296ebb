"""Refuses tenants that break the rules which the cluster's platform has published."""

from collections.abc import Iterator

from tenantry.checks.locks import Quotas, broken_by_controller
from tenantry.checks.rules import broken_rules, counts_namespaces
from tenantry.errors import Problem
from tenantry.kube.snapshot import Snapshot
from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.objects.kinds import dig
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Key, KubeObject, kube_object, namespace_key
from tenantry.objects.namespace import FOUNDATION
from tenantry.objects.published import RULES_HOLDER, rules_on
from tenantry.spec.published import PlatformRules


def check(proposal: Proposal, result: Preflight) -> None:
    """Holds the selected tenants to the rules that this program publishes, or else the cluster."""
    if proposal.selection.shared:
        return
    holder = proposal.earlier.get(RULES_HOLDER) or result.snapshot.get(RULES_HOLDER)
    if holder is None or not (rules := _binding_rules(proposal, holder)):
        return
    problems = list(_broken(proposal, result.snapshot, rules))
    if problems and holder.stack in proposal.stacks:
        message = "these are the rules of the last deploy; to change one, call deploy_stack() first"
        problems.append(Problem(message))
    result.refusals += problems


def _binding_rules(proposal: Proposal, holder: KubeObject) -> PlatformRules:
    """Returns the published rules, less those that the selection's own files have replaced.

    A team's stack may deploy an edit of the platform's files before the platform's stack does.
    """
    own, rules = proposal.selection.rendering.spec._rules, rules_on(holder)
    if own is None:
        return rules
    project = (holder.stack or "").partition("/")[0]
    if project in (stack.partition("/")[0] for stack in proposal.stacks):
        return PlatformRules()
    replaced = {(lock.path, lock.file) for lock in own.locks}
    has_them = own.ceilings and rules.ceilings and own.ceilings.file == rules.ceilings.file
    return PlatformRules(
        locks=[lock for lock in rules.locks if (lock.path, lock.file) not in replaced],
        ceilings=None if has_them else rules.ceilings,
        required=rules.required,
    )


def _broken(proposal: Proposal, snapshot: Snapshot, rules: PlatformRules) -> Iterator[Problem]:
    """Finds where each selected tenant breaks the rules."""
    selection = proposal.selection
    namespaces: dict[str | None, list[LiveObject]] = {}
    for live in snapshot:
        if live.key == namespace_key(live.key.name):
            namespaces.setdefault(live.tenant, []).append(live)
    for name in sorted(selection.tenants):
        tenant = selection.rendering.spec.tenants[name]
        if selection.controllers_only:
            # The namespace says whose it is, whatever the controller's spec calls its tenant.
            key = namespace_key(tenant.namespace_names(name)[0])
            namespace = proposal.earlier.get(key) or snapshot.get(key)
            owner = (namespace and namespace.tenant) or name
            yield from broken_by_controller(rules.locks, owner, tenant)
        else:
            is_counted = counts_namespaces(rules, name)
            own = namespaces.get(name, [])
            others = _other_quotas(proposal, snapshot, name, own) if is_counted else {}
            yield from broken_rules(rules, name, tenant, others)


def _other_quotas(
    proposal: Proposal, snapshot: Snapshot, tenant: str, namespaces: list[LiveObject]
) -> Quotas:
    """Reads the quotas of a tenant's namespaces that earlier components and other stacks deploy.

    This stack's others are leaving, or are counted when their component comes.
    """
    found = Snapshot(snapshot.client)
    found.read_each(
        kube_object("v1", "ResourceQuota", FOUNDATION, live.key.name)
        for live in namespaces
        if live.stack not in proposal.stacks and not live.terminating
    )
    earlier = (
        obj
        for key, obj in proposal.earlier.items()
        if key == Key("", "ResourceQuota", key.namespace, FOUNDATION) and obj.tenant == tenant
    )
    return {obj.key.namespace: dig(obj.body, "spec", "hard") or {} for obj in (*found, *earlier)}
