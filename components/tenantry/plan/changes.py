"""A plan's steps, each with its object before and after, and what they add up to."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tenantry.checks.isolation.authorizer import Subject, bound_role, grants_in
from tenantry.checks.isolation.network import POLICY
from tenantry.objects.audit import is_audited, is_restriction
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import dig
from tenantry.objects.model import ADDON, OPERATOR, Body, Key, KubeObject
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.model import Action, Address, ClusterPlan, Event, Owner, OwnerType, Step

Holder = tuple[Subject, Key]
"""A subject of a binding, and the role that it holds."""


class Change(NamedTuple):
    """One step, with the manifests that it was worked out from. An absent side is None."""

    step: Step
    address: Address
    old: Body | None
    new: Body | None

    @property
    def key(self) -> Key:
        return self.address.key

    @property
    def operator(self) -> str:
        """The operator that made the object, if one did."""
        return self._label(OPERATOR)

    @property
    def owner(self) -> Owner:
        return _owner(self.address.tenant, self._label(ADDON), self.operator)

    @property
    def is_creation(self) -> bool:
        return self.step.action is Action.CREATE

    @property
    def is_removal(self) -> bool:
        """Whether the object leaves the files, be it deleted or left in the cluster."""
        return self.step.action in (Action.DELETE, Action.KEEP)

    def _label(self, name: str) -> str:
        return str(dig(self.new or self.old, "metadata", "labels", name) or "")


class Changes:
    """The changes of one cluster, beside all the objects that it has afterwards."""

    def __init__(self, plan: ClusterPlan, rendering: Rendering) -> None:
        self.rendering = rendering
        self.all = [
            Change(step, address, *plan.bodies.get(address.key, (None, None)))
            for step, address in plan.steps
        ]
        self.namespaces = {each.key.name: each for each in self.all if is_namespace(each.key)}
        """The change of each Namespace that has one."""
        self._holders: dict[Key, tuple[list[Holder], list[Holder]]] = {}

    @cached_property
    def rendered(self) -> dict[Key, KubeObject]:
        """The objects that the files give after the change."""
        return {obj.key: obj for obj in self.rendering.objects}

    @cached_property
    def tenant_of(self) -> dict[str, str]:
        """The tenant of each namespace that has one after the change."""
        tenants = self.rendering.spec.tenants.items()
        return {namespace: name for name, t in tenants for namespace in t.namespace_names(name)}

    @cached_property
    def policies_changed(self) -> Counter[str]:
        """How many NetworkPolicies change in each namespace."""
        return Counter(each.key.namespace for each in self.all if each.key[:2] == POLICY)

    def is_new(self, namespace: str) -> bool:
        """Whether the plan creates this namespace."""
        return namespace in self.namespaces and self.namespaces[namespace].is_creation

    def audit_of(self, namespace: str) -> tuple[bool, bool]:
        """Whether a namespace that the plan updates is under audit, before and after."""
        change = self.namespaces.get(namespace)
        if not (change and change.old and change.new):
            return False, False
        return is_audited(KubeObject(change.old)), is_audited(KubeObject(change.new))

    def is_lifted_by_audit(self, change: Change) -> bool:
        """Whether a quota, LimitRange or policy leaves because its namespace goes under audit."""
        is_gone = change.is_removal and is_restriction(change.key)
        return is_gone and self.audit_of(change.key.namespace) == (False, True)

    def lost_and_gained(self, binding: Change) -> tuple[list[Holder], list[Holder]]:
        """Who loses a binding's role, and who gains it, in the binding's order."""
        if binding.key not in self._holders:
            old, new = _holders(binding.old), _holders(binding.new)
            lost, gained = [e for e in old if e not in new], [e for e in new if e not in old]
            self._holders[binding.key] = lost, gained
        return self._holders[binding.key]

    def event_of(self, owner: Owner) -> Event:
        """Whether a tenant, an add-on or an operator's shared half is new, leaves or changes."""
        return Event.CHANGES if owner.type is OwnerType.PLATFORM else self._event(owner)

    def event_of_copy(self, change: Change) -> Event:
        """The same for the copy of an operator that a tenant's object is part of."""
        if not (change.address.tenant and change.operator):
            return Event.CHANGES
        return self._event((change.operator, change.key.namespace))

    def _event(self, whole: object) -> Event:
        created, remaining = self._counts
        if not remaining[whole]:
            return Event.LEAVES
        return Event.NEW if created[whole] >= remaining[whole] else Event.CHANGES

    @cached_property
    def _counts(self) -> tuple[Counter[object], Counter[object]]:
        """For each owner and each copy, how many objects are created, and how many it has then."""
        created, remaining = Counter[object](), Counter[object]()
        for change in self.all:
            if change.is_creation:
                created.update(_wholes(change.owner, change.operator, change.key.namespace))
        alike = Counter(
            (obj.tenant or "", obj.addon or "", obj.operator or "", obj.key.namespace)
            for obj in self.rendering.objects
        )
        for (tenant, addon, operator, namespace), number in alike.items():
            for whole in _wholes(_owner(tenant, addon, operator), operator, namespace):
                remaining[whole] += number
        return created, remaining


def _holders(binding: Body | None) -> dict[Holder, None]:
    if binding is None:
        return {}
    obj = KubeObject(binding)
    role = bound_role(obj)
    return {(grant.subject, role): None for grant in grants_in(obj)}


def _owner(tenant: str, addon: str, operator: str) -> Owner:
    if tenant:
        return Owner(OwnerType.TENANT, tenant)
    if addon:
        return Owner(OwnerType.ADDON, addon)
    return Owner(OwnerType.OPERATOR, operator) if operator else Owner(OwnerType.PLATFORM, "")


def _wholes(owner: Owner, operator: str, namespace: str) -> Iterator[object]:
    """Yields what an object is a part of: its owner, and any copy of an operator."""
    yield owner
    if operator and owner.type is OwnerType.TENANT:
        yield operator, namespace
