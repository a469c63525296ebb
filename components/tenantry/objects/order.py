"""Works out which objects must exist before which."""

import graphlib
from collections.abc import Iterator, Sequence

from tenantry.errors import BadInput, Problem
from tenantry.objects.cilium import is_twin
from tenantry.objects.crds import defined_kind
from tenantry.objects.kinds import RBAC, Kind, dig, is_crd, is_custom, is_workload
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.objects.namespace import FENCE, FOUNDATION
from tenantry.objects.pod_references import references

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


def in_apply_order(
    objects: Sequence[KubeObject],
) -> tuple[list[KubeObject], dict[Key, tuple[Key, ...]]]:
    """Sorts objects so that none precedes what it needs, and returns what each one needs."""
    by_key = {obj.key: obj for obj in objects}
    index = _Dependencies(objects)
    needs = {
        obj.key: tuple(k for k in dict.fromkeys(index.needs(obj)) if k in by_key and k != obj.key)
        for obj in objects
    }
    rank: dict[Key, tuple[int, int]] = {}
    try:
        for key in graphlib.TopologicalSorter(needs).static_order():
            after = ((rank[need][0], rank[need][1] + 1) for need in needs[key])
            rank[key] = max([(_stage(key), 0), *after])
    except graphlib.CycleError as error:
        cycle: list[Key] = error.args[1]
        message = f"these objects wait for each other: {' -> '.join(map(str, cycle))}"
        raise BadInput([Problem(message, by_key[cycle[0]].origin)]) from None
    ordered = sorted(objects, key=lambda o: (rank[o.key], o.key.namespace, o.key.kind, o.key))
    return ordered, needs


class _Dependencies:
    """Indexes a cluster's objects, to look up what each one needs."""

    def __init__(self, objects: Sequence[KubeObject]) -> None:
        self.crd_of_kind: dict[Kind, Key] = {}
        self.crds_of: dict[str, list[Key]] = {}
        self.support: dict[_Owner, list[Key]] = {}
        self.controllers: dict[_Owner, list[Key]] = {}
        self.admission: dict[str, list[Key]] = {}
        """The bindings of the shared half's admission policies, by their operator or by ""."""
        self.cluster_wide: dict[tuple[str, str], list[Key]] = {}
        for obj in objects:
            key, owner = obj.key, _owner(obj)
            if obj.home and is_custom(key) and not key.namespace:
                self.cluster_wide.setdefault((obj.home, key.group), []).append(key)
            if key.kind == "ValidatingAdmissionPolicyBinding" and not obj.addon:
                self.admission.setdefault(owner[1], []).append(key)
            if is_crd(key):
                self.crd_of_kind[defined_kind(obj.body)] = key
                self.crds_of.setdefault(owner[1], []).append(key)
            elif is_workload(key):
                if obj.operator or obj.addon:
                    self.controllers.setdefault(owner, []).append(key)
            elif _supports_pods(key) or is_twin(obj):
                self.support.setdefault(owner, []).append(key)
        self.before_workloads = {need for o in objects if is_workload(o.key) for need in o.needs}
        self.before_workloads |= {obj.key for obj in objects if is_twin(obj)}
        self.secret_makers = _secret_makers(objects)

    def needs(self, obj: KubeObject) -> Iterator[Key]:
        """Yields the keys that must exist before an object. They may repeat, or not be rendered."""
        key, owner = obj.key, _owner(obj)
        yield namespace_key(key.namespace)
        yield namespace_key(obj.home)
        yield from obj.needs
        if obj.editable or obj.operator or obj.addon:
            # One change may raise a quota, and add what needs the room.
            yield from (Key("", kind, key.namespace, FOUNDATION) for kind in _ROOM)
        if key.group == RBAC and key.kind.endswith("Binding"):
            kind, name = (str(dig(obj.body, "roleRef", field)) for field in ("kind", "name"))
            yield Key(RBAC, kind, key.namespace if kind == "Role" else "", name)
            yield from self._limits_on(obj)
        elif obj.tenant and key[:2] == ("", "Namespace"):
            yield from self.admission.get("", ())
        elif key.kind == "ValidatingAdmissionPolicyBinding":
            name = str(dig(obj.body, "spec", "policyName"))
            yield Key(key.group, "ValidatingAdmissionPolicy", "", name)
        elif is_workload(key):
            yield from self.support.get((obj.home, ""), ())
            yield from self.support.get(owner, ())
            yield from self.crds_of.get(owner[1], ())
            yield from obj.restarts_on
            yield from references(obj.body, key.namespace)
        elif is_custom(key):
            yield from self._custom_object_needs(obj, owner)

    def _limits_on(self, binding: KubeObject) -> Iterator[Key]:
        """Yields the fence and admission policies that must precede a binding's grant."""
        namespace = binding.key.namespace or binding.home
        yield from (Key(group, kind, namespace, name) for group, kind, name in FENCE)
        if binding.tenant and binding.operator:
            yield from self.admission.get(binding.operator, ())

    def _custom_object_needs(self, obj: KubeObject, owner: _Owner) -> Iterator[Key]:
        """Yields what a custom object needs: its CRD, and the controllers that run its finalizers.

        It does not wait for controllers if a workload needs it, nor for its own add-on's if its API
        group makes a Secret that they need.
        """
        crd = self.crd_of_kind.get(obj.key[:2])
        if crd:
            yield crd
        # Cluster-scoped objects made for a namespace come before its objects of that API group.
        yield from self.cluster_wide.get((obj.key.namespace, obj.key.group), ())
        if obj.key in self.before_workloads:
            return
        yield from self.support.get(owner, ())
        if (owner, obj.key.group) not in self.secret_makers:
            yield from self.controllers.get(owner, ())
        for definer, crds in self.crds_of.items() if crd else ():
            if crd in crds:
                yield from self.controllers.get((obj.home, definer), ())
                yield from self.controllers.get(("", definer), ())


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
