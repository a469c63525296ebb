"""Says why pods do not start, from what one namespace's workloads, pods and events report."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tenantry.errors import Problem
from tenantry.objects.kinds import dig, is_workload
from tenantry.objects.lenient import maps, text
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body, Key

# How the API server's admission plugins word a refusal. Text that a tenant chose comes later in the
# message, so the match that starts first counts.
_CAUSES = re.compile(
    r"(?P<podSecurity>violates PodSecurity)"
    r"|(?P<quota>(exceeded|failed|status unknown for|insufficient) quota)"
    r"|(?P<limitRange>usage per (Container|Pod|PersistentVolumeClaim)|limit to request ratio"
    r"|must be less than or equal to \S+ limit)"
    r"|(?P<limits>ValidatingAdmissionPolicy 'tenantry-(pods|priorities|limits)')"
    r"|(?P<admission>ValidatingAdmissionPolicy|admission webhook|calling webhook)"
)
_NO_REPLICA_SET = "ReplicaSetCreateError"
_STARTING = ("ContainerCreating", "PodInitializing")
_NO_CAUSE = "has fewer pods than it asks for, and no event says why; events last about an hour"


class RefusedPods(NamedTuple):
    """A workload whose controller could not create a pod."""

    workload: Key
    cause: str
    """`podSecurity`, `quota`, `limitRange`, `limits`, `admission` or `other`."""
    message: str
    setting: Problem | None = None
    """Where the files set what refuses it."""


class WaitingPods(NamedTuple):
    """Those pods of a workload that exist, and are not ready for the same reason."""

    workload: Key
    pods: Sequence[str]
    reason: str
    message: str

    @property
    def is_starting(self) -> bool:
        """Whether nothing has gone wrong with them so far."""
        return self.reason == "Starting"


def cause_of(message: str) -> str:
    """Says what refused a pod, by the API server's message."""
    match = _CAUSES.search(message)
    return (match and match.lastgroup) or "other"


class Workloads:
    """The workloads and pods of one namespace, with its events of the type Warning."""

    def __init__(self, objects: Iterable[LiveObject], events: Iterable[Body]) -> None:
        self._by_uid = {each.uid: each for each in objects if is_workload(each.key)}
        self._children: dict[str, list[LiveObject]] = defaultdict(list)
        for each in self._by_uid.values():
            self._children[text(_controller(each), "uid")].append(each)
        self._events: dict[str, list[Body]] = defaultdict(list)
        for event in sorted(events, key=_time_of):
            self._events[text(event, "involvedObject", "uid")].append(event)
        pods = (each for each in self._by_uid.values() if each.key.kind == "Pod")
        self.pods = [pod for pod in pods if not (pod.terminating or has_ended(pod))]

    @staticmethod
    def is_ready(pod: LiveObject) -> bool:
        return _condition(pod, "Ready").get("status") == "True"

    def refused(self) -> list[RefusedPods]:
        """Returns the workloads that lack a pod now, because its creation was refused."""
        found: dict[tuple[Key, str], RefusedPods] = {}
        for each in self._by_uid.values():
            if not each.terminating and (message := self._refusal(each)):
                refused = RefusedPods(self._topmost(each), cause_of(message), message)
                found.setdefault(refused[:2], refused)
        return sorted(found.values(), key=lambda each: each[:2])

    def _refusal(self, workload: LiveObject) -> str:
        """Returns why a workload could not create what it lacks, or "" if it lacks nothing."""
        if (progress := _condition(workload, "Progressing")).get("reason") == _NO_REPLICA_SET:
            return text(progress, "message")
        if not _lacks_pods(workload):
            return ""
        if workload.key.kind in ("ReplicaSet", "ReplicationController"):
            failure = _condition(workload, "ReplicaFailure")
            return text(failure, "message") if failure.get("status") == "True" else ""
        # The other kinds only send events, which stay after the cause has gone.
        children = self._children[workload.uid]
        made = [text(each.body, "metadata", "creationTimestamp") for each in children]
        since = max([text(workload.body, "status", "lastScheduleTime"), *made])
        for event in reversed(self._events[workload.uid]):
            if event.get("reason") == "FailedCreate" and _time_of(event) >= since[:19]:
                return text(event, "message")
        return ""

    def waiting(self) -> Iterator[WaitingPods]:
        """Yields the pods that are not ready, by workload and reason."""
        groups: dict[tuple[Key, str], list[tuple[str, str]]] = defaultdict(list)
        for pod in self.pods:
            if not self.is_ready(pod):
                reason, message = self._why_waiting(pod)
                groups[self._topmost(pod), reason].append((pod.key.name, message))
        for each in self._by_uid.values():
            if each.key.kind in ("StatefulSet", "DaemonSet", "Job") and not each.terminating:
                is_seen = bool(each.body.get("status")) and not self._children[each.uid]
                if is_seen and _lacks_pods(each) and not self._refusal(each):
                    yield WaitingPods(self._topmost(each), [], "NoPods", _NO_CAUSE)
        for (workload, reason), pods in sorted(groups.items()):
            yield WaitingPods(workload, sorted(name for name, _ in pods), reason, min(pods)[1])

    def _why_waiting(self, pod: LiveObject) -> tuple[str, str]:
        """Returns a reason in one word, and a message."""
        status, scheduled = pod.body.get("status"), _condition(pod, "PodScheduled")
        if scheduled.get("status") == "False":
            return text(scheduled, "reason") or "Unschedulable", text(scheduled, "message")
        for container in maps(status, "initContainerStatuses") + maps(status, "containerStatuses"):
            if fault := _container_fault(container):
                return fault
        for event in reversed(self._events[pod.uid]):
            if event.get("reason") != "FailedScheduling":
                return text(event, "reason"), text(event, "message")
        if not dig(pod.body, "spec", "nodeName"):
            return "Starting", "no node has been chosen yet"
        if text(status, "phase") == "Running":
            return "NotReady", text(_condition(pod, "Ready"), "message")
        return "Starting", "its containers are being created"

    def _topmost(self, obj: LiveObject) -> Key:
        """Returns the workload that a person wrote, such as a pod's Deployment."""
        for _ in range(3):  # No chain is longer, and a tenant can make a loop.
            owner = _controller(obj)
            if not owner:
                break
            if owner.get("uid") not in self._by_uid:
                group = text(owner, "apiVersion").rpartition("/")[0]
                return Key(group, text(owner, "kind"), obj.key.namespace, text(owner, "name"))
            obj = self._by_uid[owner["uid"]]
        return obj.key


def _controller(obj: LiveObject) -> Body:
    return next((owner for owner in obj.owners if owner.get("controller")), {})


def _condition(obj: LiveObject, kind: str) -> Body:
    return next((c for c in maps(obj.body, "status", "conditions") if c.get("type") == kind), {})


def has_ended(pod: LiveObject) -> bool:
    return text(pod.body, "status", "phase") in ("Succeeded", "Failed")


def _time_of(event: Body) -> str:
    """Returns when an event was last seen, to the second."""
    seen = text(event, "series", "lastObservedTime") or text(event, "lastTimestamp")
    return (seen or text(event, "eventTime") or text(event, "metadata", "creationTimestamp"))[:19]


def _lacks_pods(workload: LiveObject) -> bool:
    """Whether a workload has fewer pods than it wants. A CronJob may always want one."""
    spec, status = workload.body.get("spec") or {}, workload.body.get("status") or {}
    match workload.key.kind:
        case "Pod" | "Deployment":
            return False
        case "CronJob":
            return not spec.get("suspend")
        case "DaemonSet":
            return bool(
                status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 0)
            )
        case "Job":
            is_over = any(c.get("status") == "True" for c in maps(status, "conditions"))
            wanted = spec.get("parallelism", 1)
            if spec.get("completions") is not None:
                wanted = min(wanted, spec["completions"] - status.get("succeeded", 0))
            return not (is_over or spec.get("suspend")) and status.get("active", 0) < wanted
    return bool(status.get("replicas", 0) < spec.get("replicas", 1))


def _container_fault(container: Body) -> tuple[str, str] | None:
    """Returns what is wrong with a container. It never quotes the container's own output."""
    waiting, name = dig(container, "state", "waiting"), f"container {container.get('name')}"
    ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated")
    how = f"ended with {text(ended, 'reason')}, exit code {text(ended, 'exitCode')}"
    reason = text(waiting, "reason")
    if reason == "CrashLoopBackOff" and ended:
        return reason, f"{name} {how}; restarts: {text(container, 'restartCount')}"
    if reason and reason not in _STARTING:
        return reason, f"{name}: {text(waiting, 'message') or reason}"
    if dig(container, "state", "terminated", "exitCode"):
        return text(ended, "reason") or "Error", f"{name} {how}"
    return None
