"""Works out what pods request and are limited to, and whether their namespace admits that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

from tenantry.errors import Problem, SpecPath
from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.lenient import text_map
from tenantry.objects.model import Body, KubeObject
from tenantry.spec.pod_settings import SIDES
from tenantry.spec.quantity import amount, spelled
from tenantry.spec.quota import COMPUTE, tightest

Amounts = dict[tuple[str, str], Fraction]
"""By side and resource, as in `("limits", "cpu")`."""

DEFAULTS = {"requests": "defaultRequest", "limits": "default"}
"""The field of a LimitRange's entry that has the defaults for each side."""

# Kubernetes insists on a value for these in each container, once a quota counts them.
_REQUIRED = ("cpu", "memory")
_REPLICATED = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


class Container(NamedTuple):
    """A container with the amounts that it gives itself."""

    name: str
    own: Amounts
    runs_alone: bool = False
    """True for an init container that is no sidecar: it ends before the next one starts."""


class Pods(NamedTuple):
    """The pods of one workload."""

    workload: KubeObject
    containers: Sequence[Container]
    """In the order in which they start."""
    own: Amounts
    """What the pod gives for all its containers together."""
    lasting: int
    """How many of them always run. Those of a Job come and go, and so count as none."""

    def total(self, key: tuple[str, str], default: Fraction) -> Fraction:
        """Returns the most that one pod's containers have at any time."""
        running = peak = Fraction()
        for container in self.containers:
            value = container.own.get(key, default)
            peak = max(peak, running + value)
            running += 0 if container.runs_alone else value
        return peak

    def usage(self, key: tuple[str, str], default: Fraction) -> Fraction:
        """Returns what one pod takes of a quota, if a container with no value gets `default`."""
        return self.own[key] if key in self.own else self.total(key, default)

    def outgrows_itself(self, key: tuple[str, str], default: Fraction) -> bool:
        """Whether the containers have more than the pod gives for all of them."""
        if key[0] == "limits":
            most = max(container.own.get(key, default) for container in self.containers)
            return most > self.own.get(key, most)
        bound = self.own.get(key, self.own.get(("limits", key[1])))
        return bound is not None and self.total(key, default) > bound


class RefusalCause(NamedTuple):
    """Why a pod is refused over one resource."""

    message: str
    """The cause, and the remedy."""
    setting: SpecPath = ()
    """The namespace's setting that would admit the pod, if one would."""
    needed: Fraction | None = None
    """The value that the setting needs. None if any would do."""


def pods_by_namespace(objects: Iterable[KubeObject]) -> dict[str, list[Pods]]:
    """Returns the pods of the workloads among the objects. A part of the wrong shape is skipped."""
    found: dict[str, list[Pods]] = {}
    for obj in objects:
        pod = dig(pod_template(obj.key, obj.body), "spec")
        containers = []
        for field in ("initContainers", "containers") if pod else ():
            listed = dig(pod, field)
            for each in listed if isinstance(listed, list) else ():
                own = _amounts(each)
                # The API server takes a missing request from the limit, before any default.
                own = {("requests", name): value for (_, name), value in own.items()} | own
                alone = field == "initContainers" and dig(each, "restartPolicy") != "Always"
                containers.append(Container(str(dig(each, "name")), own, alone))
        if containers:
            pods = Pods(obj, containers, _amounts(pod), lasting_pods(obj))
            found.setdefault(obj.key.namespace, []).append(pods)
    return found


def _amounts(holder: Any) -> Amounts:
    """Reads the `resources` of a container or a pod."""
    amounts = {}
    for side in SIDES:
        for resource, text in text_map(holder, "resources", side).items():
            with suppress(ValueError):
                amounts[side, resource] = amount(text)
    return amounts


def lasting_pods(workload: KubeObject) -> int:
    """Returns how many of a workload's pods always run, at the least."""
    replicas = dig(workload.body, "spec", "replicas")
    if workload.key.kind in _REPLICATED and isinstance(replicas, int):
        return replicas
    return int(workload.key.kind in (*_REPLICATED, "DaemonSet", "Pod"))


def quota_cap(quota: Mapping[str, str], key: tuple[str, str]) -> str | None:
    """Returns the most that a quota allows. `cpu` is another name for `requests.cpu`."""
    names = [".".join(key), *([key[1]] if key[0] == "requests" else [])]
    return min((quota[name] for name in names if name in quota), key=amount, default=None)


def refusals(limits: Body, quota: Mapping[str, str], pods: Sequence[Pods]) -> Iterator[Problem]:
    """Warns of pods that the LimitRange's entry `limits`, or the quota, would have refused.

    The API server takes their workloads, and a deploy then waits for pods that never come.
    """
    yield from _too_many(quota, pods)
    for resource in COMPUTE if pods else ():
        admitted = []
        for each in pods:
            if cause := next(refusal_causes(limits, quota, each, resource), None):
                message = f"the pods of {each.workload.key} will be refused: {cause.message}"
                yield Problem(message, each.workload.origin)
            elif each.lasting:
                admitted.append(each)
        for side in SIDES:
            key = (side, resource)
            cap, default = quota_cap(quota, key), container_default(limits, key) or Fraction()
            uses = [(each.lasting * each.usage(key, default), each.workload) for each in admitted]
            total = sum((use for use, _ in uses), Fraction())
            if cap is not None and total > amount(cap):
                largest = max(uses, key=lambda use: use[0])[1]
                message = (
                    f"some pods will be refused: those in {largest.key.namespace} add up to "
                    f"{spelled(total, cap)} of {side}.{resource}, and its quota is {cap}. "
                    f"{largest.key} takes the most; set less in its containers' resources, run "
                    "fewer, or raise the quota"
                )
                yield Problem(message, largest.origin)


def _too_many(quota: Mapping[str, str], pods: Sequence[Pods]) -> Iterator[Problem]:
    """Warns if a quota on the number of pods leaves no room for all of an operator's."""
    controllers = [each.workload for each in pods if each.workload.operator and each.lasting]
    total, entry = sum(each.lasting for each in pods), tightest(quota, "pods")
    if controllers and entry and total > amount(quota[entry]):
        message = (
            f"some pods will be refused: {controllers[-1].key.namespace} runs {total}, with those "
            f"of {controllers[-1].operator}, and its quota is {quota[entry]}; raise quota.{entry}"
        )
        yield Problem(message, controllers[-1].origin)


def refusal_causes(
    limits: Body, quota: Mapping[str, str], pods: Pods, resource: str
) -> Iterator[RefusalCause]:
    """Yields why even one of these pods is refused over a resource, each time with a remedy."""
    least, most = dig(limits, "min", resource), dig(limits, "max", resource)
    like = dig(limits, "defaultRequest", resource) or ""
    defaults = {(side, resource): container_default(limits, (side, resource)) for side in SIDES}
    for name, own, _ in pods.containers:
        values = {key: own.get(key, default) for key, default in defaults.items()}
        for key, value in values.items():
            field = f"resources.{'.'.join(key)}"
            if value is None:
                if resource in _REQUIRED and quota_cap(quota, key) and not pods.own:
                    message = f"the quota needs {field} in the container {name}; set it there"
                    yield RefusalCause(message, ("limitRange", DEFAULTS[key[0]], resource))
                continue
            has = f"the container {name} has {field} {spelled(value, like)}"
            if least and value < amount(least):
                message = f"{has}, below limitRange.min of {least}; raise it, or lower that"
                yield RefusalCause(message, ("limitRange", "min", resource), value)
            if most and value > amount(most):
                message = f"{has}, above limitRange.max of {most}; lower it, or raise that"
                yield RefusalCause(message, ("limitRange", "max", resource), value)
        request, limit = values.values()
        if request is not None and limit is not None and request > limit:
            whose = "its" if ("limits", resource) in own else "the default"
            message = (
                f"the container {name} requests {spelled(request, like)} of {resource}, above "
                f"{whose} limit of {spelled(limit, like)}; set its resources.limits.{resource} to "
                "at least that request, within the quota"
            )
            yield RefusalCause(message, ("limitRange", "default", resource), request)
    for key, default in defaults.items():
        entry, cap = ".".join(key), quota_cap(quota, key)
        usage = pods.usage(key, default or Fraction())
        if pods.outgrows_itself(key, default or Fraction()):
            yield RefusalCause(
                f"its containers' {entry} exceed the pod's own; set lower ones in each container"
            )
        if cap is not None and usage > amount(cap):
            message = (
                f"one pod takes {spelled(usage, like)} of {entry}, and the quota is {cap}; set "
                "less in its containers' resources, or raise the quota"
            )
            yield RefusalCause(message, ("quota", tightest(quota, entry) or entry), usage)


def container_default(limits: Body, key: tuple[str, str]) -> Fraction | None:
    """Returns what a LimitRange's entry gives a container that has no value of its own."""
    text = dig(limits, DEFAULTS[key[0]], key[1])
    return amount(text) if text else None
