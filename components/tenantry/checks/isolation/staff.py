"""Refuses a tenant's own group or user that also counts as the platform's.

The proof does not follow staff and platform admins, so such a member would pass with any right.
"""

from collections import defaultdict
from collections.abc import Mapping

from tenantry.checks.isolation.authorizer import Subject
from tenantry.checks.isolation.findings import Cover
from tenantry.checks.isolation.ledger import Ledger, or_declare
from tenantry.checks.isolation.reach import guest_entry, guest_yaml
from tenantry.checks.isolation.tenancy import Membership, Tenancy, subjects_with_paths
from tenantry.errors import Problem
from tenantry.fleet.nodes import Node
from tenantry.lookups import built_once
from tenantry.objects.namespace import BUILT_IN_ROLES

_FOR_MANY = "tenantDefaults or a tier"
_Places = list[tuple[str, Membership]]


def judge_staff(tenancy: Tenancy, ledger: Ledger, own_files: Mapping[str, Node]) -> None:
    """Reports each of the staff and platform admins whom a tenant names as a member of its own.

    `own_files` has each tenant's file as it was written, where the spec comes from files. A subject
    that every one of several tenants names is no one tenant's, and passes.
    """
    spec = tenancy.spec
    admins = dict(subjects_with_paths(spec.platform_admins))
    staff = dict(subjects_with_paths(spec.staff))
    places: dict[Subject, _Places] = defaultdict(list)
    for (namespace, subject), members in tenancy.members.items():
        if subject in tenancy.trusted:
            places[subject] += [(namespace, m) for m in members if m.title in BUILT_IN_ROLES]
    for subject, found in places.items():
        is_common = subject in staff and len(spec.tenants) == 1
        own = _own_places(subject, found, own_files, is_common)
        if len({member.tenant for _, member in own}) == len(spec.tenants) > 1:
            continue
        if subject in admins:
            kind, what, key = "platform-admin", "one of the platformAdmins", "platformAdmins"
            listed = Problem(f"{subject} is {what}", (key, *admins[subject]))
        else:
            kind, what, key = "staff-member", "staff", _FOR_MANY if own_files else "staff"
            listed = Problem(f"{subject} is staff, as {key} names it")
        for namespace, member in own:
            link = member.link(subject)
            message = f"{member.tenant}'s member {subject} is also {what}, whom nothing isolates"
            if declaration := tenancy.member_declaration(namespace, subject, member):
                ledger.allow(kind, member.tenant, message, (link, listed), declaration)
            else:
                entry = or_declare(member.tenant, f"{guest_yaml(subject)}, role: {member.role}")
                remedy = f"remove it from {key} or from {member.tenant}{entry}"
                cover = Cover(namespace, {**guest_entry(subject), "role": member.role})
                chain = (link, listed)
                ledger.refuse(kind, member.tenant, message, chain, remedy, at=link, cover=cover)


def _own_places(
    subject: Subject, places: _Places, own_files: Mapping[str, Node], is_common: bool
) -> _Places:
    """Picks the memberships that tenants give a subject themselves, and not by the defaults.

    Where no file spells out the name, that is a title which the subject has in one tenant only,
    unless `is_common` says that staff would look the same.
    """
    tenants = defaultdict(set)
    for _, member in places:
        tenants[member.title].add(member.tenant)
    name = subject.name
    if subject.kind == "User" and subject.namespace:
        name = f"{subject.namespace}/{name.rpartition(':')[2]}"

    def is_own(member: Membership) -> bool:
        stands_out = len(tenants[member.title]) == 1 and not is_common
        if member.tenant not in own_files:
            return stands_out
        node, is_written = own_files[member.tenant].nearest(member.path[2:-1])
        if is_written and not _names_in(node).isdisjoint((name, subject.name)):
            return True
        return stands_out and node.templated and (is_written or not node.entries)

    return [(namespace, member) for namespace, member in places if is_own(member)]


@built_once
def _names_in(listed: Node) -> set[str]:
    return {item.value for item in listed.items if isinstance(item.value, str)}
