"""Works out which objects must exist before which."""

import graphlib
import hashlib
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tenantry.errors import BadInput, Problem
from tenantry.objects.cilium import is_twin
from tenantry.objects.crds import defined_kind
from tenantry.objects.kinds import RBAC, Kind, dig, is_crd, is_custom, is_workload
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.objects.namespace import FENCE, FOUNDATION
from tenantry.objects.pod_references import references

Needs = Mapping[Key, tuple[Key, ...]]
"""For each object, and for each gate, the objects and gates that must exist before it."""

_MANY = 50
"""If more objects than this all wait for more than this, a gate stands between them."""
_GATE = ("tenantry/order", "Gate")
_ROOM = ("ResourceQuota", "LimitRange")
_Owner = tuple[str, str]
"""An object's home namespace, and the operator or add-on that made it. Either may be empty."""


def _stage(key: Key) -> int:
    """Ranks kinds for applying: namespaces, other built-in, bindings, CRDs, workloads, custom."""
    if key[:2] == ("", "Namespace"):
        return 0
    if is_crd(key):
        return 3
    if is_workload(key):
        return 4
    if is_custom(key):
        return 5
    return 2 if key.kind.endswith("Binding") else 1


@dataclass(eq=False)
class _Group:
    """Objects that many others all wait for. Each of those needs just one link, to this."""

    label: str
    """What the objects have in common. It names their gate, and stays as objects come and go."""
    keys: list[Key] = field(default_factory=list)


class _Groups(dict[Hashable, _Group]):
    """A map of `_Group`s that adds a missing one, labelled with `sort` and its key."""

    def __init__(self, sort: str) -> None:
        self._sort = sort

    def __missing__(self, shared: Hashable) -> _Group:
        return self.setdefault(shared, _Group(f"{self._sort} {shared}"))


def is_gate(key: Key) -> bool:
    """Whether a key names a gate: a stand-in for a group of objects that many others wait for."""
    return key[:2] == _GATE


def in_apply_order(objects: Sequence[KubeObject]) -> tuple[list[KubeObject], Needs]:
    """Sorts objects so that none precedes what it needs, and returns what each one needs."""
    by_key = {obj.key: obj for obj in objects}
    index = _Dependencies(objects)
    needs = {
        obj.key: [
            need
            for need in dict.fromkeys(index.needs(obj))
            if isinstance(need, _Group) or (need and need in by_key and need != obj.key)
        ]
        for obj in objects
    }
    graph: dict[Key | _Group, Sequence[Key | _Group]] = {}
    for key, own in needs.items():
        graph[key] = own
        graph.update((need, need.keys) for need in own if isinstance(need, _Group))
    rank: dict[Key | _Group, tuple[int, int]] = {}
    try:
        for each in graphlib.TopologicalSorter(graph).static_order():
            if isinstance(each, _Group):
                rank[each] = max(rank[key] for key in each.keys)
            else:
                after = ((rank[need][0], rank[need][1] + 1) for need in graph[each])
                rank[each] = max([(_stage(each), 0), *after])
    except graphlib.CycleError as error:
        cycle: list[Key] = [each for each in error.args[1][:-1] if isinstance(each, Key)]
        message = f"these objects wait for each other: {' -> '.join(map(str, [*cycle, cycle[0]]))}"
        raise BadInput([Problem(message, by_key[cycle[0]].origin)]) from None
    ordered = sorted(objects, key=lambda o: (rank[o.key], o.key.namespace, o.key.kind, o.key))
    return ordered, _with_gates(needs)


def _with_gates(needs: Mapping[Key, Sequence[Key | _Group]]) -> Needs:
    """Replaces each group by its objects, or by a gate if it is large and many wait for it."""
    waiting = Counter(need for own in needs.values() for need in own if isinstance(need, _Group))
    gates, seen = dict[_Group, Key](), Counter[str]()
    for group in (each for each, count in waiting.items() if min(count, len(each.keys)) > _MANY):
        seen[group.label] += 1
        digest = hashlib.sha256(f"{group.label} {seen[group.label]}".encode()).hexdigest()
        gates[group] = Key(*_GATE, "", f"gate-{digest[:16]}")

    def keys(need: Key | _Group) -> Sequence[Key]:
        if isinstance(need, _Group):
            return [gates[need]] if need in gates else need.keys
        return [need]

    result = {gate: tuple(group.keys) for group, gate in gates.items()}
    for key, own in needs.items():
        result[key] = tuple(dict.fromkeys(each for need in own for each in keys(need)))
    return result


class _Dependencies:
    """Indexes a cluster's objects, to look up what each one needs."""

    def __init__(self, objects: Sequence[KubeObject]) -> None:
        self.crd_of_kind: dict[Kind, Key] = {}
        self.definers: dict[Key, str] = {}
        self.crds_of = _Groups("CRDs")
        self.support = _Groups("support")
        self.controllers = _Groups("controllers")
        self.admission = _Groups("admission")
        """The bindings of the shared half's admission policies, by their operator or by ""."""
        self.cluster_wide = _Groups("cluster-wide")
        for obj in objects:
            key, owner = obj.key, _owner(obj)
            if obj.home and is_custom(key) and not key.namespace:
                self.cluster_wide[(obj.home, key.group)].keys.append(key)
            if key.kind == "ValidatingAdmissionPolicyBinding" and not obj.addon:
                self.admission[owner[1]].keys.append(key)
            if is_crd(key):
                self.crd_of_kind[defined_kind(obj.body)] = key
                self.definers[key] = owner[1]
                self.crds_of[owner[1]].keys.append(key)
            elif is_workload(key):
                if obj.operator or obj.addon:
                    self.controllers[owner].keys.append(key)
            elif _supports_pods(key) or is_twin(obj):
                self.support[owner].keys.append(key)
        addon_of = {obj.key: obj.addon for obj in objects}
        long = {obj.needs: obj.addon for obj in objects if obj.addon and len(obj.needs) > _MANY}
        self.long_needs = {
            needs: _Group(f"before {addon}", [key for key in needs if key in addon_of])
            for needs, addon in long.items()
        }
        """The long lists of earlier add-ons' objects, which several objects may share."""
        self.before_workloads = {obj.key for obj in objects if is_twin(obj)}
        self.before_other_addons: set[Key] = set()
        for addon, needs in {(obj.addon, obj.needs) for obj in objects if is_workload(obj.key)}:
            for need in needs:
                is_others = addon and addon_of.get(need) not in (None, addon)
                (self.before_other_addons if is_others else self.before_workloads).add(need)
        self.secret_makers = _secret_makers(objects)

    def needs(self, obj: KubeObject) -> Iterator[Key | _Group | None]:
        """Yields what must exist before an object. It may repeat, or not be rendered."""
        key, owner = obj.key, _owner(obj)
        yield namespace_key(key.namespace)
        yield namespace_key(obj.home)
        shared = self.long_needs.get(obj.needs)
        yield from [shared] if shared and shared.keys else obj.needs
        if obj.editable or obj.operator or obj.addon:
            # One change may raise a quota, and add what needs the room.
            yield from (Key("", kind, key.namespace, FOUNDATION) for kind in _ROOM)
        if key.group == RBAC and key.kind.endswith("Binding"):
            kind, name = (str(dig(obj.body, "roleRef", field)) for field in ("kind", "name"))
            yield Key(RBAC, kind, key.namespace if kind == "Role" else "", name)
            yield from self._limits_on(obj)
        elif obj.tenant and key[:2] == ("", "Namespace"):
            yield self.admission.get("")
        elif key.kind == "ValidatingAdmissionPolicyBinding":
            name = str(dig(obj.body, "spec", "policyName"))
            yield Key(key.group, "ValidatingAdmissionPolicy", "", name)
        elif is_workload(key):
            yield self.support.get((obj.home, ""))
            yield self.support.get(owner)
            yield self.crds_of.get(owner[1])
            yield from obj.restarts_on
            yield from references(obj.body, key.namespace)
        elif is_custom(key):
            yield from self._custom_object_needs(obj, owner)

    def _limits_on(self, binding: KubeObject) -> Iterator[Key | _Group | None]:
        """Yields the fence and admission policies that must precede a binding's grant."""
        namespace = binding.key.namespace or binding.home
        yield from (Key(group, kind, namespace, name) for group, kind, name in FENCE)
        if binding.tenant and binding.operator:
            yield self.admission.get(binding.operator)

    def _custom_object_needs(self, obj: KubeObject, owner: _Owner) -> Iterator[Key | _Group | None]:
        """Yields what a custom object needs: its CRD, and the controllers that run its finalizers.

        It does not wait for controllers if a workload needs it, nor for its own add-on's if its API
        group makes a Secret that they need. If a later add-on's workload needs it, it waits only
        for its own add-on's.
        """
        crd = self.crd_of_kind.get(obj.key[:2])
        if crd:
            yield crd
        # Cluster-scoped objects made for a namespace come before its objects of that API group.
        yield self.cluster_wide.get((obj.key.namespace, obj.key.group))
        if obj.key in self.before_workloads:
            return
        yield self.support.get(owner)
        if (owner, obj.key.group) not in self.secret_makers:
            yield self.controllers.get(owner)
        if crd and (obj.key not in self.before_other_addons or self.definers[crd] == owner[1]):
            yield self.controllers.get((obj.home, self.definers[crd]))
            yield self.controllers.get(("", self.definers[crd]))


def _owner(obj: KubeObject) -> _Owner:
    """Returns an object's home namespace and its operator or add-on, by which it is grouped."""
    return obj.home, obj.operator or (f"addon/{obj.addon}" if obj.addon else "")


def _secret_makers(objects: Sequence[KubeObject]) -> set[tuple[_Owner, str]]:
    """Finds each add-on's API groups whose objects make a Secret that its pods need to start.

    A Certificate, and its Issuer, must not wait for the workload that mounts the result.
    """
    in_addons = [obj for obj in objects if obj.addon]
    awaited = set()
    for obj in in_addons:
        if is_workload(obj.key):
            awaited |= {(_owner(obj), key) for key in references(obj.body, obj.key.namespace)}
    awaited -= {(_owner(obj), obj.key) for obj in in_addons}
    makers = set()
    for obj in in_addons:
        spec = obj.body.get("spec")
        name = dig(spec, "secretName") or dig(spec, "target", "name") or obj.key.name
        secret = Key("", "Secret", obj.key.namespace, str(name))
        # An operator's own object may share its name with a Secret that the operator makes.
        makes_secret = "Secret" in obj.key.kind or dig(spec, "secretName")
        if makes_secret and (_owner(obj), secret) in awaited:
            makers.add((_owner(obj), obj.key.group))
    return makers


def _supports_pods(key: Key) -> bool:
    """Whether pods wait for this kind: RBAC, accounts, quotas, LimitRanges and NetworkPolicies.

    Services, claims and Ingresses are left out, as they are ready only after pods.
    """
    kinds = ("ServiceAccount", "ResourceQuota", "LimitRange", "NetworkPolicy")
    return key.group == RBAC or (key.kind in kinds and not is_custom(key))
