"""Takes the risks off the steps that are a tenant's ordinary set-up.

A step's own risks come from its object alone, to which every new binding is a new right. Whether
a reviewer should stop at one depends on the rest of the cluster. Whatever is not known to be
ordinary stays a risk.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from tenantry.checks.isolation import network
from tenantry.checks.isolation.authorizer import (
    Authorizer,
    Subject,
    bound_role,
    is_binding,
    role_key,
)
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.objects.closed_pods import COMPANION
from tenantry.objects.controllers import is_api_server_policy, member_binding
from tenantry.objects.kinds import BUILT_IN_GROUPS, RBAC
from tenantry.objects.model import ENFORCE, Body, Key, KubeObject
from tenantry.objects.namespace import BUILT_IN_ROLES, TITLES
from tenantry.objects.network import ALLOW, SOLVER_POLICY
from tenantry.objects.rules import RuleSet
from tenantry.operators.catalog import BUILT_IN
from tenantry.plan.changes import Change, Changes
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.model import Action, Danger, Event, Risk
from tenantry.plan.policies import looser_network_policy
from tenantry.plan.steps import access_risks
from tenantry.plan.traffic import named_by

_ADOPTED = Risk(Danger.RIGHTS, "has `adopt`, so if it exists, its tenant gets all that it holds")
_ENOUGH_TENANTS = 2
"""How many other tenants must all have something before it counts as the platform's standard."""


class OrdinarySetup:
    """Tells the risks of one cluster's changes from their ordinary set-up."""

    def __init__(self, changes: Changes) -> None:
        self._changes, self._rendering = changes, changes.rendering
        self._standard = cache(self._find_standard)
        self._is_within_admin = cache(self._check_within_admin)

    def risks_of(self, change: Change) -> tuple[Risk, ...]:
        """Returns the risks of a step that a reviewer should stop at."""
        key, risks = change.key, change.step.risks
        if change.step.action is Action.UPDATE and risks and is_binding(key):
            return () if self._follows_membership(change) else risks
        if self._changes.is_lifted_by_audit(change):
            return ()  # The Namespace's own risk says so.
        obj = self._changes.rendered.get(key)
        if obj and _is_built_in(obj, SOLVER_POLICY):
            return ()  # It has only the peers of `network.ingress`, which have their own risks.
        if not change.is_creation or not (risks or is_namespace(key)):
            return risks
        if obj is None or change.new is None:
            return risks
        if not obj.tenant:
            # A role gives nothing until it is bound or aggregated, and those have their own risks.
            is_part = key[:2] == (RBAC, "ClusterRole") and obj.operator in BUILT_IN
            return tuple(r for r in risks if not (is_part and r.message.startswith("allows ")))
        if is_namespace(key):
            return tuple(self._of_namespace(obj, risks))
        if self._changes.tenant_of.get(key.namespace) != obj.tenant:
            return risks
        if key[:2] == network.POLICY and self._changes.audit_of(key.namespace) == (True, False):
            return ()  # Until now, all traffic was allowed.
        if not (self._changes.is_new(key.namespace) or obj.operator):
            return risks
        if key[:2] == network.POLICY:
            return tuple(self._of_policy(obj, change.new))
        if is_binding(key):
            return () if self._is_usual_role(obj) and self._has_own_subjects(change) else risks
        is_usual = self._is_familiar(obj) or self._is_within_admin(key)
        return () if key.group == RBAC and is_usual else risks

    def _of_namespace(self, obj: KubeObject, risks: tuple[Risk, ...]) -> Iterator[Risk]:
        """A new Namespace's risks: what it allows beyond the others, and what it may take over."""
        is_privileged = obj.labels.get(ENFORCE, "privileged") == "privileged"
        standard = self._standard("", "Namespace", "") if risks and not is_privileged else ()
        yield from (risk for risk in risks if _general(risk, obj) not in standard)
        if self._rendering.spec.tenants[obj.tenant or ""].settings_of(obj.key.name).adopt:
            yield _ADOPTED

    def _of_policy(self, obj: KubeObject, body: Body) -> Iterator[Risk]:
        """A new NetworkPolicy's risks: the traffic with anything outside its tenant."""
        if _is_built_in(obj, ALLOW):
            return
        api_server = self._rendering.spec.api_server.cidrs if is_api_server_policy(obj) else None

        def is_usual(peer: Body) -> bool:
            if "ipBlock" in peer:
                return network.ip_block(peer)[0] in (api_server or ())
            return _is_own_peer(peer, obj.tenant or "", self._changes)

        # A preview has the API server's addresses from the cluster, where the files give none.
        for message in looser_network_policy(
            None, body if api_server is None else obj.body, is_usual
        ):
            risk = Risk(Danger.POLICY, message)
            if _general(risk, obj) not in self._standard(*network.POLICY, obj.key.name):
                yield risk

    def _is_usual_role(self, binding: KubeObject) -> bool:
        """Whether a binding's role is one that a tenant may be expected to have."""
        role = bound_role(binding)
        if rendered := self._changes.rendered.get(role):
            # A Role that is new is judged in its own step.
            is_operators = rendered.operator == binding.operator and self._is_familiar(rendered)
            if is_operators or (role.namespace and self._changes.is_new(role.namespace)):
                return True
        if not role.namespace and role.name in BUILT_IN_ROLES.values():
            return True
        return self._is_within_admin(role) or role in self._standard(
            RBAC, "RoleBinding", binding.key.name
        )

    def _has_own_subjects(self, binding: Change) -> bool:
        """Whether all of a binding's subjects are its tenant's own, or the platform's staff."""
        namespace, tenant = binding.key.namespace, binding.address.tenant
        for subject, _ in self._changes.lost_and_gained(binding)[1]:
            if subject.namespace:
                is_own = self._changes.tenant_of.get(subject.namespace) == tenant
                is_shared = (binding.operator, subject.namespace) in self._shared_controllers
                if is_own or is_shared:
                    continue
            if not self._changes.is_new(namespace):
                members = self._tenancy.members.get((namespace, subject), ())
                is_usual = any(_comes_with(binding.key, binding.operator, m.title) for m in members)
            elif subject in self._tenancy.trusted:
                is_usual = True
            else:
                is_special = subject.name.startswith("system:")
                is_usual = not is_special and self._is_own_member(subject, tenant)
            if not is_usual:
                return False
        return True

    def _is_own_member(self, subject: Subject, tenant: str) -> bool:
        """Whether a subject is a member of this tenant alone, and not new to one that exists."""
        places = self._memberships.get(subject, {})
        if places.keys() != {tenant}:
            return False
        return places[tenant] or tenant not in self._established_tenants

    def _follows_membership(self, change: Change) -> bool:
        """Whether an operator's binding only gains those whom the plan makes members there."""
        newcomers = self._newcomers[change.key.namespace]
        titles = [title for title in newcomers if _comes_with(change.key, change.operator, title)]
        gained = (subject for subject, _ in self._changes.lost_and_gained(change)[1])
        is_operators = bool(change.operator and change.address.tenant)
        return is_operators and all(any(s in newcomers[t] for t in titles) for s in gained)

    def _is_familiar(self, obj: KubeObject) -> bool:
        """Whether an object is as an operator makes it that is built in, or runs here already."""
        return obj.operator in self._familiar_operators and not obj.is_tuned

    def _check_within_admin(self, role: Key) -> bool:
        """Whether a role is known, and allows nothing on Kubernetes' kinds that `admin` lacks."""
        requests = (r for rule in self._authorizer.rules(role) for r in rule.requests())
        built_in = (r for r in requests if r.group == "*" or r.group in BUILT_IN_GROUPS)
        return self._authorizer.has_role(role) and all(map(self._admin.allows, built_in))

    def _find_standard(self, group: str, kind: str, name: str) -> set[Risk | Key]:
        """The risks, or the bound role, that this object has in every namespace of the tenants.

        Only namespaces that were there before count. With no `name`, it is the Namespace itself.
        """
        standard: set[Risk | Key] | None = None
        for namespace in (
            self._established if len(self._established_tenants) >= _ENOUGH_TENANTS else ()
        ):
            key = Key(group, kind, namespace, name) if name else Key(group, kind, "", namespace)
            obj = self._changes.rendered.get(key)
            if obj is None:
                return set()
            own: set[Risk | Key] = {_general(r, obj) for r in access_risks(key, None, obj.body)}
            own = {bound_role(obj)} if is_binding(key) else own
            standard = own if standard is None else standard & own
            if not standard:
                break
        return standard or set()

    @cached_property
    def _established(self) -> list[str]:
        """The tenants' namespaces that the plan does not create."""
        return [name for name in self._changes.tenant_of if not self._changes.is_new(name)]

    @cached_property
    def _established_tenants(self) -> set[str]:
        return {self._changes.tenant_of[name] for name in self._established}

    @cached_property
    def _familiar_operators(self) -> set[str]:
        new = {
            (c.operator, c.key.namespace)
            for c in self._changes.all
            if self._changes.event_of_copy(c) is Event.NEW
        }
        copies = ((c.operator.operator, c.site.namespace) for c in self._rendering.copies)
        return {*BUILT_IN, *(copy[0] for copy in copies if copy not in new)}

    @cached_property
    def _shared_controllers(self) -> set[tuple[str, str]]:
        """Each operator, with each namespace that its shared controllers run in."""
        return {
            (copy.operator.operator, namespace)
            for copy in self._rendering.copies
            for controller in copy.operator.shared_controllers()
            for namespace in controller.namespaces
        }

    @cached_property
    def _memberships(self) -> dict[Subject, dict[str, bool]]:
        """Each member's tenants, each with whether it is one in a namespace that is not new."""
        found: dict[Subject, dict[str, bool]] = defaultdict(dict)
        for namespace, subject in self._tenancy.members:
            tenant, places = self._tenancy.owner[namespace], found[subject]
            places[tenant] = places.get(tenant) or not self._changes.is_new(namespace)
        return found

    @cached_property
    def _newcomers(self) -> dict[str, dict[str, set[Subject]]]:
        """For each namespace, those who become its owners, editors or viewers."""
        found: dict[str, dict[str, set[Subject]]] = defaultdict(dict)
        for change in self._changes.all:
            if is_binding(change.key) and change.key.name in TITLES:
                _, gained = self._changes.lost_and_gained(change)
                found[change.key.namespace][TITLES[change.key.name]] = {who for who, _ in gained}
        return found

    @cached_property
    def _tenancy(self) -> Tenancy:
        return Tenancy(self._rendering.spec, self._rendering.objects)

    @cached_property
    def _authorizer(self) -> Authorizer:
        return Authorizer(obj for obj in self._rendering.objects if not is_binding(obj.key))

    @cached_property
    def _admin(self) -> RuleSet:
        return RuleSet(self._authorizer.rules(role_key("admin")))


def _is_built_in(obj: KubeObject, name: str) -> bool:
    """Whether an object is the NetworkPolicy of this name that tenantry gives a namespace."""
    is_named = obj.key[:2] == network.POLICY and obj.key.name.removesuffix(COMPANION) == name
    return is_named and network.is_built_in(obj)


def _general(risk: Risk, obj: KubeObject) -> Risk:
    """A risk without the name of its own tenant, as `tenantDefaults` would give it to any."""
    words = re.split(r"([^\w-])", risk.message)
    return risk._replace(message="".join("<tenant>" if w == obj.tenant else w for w in words))


def _is_own_peer(peer: Body, tenant: str, changes: Changes) -> bool:
    """Whether a peer of a tenant's NetworkPolicy has only that tenant's pods."""
    if peer.get("namespaceSelector") is None:
        return peer.get("podSelector") is not None
    named, namespace = named_by(peer)
    return tenant in (named, changes.tenant_of.get(namespace))


def _comes_with(binding: Key, operator: str, title: str) -> bool:
    """Whether an operator's binding gives nothing of note to a member with this title."""
    return title in ("owners", "editors") or binding.name == member_binding(operator, title)
