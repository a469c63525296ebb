"""Runs the isolation proof, over a rendered cluster or over the objects of a live one."""

from collections.abc import Iterable, Mapping, Sequence

from tenantry.checks.isolation.access import prove_access
from tenantry.checks.isolation.audits import record_audits
from tenantry.checks.isolation.authorizer import bound_role, grants_in, is_binding
from tenantry.checks.isolation.cloud_identities import judge_cloud_identities
from tenantry.checks.isolation.connections import Connections
from tenantry.checks.isolation.dns import judge_dns
from tenantry.checks.isolation.findings import Verdict
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.manifests import judge_manifests
from tenantry.checks.isolation.network import POLICY, Traffic
from tenantry.checks.isolation.owner_rights import judge_for_unused_operators
from tenantry.checks.isolation.secret_stores import judge_secret_stores
from tenantry.checks.isolation.secrets import judge_secrets
from tenantry.checks.isolation.staff import judge_staff
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.checks.isolation.volumes import judge_volumes
from tenantry.fleet.nodes import Node
from tenantry.objects.cluster import Rendering
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.objects.rules import rules_in
from tenantry.spec.cluster import ClusterSpec


def judge(rendering: Rendering, own_files: Mapping[str, Node] | None = None) -> Verdict:
    """Runs the whole proof on a rendered cluster: RBAC, network, manifests, secrets and volumes.

    `own_files` has each tenant's file, which tells its own members from those of the defaults.
    """
    spec, objects = rendering.spec, rendering.objects
    tenancy = Tenancy(spec, objects)
    ledger = Ledger(tenancy)
    record_audits(tenancy, ledger)
    prove_access(objects, tenancy, ledger, live=False)
    Connections(Traffic(objects, spec), tenancy, ledger).prove()
    judge_dns(tenancy, ledger)
    judge_manifests(rendering, tenancy, ledger)
    judge_for_unused_operators(rendering, ledger)
    judge_secrets(rendering, ledger)
    judge_cloud_identities(objects, tenancy, ledger)
    judge_secret_stores(objects, tenancy, ledger)
    judge_volumes(objects, tenancy, ledger)
    judge_staff(tenancy, ledger, own_files or {})
    for problem in tenancy.unused_declarations():
        ledger.warn(problem)
    return ledger.verdict()


def judge_access(objects: Sequence[KubeObject], spec: ClusterSpec, live: bool = False) -> Verdict:
    """Runs the proof for RBAC alone, over any roles and bindings.

    `live` says that they are all that a cluster has, its built-in roles included. Namespaces among
    the objects give the Pod Security levels, and CRDs say which resources are cluster-scoped.
    """
    tenancy = Tenancy(spec, objects)
    ledger = Ledger(tenancy)
    record_audits(tenancy, ledger)
    prove_access(objects, tenancy, ledger, live)
    return ledger.verdict()


def judge_network(objects: Sequence[KubeObject], spec: ClusterSpec) -> Verdict:
    """Runs the proof for NetworkPolicies alone, over any policies and Namespaces."""
    tenancy = Tenancy(spec, ())
    ledger = Ledger(tenancy)
    record_audits(tenancy, ledger)
    Connections(Traffic(objects, spec), tenancy, ledger).prove()
    judge_dns(tenancy, ledger)
    return ledger.verdict()


def live_objects(bodies: Iterable[Body], rendered: Iterable[KubeObject]) -> list[KubeObject]:
    """Turns a live cluster's manifests, each with its apiVersion and kind, into objects to judge.

    One that allows the same as its `rendered` twin gets that one's origin, so that findings have
    lines, and its exception. A binding loses the exception if its role differs from the files.
    """
    declared = {obj.key: obj for obj in rendered}
    found = {obj.key: obj for obj in map(KubeObject, bodies)}

    def is_as_declared(key: Key) -> bool:
        """Says whether the live object exists, and allows the same as the rendered one."""
        return key in found and _what_it_allows(found[key]) == _what_it_allows(declared[key])

    objects = []
    for key, obj in found.items():
        if key in declared and is_as_declared(key):
            role = bound_role(obj) if is_binding(key) else key
            role_is_unchanged = role not in declared or is_as_declared(role)
            exception = declared[key].exception if role_is_unchanged else None
            obj = obj.but(origin=declared[key].origin, exception=exception)
        objects.append(obj)
    return objects


def _what_it_allows(obj: KubeObject) -> object:
    """Returns the part of a binding, NetworkPolicy or role that decides what it allows."""
    if is_binding(obj.key):
        return [grant[:2] for grant in grants_in(obj)]
    if obj.key[:2] == POLICY:
        return obj.body.get("spec")
    return obj.body.get("aggregationRule") or [rule[:5] for rule in rules_in(obj)]
