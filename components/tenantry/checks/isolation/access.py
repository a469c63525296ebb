"""The proof for RBAC: what tenants can reach, and whom their namespaces are given to."""

from collections.abc import Iterable, Sequence

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import Grant, Subject, bound_role, is_binding
from tenantry.checks.isolation.cluster_reads import judge_cluster_reads
from tenantry.checks.isolation.devices import judge_devices
from tenantry.checks.isolation.ledger import Ledger, or_declare
from tenantry.checks.isolation.owner_rights import judge_owner_rights
from tenantry.checks.isolation.reach import Reach, guest_yaml
from tenantry.checks.isolation.roles import RolePowers
from tenantry.checks.isolation.tenancy import Declaration, Tenancy, subjects_with_paths
from tenantry.errors import Problem
from tenantry.objects.kinds import is_workload
from tenantry.objects.lenient import is_manifest
from tenantry.objects.model import KubeObject
from tenantry.text import some


def prove_access(
    objects: Sequence[KubeObject], tenancy: Tenancy, ledger: Ledger, live: bool
) -> None:
    """Records each breach of isolation that the roles and bindings among the objects allow.

    `live` says that the objects come from a cluster, and so include Kubernetes' built-in roles.
    """
    roles = RolePowers(objects, tenancy.spec, live)
    reach = Reach(objects, tenancy, roles, ledger)
    _judge_privileged_subjects(tenancy, ledger)
    reach.walk()
    for obj in objects:
        if is_workload(obj.key) and is_manifest(obj) and obj.tenant:
            link = Problem(f"{obj.key} is one of {obj.tenant}'s manifests", obj.origin)
            reach.judge_pod_security(obj.tenant, obj.key.namespace, (link,))

    for grant in roles.grants:
        subject = grant.subject
        is_followed = subject in tenancy.people or tenancy.is_open_to_tenants(subject)
        if grant.namespace in tenancy.owner and subject not in tenancy.trusted and not is_followed:
            _judge_outsider(grant, tenancy, reach, ledger)
    judge_devices(objects, tenancy, ledger)
    judge_cluster_reads(roles, tenancy, ledger)
    if not live:
        judge_owner_rights(objects, roles, tenancy, ledger)
    _record_operator_exceptions(objects, roles, ledger)


def _judge_privileged_subjects(tenancy: Tenancy, ledger: Ledger) -> None:
    """Refuses a platform admin that a tenant can act as, and a system identity as a member."""
    for subject, below in subjects_with_paths(tenancy.spec.platform_admins):
        if tenancy.is_open_to_tenants(subject):
            tenant = tenancy.owner.get(subject.namespace, "")
            link = Problem(f"{subject} is one of the platformAdmins", ("platformAdmins", *below))
            chain = (Problem(f"{tenant or 'any tenant'} can act as {subject}"), link)
            message = f"{tenant or 'anyone'} can pass the admission policies as a platform admin"
            remedy = "list only subjects that no tenant can act as"
            ledger.refuse("platform-admin", tenant, message, chain, remedy, at=link)
    for subject, member in tenancy.people.items():
        if is_system_identity(subject):
            link = member.link(subject)
            chain = (link, Problem(f"Kubernetes gives {subject} rights of its own"))
            message = f"{member.tenant} counts one of Kubernetes' own identities as a member"
            ledger.refuse("system-identity", member.tenant, message, chain, "remove it", at=link)


def is_system_identity(subject: Subject) -> bool:
    """Says whether a subject is Kubernetes' own: a `system:` name, or an account in kube-system."""
    if subject.namespace:
        return subject.namespace == "kube-system"
    return subject.name.startswith("system:")


def _judge_outsider(grant: Grant, tenancy: Tenancy, reach: Reach, ledger: Ledger) -> None:
    """Judges a grant in a tenant's namespace to a subject that belongs to no tenant.

    It is refused unless a `sharing` entry covers it, or an add-on or operator makes it. One to a
    ServiceAccount, by a binding that is no tenant's, only gets a warning.
    """
    binding, subject = grant.binding, grant.subject
    owner = tenancy.owner[grant.namespace]
    link = tenancy.grant_link(grant)
    message = f"{subject} holds {grant.role.name} in {owner}'s namespace {grant.namespace}"
    declaration = tenancy.guest_declaration(grant, subject)
    if not (declaration or binding.origin or binding.tenant or subject.namespace):
        # It was there before the namespace was adopted, or was made by hand since.
        declaration = tenancy.audit_declaration(grant.namespace)
    if declaration:
        ledger.allow("outsider", "", message, (link,), declaration)
        reach.judge_guest(grant, declaration)
    elif binding.origin and (binding.addon or binding.operator):
        return  # The platform chose to trust this subject.
    elif subject.namespace and not binding.tenant:
        # Shared controllers bind their own accounts in the namespaces that they serve.
        ledger.warn(Problem(f"{message}, by {binding.key}, which is not in the fleet"))
    else:
        keys = f"{guest_yaml(subject)}, role: {grant.role.name}"
        remedy = f"make it a member of {owner}{or_declare(owner, keys)}"
        chain = (link, Problem(f"{subject} is not among {owner}'s owners, editors or viewers"))
        ledger.refuse("outsider", "", message, chain, remedy, at=link)


def _record_operator_exceptions(
    objects: Iterable[KubeObject], roles: RolePowers, ledger: Ledger
) -> None:
    """Records each exception that an operator declares, unless it is reported already."""
    verdict = ledger.verdict()
    shown = {(exception.summary.path, exception.reason) for exception in verdict.exceptions}
    refused = {finding.summary.path for finding in verdict.findings}
    for obj in objects:
        if not obj.exception or (obj.origin, obj.exception) in shown or obj.origin in refused:
            continue
        holders = obj.tenant or "the platform"
        message = f"{holders} relies on {obj.key}"
        if is_binding(obj.key):
            role = bound_role(obj)
            rights = some([powers.describe(rule) for rule in roles.rules(role)], 2)
            scope = f"in {obj.key.namespace}" if obj.key.namespace else "cluster-wide"
            message = f"{holders} can {rights or f'use the {role}'} {scope}"
        chain = (Problem(f"an operator makes {obj.key}", obj.origin),)
        declaration = Declaration(obj.exception, obj.origin)
        ledger.allow("operator", obj.tenant or "", message, chain, declaration)
