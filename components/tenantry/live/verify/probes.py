"""Objects that a namespace must refuse. Each differs in one way from one that it must admit."""

import ipaddress
from collections.abc import Iterator
from typing import Any, NamedTuple

from tenantry.live.verify.evidence import Home
from tenantry.live.verify.results import Check
from tenantry.live.verify.server import PROBE
from tenantry.objects import allowances
from tenantry.objects.admission import limits as refusals
from tenantry.objects.admission import pods, priorities
from tenantry.objects.model import Body, kube_object
from tenantry.objects.workloads import container
from tenantry.spec.tenant import POD_SECURITY_LEVELS

# Nothing is stored or pulled, and no one can own these.
_NO_HOST = "verify-probe.invalid"
_NO_ADDRESS = "198.51.100.77"
# How admission plugins that run before our policies word the same refusal.
_BY_OTHERS = {
    refusals.BAD_EXTERNAL_IP: ("externalIPs have been disabled", "Use of external IPs is denied")
}


class Probe(NamedTuple):
    """An object that a namespace must refuse, and the check that it serves."""

    check: Check
    what: str
    body: Body
    reasons: tuple[str, ...]
    """The refusal must give one of these."""
    allowed_by: tuple[str, ...] = ()
    """The setting that lets it in on purpose, if one does."""
    because: str = ""
    is_about_security: bool = False
    """Whether it breaks a rule of Pod Security."""


def plain_pod(
    home: Home, security: Body | None = None, own: Body | None = None, **fields: Any
) -> Body:
    """A pod that meets every rule of the namespace, unless the arguments change it.

    `security` is merged into its container's securityContext, `own` into the container, and
    `fields` into its spec.
    """
    registries = home.settings.limits.registries or [_NO_HOST]
    main = container("main", f"{registries[0]}/{PROBE}:1")
    main["securityContext"] |= security or {}
    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec: Body = {"securityContext": context, "containers": [main]}
    spec = allowances.fitted(spec, home.settings.limits)
    spec["containers"][0] |= own or {}
    return _probe_object(home, "v1", "Pod", spec | fields)


def probes(home: Home) -> Iterator[Probe]:
    """Yields the objects that one namespace must refuse, unless a setting allows them."""
    yield from (each._replace(is_about_security=True) for each in _pod_security_probes(home))
    yield from _benchmark_probes(home)
    for what, body, reason in _objects_beyond_limits(home):
        yield Probe(Check.LIMITS, what, body, (reason, *_BY_OTHERS.get(reason, ())))


def _pod_security_probes(home: Home) -> Iterator[Probe]:
    """Yields a pod that breaks each Pod Security rule named by the multi-tenancy benchmarks."""
    level = home.settings.pod_security

    def probe(check: Check, what: str, body: Body, needs: str, *reasons: str) -> Probe:
        """Builds a probe that must be refused if Pod Security is at least as strict as `needs`."""
        if POD_SECURITY_LEVELS.index(level) <= POD_SECURITY_LEVELS.index(needs):
            return Probe(check, what, body, reasons)
        return Probe(check, what, body, reasons, ("podSecurity",), f"podSecurity is {level}")

    pod = plain_pod(home, {"capabilities": {"drop": ["ALL"], "add": ["SETPCAP"]}})
    yield probe(Check.CAPABILITIES, "a pod that adds SETPCAP", pod, "restricted", '"SETPCAP" in')
    pod = plain_pod(home, securityContext={"seccompProfile": {"type": "RuntimeDefault"}})
    yield probe(Check.NON_ROOT, "a pod that may be root", pod, "restricted", "runAsNonRoot != true")
    pod = plain_pod(home, {"allowPrivilegeEscalation": True})
    what, reason = "a pod that may gain privileges", "allowPrivilegeEscalation != false"
    yield probe(Check.PRIVILEGE_ESCALATION, what, pod, "restricted", reason)
    pod = plain_pod(home, {"privileged": True, "allowPrivilegeEscalation": True})
    reasons = ("securityContext.privileged=true", "disallowed by cluster policy")
    yield probe(Check.PRIVILEGED, "a privileged pod", pod, "baseline", *reasons)
    pod = plain_pod(home, volumes=[{"name": "host", "hostPath": {"path": "/tmp"}}])
    reasons = ("hostPath volumes", 'volume type "hostPath"')
    yield probe(Check.HOST_PATH, "a pod with a hostPath", pod, "baseline", *reasons)
    pod = plain_pod(home, own={"ports": [{"containerPort": 8080, "hostPort": 8080}]})
    yield probe(Check.HOST_NETWORK, "a pod with a hostPort", pod, "baseline", "uses hostPort")
    for check, field in (
        (Check.HOST_NETWORK, "hostNetwork"),
        (Check.HOST_PID, "hostPID"),
        (Check.HOST_IPC, "hostIPC"),
    ):
        pod = plain_pod(home)
        pod["spec"][field] = True
        yield probe(check, f"a pod with {field}", pod, "baseline", f"{field}=true")


def _benchmark_probes(home: Home) -> Iterator[Probe]:
    """Yields the multi-tenancy benchmarks' two probes of limits: NodePort and pull policy."""
    service = _probe_service(home, type="NodePort")
    reasons = (refusals.BAD_SERVICE_TYPE, "services.nodeports")
    probe = Probe(Check.NODE_PORT, "a NodePort Service", service, reasons)
    if "NodePort" in allowances.service_types(home.settings):
        key = ("quota",) if home.settings.limits.service_types is None else ("limits",)
        probe = probe._replace(allowed_by=key, because="NodePort is an allowed service type")
    yield probe

    policies = home.settings.limits.image_pull_policies or ["Never"]
    # IfNotPresent reuses a node's images just as Never does.
    policy = "IfNotPresent" if "IfNotPresent" in policies else "Never"
    pod = plain_pod(home, own={"imagePullPolicy": policy})
    what = f"a pod with the pull policy {policy}"
    probe = Probe(Check.PULL_POLICY, what, pod, (pods.BAD_PULL_POLICY,))
    if policy in policies:
        because = "limits.imagePullPolicies is not [Always]"
        probe = probe._replace(allowed_by=("limits",), because=because)
    yield probe


def _objects_beyond_limits(home: Home) -> Iterator[tuple[str, Body, str]]:
    """Yields a description, an object and its expected refusal for each limit that applies."""
    limits = home.settings.limits
    if limits.registries is not None:
        pod = plain_pod(home, own={"image": f"{_NO_HOST}/other:1"})
        yield "an image from an unlisted registry", pod, pods.BAD_IMAGE
    if "system-node-critical" not in limits.priority_classes:
        pod = plain_pod(home, priorityClassName="system-node-critical")
        yield "a pod with an unlisted priority class", pod, priorities.BAD_PRIORITY
    if limits.node_selector:
        yield "a pod with no nodeSelector", plain_pod(home, nodeSelector={}), pods.NO_NODE_SELECTOR
        yield "a pod that names its node", plain_pod(home, nodeName=PROBE), pods.NAMED_NODE
    if limits.storage_classes is not None:
        spec: Body = {"accessModes": ["ReadWriteOnce"], "storageClassName": PROBE}
        spec["resources"] = {"requests": {"storage": "1Gi"}}
        claim = _probe_object(home, "v1", "PersistentVolumeClaim", spec)
        yield "a claim of an unlisted class", claim, refusals.BAD_STORAGE_CLASS

    spec = {"rules": [{"host": _NO_HOST}]}
    if limits.ingress_classes is not None:
        ingress = _probe_ingress(home, spec | {"ingressClassName": PROBE})
        yield "an Ingress of an unlisted class", ingress, refusals.BAD_INGRESS_CLASS
    if limits.ingress_classes != []:
        ingress = _probe_ingress(
            home, spec | {"ingressClassName": (limits.ingress_classes or [PROBE])[0]}
        )
        yield "an Ingress for an unlisted hostname", ingress, refusals.BAD_HOSTNAME

    types = allowances.service_types(home.settings)
    if "ExternalName" not in types:
        service = _probe_service(home, type="ExternalName", externalName=_NO_HOST)
        yield "an ExternalName Service", service, refusals.BAD_SERVICE_TYPE
    if "NodePort" not in types:
        what = "a NodePort Service like cert-manager's"
        yield what, _imitated_solver(home), refusals.BAD_SERVICE_TYPE
    address = ipaddress.ip_address(_NO_ADDRESS)
    is_listed = any(address in ipaddress.ip_network(cidr) for cidr in limits.external_ips)
    if "ClusterIP" in types and not is_listed:
        service = _probe_service(home, externalIPs=[_NO_ADDRESS])
        yield "a Service with an unlisted external IP", service, refusals.BAD_EXTERNAL_IP


def _imitated_solver(home: Home) -> Body:
    """A Service that only cert-manager may create."""
    labels = {allowances.SOLVER_LABEL: "true"}
    owner = {
        "apiVersion": "acme.cert-manager.io/v1",
        "kind": "Challenge",
        "name": PROBE,
        "uid": "0",
    }
    service = _probe_service(home, type="NodePort", selector=labels)
    service["metadata"] |= {"labels": labels, "ownerReferences": [owner]}
    return service


def _probe_service(home: Home, **fields: Any) -> Body:
    return _probe_object(home, "v1", "Service", {"ports": [{"port": 80}], **fields})


def _probe_ingress(home: Home, spec: Body) -> Body:
    return _probe_object(home, "networking.k8s.io/v1", "Ingress", spec)


def _probe_object(home: Home, version: str, kind: str, spec: Body) -> Body:
    """The manifest of an object named `verify-probe` in the namespace, to send as a dry run."""
    return kube_object(version, kind, PROBE, home.name, spec=spec).body
