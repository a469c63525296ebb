"""The static proof that tenants are isolated. docs/isolation.md states the rule."""

from collections.abc import Iterable, Sequence

from tenantry.checks.isolation.access import prove_access
from tenantry.checks.isolation.authorizer import bound_role, grants_in, is_binding, rules_in
from tenantry.checks.isolation.connections import Connections
from tenantry.checks.isolation.findings import Edge, Finding, Verdict, capped
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.network import POLICY, Traffic
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.spec.cluster import ClusterSpec

__all__ = [
    "Edge",
    "Finding",
    "Traffic",
    "Verdict",
    "capped",
    "judge_access",
    "judge_network",
    "live_objects",
]


def judge_access(objects: Sequence[KubeObject], spec: ClusterSpec, live: bool = False) -> Verdict:
    """The proof for RBAC alone, over any roles and bindings.

    `live` says that they are all that a cluster has, its built-in roles included. Namespaces among
    the objects give the Pod Security levels, and CRDs say which resources are cluster-scoped.
    """
    tenancy = Tenancy(spec, objects)
    ledger = Ledger(tenancy)
    prove_access(objects, tenancy, ledger, live)
    return ledger.verdict()


def judge_network(objects: Sequence[KubeObject], spec: ClusterSpec) -> Verdict:
    """The proof for NetworkPolicies alone, over any policies and Namespaces."""
    tenancy = Tenancy(spec, ())
    ledger = Ledger(tenancy)
    Connections(Traffic(objects, spec), tenancy, ledger).prove()
    return ledger.verdict()


def live_objects(bodies: Iterable[Body], rendered: Iterable[KubeObject]) -> list[KubeObject]:
    """Wraps a cluster's objects, each with its apiVersion and kind.

    One that is as the fleet says gets its origin, so that chains have lines. A binding keeps its
    exception only while its role, too, is as the fleet says.
    """
    declared = {obj.key: obj for obj in rendered}
    found = {obj.key: obj for obj in map(KubeObject, bodies)}

    def is_intact(key: Key) -> bool:
        return key in found and _access(found[key]) == _access(declared[key])

    objects = []
    for key, obj in found.items():
        if key in declared and is_intact(key):
            role = bound_role(obj) if is_binding(key) else key
            holds = role not in declared or is_intact(role)
            exception = declared[key].exception if holds else None
            obj = obj.but(origin=declared[key].origin, exception=exception)
        objects.append(obj)
    return objects


def _access(obj: KubeObject) -> object:
    if is_binding(obj.key):
        return [grant[:2] for grant in grants_in(obj)]
    if obj.key[:2] == POLICY:
        return obj.body.get("spec")
    return obj.body.get("aggregationRule") or [rule[:5] for rule in rules_in(obj)]
