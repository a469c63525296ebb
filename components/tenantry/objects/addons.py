"""Renders the platform's add-ons: their namespaces, patches and order."""

import graphlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tenantry.errors import Problem, format_path
from tenantry.objects import model
from tenantry.objects.crds import defined_kind
from tenantry.objects.custom import CustomSchemas
from tenantry.objects.hooks import resolve_hooks
from tenantry.objects.kinds import Kind, is_crd, is_custom, is_workload
from tenantry.objects.manifests import cleaned, in_namespace, validated_body
from tenantry.objects.model import Key, KubeObject, key_of, kube_object, namespace_key
from tenantry.objects.order import in_apply_order
from tenantry.objects.patches import patched
from tenantry.spec.addon import GENERATED, AddonSpec
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.freeform import leaves
from tenantry.spec.names import is_reserved
from tenantry.spec.secret import SecretInput
from tenantry.text import Choices

# These become ready only once pods run, or a controller has acted.
_SLOW = ("Service", "Ingress", "PersistentVolumeClaim", "APIService")


def addon_objects(
    cluster: ClusterSpec,
    cluster_scoped: Collection[Kind],
    operators_crds: Iterable[KubeObject],
    problems: list[Problem],
    warnings: list[Problem],
) -> Iterator[KubeObject]:
    """Yields the patched objects of all add-ons, each waiting for the add-ons in its `after`."""
    addons = cluster.addons
    if not addons:
        return
    tenant_of = {ns: name for name, t in cluster.tenants.items() for ns in t.namespace_names(name)}
    listed = {key_of(body) for addon in addons.values() for body in addon.manifests}
    taken = {key.name for key in listed if key == namespace_key(key.name)} | tenant_of.keys()
    crds = (body for addon in addons.values() for body in addon.manifests if is_crd(key_of(body)))
    patched_kinds = {p.target.kind for addon in addons.values() for p in addon.patches.values()}
    # The CRDs as they are written say how lists merge. Their faults are reported below.
    wanted = (cleaned(body, []) for body in crds if defined_kind(body)[1] in patched_kinds)
    schemas = CustomSchemas([*operators_crds, *map(KubeObject, wanted)])
    objects: dict[str, list[KubeObject]] = {}
    for name in _in_order(addons, problems):
        addon = addons[name]
        own = list(_listed_objects(name, addon, cluster_scoped, taken))
        own = patched(own, addon.patches, ("addons", name, "patches"), schemas, problems, warnings)
        own = resolve_hooks(own, addon.hooks, ("addons", name), problems)
        objects[name] = list(_checked_and_labelled(name, own, cluster_scoped, tenant_of, problems))
    # What each add-on stands for in `after`. One with no objects passes on what it waits for.
    done: dict[str, list[Key]] = {}
    for name, own in objects.items():
        earlier = [key for other in addons[name].after for key in done.get(other, ())]
        earlier = list(dict.fromkeys(earlier))
        done[name] = [obj.key for obj in own if obj.key.kind != "Namespace"] or earlier
        yield from _ordered_after(own, earlier) if earlier else own


def _in_order(addons: Mapping[str, AddonSpec], problems: list[Problem]) -> list[str]:
    """Sorts add-ons by `after`, and reports cycles and unknown names."""
    graph: dict[str, list[str]] = {}
    choices = Choices(addons)
    for name in sorted(addons):
        graph[name] = [other for other in addons[name].after if other in addons]
        for index, other in enumerate(addons[name].after):
            if other not in addons:
                remedy = choices.remedy(other, but=name)
                message = f'no add-on "{other}" is on in this cluster; {remedy}'
                problems.append(Problem(message, ("addons", name, "after", index)))
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        message = f"add-ons wait for each other: {' -> '.join(cycle)}; remove one of these links"
        problems.append(Problem(message, ("addons", cycle[0], "after")))
        return list(graph)


def _listed_objects(
    name: str, addon: AddonSpec, cluster_scoped: Collection[Kind], taken: set[str]
) -> Iterator[KubeObject]:
    """Yields an add-on's manifests, after its Namespace if the add-on is to create that.

    A namespace that is reserved or in `taken` is not created. One that is created joins `taken`.
    """
    namespace = addon.namespace
    if namespace and addon.create_namespace and not (is_reserved(namespace) or namespace in taken):
        taken.add(namespace)
        yield kube_object("v1", "Namespace", namespace).but(origin=("addons", name, "namespace"))
    for index, body in enumerate(addon.manifests):
        origin = ("addons", name, "manifests", index)
        yield KubeObject(in_namespace(body, namespace, cluster_scoped), origin)


def _checked_and_labelled(
    name: str,
    objects: Sequence[KubeObject],
    cluster_scoped: Collection[Kind],
    tenant_of: Mapping[str, str],
    problems: list[Problem],
) -> Iterator[KubeObject]:
    """Reports faults in an add-on's patched objects, and yields them cleaned and labelled.

    Helm's `keep` policy becomes the mark `keep`. A tenant's Namespace is reported and left out.
    """
    for obj in objects:
        key = obj.key
        if key == namespace_key(key.name) and key.name in tenant_of:
            message = (
                f"{key} belongs to the tenant {tenant_of[key.name]}; give the add-on another, or "
                "leave this out with the patch {target: {kind: Namespace}, remove: true}"
            )
            problems.append(Problem(message, obj.origin))
            continue
        if not (key.namespace or key[:2] in cluster_scoped or is_custom(key)):
            message = f"{key} names no namespace; set one here, or `namespace` on the add-on"
            problems.append(Problem(message, obj.origin))
        for path, value in leaves(obj.body):
            if (value.value if isinstance(value, SecretInput) else value) != GENERATED:
                continue
            example = "{secret: NAME} under stringData" if key.kind == "Secret" else "a fixed value"
            message = (
                f"the chart makes up {format_path(path)} of {key} anew each time, so it is not "
                f"vendored; avoid that with the chart's values, or patch in {example}"
            )
            problems.append(Problem(message, ("addons", name)))
        body = validated_body(obj.body, obj.origin, problems)
        labels = {model.MANAGED_BY: model.MANAGER, model.ADDON: name}
        mark = {model.DECOMMISSION: "keep"} if obj.has_helms_keep and not obj.mark else None
        yield obj.but(body=model.with_metadata(body, labels, mark))


def _ordered_after(objects: list[KubeObject], earlier: list[Key]) -> Iterator[KubeObject]:
    """Makes an add-on's objects wait for `earlier`, the objects of the add-ons before it.

    One object that is ready at once waits for them, and the rest wait for that one. That takes
    n + m edges, not n * m. Namespaces do not wait, since earlier objects may be in them.
    """
    _, needs = in_apply_order(objects)
    inside = [obj for obj in objects if obj.key.kind != "Namespace"]
    roots = [obj.key for obj in inside if all(k.kind == "Namespace" for k in needs[obj.key])]
    quick = [key for key in roots if not is_workload(key) and key.kind not in _SLOW]
    leader = min(quick, key=lambda key: (is_custom(key), key), default=None)
    first, awaited = set(roots), tuple(earlier)
    for obj in objects:
        waits = (leader,) if leader and leader != obj.key else awaited
        yield obj.but(needs=obj.needs + waits) if obj.key in first else obj
