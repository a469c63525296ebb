"""Who and what belongs to which tenant, and what each has declared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tenantry.checks.isolation.authorizer import (
    ACCOUNTS,
    AUTHENTICATED,
    Grant,
    Subject,
    grants_in,
    is_binding,
)
from tenantry.checks.isolation.shapes import is_manifest, path_in
from tenantry.errors import Problem, SpecPath
from tenantry.objects.model import KubeObject
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.spec.access import Subjects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.sharing import Risk
from tenantry.spec.tenant import NamespaceSpec

CATCH_ALL = (
    Subject("Group", AUTHENTICATED),
    Subject("Group", ACCOUNTS),
    Subject("Group", "system:unauthenticated"),
    Subject("User", "system:anonymous"),
)
_RANKS = {title: rank for rank, title in enumerate(BUILT_IN_ROLES)}


class Member(NamedTuple):
    tenant: str
    title: str
    """owners, editors or viewers, or the name of an operator's binding."""
    role: str
    path: SpecPath

    def step(self, subject: Subject) -> Problem:
        return Problem(f"{subject} is one of {self.tenant}'s {self.title}", self.path)


class Declaration(NamedTuple):
    reason: str
    path: SpecPath


def listed(who: Subjects) -> Iterator[tuple[Subject, SpecPath]]:
    for index, name in enumerate(who.groups):
        yield Subject("Group", name), ("groups", index)
    for index, name in enumerate(who.users):
        yield Subject("User", name), ("users", index)
    for index, name in enumerate(who.service_accounts):
        yield Subject.account(*name.split("/")), ("serviceAccounts", index)


class Tenancy:
    def __init__(self, spec: ClusterSpec, objects: Iterable[KubeObject]) -> None:
        self.spec = spec
        self.owner: dict[str, str] = {}
        """Each tenant namespace's tenant."""
        self.settings: dict[str, NamespaceSpec] = {}
        self.members: dict[tuple[str, Subject], list[Member]] = {}
        """By namespace, the strongest role first."""
        self._declarations: dict[tuple[object, ...], Declaration] = {}
        self._invited: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        self._holding: set[tuple[str, SpecPath]] = set()
        self._unused: dict[SpecPath, None] = {}
        for name, tenant in spec.tenants.items():
            for namespace in tenant.namespace_names(name):
                self.owner[namespace] = name
                self.settings[namespace] = tenant.settings_of(namespace)
                self._read_members(name, namespace)
                self._read_sharing(name, namespace)
        for obj in objects:
            if is_binding(obj.key) and obj.operator and obj.key.namespace in self.owner:
                self._read_operators_users(obj)
        trusted = [
            subject for who in (spec.staff, spec.platform_admins) for subject, _ in listed(who)
        ]
        self.trusted = {subject for subject in trusted if not self.is_open_to_tenants(subject)}

    def is_open_to_tenants(self, subject: Subject) -> bool:
        return subject in CATCH_ALL or subject.namespace in self.owner

    @cached_property
    def people(self) -> dict[Subject, Member]:
        """The members to follow, each for one tenant: where it is no guest, and ranks highest."""
        places: dict[Subject, list[tuple[str, list[Member]]]] = defaultdict(list)
        for (namespace, subject), members in self.members.items():
            if subject not in self.trusted and not self.is_open_to_tenants(subject):
                places[subject].append((namespace, members))
        people = {}
        for subject, entries in places.items():
            tenants = {members[0].tenant for _, members in entries}
            ranked = []
            for namespace, members in entries:
                named = any((namespace, subject, m.role) in self._declarations for m in members)
                # A platform's account stays the platform's where it is a guest.
                if named and subject.namespace:
                    continue
                invited = (self._invited.get((namespace, m.role), set()) for m in members)
                is_guest = named or any(not tenants.isdisjoint(names) for names in invited)
                ranked.append(((is_guest, _RANKS.get(members[0].title, len(_RANKS))), members[0]))
            if ranked:
                people[subject] = min(ranked, key=lambda entry: entry[0])[1]
        return people

    def namespace_path(self, namespace: str) -> SpecPath:
        tenant = self.owner[namespace]
        is_listed = namespace in self.spec.tenants[tenant].namespaces
        return ("tenants", tenant, *(("namespaces", namespace) if is_listed else ()))

    def subject_path(self, grant: Grant) -> SpecPath:
        if member := self.membership(grant):
            return member.path
        return path_in(grant.binding, "subjects", grant.position)

    def membership(self, grant: Grant) -> Member | None:
        """The entry under owners, editors or viewers that tenantry made this grant for."""
        binding = grant.binding
        if is_manifest(binding) or not binding.origin:
            return None
        members = self.members.get((grant.namespace, grant.subject), [])
        exact = [member for member in members if binding.key.name.endswith(member.title)]
        return exact[-1] if exact else next(iter(members), None)

    def role_name(self, grant: Grant) -> str:
        """As a declaration names it. An operator's roles for a member go with the member's own."""
        member = self.membership(grant)
        return member.role if member else grant.role.name

    def guest(self, grant: Grant, who: Subject | str) -> Declaration | None:
        """`who` is a subject, or a tenant's name."""
        return self._use(grant.namespace, who, self.role_name(grant))

    def loan(self, tenant: str, grant: Grant) -> Declaration | None:
        """An add-on's grant to an account is declared on its namespace, to a person on any."""
        holder = grant.subject.namespace
        where = holder if self.owner.get(holder) == tenant else ("tenant", tenant)
        return self._use(where, ("addon", grant.binding.addon), grant.role.name)

    def accepted(self, namespace: str, risk: Risk, role: str | None = None) -> Declaration | None:
        return self._use(namespace, ("accept", risk), role)

    def holds_in(self, declaration: Declaration, namespace: str) -> bool:
        return (namespace, declaration.path) in self._holding

    def unused(self) -> Iterator[Problem]:
        for path in self._unused:
            yield Problem("covers nothing here; remove it, or check its names and role", path)

    def _use(self, *key: object) -> Declaration | None:
        declaration = self._declarations.get(key)
        if declaration:
            self._unused.pop(declaration.path, None)
        return declaration

    def _read_members(self, name: str, namespace: str) -> None:
        tenant = self.spec.tenants[name]
        holders: list[tuple[NamespaceSpec, SpecPath]] = [(tenant, ("tenants", name))]
        if namespace in tenant.namespaces:
            holders.append((tenant.namespaces[namespace], self.namespace_path(namespace)))
        for title, built_in in BUILT_IN_ROLES.items():
            members = getattr(self.settings[namespace], title)
            paths = {}
            for holder, path in holders if members else ():
                for subject, below in listed(getattr(holder, title)):
                    paths[subject] = (*path, title, *below)
            for subject, _ in listed(members):
                member = Member(name, title, members.role or built_in, paths[subject])
                self.members.setdefault((namespace, subject), []).append(member)

    def _read_operators_users(self, binding: KubeObject) -> None:
        """People whom an operator's settings name, such as Kargo's promoters, are members too."""
        is_named = binding.origin[-2:-1] != ("operators",)
        for grant in grants_in(binding) if binding.origin else ():
            key = (grant.namespace, grant.subject)
            if not grant.subject.namespace and (is_named or key not in self.members):
                tenant = self.owner[grant.namespace]
                member = Member(tenant, binding.key.name, grant.role.name, binding.origin)
                self.members.setdefault(key, []).append(member)

    def _read_sharing(self, name: str, namespace: str) -> None:
        own = self.spec.tenants[name].namespaces.get(namespace)
        for key, sharing in self.settings[namespace].sharing.items():
            is_own = own is not None and key in own.sharing
            holder = self.namespace_path(namespace) if is_own else ("tenants", name)
            declaration = Declaration(sharing.reason, (*holder, "sharing", key))
            self._unused[declaration.path] = None
            self._holding.add((namespace, declaration.path))
            covered: list[object] = [subject for subject, _ in listed(sharing)]
            if sharing.tenant:
                covered.append(sharing.tenant)
                self._invited[namespace, sharing.role].add(sharing.tenant)
            if sharing.accept:
                covered.append(("accept", sharing.accept))
            if sharing.addon:
                covered.append(("addon", sharing.addon))
                self._declarations[("tenant", name), covered[-1], sharing.role] = declaration
            for who in covered:
                self._declarations[namespace, who, sharing.role] = declaration
