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
        None, description="Where images may come from, as HOST or HOST/PATH. Default: anywhere."
    )
    image_pull_policies: Annotated[list[PullPolicy], Field(min_length=1)] | None = Field(
        None, description="The allowed pull policies. [Always] hides others' images. Default: any."
    )
    storage_classes: list[ObjectName] | None = Field(
        None, description="The StorageClasses that claims may name. Default: any."
    )
    ingress_classes: list[ObjectName] | None = Field(
        None, description="The IngressClasses that Ingresses may name. Default: any."
    )
    priority_classes: list[ObjectName] = Field(
        [], description="The PriorityClasses that a pod may name, beside the cluster's default."
    )
    hostnames: list[Annotated[str, AfterValidator(_check_hostname)]] = Field(
        [],
        description="The hosts that its Ingresses and routes, and no other tenant's, may use. "
        "Default: none.",
    )
    service_types: list[ServiceType] | None = Field(
        None,
        description="The allowed Service types. Default: ClusterIP, and those that have a quota.",
    )
    external_ips: list[Cidr] = Field(
        [],
        alias="externalIPs",
        description="Address ranges that its Services, and no other tenant's, may use.",
    )
    node_selector: Map[LabelKey, LabelValue] = Field(
        {}, description="Node labels that every pod must select."
    )
    max_namespaces: Annotated[int, Field(ge=1)] | None = Field(
        None, description="How many namespaces the tenant may list. Default: any number."
    )
    budget: Map[str, Quantity] = Field(
        {}, description="The most that the quotas of all its namespaces may add up to."
    )
