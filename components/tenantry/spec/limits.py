"""What a tenant may ask of the cluster, beyond its quota."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tenantry.spec.base import Map, Spec
from tenantry.spec.names import DNS_LABEL, Cidr, LabelKey, LabelValue, ObjectName
from tenantry.spec.quantity import Quantity

_HOSTNAME = re.compile(rf"(?:\*[-.])?{DNS_LABEL}(?:\.{DNS_LABEL})*")
_REGISTRY = re.compile(
    rf"(?:{DNS_LABEL}(?:\.{DNS_LABEL})*|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?(?:/[a-z0-9][-a-z0-9._]*)*"
)

ServiceType = Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]
PullPolicy = Literal["Always", "IfNotPresent", "Never"]

TENANT_WIDE = (("limits", "budget"), ("limits", "maxNamespaces"))
"""The paths of the limits that hold for all of a tenant's namespaces together."""


def names_a_registry(first: str) -> bool:
    """Whether an image's first part is a host, as container runtimes decide it."""
    return "." in first or ":" in first or first == "localhost" or first != first.lower()


def _check_registry(text: str) -> str:
    """Validates a registry, and returns it as the prefix of a full image name."""
    host, slash, path = text.removesuffix("/*").removesuffix("/").partition("/")
    host = "docker.io" if host.lower() == "index.docker.io" else host.lower()
    prefix = host + slash + path
    if len(prefix) > 255 or not _REGISTRY.fullmatch(prefix):
        raise ValueError(
            f'"{text}" is not a registry; write a host and maybe a path, as in "ghcr.io/acme", '
            "with no scheme, tag or pattern"
        )
    if not names_a_registry(host):
        raise ValueError(f'"{text}" names no host; for Docker Hub, write "docker.io/{prefix}"')
    return prefix


def _check_hostname(text: str) -> str:
    """Validates a hostname or wildcard, and returns it in lower case with no final dot."""
    name = text.lower().removesuffix(".")
    if len(name) > 253 or not _HOSTNAME.fullmatch(name):
        raise ValueError(
            f'"{text}" is not a hostname; write "shop.example.com", or "*.shop.example.com" '
            "for every name below it"
        )
    return name


class Limits(Spec):
    """What a tenant's objects may use: registries, classes, hostnames, nodes and the like."""

    registries: list[Annotated[str, AfterValidator(_check_registry)]] | None = Field(
        None,
        description="Where images may come from, as `HOST` or `HOST/PATH`, matched by whole path "
        "segments. It covers all containers and image volumes. `nginx` counts as "
        "`docker.io/library/nginx`. Default: any.",
    )
    image_pull_policies: Annotated[list[PullPolicy], Field(min_length=1)] | None = Field(
        None,
        description="The allowed pull policies. `[Always]` stops a pod from running a private "
        "image that another tenant pulled to the node. Default: any.",
    )
    storage_classes: list[ObjectName] | None = Field(
        None,
        description="The StorageClasses that claims may use, by field or by the older annotation. "
        "A claim with no class is refused, unless the default class is listed. "
        "Default: any.",
    )
    ingress_classes: list[ObjectName] | None = Field(
        None,
        description="The IngressClasses that Ingresses may use, by the same rules as for claims. "
        "Default: any.",
    )
    priority_classes: list[ObjectName] = Field(
        [],
        description="The PriorityClasses that pods may use, besides the cluster's default. "
        "Default: none.",
    )
    hostnames: list[Annotated[str, AfterValidator(_check_hostname)]] = Field(
        [],
        description="The hosts that Ingresses and routes may serve. No two tenants' hosts may "
        "overlap. Default: none.",
    )
    service_types: list[ServiceType] | None = Field(
        None,
        description="The allowed Service types. Default: ClusterIP, and types that have a quota.",
    )
    external_ips: list[Cidr] = Field(
        [],
        alias="externalIPs",
        description="The ranges allowed in a Service's `externalIPs`. No two tenants' ranges may "
        "overlap. Default: none.",
    )
    node_selector: Map[LabelKey, LabelValue] = Field(
        {},
        description="Labels that every pod's `nodeSelector` must have. `nodeName` is then refused.",
    )
    max_namespaces: Annotated[int, Field(ge=1)] | None = Field(
        None,
        description="The most namespaces that the tenant may have. It cannot be set on a "
        "namespace. Default: any.",
    )
    budget: Map[str, Quantity] = Field(
        {},
        description="For each quota key, the most that all the tenant's quotas may add up to, "
        "defaults included. It cannot be set on a namespace.",
    )
