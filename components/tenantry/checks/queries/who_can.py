"""Answers `tenantry who-can`: it walks the proof's grants backwards, from a request to its holders.

Each subject and each namespace is followed once, so the work grows with the number of grants.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import ACCOUNTS, Grant, Subject
from tenantry.checks.isolation.ledger import Chain
from tenantry.checks.isolation.powers import Power, SensitiveRight
from tenantry.checks.isolation.roles import RolePowers, rule_link
from tenantry.checks.isolation.tenancy import CATCH_ALL, Tenancy
from tenantry.checks.queries.ends import KUBERNETES_NAMESPACES
from tenantry.errors import Problem
from tenantry.objects.model import KubeObject
from tenantry.objects.rules import Request, Rule
from tenantry.spec.cluster import ClusterSpec

_MASTERS = Subject("Group", "system:masters")
_EVERY_ACCOUNT = Subject("Group", ACCOUNTS)
_AS_AN_ACCOUNT = powers.ANY_ACCOUNT + powers.TOKENS
_INSIDE_A_POD = ("pods/exec", "pods/attach")
_BOOTSTRAPPED = "kubernetes.io/bootstrapping"


class Holder(NamedTuple):
    """A subject that may make a request, and the chain that shows how."""

    subject: Subject
    way: str
    """`direct`, `list`, `pod`, `serviceAccount`, `impersonation`, `escalation` or `someNames`."""
    chain: Chain
    grant: Grant | None = None
    """The subject's own grant, with which the chain starts."""

    @property
    def is_kubernetes_own(self) -> bool:
        """Whether it is one of Kubernetes' components, with a binding that every cluster has."""
        is_built_in = self.grant is not None and _is_default(self.grant)
        return is_built_in and self.subject not in (_MASTERS, *CATCH_ALL, _EVERY_ACCOUNT)


@dataclass
class Holders:
    """The answer to who may make one request."""

    request: Request
    direct: list[Holder] = field(default_factory=list)
    """One for each grant that allows it, so a subject may have several."""
    indirect: list[Holder] = field(default_factory=list)
    """Every other subject that can bring it about, with its shortest chain."""
    by_name: list[Holder] = field(default_factory=list)
    """The grants to yet others that allow it only for the objects that they name."""
    unknown_roles: list[Problem] = field(default_factory=list)
    """The grants that apply here, of roles whose rules the files do not give."""


def _is_default(grant: Grant) -> bool:
    """Whether a grant is one that Kubernetes makes. People add themselves to its bindings too."""
    subject = grant.subject
    is_system = subject.name.startswith("system:") and subject.namespace in ("", "kube-system")
    is_outside_tenants = grant.namespace in ("", *KUBERNETES_NAMESPACES)
    return is_system and is_outside_tenants and _BOOTSTRAPPED in grant.binding.labels


class _Step(NamedTuple):
    """A power that a grant gives, with the chain from the grant to its rule."""

    grant: Grant
    power: Power
    chain: Chain
    names: tuple[str, ...] = ()
    """If it leads to only some subjects, their names."""


class _UnusedSteps:
    """The steps that have not been followed yet, by the names of those to whom they lead."""

    def __init__(self, steps: Iterable[_Step]) -> None:
        self._steps = list(steps)
        self._positions: dict[str | None, list[int]] = defaultdict(list)
        for position, step in enumerate(self._steps):
            for name in step.names or [None]:
                self._positions[name].append(position)

    def take(self, name: str | None) -> list[_Step]:
        """Removes and returns, in order, the steps that lead to a name, or with None to any."""
        keys = list(self._positions) if name is None else [None, name]
        taken = {position for key in keys for position in self._positions.pop(key, ())}
        return [self._steps[position] for position in sorted(taken)]


def who_can(
    spec: ClusterSpec, objects: Sequence[KubeObject], request: Request, live: bool
) -> Holders:
    """Finds everyone who may make a request. `live` says that the objects are a cluster's."""
    return _Search(RolePowers(objects, spec, live), Tenancy(spec, objects), request).run()


class _Search:
    """Collects the holders of one request."""

    def __init__(self, roles: RolePowers, tenancy: Tenancy, request: Request) -> None:
        self._roles, self._tenancy, self._request = roles, tenancy, request
        self._answer = Holders(request)
        self._grants: dict[str, list[Grant]] = defaultdict(list)
        for grant in roles.grants:
            self._grants[grant.namespace].append(grant)
        scopes = dict.fromkeys([request.namespace, ""])
        self._in_scope = [grant for scope in scopes for grant in self._grants[scope]]
        self._found: set[Subject] = set()
        self._queue: deque[Holder] = deque()
        self._unused_steps: dict[str, _UnusedSteps] = {}
        self._impersonators: dict[str, _UnusedSteps] = {}

    def run(self) -> Holders:
        self._add_direct()
        if self._request[:3] == ("get", "", "secrets"):
            self._add_other_readers_of_secrets()
        if self._request.resource in _INSIDE_A_POD and self._request.verb in ("create", "get"):
            self._add_other_ways_into_pods()
        self._follow()
        self._add_those_who_can_grant()
        self._follow()
        if not self._request.name and not self._request.url:
            self._add_by_name()
        for grant in self._in_scope:
            if not self._roles.live and not self._roles.has_role(grant.role):
                self._answer.unknown_roles.append(self._tenancy.grant_link(grant))
        return self._answer

    def _add_direct(self) -> None:
        holders = self._answer.direct
        for grant in self._in_scope:
            if rule := next(filter(self._allows, self._roles.rules(grant.role)), None):
                chain = (self._link(grant), rule_link(grant.role, Power(rule, self._action(rule))))
                holders.append(Holder(grant.subject, "direct", chain, grant))
        if all(holder.subject != _MASTERS for holder in holders):
            link = Problem(f"the API server allows {_MASTERS} everything")
            holders.append(Holder(_MASTERS, "direct", (link,)))
        first = {holder.subject: holder for holder in reversed(holders)}
        self._found.update(first)
        self._queue.extend(reversed(first.values()))

    def _allows(self, rule: Rule) -> bool:
        return rule.allows(self._request)

    def _action(self, rule: Rule, verb: str = "") -> str:
        """Words the request as a rule allows it."""
        request = self._request
        names = f" named {', '.join(rule.names)}" if rule.names else ""
        return f"{verb or request.verb} {request.url or request.resource}{names}"

    def _link(self, grant: Grant) -> Problem:
        """Returns the first link of a chain, which for a live binding says if no file has it."""
        link = self._tenancy.grant_link(grant)
        if self._roles.live and not grant.binding.origin and not _is_default(grant):
            return link._replace(
                message=f"{link.message}; the files do not have this binding as it is"
            )
        return link

    def _add(self, grant: Grant, way: str, chain: Chain) -> None:
        """Records a subject that can bring the request about, unless it is known already."""
        if grant.subject not in self._found:
            self._found.add(grant.subject)
            holder = Holder(grant.subject, way, chain, grant)
            self._answer.indirect.append(holder)
            self._queue.append(holder)

    def _steps(
        self, grants: Sequence[Grant], rights: tuple[SensitiveRight, ...]
    ) -> Iterator[_Step]:
        """Yields each of the rights that the grants give, also by a role that they may bind."""
        for grant in grants:
            for role, links in self._roles.reachable_roles(grant):
                for power in self._roles.matching(role, rights):
                    yield _Step(grant, power, (self._link(grant), *links, rule_link(role, power)))

    def _add_other_readers_of_secrets(self) -> None:
        """Adds those who get a Secret's values with no `get`: in a list, or in a pod."""
        for grant in self._in_scope:
            for rule in self._roles.rules(grant.role):
                for verb in ("list", "watch"):
                    if rule.allows(self._request._replace(verb=verb)):
                        allowed = rule_link(grant.role, Power(rule, self._action(rule, verb)))
                        shown = Problem(f"a {verb} of Secrets has their values")
                        self._add(grant, "list", (self._link(grant), allowed, shown))
        for grant, power, chain, _ in self._steps(self._in_scope, powers.PODS):
            is_inside = any(each in power.action for each in _INSIDE_A_POD)
            what = "read the Secrets that pods have" if is_inside else "mount any Secret in a pod"
            self._add(grant, "pod", (*chain, Problem(f"so it can {what}")))
        self._add_callers_of_kubelets("run code in any pod, and read the Secrets that it has")

    def _add_other_ways_into_pods(self) -> None:
        """Adds those who can exec or attach with the other verb, or through a kubelet."""
        for grant, power, chain, _ in self._steps(self._in_scope, powers.EXEC):
            if power.rule.has_name(self._request.name):
                self._add(grant, "pod", (*chain, Problem("which also leads into a pod")))
        self._add_callers_of_kubelets("run code in any pod")

    def _add_callers_of_kubelets(self, effect: str) -> None:
        for grant, _, chain, _ in self._steps(self._grants[""], powers.KUBELET):
            self._add(grant, "pod", (*chain, Problem(f"so it can have a kubelet {effect}")))

    def _add_those_who_can_grant(self) -> None:
        """Adds those who may give themselves the right: by binding a role, or by writing one."""
        for grant in self._in_scope:
            for role, links in self._roles.reachable_roles(grant):
                start = (self._link(grant), *links)
                if links and (rule := next(filter(self._allows, self._roles.rules(role)), None)):
                    allowed = rule_link(role, Power(rule, self._action(rule)))
                    self._add(grant, "escalation", (*start, allowed))
        # A Role counts only in its namespace, and only a cluster-wide grant reaches a ClusterRole.
        steps = [
            *self._binding_any_role(self._in_scope),
            *self._steps(self._in_scope if self._request.namespace else (), powers.ESCALATE),
            *self._steps(self._grants[""], powers.ESCALATE_CLUSTER_ROLES),
        ]
        for grant, power, chain, _ in steps:
            self._add(grant, "escalation", (*chain, Problem(f"so it can {power.effect}")))

    def _binding_any_role(self, grants: Sequence[Grant]) -> Iterator[_Step]:
        return (step for step in self._steps(grants, powers.BIND) if not step.power.rule.names)

    def _steps_to_accounts(self, scope: str) -> Iterator[_Step]:
        """Yields the ways to act as the ServiceAccounts of one namespace, or of all."""
        grants = self._grants.get(scope, ())
        for step in self._steps(grants, _AS_AN_ACCOUNT):
            yield step._replace(names=powers.accounts_named(step.power.rule))
        if not scope:
            yield from self._steps(grants, powers.KUBELET)
            if not self._request.namespace:
                yield from self._steps(grants, powers.ESCALATE)
        # In the request's own scope, these give the right itself, which is the shorter chain.
        if scope not in ("", self._request.namespace):
            yield from self._binding_any_role(grants)
            yield from self._steps(grants, powers.ESCALATE)

    def _follow(self) -> None:
        """Adds whoever can act as a subject that has been found, until there is nobody new."""
        while self._queue:
            holder = self._queue.popleft()
            if holder.subject == _EVERY_ACCOUNT:
                for scope in list(self._grants):
                    self._follow_account(holder, scope)
            elif holder.subject.namespace:
                self._follow_account(holder, holder.subject.namespace)
                self._follow_account(holder, "")
            self._follow_impersonators(holder)

    def _follow_account(self, holder: Holder, scope: str) -> None:
        """Adds those who can act as a ServiceAccount by a grant in a namespace, or in all."""
        if scope not in self._unused_steps:
            self._unused_steps[scope] = _UnusedSteps(self._steps_to_accounts(scope))
        subject = holder.subject
        name = subject.name.rpartition(":")[2] if subject.kind == "User" else None
        for step in self._unused_steps[scope].take(name):
            whom = subject if subject.kind == "User" else f"a ServiceAccount in {subject}"
            is_some = step.power.rule.names and step.power.effect == powers.SECRETS[0].effect
            doubt = ", if such a Secret has its token" if is_some else ""
            link = Problem(f"so it can act as {whom}{doubt}")
            self._add(step.grant, "serviceAccount", (*step.chain, link, *holder.chain))

    def _follow_impersonators(self, holder: Holder) -> None:
        """Adds those who may impersonate a user or a group."""
        subject = holder.subject
        if subject.kind == "User" and subject.namespace:
            return  # That takes a rule for `serviceaccounts`.
        resource = f"{subject.kind.lower()}s"
        if resource not in self._impersonators:
            self._impersonators[resource] = _UnusedSteps(self._steps_to_impersonate(resource))
        for step in self._impersonators[resource].take(subject.name):
            link = Problem(f"so it can act as {subject}")
            self._add(step.grant, "impersonation", (*step.chain, link, *holder.chain))

    def _steps_to_impersonate(self, resource: str) -> Iterator[_Step]:
        """Yields the ways to impersonate `users`, or `groups`."""
        for step in self._steps(self._grants[""], powers.IMPERSONATE):
            rule = step.power.rule
            if any(rule.has_resource(group, resource) for group in rule.groups):
                yield step._replace(names=rule.names)

    def _add_by_name(self) -> None:
        for grant in self._in_scope:
            for rule in self._roles.rules(grant.role) if grant.subject not in self._found else ():
                if rule.names and self._allows(rule._replace(names=())):
                    chain = (
                        self._link(grant),
                        rule_link(grant.role, Power(rule, self._action(rule))),
                    )
                    self._answer.by_name.append(Holder(grant.subject, "someNames", chain, grant))
