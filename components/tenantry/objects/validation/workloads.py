"""The rules for the kinds that make, scale or protect pods."""

import re
from collections.abc import Collection, Iterator

from tenantry.errors import Problem
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body
from tenantry.objects.selectors import parse_selector, selects
from tenantry.objects.validation.common import check_not_negative, checked, fields, one_of
from tenantry.objects.validation.pods import CONTAINER_LISTS
from tenantry.spec.base import under
from tenantry.spec.conformance import Rule
from tenantry.text import Choices

_POD = ("template", "spec")


def _mounts(pod: Body, claims: Collection[str] = ()) -> Iterator[Problem]:
    """Finds the mounts that name neither a volume of the pod nor one of the `claims`."""
    volumes = {*claims, *(volume["name"] for volume in pod.get("volumes", ()))}
    choices = Choices(volumes)
    for field in CONTAINER_LISTS:
        for index, container in enumerate(pod.get(field, ())):
            for number, mount in enumerate(container.get("volumeMounts", ())):
                if (name := mount["name"]) not in volumes:
                    message = f'the pod has no volume "{name}"; {choices.remedy(name)}'
                    yield Problem(message, (field, index, "volumeMounts", number, "name"))


def _template(spec: Body, restarts: tuple[str, ...]) -> Iterator[Problem]:
    """Checks a workload's pod template, whose `restartPolicy` must be one of `restarts`."""
    pod = dig(spec, *_POD)
    if pod is None:
        yield Problem("is required", _POD)
        return
    claims = [dig(each, "metadata", "name") or "" for each in spec.get("volumeClaimTemplates", ())]
    yield from under(_POD, _mounts(pod, claims))
    if (pod.get("restartPolicy") or "Always") not in restarts:
        yield Problem(f"must be {' or '.join(restarts)} in this kind", (*_POD, "restartPolicy"))


def _long_running(spec: Body) -> Iterator[Problem]:
    yield from _template(spec, ("Always",))
    yield from checked(check_not_negative, spec.get("replicas"), "replicas")
    selector = parse_selector(spec["selector"])
    if not selector:
        yield Problem("is empty; give it the labels of the template's pods", ("selector",))
    elif not selects(selector, dig(spec, "template", "metadata", "labels") or {}):
        message = "do not match the selector; give the pods its labels"
        yield Problem(message, ("template", "metadata", "labels"))


def _strategy(strategy: Body) -> Iterator[Problem]:
    kind = strategy.get("type") or "RollingUpdate"
    if kind != "RollingUpdate" and "rollingUpdate" in strategy:
        message = f"cannot stand beside the type {kind}; remove it, which a patch does with null"
        yield Problem(message, ("rollingUpdate",))


def _cron_job(spec: Body) -> Iterator[Problem]:
    schedule = spec["schedule"]
    if "TZ=" in schedule:
        yield Problem("cannot hold a time zone; use timeZone", ("schedule",))
    elif len(schedule.split()) != 5 and not schedule.startswith("@"):
        yield Problem('needs five fields, as in "0 3 * * *"', ("schedule",))
    if "spec" not in spec["jobTemplate"]:
        yield Problem("is required", ("jobTemplate", "spec"))


def _autoscaler(spec: Body) -> Iterator[Problem]:
    if spec["maxReplicas"] < (least := spec.get("minReplicas") or 1):
        yield Problem(f"must be at least {least}", ("maxReplicas",))


def _pod(pod: Body) -> Iterator[Problem]:
    yield from under(("spec",), _mounts(pod.get("spec", {})))


def _with_spec(body: Body) -> Iterator[Problem]:
    if "spec" not in body:
        yield Problem("is required", ("spec",))


def _check_share(share: int | str) -> None:
    """Raises ValueError unless this is a number of pods, or a percentage of them."""
    if not re.fullmatch(r"\d+%" if isinstance(share, str) else r"\d+", str(share)):
        raise ValueError('expected a whole number without quotes, or a percentage such as "25%"')


def _budget(spec: Body) -> Iterator[Problem]:
    yield from one_of(spec, ("minAvailable", "maxUnavailable"), is_required=False)
    yield from fields(minAvailable=_check_share, maxUnavailable=_check_share)(spec)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Deployment", "DaemonSet", "StatefulSet", "Job", "Service"), _with_spec),
    **dict.fromkeys(
        ("DeploymentSpec", "DaemonSetSpec", "StatefulSetSpec", "ReplicaSetSpec"), _long_running
    ),
    "Pod": lambda pod: [*_with_spec(pod), *_pod(pod)],
    "JobSpec": lambda spec: _template(spec, ("Never", "OnFailure")),
    "CronJobSpec": _cron_job,
    "DeploymentStrategy": _strategy,
    "StatefulSetUpdateStrategy": _strategy,
    "HorizontalPodAutoscalerSpec": _autoscaler,
    "PodDisruptionBudgetSpec": _budget,
    **dict.fromkeys(
        ("RollingUpdateDeployment", "RollingUpdateDaemonSet"),
        fields(maxSurge=_check_share, maxUnavailable=_check_share),
    ),
}
