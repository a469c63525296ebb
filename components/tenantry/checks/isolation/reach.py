"""Follows each tenant from its members and ServiceAccounts to everything that they can get to.

The walk goes on through declared access, and ends at a finding. Each member is followed for one
tenant only, and the catch-all groups once, so the work grows with the number of grants.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import ACCOUNTS, Grant, Subject
from tenantry.checks.isolation.findings import Cover
from tenantry.checks.isolation.ledger import Chain, Ledger, or_declare
from tenantry.checks.isolation.powers import Power
from tenantry.checks.isolation.roles import RolePowers, rule_link
from tenantry.checks.isolation.tenancy import CATCH_ALL, SIGNED_IN, Declaration, Tenancy
from tenantry.errors import Problem
from tenantry.objects.lenient import text
from tenantry.objects.model import ENFORCE, Key, KubeObject
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.objects.rules import Rule

_CONTROL_PLANE = "kube-system"


class HeldGrant(NamedTuple):
    """A grant that a tenant holds, and the chain that shows how it got it."""

    tenant: str
    """The tenant that holds it. Empty if every tenant does."""
    grant: Grant
    chain: Chain
    through: Declaration | None = None
    """The declaration that let the tenant out of its own namespaces, if one did."""

    @property
    def who(self) -> str:
        """The holder, as a message names it."""
        return self.tenant or "anyone"


class Reach:
    """Walks the grants that each tenant holds, directly or through accounts, and judges each."""

    def __init__(
        self, objects: Iterable[KubeObject], tenancy: Tenancy, roles: RolePowers, ledger: Ledger
    ) -> None:
        self._tenancy, self._roles, self._ledger = tenancy, roles, ledger
        self._pod_security: dict[str, str] = {
            name: settings.pod_security for name, settings in tenancy.settings.items()
        }
        for obj in objects:
            if obj.key[:2] == ("", "Namespace"):
                self._pod_security[obj.key.name] = text(obj.labels.get(ENFORCE))
        self._queue: deque[HeldGrant] = deque()
        self._followed: set[tuple[str, Subject | str]] = set()
        self._onward = cache(self._links_to_cluster_wide_power)

    def walk(self) -> None:
        """Judges each grant that a tenant holds, as a member or a ServiceAccount it can act as."""
        for subject in CATCH_ALL:
            self._follow("", subject, (Problem(f"every tenant can act as {subject}"),))
        people = defaultdict(list)
        for subject, member in self._tenancy.people.items():
            people[member.tenant].append((subject, member))
        for name, tenant in self._tenancy.spec.tenants.items():
            for subject, member in people[name]:
                self._follow(name, subject, (member.link(subject),))
            for namespace in tenant.namespace_names(name):
                message = f"{name} runs pods in {namespace}, as any ServiceAccount there"
                link = Problem(message, self._tenancy.path(namespace))
                self._follow(name, namespace, (link,))
        while self._queue:
            held = self._queue.popleft()
            if not held.grant.namespace:
                self._judge_cluster_wide(held)
            elif self._tenancy.owner.get(held.grant.namespace) != held.tenant:
                self._judge_outside(held)
            else:
                self._judge_inside(held)

    def judge_guest(self, grant: Grant, declaration: Declaration) -> None:
        """Judges whether a grant that `sharing` allows to a non-tenant can undo isolation."""
        tenant = self._tenancy.owner[grant.namespace]
        chain = (self._tenancy.grant_link(grant),)
        self._judge_inside(HeldGrant(tenant, grant, chain, declaration))

    def _follow(
        self, tenant: str, who: Subject | str, chain: Chain, through: Declaration | None = None
    ) -> None:
        """Queues for judging the grants to `who`, whom the tenant can act as, once per tenant.

        `who` is a subject, or the name of a namespace for all its ServiceAccounts.
        """
        if (tenant, who) in self._followed:
            return
        self._followed.add((tenant, who))
        if isinstance(who, str):
            grants = self._roles.grants_to_accounts(who)
        elif who.kind == "Group" and who.namespace:
            grants = self._roles.grants_to_accounts(who.namespace)
        else:
            grants = self._roles.grants_to(who)
            if who.namespace:
                group = Subject("Group", f"{ACCOUNTS}:{who.namespace}")
                grants = [*grants, *self._roles.grants_to(group)]
        for grant in grants:
            link = self._tenancy.grant_link(grant)
            self._queue.append(HeldGrant(tenant, grant, (*chain, link), through))

    def _judge_cluster_wide(self, held: HeldGrant) -> None:
        """Refuses a ClusterRoleBinding's grant of a harmful role, unless it is declared.

        No declaration can cover one that lets its holder take over the cluster.
        """
        grant = held.grant
        if not self._check_role_exists(held, grant.role, held.chain):
            return
        worst = self._roles.cluster_wide(grant.role)
        if worst is None:
            return
        kind, power = worst
        chain = (*held.chain, rule_link(grant.role, power))
        message = f"{held.who} can {power.action} cluster-wide"
        remedy = "bind the role in the tenant's namespaces with a RoleBinding"
        if kind == "takeover":
            message += f", and so {power.effect}"
            remedy += ", or move what needs it to a namespace of the platform"
        elif declaration := self._platform_declaration(held):
            self._ledger.allow(kind, held.tenant, message, chain, declaration)
            return
        else:
            remedy += self._addon_remedy(held)
        self._ledger.refuse(kind, held.tenant, message, chain, remedy, at=held.chain[-1])

    def _judge_outside(self, held: HeldGrant) -> None:
        """Refuses a grant in another tenant's namespace or the platform's, unless it is declared.

        For a declared one, it judges what the role allows there, and which accounts it leads to.
        """
        grant, namespace = held.grant, held.grant.namespace
        owner = self._tenancy.owner.get(namespace)
        rules = self._roles.in_namespace(grant.role)
        is_known = self._roles.has_role(grant.role)
        if is_known and (not rules or _only_reads_kube_public(namespace, rules)):
            return
        if not self._is_already_declared(held):
            chain = held.chain
            if rules:
                power = self._roles.first_matching(grant.role, powers.ANY_ACCOUNT + powers.TOKENS)
                shown = power or Power(rules[0], powers.describe(rules[0]))
                chain += (rule_link(grant.role, shown),)
            declaration = (
                self._host_declaration(held) if owner else self._platform_declaration(held)
            )
            whose = f"{owner}'s" if owner else "the platform's"
            message = f"{held.who} holds {grant.role.name} in {whose} namespace {namespace}"
            kind = "cross-tenant" if owner else "platform-namespace"
            if owner:
                self._ledger.add_edge(held.tenant, owner, "access", declaration)
            if declaration is None:
                self._refuse_trespass(held, kind, message, chain)
                return
            if self._roles.first_matching(grant.role, powers.ANY_ACCOUNT):
                message += ", and with it the ServiceAccounts there"
            self._ledger.allow(kind, held.tenant, message, chain, declaration)
            held = held._replace(through=declaration)
        self._judge_inside(held)
        self._follow_accounts(held)

    def _is_already_declared(self, held: HeldGrant) -> bool:
        """Says whether the declaration that let a tenant act as an account covers this grant too.

        It does in the account's own namespace, and in others of the same owner to which it applies.
        """
        home, target = held.grant.subject.namespace, held.grant.namespace
        if held.through is None:
            return False
        if home == target:
            return True
        owner = self._tenancy.owner
        return self._tenancy.applies_in(held.through, target) and owner.get(home) == owner[target]

    def _host_declaration(self, held: HeldGrant) -> Declaration | None:
        """Finds the `sharing` entry by which the namespace's owner allows another's grant."""
        # A host who names an account trusts its tenant, not those whom that tenant lets in.
        grant = held.grant
        named = None if held.through else self._tenancy.guest_declaration(grant, grant.subject)
        return named or self._tenancy.guest_declaration(grant, held.tenant)

    def _platform_declaration(self, held: HeldGrant) -> Declaration | None:
        """Finds what covers a grant: an operator's exception, or `sharing` for an add-on."""
        binding = held.grant.binding
        if binding.exception:
            return Declaration(binding.exception, binding.origin)
        if not held.tenant:
            return self._tenancy.common_declaration(held.grant)
        return self._tenancy.addon_declaration(held.tenant, held.grant)

    def _addon_remedy(self, held: HeldGrant) -> str:
        """Returns the end of a remedy that offers an `addon` declaration, if one would help."""
        addon = held.grant.binding.addon
        if not addon or not (held.tenant or held.grant.subject in SIGNED_IN):
            return ""
        keys = f"addon: {addon}, role: {held.grant.role.name}"
        if held.tenant:
            return or_declare(held.tenant, keys)
        return f", or declare it for all in tenantDefaults.sharing: {{{keys}, reason: ...}}"

    def _refuse_trespass(self, held: HeldGrant, kind: str, message: str, chain: Chain) -> None:
        """Records the finding for an undeclared grant outside the tenant's own namespaces."""
        grant = held.grant
        owner = self._tenancy.owner.get(grant.namespace)
        remedy, cover = "remove the grant", None
        if owner is None:
            remedy += self._addon_remedy(held)
        else:
            who = f"tenant: {held.tenant}" if held.through else guest_yaml(grant.subject)
            is_member = not (held.through or self._tenancy.is_open_to_tenants(grant.subject))
            if is_member and self._tenancy.membership(grant):
                kind = "shared-member"
                message = f"{grant.subject} is a member of both {held.tenant} and {owner}"
                remedy = "remove it from one, move it to tenantDefaults if it is staff"
            role = self._tenancy.role_name(grant)
            remedy += or_declare(owner, f"{who}, role: {role}")
            guest = {"tenant": held.tenant} if held.through else guest_entry(grant.subject)
            cover = Cover(grant.namespace, {**guest, "role": role})
        if self._roles.first_matching(grant.role, powers.ANY_ACCOUNT):
            chain += self._onward(grant.namespace)
        at = held.chain[-1]
        self._ledger.refuse(kind, held.tenant, message, chain, remedy, at=at, cover=cover)

    def _links_to_cluster_wide_power(self, namespace: str) -> Chain:
        """Returns the steps that show a harmful cluster-wide grant to a namespace's accounts.

        There are none if its ServiceAccounts have no such grant.
        """
        for grant in self._roles.grants_to_accounts(namespace):
            if not grant.namespace and (worst := self._roles.cluster_wide(grant.role)):
                link = Problem(f"that leads to every ServiceAccount in {namespace}")
                return link, self._tenancy.grant_link(grant), rule_link(grant.role, worst[1])
        return ()

    def _follow_accounts(self, held: HeldGrant) -> None:
        """Queues for judging the grants of the ServiceAccounts that this grant's holder can act as.

        In kube-system it records a takeover instead.
        """
        namespace = held.grant.namespace
        for role, links in self._roles.reachable_roles(held.grant):
            for power in self._roles.matching(role, powers.ANY_ACCOUNT + powers.TOKENS):
                chain = (*held.chain, *links, rule_link(role, power))
                if namespace == _CONTROL_PLANE:
                    message = f"{held.who} can act as Kubernetes' own controllers in {namespace}"
                    remedy = "remove the grant; no declaration covers this"
                    self._ledger.refuse(
                        "takeover", held.tenant, message, chain, remedy, at=held.chain[-1]
                    )
                    return
                by_name = powers.accounts_named(power.rule)
                accounts = [Subject.account(namespace, name) for name in by_name]
                reached: Sequence[Subject | str] = accounts if by_name else [namespace]
                for who in reached:
                    whom = who if by_name else f"every ServiceAccount in {namespace}"
                    link = Problem(f"that leads to {whom}")
                    self._follow(held.tenant, who, (*chain, link), held.through)

    def _judge_inside(self, held: HeldGrant) -> None:
        """Reports what a grant in a namespace that the tenant may use lets it do to other tenants.

        For example, it may relabel the Namespace, lift the quota or run privileged pods.
        """
        namespace, at = held.grant.namespace, held.chain[-1]
        for role, links in self._roles.reachable_roles(held.grant):
            chain = held.chain + links
            if not self._check_role_exists(held, role, chain):
                continue
            if escape := self._roles.find_escape(role, namespace):
                kind, worst = escape
                message = f"{held.who} can {worst.action} in {namespace}, and so {worst.effect}"
                remedy = "grant a role without that rule, such as the built-in admin"
                chain += (rule_link(role, worst),)
                if role.name in BUILT_IN_ROLES.values() and not role.namespace and chain[-1].path:
                    at, remedy = chain[-1], f"remove that rule, or keep it out of {role.name}"
                self._ledger.refuse(kind, held.tenant, message, chain, remedy, at=at)
                return
            if power := self._roles.first_matching(role, powers.ENDPOINTS):
                message = f"{held.who} can {power.action} in {namespace}, and so {power.effect}"
                links = (*chain, rule_link(role, power))
                self._ledger.refuse_unless_accepted(
                    "endpoints", held.tenant, namespace, message, links, at
                )
            if power := self._roles.first_matching(role, powers.PODS):
                self.judge_pod_security(held.tenant, namespace, (*chain, rule_link(role, power)))

    def judge_pod_security(self, tenant: str, namespace: str, chain: Chain) -> None:
        """Reports that a tenant can run privileged pods, unless Pod Security there forbids them."""
        if self._pod_security.get(namespace) in ("baseline", "restricted"):
            return
        if self._tenancy.audit_declaration(namespace):
            # Its own exception says so. A `sharing` entry still counts as used, for later.
            if self._tenancy.settings[namespace].pod_security == "privileged":
                self._tenancy.risk_declaration(namespace, "privilegedPods")
            return
        is_owned = namespace in self._tenancy.owner
        path = self._tenancy.path(namespace, "podSecurity") if is_owned else chain[-1].path
        link = Problem(f"Pod Security lets privileged pods into {namespace}", path)
        message = (
            f"{tenant or 'anyone'} can run privileged pods in {namespace}, "
            "and so take over nodes and every pod on them"
        )
        self._ledger.refuse_unless_accepted(
            "privilegedPods", tenant, namespace, message, (*chain, link), link
        )

    def _check_role_exists(self, held: HeldGrant, role: Key, chain: Chain) -> bool:
        """Says whether a role is defined, and records a finding, exception or warning if not."""
        if self._roles.has_role(role):
            return True
        grant, at = held.grant, held.chain[-1]
        if self._roles.live:
            message = f"{grant.binding.key} names the {role}, which does not exist"
            self._ledger.warn(Problem(message, at.path))
            return False
        message = f"{held.who} holds the {role}, whose rules are unknown, so nothing can be proven"
        chain += (Problem(f"neither Kubernetes' user roles nor this fleet define {role.name}"),)
        home = grant.namespace or grant.subject.namespace
        if declaration := self._tenancy.risk_declaration(home, "externalRole", role.name) or (
            grant.binding.exception and self._platform_declaration(held)
        ):
            self._ledger.allow("unknown-role", held.tenant, message, chain, declaration)
            return False
        remedy = "correct the name, or define the role in the fleet"
        if home in self._tenancy.owner:
            entry = f"{{accept: externalRole, role: {role.name}, reason: ...}}"
            remedy += f", or leave it to `tenantry verify` with sharing: {entry}"
        cover = Cover(home, {"accept": "externalRole", "role": role.name})
        self._ledger.refuse("unknown-role", held.tenant, message, chain, remedy, at=at, cover=cover)
        return False


def guest_entry(subject: Subject) -> dict[str, list[str]]:
    """Returns the key and the list that name a subject among members, or in a `sharing` entry."""
    if subject.kind == "User" and subject.namespace:
        return {"serviceAccounts": [str(subject).removeprefix("ServiceAccount ")]}
    return {f"{subject.kind.lower()}s": [subject.name]}


def guest_yaml(subject: Subject) -> str:
    """Returns the YAML that names a subject in a `sharing` entry."""
    ((key, (name,)),) = guest_entry(subject).items()
    return f"{key}: [{name}]" if key == "serviceAccounts" else f'{key}: ["{name}"]'


def _only_reads_kube_public(namespace: str, rules: Sequence[Rule]) -> bool:
    """Says whether rules only read ConfigMaps in kube-public, where installers publish them."""
    return namespace == "kube-public" and all(
        powers.only_reads(rule) and rule.resources == ("configmaps",) for rule in rules
    )
