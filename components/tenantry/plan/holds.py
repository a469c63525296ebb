"""Works out what a deploy holds back together with an object that it cannot change or remove.

A held object stays as it is, in the cluster and in the state, while the rest deploys.
"""

from collections.abc import Collection, Mapping, Sequence

from tenantry.objects.controllers import member_role
from tenantry.objects.kinds import RBAC, dig, gives_access, is_workload
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.objects.order import is_gate
from tenantry.plan.lifecycle import is_namespace

HELD = "held back: "
"""Starts each message of a program about what it holds back. `tenantry up` looks for it."""
HOLD_VARIABLE = "TENANTRY_HOLD_BACK"
"""The environment variable that has a fault of the files held back too, and not refused."""

_Group = tuple[str, str]
"""Objects that work together: a namespace, a tenant's controllers, an add-on or a shared half."""


def lets_people_in(obj: KubeObject) -> bool:
    """Whether it is a binding of users, groups, or a tenant's members from another namespace."""
    if obj.key.group != RBAC or not obj.key.kind.endswith("Binding"):
        return False
    is_members = bool(obj.tenant) and not obj.editable
    if obj.operator:
        # An operator's own accounts may have a member's role too, but not under a reserved name.
        role = str(dig(obj.body, "roleRef", "name"))
        has_members_role = role.startswith(member_role(obj.operator, ""))
        is_members = is_members and has_members_role and obj.key.name.startswith("tenantry-")
    return is_members or any(
        subject.get("kind") != "ServiceAccount"
        or (obj.editable and subject.get("namespace") not in (None, obj.key.namespace))
        for subject in obj.body.get("subjects") or ()
    )


def held_with(
    at_fault: Collection[Key],
    in_files: Sequence[KubeObject],
    needs: Mapping[Key, Collection[Key]],
    leaving: Collection[KubeObject],
    existing: Collection[Key],
) -> set[Key]:
    """The objects `at_fault`, and all that must stay as it is while they do.

    `leaving` has what the deploy would otherwise remove. No loss of access is held back with
    something else, except the rights and network paths on which held pods still run.
    """
    holds = _Holds(in_files, leaving)
    objects = {obj.key: obj for obj in (*leaving, *in_files)}
    for key in at_fault:
        holds.add(objects[key], is_at_fault=True)
    size, gates = 0, {key: needs[key] for key in filter(is_gate, needs)}
    while size != len(holds.held):
        size = len(holds.held)
        holds.look_behind(gates)
        for obj in in_files:
            is_revocable = gives_access(obj.key) and obj.key in existing
            if not is_revocable and holds.stops_change(obj, needs.get(obj.key, ())):
                holds.add(obj)
        for obj in filter(holds.stops_removal, leaving):
            holds.add(obj)
    return set(holds.held)


class _Holds:
    """The objects that are held so far, and what each implies for others."""

    def __init__(self, in_files: Sequence[KubeObject], leaving: Collection[KubeObject]) -> None:
        self.held: dict[Key, KubeObject] = {}
        self._held_for: dict[Key, set[str | None]] = {}
        """The tenant of each held object, and the tenants of those that a gate waits for."""
        self._leaving = {obj.key for obj in leaving}
        namespaces = (obj for obj in in_files if obj.tenant and is_namespace(obj.key))
        self._tenant_of = {obj.key.name: obj.tenant for obj in namespaces}
        self._occupied: set[str] = set()
        """The namespaces that have a held object."""
        self._without_removals: set[_Group] = set()
        self._without_rollouts: set[_Group] = set()
        self._without_changes: set[_Group] = set()
        self._still_running: set[tuple[_Group, str | None]] = set()

    def add(self, obj: KubeObject, is_at_fault: bool = False) -> None:
        """Records an object as held back, and what that stops in its group."""
        group, is_leaving = _group(obj), obj.key in self._leaving
        self.held[obj.key] = obj
        self._held_for[obj.key] = {self._tenant(obj)}
        self._occupied.add(obj.key.namespace)
        # What leaves may be what the held object, or its old form, relies on.
        self._without_removals.add(group)
        if obj.tenant:
            self._without_removals.add(("controllers", obj.tenant))
        if is_leaving and not gives_access(obj.key):
            self._still_running.add((group, obj.operator))
            if obj.operator:
                self._without_removals.add(("operator", obj.operator))
                self._still_running.add((("operator", obj.operator), obj.operator))
        if is_at_fault and is_leaving:
            # New pods might start on an empty claim, in place of the one that is held.
            self._without_rollouts.add(group)
        elif is_at_fault and not self._tenant(obj):
            self._without_changes.add(group)

    def look_behind(self, gates: Mapping[Key, Collection[Key]]) -> None:
        """Records for each gate which tenants have a held object among those that it waits for."""
        for gate, keys in gates.items():
            self._held_for[gate] = {each for key in keys for each in self._held_for.get(key, ())}

    def stops_change(self, obj: KubeObject, needs: Collection[Key]) -> bool:
        """Whether an object of the files must stay as it is."""
        if is_namespace(obj.key) and obj.tenant:
            return False
        if self._is_frozen(obj):
            return True
        if is_workload(obj.key) and _group(obj) in self._without_rollouts:
            return True
        # What is held in one tenant's namespace holds up nothing outside that tenant.
        tenants = (tenant for key in needs for tenant in self._held_for.get(key, ()))
        return any(tenant in (None, self._tenant(obj)) for tenant in tenants)

    def stops_removal(self, obj: KubeObject) -> bool:
        """Whether an object that has left the files must stay."""
        if is_namespace(obj.key) and obj.key.name in self._occupied:
            return True
        if _group(obj) not in self._without_removals and not self._is_frozen(obj):
            return False
        if not gives_access(obj.key):
            return True
        is_inside = namespace_key(obj.key.namespace) in self.held
        is_in_use = (_group(obj), obj.operator) in self._still_running
        is_tenants_own = obj.tenant and not obj.operator
        return not lets_people_in(obj) and (is_inside or (is_in_use and not is_tenants_own))

    def _is_frozen(self, obj: KubeObject) -> bool:
        """Whether the object's add-on or operator is held as a whole."""
        groups = {_group(obj), *([("operator", obj.operator)] if obj.operator else ())}
        return bool(groups & self._without_changes)

    def _tenant(self, obj: KubeObject) -> str | None:
        """The tenant that an object belongs to, or in whose namespace it is."""
        return obj.tenant or self._tenant_of.get(obj.key.namespace)


def _group(obj: KubeObject) -> _Group:
    """The group that an object is part of."""
    if obj.addon:
        return "addon", obj.addon
    if obj.operator:
        return ("controllers", obj.tenant) if obj.tenant else ("operator", obj.operator)
    return "namespace", obj.key.name if is_namespace(obj.key) else obj.key.namespace
