"""Builds probe pods, words their orders, and reads their status and their logs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from tenantry.live.verify.results import Status
from tenantry.live.verify.traffic.sample import PORT, ProbePod
from tenantry.objects import allowances
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text
from tenantry.objects.model import Body, compact, kube_object
from tenantry.objects.workloads import container, env
from tenantry.spec.distributions import DNS_PORT
from tenantry.spec.internet import METADATA_SERVICES
from tenantry.spec.limits import Limits

RUN = "tenantry/probe"
"""The label of every probe pod. Its value tells one run's pods from another's."""
ORDERS = "tenantry/orders"
CONTAINER = "probe"
NOBODY = 65534
IMAGE_NEEDS = "pass a --probe-image that has busybox's sh, nc and sleep, such as busybox:1.37"
NOT_PULLED = "pass a --probe-image that the nodes can pull"

# A mesh's proxy would take the connections that are meant to test the network plugin.
_NO_MESH_LABELS = {
    "sidecar.istio.io/inject": "false",
    "istio.io/dataplane-mode": "none",
    "kuma.io/sidecar-injection": "disabled",
}
_NO_MESH_ANNOTATIONS = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
}
_FIRST_UNPRIVILEGED_PORT = 1024
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff")
_LASTING_PULL_FAILURES = ("InvalidImageName", "ErrImageNeverPull")
_START_FAILURES = ("StartError", "ContainerCannotRun", "RunContainerError", "CreateContainerError")


class Obstacle(NamedTuple):
    """Why a connection was not tried, or shows nothing."""

    message: str
    remedy: str = ""
    status: Status = Status.NOT_PROBED


class ProbeSite(NamedTuple):
    """What a namespace demands of a probe pod."""

    uid: str
    image: str
    limits: Limits
    resources: Body
    tolerations: Sequence[Body] = ()
    user: int = NOBODY


def probe_pod(
    pod: ProbePod, site: ProbeSite, name: str, run: str, ports: Iterable[int], lifetime: int
) -> Body:
    """Builds a pod that listens on `ports`, awaits orders, and ends after `lifetime` seconds."""
    others = sorted(set(ports) - {PORT})
    # Kubernetes expands $(NAME) in a command, and takes $$ for one $.
    script = files(__package__).joinpath("probe.sh").read_text("utf-8").replace("$", "$$")
    arguments = [name, "$(ADDRESS)", "/orders/orders", "/etc/resolv.conf", PORT, *others]
    main = container(
        CONTAINER,
        site.image,
        imagePullPolicy="IfNotPresent",
        command=["sh", "-c", script, CONTAINER, *map(str, arguments)],
        env=env(ADDRESS={"fieldRef": {"fieldPath": "status.podIP"}}),
        resources=site.resources,
        volumeMounts=[{"name": "orders", "mountPath": "/orders", "readOnly": True}],
        # It is never ready, so a Service that selects its labels sends it nothing.
        readinessProbe={
            "exec": {"command": ["sh", "-c", "exit 1"]},
            "initialDelaySeconds": lifetime,
        },
        terminationMessagePolicy="FallbackToLogsOnError",
    )
    security: Body = {"runAsNonRoot": True, "runAsUser": site.user, "runAsGroup": site.user}
    security["seccompProfile"] = {"type": "RuntimeDefault"}
    if others and others[0] < _FIRST_UNPRIVILEGED_PORT:
        security["sysctls"] = [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]
    orders = {"path": "orders", "fieldRef": {"fieldPath": f"metadata.annotations['{ORDERS}']"}}
    spec = compact(
        containers=[main],
        securityContext=security,
        volumes=[{"name": "orders", "downwardAPI": {"items": [orders]}}],
        automountServiceAccountToken=False,
        enableServiceLinks=False,
        restartPolicy="Never",
        activeDeadlineSeconds=lifetime,
        terminationGracePeriodSeconds=0,
        nodeSelector={"kubernetes.io/os": "linux"},
        tolerations=list(site.tolerations),
    )
    body = kube_object(
        "v1",
        "Pod",
        name,
        pod.namespace,
        labels={**_NO_MESH_LABELS, **dict(pod.labels), RUN: run},
        annotations={**_NO_MESH_ANNOTATIONS, ORDERS: ""},
        spec=allowances.fitted(spec, site.limits),
    ).body
    # A ReplicaSet, DaemonSet or Job adopts only a pod that has no controller.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": pod.namespace, "uid": site.uid}
    body["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return body


def pod_path(namespace: str, name: str = "") -> str:
    """The URL path of a namespace's pods, or of one."""
    return f"/api/v1/namespaces/{namespace}/pods" + (f"/{name}" if name else "")


class Order(NamedTuple):
    """A connection, as a probe pod is told to try it."""

    kind: str
    """`pod`, `dns-TCP` or `dns-UDP`."""
    address: str
    port: int
    name: str
    """The name with which the target answers, or the one to look up."""


def dns_order(
    protocol: str, resolver: tuple[str, str], service_addresses: Collection[str]
) -> Order | Obstacle:
    """Returns the order to try a pod's DNS server, if that is among the cluster's own addresses.

    Any other address may be outside the cluster. A cloud's metadata service is never tried.
    """
    server, domain = resolver
    if (
        server not in service_addresses
        or server in METADATA_SERVICES
        or not domain.startswith("svc.")
    ):
        message = f"DNS is not tried: pods ask {server}, which is not the cluster's DNS Service"
        return Obstacle(message, status=Status.NOT_CHECKED)
    # The cluster's DNS knows this name itself, and so asks no other server.
    return Order(f"dns-{protocol}", server, DNS_PORT, f"kubernetes.default.{domain.rstrip('.')}.")


def orders_text(number: int, orders: Mapping[int, Order]) -> str:
    """Words one attempt's orders, each with its ID, as `probe.sh` reads them."""
    words = (",".join(map(str, (key, *order))) for key, order in orders.items())
    return " ".join([str(number), *words]) + "\n"


def resolver_in(log: str) -> tuple[str, str] | None:
    """Returns a pod's DNS server and the domain of Services, or None until it is ready."""
    for words in map(str.split, log.splitlines()):
        if len(words) == 3 and words[0] == "ready":
            return words[1], words[2]
    return None


def answers_in(log: str, number: int) -> dict[str, str] | None:
    """Returns what came of each order of one attempt by its ID, or None until all are done."""
    lines = [line.split() for line in log.splitlines()]
    if ["finished", str(number)] not in lines:
        return None
    return {w[2]: w[3] for w in lines if len(w) == 4 and w[:2] == ["tried", str(number)]}


def is_running(pod: Body | None) -> bool:
    """Whether a live pod's probe has started, and the pod has an address."""
    return "running" in _state(pod) and bool(dig(pod, "status", "podIP"))


def is_failing_to_pull(pod: Body | None) -> bool:
    """Whether the last pull of its image failed. A registry's rate limit does that too."""
    return text(_state(pod), "waiting", "reason") in _PULL_FAILURES


def has_failed(pod: Body | None) -> bool:
    """Whether a live pod will not run, however long one waits."""
    if not pod or "deletionTimestamp" in pod["metadata"]:
        return True
    state = _state(pod)
    is_over = text(pod, "status", "phase") in ("Succeeded", "Failed") or "terminated" in state
    reason = text(state, "waiting", "reason")
    return is_over or reason in (
        *_LASTING_PULL_FAILURES,
        *_START_FAILURES,
    )


def why_not_running(pod: Body | None) -> Obstacle:
    """Says why a live pod's probe does not run, as the words after `the probe pod in shop`."""
    if not pod or "deletionTimestamp" in pod["metadata"]:
        return Obstacle("was deleted by someone else")
    state = _state(pod)
    details = state.get("terminated") or state.get("waiting") or {}
    reason, message = text(details, "reason"), text(details, "message").strip()
    image = next(text(c, "image") for c in pod["spec"]["containers"] if c["name"] == CONTAINER)
    if reason in (*_PULL_FAILURES, *_LASTING_PULL_FAILURES):
        return Obstacle(f"cannot pull {image}: {message or reason}", NOT_PULLED)
    if reason in _START_FAILURES:
        return Obstacle(f"cannot start sh in {image}: {message or reason}", IMAGE_NEEDS)
    if said := text(pod, "status", "message"):
        return Obstacle(f"was ended: {said}")
    if "terminated" in state:
        last_line = message.rpartition("\n")[2] or f"{reason}, exit code {details.get('exitCode')}"
        return Obstacle(f"ended: {last_line}", IMAGE_NEEDS if reason == "Error" else "")
    if text(pod, "status", "phase") == "Failed":
        remedy = f"exempt pods with the label {RUN} from injection"
        return Obstacle("failed in a container that a webhook added", remedy)
    for condition in maps(pod, "status", "conditions"):
        if (condition.get("type"), condition.get("status")) == ("PodScheduled", "False"):
            remedy = "make room on a node, or raise --probe-timeout if one is being added"
            return Obstacle(f"has no node: {text(condition, 'message')}", remedy)
    known = ": ".join(filter(None, (reason, message))) or text(pod, "status", "phase")
    return Obstacle(f"did not start in time ({known})", "raise --probe-timeout")


def _state(pod: Body | None) -> Body:
    """The state of the probe's container. A webhook may have added others."""
    statuses = maps(pod, "status", "containerStatuses")
    return next((s.get("state") or {} for s in statuses if s.get("name") == CONTAINER), {})
