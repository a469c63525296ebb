"""Finds the namespaces and controllers that a removal takes, and that finalizers may still need.

A finalizer finishes only while its controller runs, with its rights and its credentials. So the
custom objects that have one go first. `finalizers` decides which of those may.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import RBAC, gives_access, is_crd, is_workload
from tenantry.objects.model import KubeObject
from tenantry.objects.operator import OperatorCopy
from tenantry.objects.rules import rules_in
from tenantry.plan.holds import lets_people_in
from tenantry.plan.lifecycle import is_namespace
from tenantry.text import some


@dataclass(frozen=True, eq=False)
class Teardown:
    """The removal of one owner's namespaces, of an operator from a namespace, or of an add-on."""

    title: str
    """What is removed, as in `the operator flux in shop`."""
    parts: Collection[KubeObject]
    """What it consists of: the Namespaces, or the objects of the operator or the add-on."""
    needed: Collection[KubeObject]
    """All that must outlast the finalizers."""
    crds: Collection[str]
    """The kinds that lose their controller or its account, each as PLURAL.GROUP."""
    namespaces: Collection[str] = ()
    """Where they lose it. Empty for an add-on, which serves the whole cluster."""
    takes_namespaces: bool = False
    """Whether those namespaces go, so that an object of any kind is concerned."""
    taken_over: Collection[tuple[str, str]] = ()
    """Each namespace and kind for which a tenant's own controller stays."""

    @property
    def controllers(self) -> list[KubeObject]:
        """The workloads that run the finalizers, where they are among what is removed."""
        return [obj for obj in self.needed if is_workload(obj.key) and (obj.operator or obj.addon)]


def crds_by_operator(catalog: Catalog, known: Iterable[KubeObject]) -> dict[str, set[str]]:
    """Names each operator's CRDs. The `known` ones tell those of a definition that is gone."""
    names = {
        key: {crd.name for crd in (*each.crds, *each.optional_crds)}
        for key, each in catalog.operators.items()
    }
    for obj in known:
        if is_crd(obj.key) and obj.operator:
            names.setdefault(obj.operator, set()).add(obj.key.name)
    return names


def may_tear_down(obj: KubeObject) -> bool:
    """Whether the object can be one of the parts of a teardown."""
    return is_namespace(obj.key) or bool(obj.addon or (obj.tenant and obj.operator))


def find_teardowns(
    going: Collection[KubeObject],
    known: Collection[KubeObject],
    crds: Mapping[str, Collection[str]],
    staying: Collection[KubeObject] = (),
    copies: Collection[OperatorCopy] = (),
) -> list[Teardown]:
    """Groups the objects that are `going` into teardowns.

    `known` has the cluster's Namespaces and CRDs, and `crds` each operator's kinds. `staying` and
    `copies` are what the files still have.
    """
    inside = defaultdict(list)
    for obj in going:
        inside[obj.key.namespace].append(obj)
    namespaces = [obj for obj in going if is_namespace(obj.key)]
    found = list(_of_namespaces(namespaces, inside, crds))
    for obj in namespaces:
        inside.pop(obj.key.name, None)
    found += _of_operators(inside, known, crds, copies)
    found += _of_addons(going, known, staying, copies)
    return found


def _of_namespaces(
    namespaces: Iterable[KubeObject],
    inside: Mapping[str, list[KubeObject]],
    crds: Mapping[str, Collection[str]],
) -> Iterator[Teardown]:
    """Yields one teardown for all of an owner's namespaces, which its controllers may span."""
    by_owner = defaultdict(list)
    for obj in namespaces:
        by_owner[obj.tenant, obj.addon].append(obj)
    for parts in by_owner.values():
        names = sorted(obj.key.name for obj in parts)
        contents = [obj for name in names for obj in inside.get(name, ())]
        operators = {obj.operator for obj in contents if obj.operator}
        yield Teardown(
            f"the namespace{'s' * (len(names) > 1)} {some(names)}",
            parts,
            [*parts, *contents],
            {name for operator in operators for name in crds.get(operator, ())},
            set(names),
            takes_namespaces=True,
        )


def _of_operators(
    inside: Mapping[str, list[KubeObject]],
    known: Iterable[KubeObject],
    crds: Mapping[str, Collection[str]],
    copies: Iterable[OperatorCopy],
) -> Iterator[Teardown]:
    """Yields a teardown for each copy of an operator that leaves a namespace which stays.

    If the copy stays too, but loses a controller, the teardown is for that controller's kinds.
    """
    tenant_of = {obj.key.name: obj.tenant for obj in known if is_namespace(obj.key)}
    remaining = {(copy.site.namespace, copy.operator.operator): copy.operator for copy in copies}
    for namespace, objects in sorted(inside.items()):
        for operator in sorted({obj.operator for obj in objects if obj.operator and obj.tenant}):
            parts = [obj for obj in objects if obj.operator == operator]
            # A copy may keep a credential in a namespace of the platform, and not serve that.
            is_served = tenant_of.get(namespace) or any(is_workload(obj.key) for obj in parts)
            lost, title = crds.get(operator, ()), f"the operator {operator} in {namespace}"
            if staying := remaining.get((namespace, operator)):
                unused = {crd.name for crd in staying.optional_crds}
                unused -= {crd.name for crd in staying.needed_crds()}
                lost, title = unused & _kinds_served(parts, "Role"), f"part of {title}"
                is_served = any(is_workload(obj.key) for obj in parts)
            if is_served and lost:
                # The tenant's own objects may be a finalizer's credentials. Its access never waits.
                needed = [obj for obj in objects if not gives_access(obj.key)]
                needed += (o for o in parts if gives_access(o.key) and not lets_people_in(o))
                yield Teardown(title, parts, needed, lost, {namespace})


def _of_addons(
    going: Iterable[KubeObject],
    known: Iterable[KubeObject],
    staying: Collection[KubeObject],
    copies: Iterable[OperatorCopy],
) -> Iterator[Teardown]:
    """Yields a teardown for each add-on that loses its last workload."""
    running = {obj.addon for obj in staying if obj.addon and is_workload(obj.key)}
    by_addon = defaultdict(list)
    for obj in going:
        # A tenant can put an add-on's label on an object of its own, but not take its own off.
        if obj.addon and not obj.tenant and obj.addon not in running:
            by_addon[obj.addon].append(obj)
    if not by_addon:
        return
    own_crds = defaultdict(list)
    for obj in known:
        if is_crd(obj.key):
            own_crds[obj.addon].append(obj)
    still_served = _kinds_served(obj for obj in staying if obj.addon in running)
    served_in = defaultdict(list)
    for copy in copies:
        for crd in () if copy.operator.shared_controllers() else copy.operator.needed_crds():
            served_in[crd.name].append(copy.site.namespace)
    for addon, parts in sorted(by_addon.items()):
        crds = _kinds_served([*parts, *own_crds[addon]]) - still_served
        if crds and any(is_workload(obj.key) for obj in parts):
            needed = [obj for obj in parts if not lets_people_in(obj)]
            taken_over = {(namespace, name) for name in crds for namespace in served_in[name]}
            yield Teardown(f"the add-on {addon}", parts, needed, crds, taken_over=taken_over)


def _kinds_served(objects: Iterable[KubeObject], role: str = "ClusterRole") -> set[str]:
    """The kinds that some objects define, and those whose status their `role`s may write.

    The roles tell where the CRDs come from another add-on, or from an operator's shared half.
    """
    names = set()
    for obj in objects:
        if is_crd(obj.key):
            names.add(obj.key.name)
        for rule in rules_in(obj) if obj.key[:2] == (RBAC, role) else ():
            if rule.has_verb("update") or rule.has_verb("patch"):
                plurals = [r.removesuffix("/status") for r in rule.resources if "/status" in r]
                names |= {f"{plural}.{group}" for plural in plurals for group in rule.groups}
    return names
