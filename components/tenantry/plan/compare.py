"""Plans a change from the objects that the files give before and after it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tenantry.objects.catalog import Catalog
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import is_crd, is_custom, is_workload
from tenantry.objects.model import Body, Key, KubeObject, namespace_key
from tenantry.plan import steps
from tenantry.plan.data import claims_in_files, must_outlive
from tenantry.plan.fields import changed_fields
from tenantry.plan.finalizers import namespace_marks
from tenantry.plan.immutable import forcing_replacement
from tenantry.plan.lifecycle import Lifecycle, Removal, is_namespace
from tenantry.plan.model import Address, ClusterPlan, Danger, Risk, Step
from tenantry.plan.moves import moves_between
from tenantry.plan.removals import Leaving, Remaining, decide
from tenantry.plan.review import review
from tenantry.plan.teardowns import crds_by_operator, find_teardowns, may_tear_down
from tenantry.spec.cluster import ClusterSpec


class StepMemo:
    """Compares two versions of a tenant's object once for all the clusters that have them.

    It knows a version by the identity of its body, which `TenantMemo` shares among those clusters.
    """

    def __init__(self) -> None:
        self._latest: dict[Key, tuple[Body | None, Body, Step | None]] = {}

    def step(self, earlier: KubeObject | None, obj: KubeObject, catalog: Catalog) -> Step | None:
        """Returns the step that makes `obj` of `earlier`, or None if they do not differ."""
        before = earlier.body if earlier else None
        latest = self._latest.get(obj.key)
        if latest and latest[0] is before and latest[1] is obj.body:
            return latest[2]
        step = _step_between(obj.key, before, obj.body, catalog)
        if obj.tenant:
            self._latest[obj.key] = before, obj.body, step
        return step


def plan_cluster(
    old: Rendering | None, new: Rendering, memo: StepMemo | None = None
) -> ClusterPlan:
    """Gives each object that differs its step. `old` is None for a cluster that is new.

    A command that plans many clusters of one fleet passes a `memo`.
    """
    memo = memo or StepMemo()
    plan = ClusterPlan(new.spec.name, is_new=old is None)
    before = {obj.key: obj for obj in old.objects} if old else {}
    namespaced = {key._replace(namespace=""): key for key in before if is_custom(key)}
    for obj in new.objects:
        key, earlier = obj.key, before.pop(obj.key, None)
        if earlier is None and obj.addon and is_custom(key):
            earlier = _same_cluster_wide_object(key, before, namespaced)
        if step := memo.step(earlier, obj, new.catalog):
            plan.steps.append((step, Address(key, obj.tenant or "")))
            plan.bodies[key] = earlier.body if earlier else None, obj.body
    plan.bodies |= {key: (obj.body, None) for key, obj in before.items()}
    if old:
        plan.steps += _removals(old, new, list(before.values())) if before else ()
        plan.risks += _changed_context(old.spec, new.spec)
        plan.moves = moves_between(old.spec, new.spec)
    review(plan, new, old.spec if old else ClusterSpec())
    return plan


def plan_dropped_cluster(name: str) -> ClusterPlan:
    """The plan for a cluster that has left the fleet, which is a risk and no step."""
    message = (
        "leaves clusters.yaml, so nothing deploys to it any more; "
        "its stack and its objects stay until you destroy them"
    )
    return ClusterPlan(name, risks=[Risk(Danger.CLUSTER, message)])


def _step_between(key: Key, old: Body | None, new: Body, catalog: Catalog) -> Step | None:
    """The step that creates, updates or replaces an object, or None if it does not change."""
    if old is None:
        return steps.created(key, new)
    if old is new or not (changed := changed_fields(old, new)):
        return None
    return steps.updated(key, old, new, changed, forcing_replacement(key, old, changed), catalog)


def _same_cluster_wide_object(
    key: Key, before: dict[Key, KubeObject], namespaced: Mapping[Key, Key]
) -> KubeObject | None:
    """Takes from `before` the object that differs only in having, or lacking, a namespace.

    One of the two shows that the kind is cluster-wide, and the API server ignores the other's.
    `namespaced` has the keys of `before`, each under the key that it would have with no namespace.
    """
    if key.namespace:
        return before.pop(key._replace(namespace=""), None)
    return before.pop(namespaced.get(key, key), None)


def _removals(
    old: Rendering, new: Rendering, leaving: list[KubeObject]
) -> Iterator[tuple[Step, Address]]:
    """The steps for the objects that leave the files, by the marks that were last deployed."""
    inside = defaultdict(list)
    for obj in leaving:
        inside[namespace_key(obj.key.namespace)].append(obj)

    def taken_with(obj: KubeObject) -> list[KubeObject]:
        """The data that deleting this object deletes too: kept contents, or volume claims."""
        kept = [each for each in inside.get(obj.key, ()) if must_outlive(obj, each)]
        return kept + claims_in_files(obj.key, obj.body)

    decisions = decide(
        [Leaving(obj, obj) for obj in leaving],
        Lifecycle(old.catalog, old.objects),
        Remaining(new.objects, leaving),
        taken_with,
    )
    going = {key for key, each in decisions.items() if each.removal is not Removal.LEAVE_BEHIND}
    torn_down = [o for o in leaving if o.key in going and not decisions[o.key].is_released]
    risks = dict(_finalizer_risks(old, new, torn_down))
    for obj in leaving:
        with_namespace = namespace_key(obj.key.namespace) in going
        step = steps.removed(obj.key, obj.body, decisions[obj.key], with_namespace, old.catalog)
        if obj.key in risks:
            step = step._replace(risks=(*step.risks, risks[obj.key]))
        yield step, Address(obj.key, obj.tenant or "")


def _finalizer_risks(
    old: Rendering, new: Rendering, going: list[KubeObject]
) -> Iterator[tuple[Key, Risk]]:
    """Says, on one object of each controller that leaves, what becomes of the objects it serves.

    Only the cluster knows which those are. A namespace's own step says that all in it is lost.
    """
    if not any(map(may_tear_down, going)):
        return
    known = [obj for obj in old.objects if is_namespace(obj.key) or is_crd(obj.key)]
    crds, marks = crds_by_operator(old.catalog, known), namespace_marks(known, new.objects)
    for teardown in find_teardowns(going, known, crds, new.objects, new.copies):
        first = min(teardown.parts, key=lambda obj: (not is_workload(obj.key), obj.key))
        served = f"the objects of {first.addon or first.operator} that have finalizers"
        mark = marks.get(first.key.namespace) if first.operator else None
        if teardown.takes_namespaces or mark == "keep":
            continue
        if mark == "delete":
            message = f"goes after {served}, also those made by hand, and what those clean up"
            yield first.key, Risk(Danger.DATA_LOSS, message)
        else:
            message = f"goes after {served}, and is held back while one of those has no mark"
            yield first.key, Risk(Danger.DELETION, message)


def _changed_context(old: ClusterSpec, new: ClusterSpec) -> Iterator[Risk]:
    """The risk of reaching a cluster through another context or kubeconfig than before."""

    def way(spec: ClusterSpec) -> str:
        """Words how a cluster is reached, as in `the context prod`."""
        parts = (("context", spec.context), ("kubeconfig", spec.kubeconfig))
        return " of ".join(f"the {what} {value}" for what, value in parts if value)

    if way(old) != way(new):
        message = f"is reached through {way(new)}, not {way(old)}; it must be the same cluster"
        yield Risk(Danger.CLUSTER, message)
