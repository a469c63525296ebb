"""A namespace's limits: as the annotations that the policies read, and as tests of a value."""

from collections.abc import Sequence

from tenantry.lookups import built_once, set_of
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body
from tenantry.spec.limits import Limits, names_a_registry
from tenantry.spec.quantity import amount
from tenantry.spec.ranges import SpanIndex, span_of
from tenantry.spec.tenant import NamespaceSpec

REGISTRIES = "tenantry/registries"
PULL_POLICIES = "tenantry/image-pull-policies"
STORAGE_CLASSES = "tenantry/storage-classes"
INGRESS_CLASSES = "tenantry/ingress-classes"
PRIORITY_CLASSES = "tenantry/priority-classes"
HOSTNAMES = "tenantry/hostnames"
SERVICE_TYPES = "tenantry/service-types"
EXTERNAL_IPS = "tenantry/external-ips"
NODE_SELECTOR = "tenantry/node-selector"
ANNOTATIONS = {
    "registries": REGISTRIES,
    "imagePullPolicies": PULL_POLICIES,
    "storageClasses": STORAGE_CLASSES,
    "ingressClasses": INGRESS_CLASSES,
    "priorityClasses": PRIORITY_CLASSES,
    "hostnames": HOSTNAMES,
    "serviceTypes": SERVICE_TYPES,
    "externalIPs": EXTERNAL_IPS,
    "nodeSelector": NODE_SELECTOR,
}
DEFAULTS: dict[str, list[str]] = {
    PRIORITY_CLASSES: [],
    HOSTNAMES: [],
    SERVICE_TYPES: ["ClusterIP"],
    EXTERNAL_IPS: [],
    NODE_SELECTOR: [],
}
"""The entries of these limits where their annotation is absent. Any other then allows anything."""

CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
OLD_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"
OLD_INGRESS_CLASS = "kubernetes.io/ingress.class"
# Where the PodNodeSelector admission plugin is on, it adds this annotation's labels to each pod.
ADDED_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
SERVER_ALIAS = "nginx.ingress.kubernetes.io/server-alias"
# cert-manager's HTTP-01 solver: the label of its pod and Service, and the port that it serves.
SOLVER_LABEL = "acme.cert-manager.io/http01-solver"
SOLVER_PORT = 8089
HOST_PATTERN = "^([*][.])?[-.a-z0-9]+$"
_LONGEST_HOST = 253
_LONGEST_REGISTRY = 255
# These stand for a missing value in messages. No valid name can equal them.
ANY_HOST = "(any host)"
NO_CLASS = "(no class)"
MOST_SHOWN = 15
"""The most entries of a limit that a message lists."""

QUOTA_OF_TYPE = {"NodePort": "services.nodeports", "LoadBalancer": "services.loadbalancers"}


def limit_annotations(settings: NamespaceSpec) -> dict[str, str]:
    """Returns the Namespace's annotations for the limits that differ from the defaults."""
    limits = settings.limits.model_dump(by_alias=True)
    limits["serviceTypes"] = service_types(settings)
    limits["nodeSelector"] = [f"{key}={value}" for key, value in limits["nodeSelector"].items()]
    return {
        annotation: ",".join(sorted(set(limits[key])))
        for key, annotation in ANNOTATIONS.items()
        if limits[key] != DEFAULTS.get(annotation)
    }


def service_types(settings: NamespaceSpec) -> list[str]:
    """Returns the allowed Service types: as listed, or ClusterIP and those that have a quota."""
    if settings.limits.service_types is not None:
        return list(settings.limits.service_types)
    roomy = [kind for kind, key in QUOTA_OF_TYPE.items() if amount(settings.quota.get(key) or "0")]
    return ["ClusterIP", *roomy]


def full_image_name(image: str) -> str:
    """Writes out Docker Hub's short forms: `nginx` is `docker.io/library/nginx`."""
    host, slash, path = image.partition("/")
    if not slash or not names_a_registry(host):
        host, path = "docker.io", image
    if host in ("docker.io", "index.docker.io"):
        return f"docker.io/{path}" if "/" in path else f"docker.io/library/{path}"
    return image


def allows_image(registries: Sequence[str], image: str) -> bool:
    """Whether an image comes from one of these registries."""
    name, entries = f"{full_image_name(image)}/", set_of(registries)
    ends = (at for at, mark in enumerate(name[: _LONGEST_REGISTRY + 1]) if mark in "/:@")
    return any(name[:at] in entries and (name[at] == "/" or "/" in name[:at]) for at in ends)


def allows_host(hostnames: Sequence[str], host: str) -> bool:
    """Whether any entry of `limits.hostnames` covers a host."""
    return not set_of(hostnames).isdisjoint(entries_that_cover(host))


def allows_addresses(external_ips: Sequence[str], cidr: str) -> bool:
    """Whether an address or a range lies in one entry of `limits.externalIPs`."""
    return _ranges(external_ips).has_one_around(span_of(cidr))


@built_once
def _ranges(cidrs: Sequence[str]) -> SpanIndex:
    return SpanIndex(map(span_of, cidrs))


def entries_that_cover(host: str) -> list[str]:
    """Returns each entry of `limits.hostnames` that would allow a host or a wildcard.

    Those are the name itself, and `*` before each of its endings that start with `.` or `-`.
    """
    name = host[-_LONGEST_HOST:]
    return [*dict.fromkeys([host, *(f"*{name[i:]}" for i, c in enumerate(name) if c in ".-")])]


def pull_policy(image: str, stated: str | None) -> str:
    """Returns the stated pull policy, or else the API server's default for this image."""
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return stated or ("Always" if tag == "latest" or not (tag or digest) else "IfNotPresent")


def fitted(pod: Body, limits: Limits) -> Body:
    """Returns a copy of a controller's pod spec that meets `limits` on nodes and pull policies.

    It adds the node selector, and replaces a refused pull policy with the first that is allowed.
    """
    pod = dict(pod)
    if limits.node_selector:
        pod["nodeSelector"] = {**(pod.get("nodeSelector") or {}), **limits.node_selector}
    if policies := limits.image_pull_policies:
        for field in pod.keys() & CONTAINER_LISTS:
            pod[field] = [
                container
                if pull_policy(str(dig(container, "image")), dig(container, "imagePullPolicy"))
                in policies
                else {**container, "imagePullPolicy": policies[0]}
                for container in pod[field]
            ]
    return pod
