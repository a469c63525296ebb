"""Why pods do not start, from statuses that only a node gives, and from events that are stale."""

import pytest

from tenantry.live.status.pods import Workloads, cause_of
from tenantry.objects.live import LiveObject

THEN, NOW = "2026-01-01T10:00:00Z", "2026-01-01T10:05:00Z"


def live(kind, name, owner=None, created=THEN, **fields):
    version = {"Pod": "v1", "Job": "batch/v1", "CronJob": "batch/v1"}.get(kind, "apps/v1")
    metadata = {"name": name, "namespace": "shop", "uid": name, "creationTimestamp": created}
    metadata["ownerReferences"] = [{"uid": owner, "controller": True}] if owner else []
    return LiveObject({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})


def event(uid, reason, at=THEN):
    return {"involvedObject": {"uid": uid}, "reason": reason, "message": "why", "lastTimestamp": at}


def containers(state, key="containerStatuses", **more):
    return {key: [{"name": "app", "state": state, **more}]}


KILLED = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": "its own output"}}


@pytest.mark.parametrize(
    "status, events, expected",
    [
        (
            {
                "conditions": [
                    {
                        "type": "PodScheduled",
                        "status": "False",
                        "reason": "Unschedulable",
                        "message": "0/3",
                    }
                ]
            },
            [],
            ("Unschedulable", "0/3"),
        ),
        (
            containers(
                {"waiting": {"reason": "ErrImagePull", "message": "no"}}, "initContainerStatuses"
            ),
            [],
            ("ErrImagePull", "container app: no"),
        ),
        (
            containers(
                {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=KILLED, restartCount=4
            ),
            [],
            ("CrashLoopBackOff", "container app ended with OOMKilled, exit code 137; restarts: 4"),
        ),
        (
            containers(KILLED),
            [],
            ("OOMKilled", "container app ended with OOMKilled, exit code 137"),
        ),
        (
            containers({"waiting": {"reason": "ContainerCreating"}}),
            [event("web", "FailedMount"), event("other", "Failed", NOW)],
            ("FailedMount", "why"),
        ),
        (
            containers({"waiting": {"reason": "ContainerCreating"}}),
            [event("web", "FailedScheduling")],
            ("Starting", "its containers are being created"),
        ),
        ({"phase": "Running"}, [event("web", "Unhealthy")], ("Unhealthy", "why")),
        ({"conditions": [{"type": "Ready", "status": "True"}]}, [event("web", "Unhealthy")], None),
        ({"phase": "Succeeded"}, [], None),
    ],
)
def test_why_a_pod_waits(status, events, expected):
    pod = live("Pod", "web", spec={"nodeName": "a"}, status=status)
    found = [each[2:] for each in Workloads([pod], events).waiting()]
    assert found == ([expected] if expected else [])


def test_pods_are_counted_under_their_deployment_and_a_loop_of_owners_ends():
    objects = [live("Deployment", "web"), live("ReplicaSet", "web-1", "web")]
    objects += [live("Pod", name, "web-1") for name in "ab"] + [live("Pod", "loop", "loop")]
    found = {str(each.workload): each.pods for each in Workloads(objects, []).waiting()}
    assert found == {"Deployment shop/web": ["a", "b"], "Pod shop/loop": ["loop"]}


@pytest.mark.parametrize(
    "kind, spec, status, child_made, is_refused",
    [
        ("StatefulSet", {"replicas": 2}, {"replicas": 1}, THEN, True),
        ("StatefulSet", {"replicas": 2}, {"replicas": 1}, NOW, False),
        ("StatefulSet", {"replicas": 1}, {"replicas": 1}, THEN, False),
        ("DaemonSet", {}, {"desiredNumberScheduled": 2, "currentNumberScheduled": 1}, THEN, True),
        ("Job", {"completions": 1}, {}, None, True),
        ("Job", {"completions": 1, "parallelism": 5}, {"active": 1}, THEN, False),
        ("Job", {}, {"conditions": [{"type": "Failed", "status": "True"}]}, None, False),
        ("CronJob", {}, {}, None, True),
        ("CronJob", {}, {"lastScheduleTime": NOW}, None, False),
    ],
)
def test_an_event_counts_only_while_the_pod_is_still_lacking(
    kind, spec, status, child_made, is_refused
):
    objects = [live(kind, "db", spec=spec, status=status)]
    objects += [live("Pod", "db-0", "db", child_made)] if child_made else []
    assert bool(Workloads(objects, [event("db", "FailedCreate")]).refused()) == is_refused


def test_a_workload_with_no_pod_is_named_after_its_events_have_gone():
    objects = [live("StatefulSet", "db", spec={"replicas": 1}, status={"replicas": 0})]
    assert [each.reason for each in Workloads(objects, []).waiting()] == ["NoPods"]


def test_a_deployment_may_be_refused_its_replica_set():
    failed = {"type": "Progressing", "reason": "ReplicaSetCreateError", "message": "exceeded quota"}
    (refused,) = Workloads(
        [live("Deployment", "web", status={"conditions": [failed]})], []
    ).refused()
    assert refused.cause == "quota"


def test_a_tenants_words_in_a_message_do_not_change_its_cause():
    assert cause_of("ValidatingAdmissionPolicy 'tenantry-pods' denied: exceeded quota") == "limits"
    assert cause_of('admission webhook "x" denied the request: violates PodSecurity') == "admission"
    assert cause_of('serviceaccount "x" not found') == "other"
