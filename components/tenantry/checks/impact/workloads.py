"""Groups a cluster's pods by workload, and works out what each workload's next pod will be."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tenantry.checks.impact.model import Inventory, Transition
from tenantry.objects.kinds import dig, is_workload, pod_template
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import Body, Key, KubeObject, kube_object
from tenantry.objects.pod_resources import lasting_pods
from tenantry.objects.validation.pods import CONTAINER_LISTS
from tenantry.spec.shapes import POD_TEMPLATE_PATHS

POD = ("", "Pod")

# Any controller may make these, with names that change at each run or rollout.
_PARTS = ("Pod", "ReplicaSet", "ReplicationController", "Job")
_LONGEST_CHAIN = 4
"""A pod has two built-in workloads above it, as a Job and a CronJob. This leaves room for more."""
_MIRROR = "kubernetes.io/config.mirror"
_DEFAULTED = re.compile(r"[:;] ([^:;]+) (request|limit) for (?:init )?container ([-a-z0-9]+)")


class Workload(NamedTuple):
    """The pods that one object makes from one template, or a pod whose template is unknown."""

    key: Key
    """What it is reported as: the object, or its controller if that is of an unknown kind."""
    source: KubeObject
    next_pod: KubeObject
    pods: Sequence[KubeObject]
    """Those that exist and have not ended."""
    replicas: int
    """How many of its pods always run."""
    is_rewritten: bool
    """Whether the deploy changes it."""

    @property
    def is_idle(self) -> bool:
        """Whether it is scaled to zero or suspended, so that it may never have a next pod."""
        spec = self.source.body.get("spec")
        return not self.pods and bool(dig(spec, "suspend") or dig(spec, "replicas") == 0)

    @property
    def present_pods(self) -> Sequence[KubeObject]:
        """Its pods, or else the one that is to come."""
        return self.pods or ([] if self.is_idle else [self.next_pod])

    @property
    def networked_pods(self) -> Sequence[KubeObject]:
        """Its present pods, less those to which NetworkPolicies do not apply."""
        return [pod for pod in self.present_pods if not dig(pod.body, "spec", "hostNetwork")]


def workloads_by_namespace(transition: Transition) -> dict[str, list[Workload]]:
    """Returns every workload that the deploy leaves in the cluster."""
    objects = transition.after
    pods_of: dict[Key, list[KubeObject]] = defaultdict(list)
    for pod in objects.of(POD):
        if not _has_ended(pod):
            pods_of[_owners(pod, transition.before)[-1].key].append(pod)
    found: dict[str, list[Workload]] = defaultdict(list)
    for kind in POD_TEMPLATE_PATHS:
        for obj in objects.of(kind):
            if _has_ended(obj) or _owners(obj, transition.before)[1:]:
                continue
            controller = _controller(obj) if obj.key.kind in _PARTS else None
            pods, is_rewritten = pods_of[obj.key], obj.key in transition.rewritten
            current = (pod for pod in pods if _is_current(pod, transition.before))
            next_pod = _next_pod(obj, None if is_rewritten else next(current, None))
            is_scaled = is_rewritten and dig(obj.body, "spec", "replicas") is not None
            replicas = max(0 if is_scaled else len(pods), lasting_pods(obj))
            workload = Workload(controller or obj.key, obj, next_pod, pods, replicas, is_rewritten)
            # An idle part is an earlier revision, which its controller keeps as history.
            if not (controller and workload.is_idle):
                found[obj.key.namespace].append(workload)
    return found


def _has_ended(obj: KubeObject) -> bool:
    """Whether an object has finished or is being deleted, or only mirrors a node's static pod."""
    conditions = maps(obj.body, "status", "conditions") if obj.key.kind == "Job" else ()
    return (
        "deletionTimestamp" in obj.body["metadata"]
        or _MIRROR in obj.annotations
        or dig(obj.body, "status", "phase") in ("Succeeded", "Failed")
        or any(
            c.get("type") in ("Complete", "Failed") and c["status"] == "True" for c in conditions
        )
    )


def _controller(obj: KubeObject) -> Key | None:
    """Returns the key of the owner that controls an object, if one does."""
    for owner in maps(obj.body, "metadata", "ownerReferences"):
        if owner.get("controller"):
            group = text(owner, "apiVersion").rpartition("/")[0]
            return Key(group, text(owner, "kind"), obj.key.namespace, text(owner, "name"))
    return None


def _owners(obj: KubeObject, objects: Inventory) -> list[KubeObject]:
    """Returns an object, and then each built-in workload above it that has its pods' template."""
    chain = [obj]
    while (key := _controller(chain[-1])) and is_workload(key) and key[:2] != POD:
        owner = objects.get(key)
        # Anyone who can write an object can make up its owners, in a circle or a long line.
        if owner is None or len(chain) == _LONGEST_CHAIN:
            return chain if owner is None else [obj]
        chain.append(owner)
    return chain


def _is_current(pod: KubeObject, objects: Inventory) -> bool:
    """Whether a pod was made from the template that its workload has now."""
    _, *owners = _owners(pod, objects)
    if len(owners) > 1:
        first, last = (dig(pod_template(o.key, o.body), "spec") for o in (owners[0], owners[-1]))
        return bool(first == last)
    for owner in owners:
        if dig(owner.body, "status", "observedGeneration") != owner.body["metadata"].get(
            "generation"
        ):
            return owner.key.kind == "Job"
        if owner.key.kind == "StatefulSet":
            revision = text(owner.body, "status", "updateRevision")
            return pod.labels.get("controller-revision-hash") == revision
        generation = owner.annotations.get("deprecated.daemonset.template.generation", "")
        return owner.key.kind == "Job" or pod.labels.get("pod-template-generation") == generation
    return True


def _next_pod(workload: KubeObject, current: KubeObject | None) -> KubeObject:
    """Returns the pod that admission will judge next.

    A `current` pod shows what mutating webhooks add to the template, such as a sidecar. What the
    scheduler, a debugger and a LimitRange have added to it is taken out again.
    """
    template = pod_template(workload.key, workload.body) or {}
    model = current.body if current else template
    spec = dict(model.get("spec") or {})
    if current:
        spec.pop("ephemeralContainers", None)
        if current is workload or not dig(template, "spec", "nodeName"):
            spec.pop("nodeName", None)
        for field in CONTAINER_LISTS:
            spec[field] = list(_without_defaults(maps(spec, field), current))
    labels, notes = (text_map(model, "metadata", field) for field in ("labels", "annotations"))
    key = workload.key
    return kube_object(
        "v1", "Pod", key.name, key.namespace, labels=labels, annotations=notes, spec=spec
    )


def _without_defaults(containers: Sequence[Body], pod: KubeObject) -> Iterator[Body]:
    """Yields a pod's containers without the amounts that, by its annotation, a LimitRange set."""
    defaulted = {
        (container, f"{side}s", resource.strip())
        for names, side, container in _DEFAULTED.findall(
            pod.annotations.get("kubernetes.io/limit-ranger", "")
        )
        for resource in names.split(",")
    }
    for container in containers:
        resources = {
            side: {
                name: value
                for name, value in text_map(container, "resources", side).items()
                if (container.get("name"), side, name) not in defaulted
            }
            for side in ("requests", "limits")
        }
        yield container | {"resources": resources}
