"""Refuses what RBAC or an operator's rules would refuse to the tenant's owners."""

from collections.abc import Sequence

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import bound_role, is_binding, role_key
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.powers import Power
from tenantry.checks.isolation.roles import RolePowers, rule_link
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.errors import Problem
from tenantry.objects.cluster import Rendering
from tenantry.objects.controllers import member_role
from tenantry.objects.kinds import is_custom
from tenantry.objects.lenient import is_manifest, path_in
from tenantry.objects.model import KubeObject
from tenantry.objects.rules import Request

# `admin` cannot write these either. A quota or LimitRange can only narrow what tenantry's own
# allow, and the proof reads the addresses of the other two.
FOR_THE_FILES = ("ResourceQuota", "LimitRange", "Endpoints", "EndpointSlice")


def judge_owner_rights(
    objects: Sequence[KubeObject], roles: RolePowers, tenancy: Tenancy, ledger: Ledger
) -> None:
    """Refuses a tenant's manifest of a built-in kind that its owners could not create.

    It also refuses a RoleBinding among them that gives the right to write such a kind. Owners count
    as holding `admin` at least, since a tenant that changes all through its files may hold less.
    """

    def owners_may(namespace: str, request: Request) -> bool:
        names = ("admin", tenancy.settings[namespace].owners.role or "admin")
        return any(roles.indexed_rules(role_key(name)).allows(request) for name in names)

    running: dict[str, set[str]] = {}
    for obj in objects:
        if obj.operator:
            running.setdefault(obj.home, set()).add(obj.operator)
    for obj in objects:
        if obj.within_owners:
            here = sorted(running.get(obj.key.namespace, ()))
            _judge_chosen_role(obj, here, roles, tenancy, ledger)
        if not (obj.tenant and is_manifest(obj)) or is_custom(obj.key):
            continue
        tenant, (group, kind, namespace, name) = obj.tenant, obj.key
        written = Problem(f"{obj.key} is one of {tenant}'s manifests", obj.origin)
        resource = powers.resource_of_kind(kind)
        request = Request("create", group, resource, name=name)
        if kind not in FOR_THE_FILES and not owners_may(namespace, request):
            link = Problem(f"its owners may not create {resource}", path_in(obj, "kind"))
            message = f"{tenant} would create a {kind} in {namespace} with the platform's rights"
            remedy = "remove it, or have the platform deploy it as an add-on"
            ledger.refuse("borrowed-rights", tenant, message, (written, link), remedy, at=link)
        if not is_binding(obj.key) or roles.find_escape(role := bound_role(obj), namespace):
            continue
        for right in powers.BEYOND_ADMIN:
            power = roles.first_matching(role, (right,))
            if power and not owners_may(namespace, Request("create", right.group, right.resources)):
                link = rule_link(role, power)
                message = (
                    f"{tenant} grants the right to {power.action} in {namespace}, which its "
                    f"owners lack, and so can {power.effect}"
                )
                remedy = "grant a role without that rule, such as the built-in admin"
                ledger.refuse("borrowed-rights", tenant, message, (written, link), remedy, at=link)
                break


def _judge_chosen_role(
    binding: KubeObject,
    operators: Sequence[str],
    roles: RolePowers,
    tenancy: Tenancy,
    ledger: Ledger,
) -> None:
    """Refuses an operator's binding that gives more than `edit` and the namespace's owners have.

    `operators` run in that namespace, so its owners also have their rights on those.
    """
    tenant, namespace, role = binding.tenant or "", binding.key.namespace, bound_role(binding)
    if role.name == "edit" or roles.find_escape(role, namespace):
        return  # The walk over each tenant's grants reports an escape.
    owners = tenancy.settings[namespace].owners.role or "admin"
    names = ["edit", owners, *(member_role(key, "owners") for key in operators)]
    held = [roles.indexed_rules(role_key(name)) for name in names]
    for rule in roles.in_namespace(role):
        for request in rule.requests():
            if not any(each.allows(request) for each in held):
                action = f"{request.verb} {request.resource}"
                written = Problem(
                    f"{binding.key} gives {binding.operator} the {role}", binding.origin
                )
                message = (
                    f"{tenant} would let {binding.operator} {action} in {namespace}, which its "
                    f"owners, who hold {owners}, may not"
                )
                remedy = "choose a role that allows only what edit or the owners' role does"
                chain = (written, rule_link(role, Power(rule, action)))
                ledger.refuse("borrowed-rights", tenant, message, chain, remedy, at=written)
                return


def judge_for_unused_operators(rendering: Rendering, ledger: Ledger) -> None:
    """Holds tenants' manifests to the rules of the operators that no tenant turns on.

    An add-on or another installer may run such an operator's controllers for every namespace.
    Rendering has applied the rules of the other operators.
    """
    manifests = [obj for obj in rendering.objects if obj.tenant and is_manifest(obj)]
    by_origin = {obj.origin: obj for obj in manifests}
    used = {copy.operator.operator for copy in rendering.copies}
    for name, operator in rendering.catalog.operators.items() if manifests else ():
        for link in operator.clashes(manifests) if name not in used else ():
            origins = (link.path[:end] for end in range(len(link.path) + 1))
            if obj := next(filter(None, map(by_origin.get, origins)), None):
                tenant = obj.tenant or ""
                written = Problem(f"{obj.key} is one of {tenant}'s manifests", obj.origin)
                message = f"{tenant} can borrow the rights of a shared {name} with {obj.key}"
                remedy = "change the manifest as the last step says"
                ledger.refuse("borrowed-rights", tenant, message, (written, link), remedy, at=link)
