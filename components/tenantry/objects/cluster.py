"""Renders one cluster's objects: what `render` prints, the checks judge and Pulumi applies."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from tenantry.errors import BadInput, Problem, SpecPath
from tenantry.objects import model
from tenantry.objects.addons import addon_objects
from tenantry.objects.admission import shared_policies
from tenantry.objects.catalog import Catalog
from tenantry.objects.crds import Fetch, defined_kind
from tenantry.objects.custom import CustomSchemas
from tenantry.objects.hosting import reserved_by_distribution, with_exemptions
from tenantry.objects.internet import own_ranges, swallowed, without_ranges
from tenantry.objects.kinds import CLUSTER_SCOPED, Kind, dig, is_crd, is_workload
from tenantry.objects.limits import limit_problems
from tenantry.objects.model import DECOMMISSION, Key, KubeObject, key_of, with_metadata
from tenantry.objects.operator import Operator, OperatorCopy
from tenantry.objects.order import Needs, in_apply_order
from tenantry.objects.patches import blame_patches
from tenantry.objects.published import with_published
from tenantry.objects.quotas import uncounted_entries
from tenantry.objects.relabelling import keep_selections
from tenantry.objects.shared import shared_half
from tenantry.objects.tenant import TenantRendering, render_tenant, require_room
from tenantry.spec.cluster import ClusterSpec, bad_claims


@dataclass(frozen=True)
class Rendering:
    """A cluster's objects, with the spec and the operators that they came from."""

    spec: ClusterSpec
    catalog: Catalog
    objects: Sequence[KubeObject]
    """Every object, in an order that `kubectl apply` can follow."""
    needs: Needs
    copies: Sequence[OperatorCopy]
    warnings: Sequence[Problem]
    lost_nulls: Mapping[Key, Sequence[SpecPath]] = field(default_factory=dict)
    """Where custom objects had nulls, if only the cluster can tell whether those mattered."""
    faults: Sequence[Problem] = ()
    """What is wrong with it. There is nothing, unless it was rendered `despite_faults`."""


def render_cluster(
    spec: ClusterSpec,
    catalog: Catalog,
    fetch: Fetch | None = None,
    also_shared: Iterable[str] = (),
    *,
    tenants: Callable[
        [ClusterSpec, str, Catalog, Collection[Kind]], TenantRendering
    ] = render_tenant,
    ordered: bool = True,
    despite_faults: bool = False,
) -> Rendering:
    """Renders every object of a cluster, or raises BadInput with all the faults that it finds.

    Without `fetch`, a pinned CRD is a stand-in with no schema. `also_shared` names operators whose
    shared half is wanted though no tenant here uses them. To compare many clusters quickly, pass a
    `TenantMemo`'s `render` as `tenants`, and `ordered=False`, which leaves `needs` empty.
    `despite_faults` is for files of the past, which an earlier release may have accepted.
    """
    problems = list(bad_claims({name: list(t.namespaces) for name, t in spec.tenants.items()}))
    if problems:
        raise BadInput(problems)
    also_shared = {*also_shared, *(name for name, half in spec.operators.items() if half.always)}
    used = {name: spec.operators[name]._operator for name in also_shared} | spec.operators_in_use()
    operators = cast(dict[str, type[Operator]], dict(sorted(used.items())))
    cluster_scoped = _cluster_scoped_kinds(spec, operators.values())

    managed = {model.MANAGED_BY: model.MANAGER}
    objects = [obj.but(body=with_metadata(obj.body, managed)) for obj in shared_policies(spec)]
    rendered, operator_values = [], 0
    for name in spec.tenants:
        rendered.append(tenants(spec, name, catalog, cluster_scoped))
        operator_values += rendered[-1].operator_values
        require_room(operator_values, ("tenants", name, "operators"))
    copies = [copy for tenant in rendered for copy in tenant.copies]
    halves: list[KubeObject] = []
    active = []
    copies_of: dict[str, list[OperatorCopy]] = {}
    for copy in copies:
        copies_of.setdefault(copy.operator.operator, []).append(copy)
    for name, operator in operators.items():
        own = copies_of.get(name, [])
        if own or name in also_shared:
            settings = spec.operators.get(name) or operator.shared_settings()
            halves += shared_half(operator, settings, own, fetch, problems)
            active.append(operator)
    warnings: list[Problem] = []
    objects += addon_objects(spec, cluster_scoped, halves, problems, warnings)
    for tenant in rendered:
        objects += tenant.objects
        problems += tenant.problems
        warnings += tenant.warnings

    schemas = CustomSchemas([*objects, *halves])
    objects = [schemas.resolved(obj) for obj in (*objects, *halves)]
    problems += schemas.problems
    warnings += schemas.warnings
    for operator in active:
        problems += operator.conflicts(copies)
        problems += operator.clashes(objects)
    distribution = spec.hosting().distribution
    objects = [with_exemptions(obj, distribution) for obj in keep_selections(objects, warnings)]
    problems += reserved_by_distribution(objects, distribution)
    warnings += swallowed(spec, objects)
    objects = without_ranges(objects, own_ranges(spec))
    if spec.decommission:
        mark: dict[str, str] = {DECOMMISSION: spec.decommission}
        objects = [
            o if o.tenant or o.mark == "keep" else o.but(body=with_metadata(o.body, None, mark))
            for o in objects
        ]
    objects = with_published(spec, objects, problems)
    problems += _duplicates(objects)
    problems += _occupied_namespaces(spec, copies)
    problems += uncounted_entries(objects)
    problems += limit_problems(spec, objects, warnings)
    problems = blame_patches(problems, spec.addons, schemas)
    if problems and not despite_faults:
        raise BadInput(problems)
    if not spec.api_server.cidrs and any(o.operator and is_workload(o.key) for o in objects):
        message = (
            "is not set, so each deploy asks the cluster for it, and controllers lose the API "
            "server if it moves before the next one; list its ranges"
        )
        warnings.append(Problem(message, ("apiServer", "cidrs")))
    objects, needs = in_apply_order(objects) if ordered else (objects, {})
    return Rendering(
        spec,
        catalog,
        objects,
        needs,
        copies,
        list(dict.fromkeys(warnings)),
        schemas.lost_nulls,
        problems,
    )


def _cluster_scoped_kinds(
    spec: ClusterSpec, operators: Iterable[type[Operator]]
) -> frozenset[Kind]:
    """Returns the kinds that have no namespace: Kubernetes', the operators' and the add-ons'."""
    kinds = {crd[:2] for operator in operators for crd in operator.crds if not crd.namespaced}
    for addon in spec.addons.values():
        for body in addon.manifests:
            if is_crd(key_of(body)) and dig(body, "spec", "scope") == "Cluster":
                kinds.add(defined_kind(body))
    return CLUSTER_SCOPED | kinds


def _occupied_namespaces(spec: ClusterSpec, copies: Iterable[OperatorCopy]) -> Iterator[Problem]:
    """Finds tenants that claim a namespace of an operator's shared controllers.

    Such a controller is not among the objects, so the isolation proof cannot see it.
    """
    homes: dict[str, str] = {}
    for copy in copies:
        for controller in copy.operator.shared_controllers():
            homes |= dict.fromkeys(controller.namespaces, copy.operator.operator)
    for name, tenant in spec.tenants.items() if homes else ():
        for namespace in tenant.namespace_names(name):
            if namespace in homes:
                message = (
                    f"{namespace} belongs to the shared controllers of {homes[namespace]}, which "
                    "act for every tenant; choose another name"
                )
                yield Problem(message, ("tenants", name, "namespaces", namespace))


def _duplicates(objects: Iterable[KubeObject]) -> Iterator[Problem]:
    """Reports each object that is rendered twice, at both of its origins."""
    first: dict[Key, KubeObject] = {}
    for obj in objects:
        other = first.setdefault(obj.key, obj)
        if other is not obj:
            for one, two in ((obj, other), (other, obj)):
                yield Problem(f"{obj.key} is also made by {_made_by(two)}; rename one", one.origin)


def _made_by(obj: KubeObject) -> str:
    """Words what made an object, as in `the add-on monitoring`."""
    if obj.addon:
        return f"the add-on {obj.addon}"
    whose = f" of the tenant {obj.tenant}" if obj.tenant else ""
    if obj.operator:
        return f"the operator {obj.operator}{whose}"
    return f"a manifest{whose}" if "manifests" in obj.origin else f"the settings{whose}"
