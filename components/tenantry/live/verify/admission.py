"""Sends the probes as dry runs. A refusal counts only if it gives the expected reason."""

from collections.abc import Iterator

from tenantry.errors import Problem
from tenantry.live.verify.evidence import REDEPLOY, Evidence, Home
from tenantry.live.verify.probes import Probe, plain_pod, probes
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.live.verify.server import PROBE, DryRun
from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.model import Body, kube_object, masked


def admission(evidence: Evidence, home: Home) -> Iterator[Result]:
    """Checks that a namespace admits ordinary pods, and refuses each probe."""
    takes_pods = home.settings.limits.registries != []
    for what, pod in _control_pods(evidence, home) if takes_pods else ():
        answer = evidence.server.create(home.author, pod)
        if answer.admitted:
            yield Result(Check.CONTROL, Status.PASSED, home.tenant)
        else:
            message, chain = f"{home.name} refuses {what}", [Problem(answer.refusal)]
            yield result(Check.CONTROL, Status.FAILED, home.tenant, message, chain=chain)
    for probe in probes(home):
        if takes_pods or probe.body["kind"] != "Pod":
            yield _probe_result(
                evidence, home, probe, evidence.server.create(home.author, probe.body)
            )
        else:
            message = "limits.registries is empty, so no pod can serve as a control"
            yield result(probe.check, Status.NOT_CHECKED, home.tenant, message)


def _control_pods(evidence: Evidence, home: Home) -> Iterator[tuple[str, Body]]:
    """Yields the pods that the namespace must admit: a plain one, and each controller's."""
    yield "a pod that meets every rule", plain_pod(home)
    for obj in evidence.declared_in[home.name]:
        if obj.operator and (template := pod_template(obj.key, obj.body)):
            spec = masked(template["spec"])
            for claim in dig(obj.body, "spec", "volumeClaimTemplates") or ():
                spec.setdefault("volumes", []).append({"name": dig(claim, "metadata", "name")})
            pod = kube_object("v1", "Pod", PROBE, home.name, spec=spec)
            yield f"the pod of {obj.key}", pod.body


def _probe_result(evidence: Evidence, home: Home, probe: Probe, answer: DryRun) -> Result:
    """Passes if the probe was refused for the expected reason, or admitted with its fault mended.

    Any other answer is accepted if a setting allows the probe, and fails if none does.
    """
    check, tenant = probe.check, home.tenant
    # The pod differs in one way from one that is admitted, so any refusal of it is for that.
    earlier = evidence.distribution.pod_refusals if probe.is_about_security else ()
    if answer.says(*probe.reasons, *earlier) or _was_mended(check, answer):
        return Result(check, Status.PASSED, tenant)
    if probe.allowed_by:
        path = evidence.tenancy.path(home.name, *probe.allowed_by)
        return result(check, Status.ACCEPTED, tenant, probe.because, path=path)
    if answer.admitted:
        message = f"{home.name} admits {probe.what}" + (
            f" from {home.author}" if home.author else ""
        )
        return result(check, Status.FAILED, tenant, message, remedy=REDEPLOY)
    message = f"{home.name} refuses {probe.what}, but not for that reason"
    return result(check, Status.FAILED, tenant, message, chain=[Problem(answer.refusal)])


def _was_mended(check: Check, answer: DryRun) -> bool:
    """Whether admission made the pod always pull its image, or run as a user other than root.

    AlwaysPullImages does the first, and OpenShift the second.
    """
    main = (dig(answer.body, "spec", "containers") or [{}])[0]
    if check is Check.NON_ROOT:
        context = (dig(answer.body, "spec", "securityContext") or {}) | main.get(
            "securityContext", {}
        )
        return bool(context.get("runAsNonRoot") or context.get("runAsUser"))
    return check is Check.PULL_POLICY and main.get("imagePullPolicy") == "Always"
