"""Follows each tenant from its members and ServiceAccounts to everything that they can get to.

The walk goes on through declared access, and ends at a finding. With each member followed for one
tenant only, and the catch-all groups once for all, the work grows with the number of grants.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import ACCOUNTS, Authorizer, Grant, Rule, Subject
from tenantry.checks.isolation.ledger import Chain, Ledger
from tenantry.checks.isolation.powers import Power
from tenantry.checks.isolation.roles import Roles, rule_step
from tenantry.checks.isolation.shapes import text
from tenantry.checks.isolation.tenancy import CATCH_ALL, Declaration, Tenancy
from tenantry.errors import Problem
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.objects.tenant import setting_path

_ENFORCE = "pod-security.kubernetes.io/enforce"
_CONTROL_PLANE = "kube-system"
_ANY_ACCOUNT = powers.PODS + powers.SECRETS


class Hold(NamedTuple):
    """A grant that a tenant holds, and how it came to."""

    tenant: str
    """Empty for anyone."""
    grant: Grant
    chain: Chain
    through: Declaration | None = None
    """The declaration that let it out of its own namespaces, if one did."""

    @property
    def who(self) -> str:
        return self.tenant or "anyone"


class Reach:
    def __init__(
        self,
        objects: Iterable[KubeObject],
        tenancy: Tenancy,
        authorizer: Authorizer,
        roles: Roles,
        ledger: Ledger,
        live: bool,
    ) -> None:
        self._tenancy, self._authorizer, self._roles = tenancy, authorizer, roles
        self._ledger, self._live = ledger, live
        self._pod_security: dict[str, str] = {
            name: settings.pod_security for name, settings in tenancy.settings.items()
        }
        for obj in objects:
            if obj.key[:2] == ("", "Namespace"):
                self._pod_security[obj.key.name] = text(obj.labels.get(_ENFORCE))
        self._queue: deque[Hold] = deque()
        self._taken: set[tuple[str, Subject | str]] = set()
        self._onward = cache(self._worst_onward)

    def walk(self) -> None:
        for subject in CATCH_ALL:
            self._take("", subject, (Problem(f"every tenant can act as {subject}"),))
        people = defaultdict(list)
        for subject, member in self._tenancy.people.items():
            people[member.tenant].append((subject, member))
        for name, tenant in self._tenancy.spec.tenants.items():
            for subject, member in people[name]:
                self._take(name, subject, (member.step(subject),))
            for namespace in tenant.namespace_names(name):
                message = f"{name} runs pods in {namespace}, as any ServiceAccount there"
                step = Problem(message, self._tenancy.namespace_path(namespace))
                self._take(name, namespace, (step,))
        while self._queue:
            self._judge(self._queue.popleft())

    def judge_guest(self, grant: Grant, declaration: Declaration) -> None:
        """A guest that is no tenant may not undo the namespace's walls either."""
        tenant = self._tenancy.owner[grant.namespace]
        self._inside(Hold(tenant, grant, (self.grant_step(grant),), declaration))

    def grant_step(self, grant: Grant) -> Problem:
        scope = "" if grant.namespace else ", cluster-wide"
        message = f"{grant.binding.key} gives {grant.subject} the {grant.role}{scope}"
        return Problem(message, self._tenancy.subject_path(grant))

    def _take(
        self, tenant: str, who: Subject | str, chain: Chain, through: Declaration | None = None
    ) -> None:
        """`who` is a subject, or a namespace with all of its accounts."""
        if (tenant, who) in self._taken:
            return
        self._taken.add((tenant, who))
        if isinstance(who, str):
            grants = self._authorizer.grants_to_accounts(who)
        elif who.kind == "Group" and who.namespace:
            grants = self._authorizer.grants_to_accounts(who.namespace)
        else:
            grants = self._authorizer.grants_to(who)
            if who.namespace:
                group = Subject("Group", f"{ACCOUNTS}:{who.namespace}")
                grants = [*grants, *self._authorizer.grants_to(group)]
        for grant in grants:
            self._queue.append(Hold(tenant, grant, (*chain, self.grant_step(grant)), through))

    def _judge(self, hold: Hold) -> None:
        grant = hold.grant
        if not grant.namespace:
            self._cluster_wide(hold)
        elif self._tenancy.owner.get(grant.namespace) != hold.tenant:
            self._outside(hold)
        else:
            self._inside(hold)

    def _cluster_wide(self, hold: Hold) -> None:
        grant = hold.grant
        if not self._is_known(hold, grant.role, hold.chain):
            return
        worst = self._roles.cluster_wide(grant.role)
        if worst is None:
            return
        kind, power = worst
        chain = (*hold.chain, rule_step(grant.role, power))
        message = f"{hold.who} can {power.action} cluster-wide"
        remedy = "bind the role in the tenant's namespaces with a RoleBinding"
        if kind == "takeover":
            message += f", and so {power.effect}"
            remedy += ", or move what needs it to a namespace of the platform"
        elif declaration := self._lent(hold):
            self._ledger.allow(kind, hold.tenant, message, chain, declaration)
            return
        else:
            remedy += self._how_to_borrow(hold)
        self._ledger.refuse(kind, hold.tenant, message, chain, remedy, at=hold.chain[-1])

    def _outside(self, hold: Hold) -> None:
        """A grant in a namespace that is another tenant's, or the platform's."""
        grant, namespace = hold.grant, hold.grant.namespace
        owner = self._tenancy.owner.get(namespace)
        rules = self._roles.in_namespace(grant.role)
        is_known = self._authorizer.knows(grant.role)
        if is_known and (not rules or _is_public(namespace, rules)):
            return
        if not self._is_implied(hold):
            chain = hold.chain
            if rules:
                power = self._roles.first(grant.role, _ANY_ACCOUNT + powers.TOKENS)
                shown = power or Power(rules[0], powers.describe(rules[0]))
                chain += (rule_step(grant.role, shown),)
            declaration = self._hosted(hold) if owner else self._lent(hold)
            whose = f"{owner}'s" if owner else "the platform's"
            message = f"{hold.who} holds {grant.role.name} in {whose} namespace {namespace}"
            kind = "cross-tenant" if owner else "platform-namespace"
            if owner:
                self._ledger.connect(hold.tenant, owner, "access", declaration)
            if declaration is None:
                self._trespass(hold, kind, message, chain)
                return
            if self._roles.first(grant.role, _ANY_ACCOUNT):
                message += ", and with it the ServiceAccounts there"
            self._ledger.allow(kind, hold.tenant, message, chain, declaration)
            hold = hold._replace(through=declaration)
        self._inside(hold)
        self._take_accounts(hold)

    def _is_implied(self, hold: Hold) -> bool:
        """Whether this is an account's right in a place that the tenant was already let into."""
        grant = hold.grant
        return hold.through is not None and (
            grant.subject.namespace == grant.namespace
            or (
                self._tenancy.holds_in(hold.through, grant.namespace)
                and self._tenancy.owner.get(grant.subject.namespace)
                == self._tenancy.owner[grant.namespace]
            )
        )

    def _hosted(self, hold: Hold) -> Declaration | None:
        # A host who names an account trusts its tenant, not those whom that tenant lets in.
        named = None if hold.through else self._tenancy.guest(hold.grant, hold.grant.subject)
        return named or self._tenancy.guest(hold.grant, hold.tenant)

    def _lent(self, hold: Hold) -> Declaration | None:
        binding = hold.grant.binding
        if binding.exception:
            return Declaration(binding.exception, binding.origin)
        return self._tenancy.loan(hold.tenant, hold.grant)

    def _how_to_borrow(self, hold: Hold) -> str:
        addon = hold.grant.binding.addon
        if not (addon and hold.tenant):
            return ""
        entry = f"{{addon: {addon}, role: {hold.grant.role.name}, reason: ...}}"
        return f", or declare it in {hold.tenant}'s sharing: {entry}"

    def _trespass(self, hold: Hold, kind: str, message: str, chain: Chain) -> None:
        grant = hold.grant
        owner = self._tenancy.owner.get(grant.namespace)
        remedy = "remove the grant"
        if owner is None:
            remedy += self._how_to_borrow(hold)
        else:
            who = f"tenant: {hold.tenant}" if hold.through else guest_entry(grant.subject)
            is_member = not (hold.through or self._tenancy.is_open_to_tenants(grant.subject))
            if is_member and self._tenancy.membership(grant):
                kind = "shared-member"
                message = f"{grant.subject} is a member of both {hold.tenant} and {owner}"
                remedy = "remove it from one, move it to tenantDefaults if it is staff"
            entry = f"{{{who}, role: {self._tenancy.role_name(grant)}, reason: ...}}"
            remedy += f", or declare it in {owner}'s sharing: {entry}"
        if self._roles.first(grant.role, _ANY_ACCOUNT):
            chain += self._onward(grant.namespace)
        self._ledger.refuse(kind, hold.tenant, message, chain, remedy, at=hold.chain[-1])

    def _worst_onward(self, namespace: str) -> Chain:
        """What a trespasser gets from the namespace's accounts, if that is the whole cluster."""
        for grant in self._authorizer.grants_to_accounts(namespace):
            if not grant.namespace and (worst := self._roles.cluster_wide(grant.role)):
                step = Problem(f"that leads to every ServiceAccount in {namespace}")
                return step, self.grant_step(grant), rule_step(grant.role, worst[1])
        return ()

    def _take_accounts(self, hold: Hold) -> None:
        namespace = hold.grant.namespace
        for role, steps in self._roles.held(hold.grant):
            for power in self._roles.opening(role, _ANY_ACCOUNT + powers.TOKENS):
                chain = (*hold.chain, *steps, rule_step(role, power))
                if namespace == _CONTROL_PLANE:
                    message = f"{hold.who} can act as Kubernetes' own controllers in {namespace}"
                    remedy = "remove the grant; no declaration covers this"
                    self._ledger.refuse(
                        "takeover", hold.tenant, message, chain, remedy, at=hold.chain[-1]
                    )
                    return
                by_name = power.rule.names and not any(powers.powers([power.rule], _ANY_ACCOUNT))
                accounts = [Subject.account(namespace, name) for name in power.rule.names]
                taken: Sequence[Subject | str] = accounts if by_name else [namespace]
                for who in taken:
                    whom = who if by_name else f"every ServiceAccount in {namespace}"
                    step = Problem(f"that leads to {whom}")
                    self._take(hold.tenant, who, (*chain, step), hold.through)

    def _inside(self, hold: Hold) -> None:
        """A grant in a namespace where the tenant may be: does it lead out of there?"""
        namespace, at = hold.grant.namespace, hold.chain[-1]
        for role, steps in self._roles.held(hold.grant):
            chain = hold.chain + steps
            if not self._is_known(hold, role, chain):
                continue
            if escape := self._roles.escape(role, namespace):
                kind, power = escape
                message = f"{hold.who} can {power.action} in {namespace}, and so {power.effect}"
                remedy = "grant a role without that rule, such as the built-in admin"
                chain += (rule_step(role, power),)
                if role.name in BUILT_IN_ROLES.values() and not role.namespace and chain[-1].path:
                    at, remedy = chain[-1], f"remove that rule, or keep it out of {role.name}"
                self._ledger.refuse(kind, hold.tenant, message, chain, remedy, at=at)
                return
            for power in self._roles.opening(role, powers.ENDPOINTS)[:1]:
                message = f"{hold.who} can {power.action} in {namespace}, and so {power.effect}"
                steps = (*chain, rule_step(role, power))
                self._ledger.risk("endpoints", hold.tenant, namespace, message, steps, at)
            for power in self._roles.opening(role, powers.PODS)[:1]:
                self.runs_pods(hold.tenant, namespace, (*chain, rule_step(role, power)))

    def runs_pods(self, tenant: str, namespace: str, chain: Chain) -> None:
        if self._pod_security.get(namespace) in ("baseline", "restricted"):
            return
        path = chain[-1].path
        if owner := self._tenancy.owner.get(namespace):
            spec = self._tenancy.spec.tenants[owner]
            path = setting_path(owner, spec, namespace, ("podSecurity",))
        step = Problem(f"Pod Security lets privileged pods into {namespace}", path)
        message = (
            f"{tenant or 'anyone'} can run privileged pods in {namespace}, "
            "and so take over nodes and every pod on them"
        )
        self._ledger.risk("privilegedPods", tenant, namespace, message, (*chain, step), step)

    def _is_known(self, hold: Hold, role: Key, chain: Chain) -> bool:
        if self._authorizer.knows(role):
            return True
        grant, at = hold.grant, hold.chain[-1]
        if self._live:
            message = f"{grant.binding.key} names the {role}, which does not exist"
            self._ledger.warn(Problem(message, at.path))
            return False
        message = f"{hold.who} holds the {role}, whose rules are unknown, so nothing can be proven"
        chain += (Problem(f"neither Kubernetes' user roles nor this fleet define {role.name}"),)
        home = grant.namespace or grant.subject.namespace
        if declaration := self._tenancy.accepted(home, "externalRole", role.name) or (
            grant.binding.exception and self._lent(hold)
        ):
            self._ledger.allow("unknown-role", hold.tenant, message, chain, declaration)
            return False
        remedy = "correct the name, or define the role in the fleet"
        if home in self._tenancy.owner:
            entry = f"{{accept: externalRole, role: {role.name}, reason: ...}}"
            remedy += f", or leave it to `tenantry verify` with sharing: {entry}"
        self._ledger.refuse("unknown-role", hold.tenant, message, chain, remedy, at=at)
        return False


def guest_entry(subject: Subject) -> str:
    if subject.kind == "User" and subject.namespace:
        return f"serviceAccounts: [{str(subject).removeprefix('ServiceAccount ')}]"
    return f'{subject.kind.lower()}s: ["{subject.name}"]'


def _is_public(namespace: str, rules: Sequence[Rule]) -> bool:
    """Installers such as kubeadm publish ConfigMaps in kube-public, which exists for that."""
    return namespace == "kube-public" and all(
        powers.only_reads(rule) and rule.resources == ("configmaps",) for rule in rules
    )
