"""Indexes who and what belongs to which tenant, and what each tenant has declared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tenantry.checks.isolation import authorizer
from tenantry.checks.isolation.authorizer import Grant, Subject
from tenantry.errors import Problem, SpecPath
from tenantry.objects.lenient import is_manifest, path_in
from tenantry.objects.model import AUDIT, KubeObject
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.objects.tenant import setting_path
from tenantry.spec.access import Subjects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.sharing import Risk
from tenantry.spec.tenant import NamespaceSpec

SIGNED_IN = (Subject("Group", authorizer.AUTHENTICATED), Subject("Group", authorizer.ACCOUNTS))
# The subjects that every tenant can act as.
CATCH_ALL = (
    *SIGNED_IN,
    Subject("Group", "system:unauthenticated"),
    Subject("User", "system:anonymous"),
)
AUDIT_REASON = "It is under audit"
_RANKS = {title: rank for rank, title in enumerate(BUILT_IN_ROLES)}


class Membership(NamedTuple):
    """A subject's place in a tenant: its title, its role, and where the files say so."""

    tenant: str
    title: str
    """`owners`, `editors` or `viewers`, or the name of an operator's binding."""
    role: str
    path: SpecPath

    def link(self, subject: Subject) -> Problem:
        """Returns the step of a finding's explanation that says that the subject is a member."""
        return Problem(f"{subject} is one of {self.tenant}'s {self.title}", self.path)


class Declaration(NamedTuple):
    """The reason given for letting a breach pass, and the path where it is written."""

    reason: str
    path: SpecPath


def subjects_with_paths(who: Subjects) -> Iterator[tuple[Subject, SpecPath]]:
    """Yields each group, user and ServiceAccount of a spec, with its path below that spec."""
    for index, name in enumerate(who.groups):
        yield Subject("Group", name), ("groups", index)
    for index, name in enumerate(who.users):
        yield Subject("User", name), ("users", index)
    for index, name in enumerate(who.service_accounts):
        yield Subject.account(*name.split("/")), ("serviceAccounts", index)


class Tenancy:
    """A cluster's tenants, with their namespaces, members and `sharing` declarations."""

    def __init__(self, spec: ClusterSpec, objects: Iterable[KubeObject]) -> None:
        self.spec = spec
        self.owner: dict[str, str] = {}
        """The tenant of each namespace that belongs to one."""
        self.settings: dict[str, NamespaceSpec] = {}
        self.members: dict[tuple[str, Subject], list[Membership]] = {}
        """The memberships of each subject in each namespace, the strongest role first."""
        self._declarations: dict[tuple[object, ...], Declaration] = {}
        self.sharing_store: dict[str, list[str]] = {}
        """The namespaces that declare each source of secrets, by its name."""
        self._invited: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        self._applying: set[tuple[str, SpecPath]] = set()
        self._unused: dict[SpecPath, None] = {}
        for name, tenant in spec.tenants.items():
            for namespace in tenant.namespace_names(name):
                self.owner[namespace] = name
                self.settings[namespace] = tenant.settings_of(namespace)
                self._read_members(name, namespace)
                self._read_sharing(name, namespace)
        for obj in objects:
            if authorizer.is_binding(obj.key) and obj.operator and obj.key.namespace in self.owner:
                self._read_operator_members(obj)
        trusted = [*subjects_with_paths(spec.staff), *subjects_with_paths(spec.platform_admins)]
        self.trusted = {subject for subject, _ in trusted if not self.is_open_to_tenants(subject)}

    def is_open_to_tenants(self, subject: Subject) -> bool:
        """Says whether a tenant can act as the subject without being named as a member."""
        return subject in CATCH_ALL or subject.namespace in self.owner

    @cached_property
    def positions(self) -> dict[str, int]:
        """The order of all tenants' namespaces."""
        return {namespace: position for position, namespace in enumerate(self.owner)}

    @cached_property
    def people(self) -> dict[Subject, Membership]:
        """Each tenant member, with the one membership under which the proof judges its grants.

        Of several, one that no `sharing` entry covers comes first, and then the strongest role.
        Staff, platform admins and subjects that a tenant can act as anyway are left out.
        """
        places: dict[Subject, list[tuple[str, list[Membership]]]] = defaultdict(list)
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

    def path(self, namespace: str, *below: str) -> SpecPath:
        """Returns where a namespace, or a setting of it, is written: in its entry or its tenant."""
        tenant = self.owner[namespace]
        return setting_path(tenant, self.spec.tenants[tenant], namespace, below)

    def grant_link(self, grant: Grant) -> Problem:
        """Returns the step of a finding's explanation that says which binding makes a grant."""
        scope = "" if grant.namespace else ", cluster-wide"
        message = f"{grant.binding.key} gives {grant.subject} the {grant.role}{scope}"
        if member := self.membership(grant):
            return Problem(message, member.path)
        return Problem(message, path_in(grant.binding, "subjects", grant.position))

    def membership(self, grant: Grant) -> Membership | None:
        """Returns the membership for which tenantry made a grant, or None if it did not make it."""
        binding = grant.binding
        if is_manifest(binding) or not binding.origin:
            return None
        members = self.members.get((grant.namespace, grant.subject), [])
        exact = [member for member in members if binding.key.name.endswith(member.title)]
        return exact[-1] if exact else next(iter(members), None)

    def role_name(self, grant: Grant) -> str:
        """Returns the role that `sharing` must name to cover a grant.

        That is the member's role if tenantry made the grant for a member, and else the bound role.
        """
        member = self.membership(grant)
        return member.role if member else grant.role.name

    def guest_declaration(self, grant: Grant, who: Subject | str) -> Declaration | None:
        """Finds the `sharing` entry that lets this subject, or tenant by name, hold a grant."""
        return self._use_declaration(grant.namespace, who, self.role_name(grant))

    def addon_declaration(self, tenant: str, grant: Grant) -> Declaration | None:
        """Finds the tenant's `sharing` entry that lets an add-on give it this grant.

        For the tenant's own ServiceAccount it must apply in that account's namespace. For any other
        subject, any of the tenant's namespaces will do.
        """
        holder = grant.subject.namespace
        where = holder if self.owner.get(holder) == tenant else ("tenant", tenant)
        return self._use_declaration(where, ("addon", grant.binding.addon), grant.role.name)

    def common_declaration(self, grant: Grant) -> Declaration | None:
        """Finds the `sharing` entry that lets an add-on make this grant to every tenant.

        Each tenant must have one, as an entry under `tenantDefaults` ensures. None covers a grant
        to those who have not signed in.
        """
        if not grant.binding.addon or grant.subject not in SIGNED_IN:
            return None
        found = [self.addon_declaration(tenant, grant) for tenant in self.spec.tenants]
        if not found:
            return Declaration("No tenant runs here", grant.binding.origin)
        return found[0] if all(found) else None

    def member_declaration(
        self, namespace: str, subject: Subject, member: Membership
    ) -> Declaration | None:
        """Finds the `sharing` entry that names a member of this namespace as a guest."""
        return self._use_declaration(namespace, subject, member.role)

    def store_declaration(self, namespace: str, name: str) -> Declaration | None:
        """Finds the `sharing` entry by which a namespace shares a source of secrets with others."""
        return self._use_declaration(namespace, ("secretStore", name), None)

    def risk_declaration(
        self, namespace: str, risk: Risk, role: str | None = None
    ) -> Declaration | None:
        """Finds the `sharing` entry by which a namespace accepts this risk, for `role` if given."""
        return self._use_declaration(namespace, ("accept", risk), role)

    def audit_declaration(self, namespace: str) -> Declaration | None:
        """Finds the `enforcement: audit` of a tenant's namespace."""
        if namespace not in self.settings or self.settings[namespace].enforcement != AUDIT:
            return None
        return Declaration(AUDIT_REASON, self.path(namespace, "enforcement"))

    def applies_in(self, declaration: Declaration, namespace: str) -> bool:
        """Says whether a declaration is among a namespace's `sharing` entries."""
        return (namespace, declaration.path) in self._applying

    def unused_declarations(self) -> Iterator[Problem]:
        """Yields a warning for each `sharing` entry that the proof has not needed so far."""
        for path in self._unused:
            yield Problem("covers nothing here; remove it, or check its names and role", path)

    def _use_declaration(self, *key: object) -> Declaration | None:
        """Finds a `sharing` entry by namespace, what it covers and role, and notes its use."""
        declaration = self._declarations.get(key)
        if declaration:
            self._unused.pop(declaration.path, None)
        return declaration

    def _read_members(self, name: str, namespace: str) -> None:
        """Indexes the owners, editors and viewers of one namespace of the tenant `name`."""
        tenant = self.spec.tenants[name]
        holders: list[tuple[NamespaceSpec, SpecPath]] = [(tenant, ("tenants", name))]
        if namespace in tenant.namespaces:
            holders.append((tenant.namespaces[namespace], self.path(namespace)))
        for title, built_in in BUILT_IN_ROLES.items():
            members = getattr(self.settings[namespace], title)
            paths = {}
            for holder, path in holders if members else ():
                for subject, below in subjects_with_paths(getattr(holder, title)):
                    paths[subject] = (*path, title, *below)
            for subject, _ in subjects_with_paths(members):
                member = Membership(name, title, members.role or built_in, paths[subject])
                self.members.setdefault((namespace, subject), []).append(member)

    def _read_operator_members(self, binding: KubeObject) -> None:
        """Indexes as members the people whom an operator binds, such as Kargo's promoters."""
        is_named = binding.origin[-2:-1] != ("operators",)
        for grant in authorizer.grants_in(binding) if binding.origin else ():
            key = (grant.namespace, grant.subject)
            if not grant.subject.namespace and (is_named or key not in self.members):
                tenant = self.owner[grant.namespace]
                member = Membership(tenant, binding.key.name, grant.role.name, binding.origin)
                self.members.setdefault(key, []).append(member)

    def _read_sharing(self, name: str, namespace: str) -> None:
        """Indexes the `sharing` entries of one namespace of the tenant `name`."""
        own = self.spec.tenants[name].namespaces.get(namespace)
        for key, sharing in self.settings[namespace].sharing.items():
            is_own = own is not None and key in own.sharing
            holder = self.path(namespace) if is_own else ("tenants", name)
            declaration = Declaration(sharing.reason, (*holder, "sharing", key))
            self._unused[declaration.path] = None
            self._applying.add((namespace, declaration.path))
            covered: list[object] = [subject for subject, _ in subjects_with_paths(sharing)]
            if sharing.tenant:
                covered.append(sharing.tenant)
                self._invited[namespace, sharing.role].add(sharing.tenant)
            if sharing.accept:
                covered.append(("accept", sharing.accept))
            if sharing.secret_store:
                covered.append(("secretStore", sharing.secret_store))
                self.sharing_store.setdefault(sharing.secret_store, []).append(namespace)
            if sharing.addon:
                covered.append(("addon", sharing.addon))
                self._declarations[("tenant", name), covered[-1], sharing.role] = declaration
            for who in covered:
                self._declarations[namespace, who, sharing.role] = declaration
