"""Turns a namespace's RoleBindings into owners, editors and viewers."""

from collections.abc import Sequence

from tenantry.checks.isolation.access import is_system_identity
from tenantry.checks.isolation.authorizer import Subject, bound_role, grants_in
from tenantry.checks.isolation.reach import guest_entry
from tenantry.errors import SpecPath
from tenantry.live.importing.capsule import is_capsules
from tenantry.live.importing.model import Note, Settings, is_member
from tenantry.objects.live import LiveObject
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.spec.access import Subjects

# OpenShift makes these in every namespace, and makes them again if they are deleted.
_OPENSHIFTS = ("system:image-pullers", "system:image-builders", "system:deployers")
_SELF_SERVICE = ("capsule-namespace-deleter", "capsule-namespace-provisioner")


def member_settings(
    bindings: Sequence[LiveObject], inherited: Settings, unexpressed: list[Note]
) -> Settings:
    """Returns the members that hold exactly the roles that the bindings give them."""
    settings: Settings = {}
    titles = _titles(bindings, inherited)
    for binding in bindings:
        role, name = bound_role(binding), str(binding.key)
        title = None if role.namespace else titles.get(role.name)
        owner = next((each for each in binding.owners if not is_capsules(each)), None)
        if binding.key.name in _OPENSHIFTS or not binding.body.get("subjects"):
            continue
        if role.name in _SELF_SERVICE:
            unexpressed.append(Note(name, "is for self-service, which tenantry does not have"))
        elif not title:
            message = f"binds the {role.kind} {role.name}, which is not the role of any members"
            unexpressed.append(Note(name, message))
        elif owner:
            # A copy would outlast a grant that its controller means to end.
            unexpressed.append(Note(name, f"belongs to the controller of a {owner['kind']}"))
        else:
            for grant in grants_in(binding):
                if fault := _why_no_member(grant.subject):
                    unexpressed.append(Note(f"{name}, {grant.subject}", fault))
                    continue
                settings[member_path(title, grant.subject)] = True
                if role.name != role_of(title, {}, inherited):
                    settings[title, "role"] = role.name
    return dict(sorted(settings.items()))


def member_path(title: str, subject: Subject) -> SpecPath:
    """Returns the path of the setting that makes a subject an owner, an editor or a viewer."""
    ((key, (name,)),) = guest_entry(subject).items()
    return title, key, name


def role_of(title: str, settings: Settings, inherited: Settings) -> str:
    """Returns the ClusterRole that the owners, editors or viewers hold under these settings."""
    path = (title, "role")
    return str(settings.get(path) or inherited.get(path) or BUILT_IN_ROLES[title])


def _titles(bindings: Sequence[LiveObject], inherited: Settings) -> dict[str, str]:
    """Returns the key among owners, editors and viewers that stands for each ClusterRole.

    A key that has members by default keeps its role, which is theirs too.
    """
    staffed = {path[0] for path in inherited if is_member(path)}
    titles = {role_of(title, {}, inherited): title for title in reversed(BUILT_IN_ROLES)}
    bound = {bound_role(binding).name for binding in bindings}
    for title, built_in in BUILT_IN_ROLES.items():
        role = role_of(title, {}, inherited)
        if title not in staffed and role not in bound and built_in not in titles:
            titles[built_in] = title
    # A Tenant's bindings go with it, so its owners keep a role of their own if nobody is admin.
    if "owners" not in staffed and not any(titles.get(role) == "owners" for role in bound):
        for binding in bindings:
            role = bound_role(binding).name
            is_theirs = binding.key.name.startswith("capsule-") and role not in _SELF_SERVICE
            if is_theirs and role not in (*titles, "cluster-admin"):
                return titles | {role: "owners"}
    return titles


def _why_no_member(subject: Subject) -> str:
    """Says why a subject cannot be a tenant's member, or nothing if it can."""
    if is_system_identity(subject) or (subject.kind == "Group" and subject.namespace):
        return "is one of Kubernetes' own identities, which cannot be members"
    try:
        Subjects.model_validate(guest_entry(subject))
    except ValueError:
        return "is not a valid name of a member"
    return ""
