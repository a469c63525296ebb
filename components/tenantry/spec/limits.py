"""What a tenant may ask of the cluster, beyond its quota."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tenantry.spec.base import Map, Spec
from tenantry.spec.names import Cidr, LabelKey, LabelValue, ObjectName
from tenantry.spec.quantity import Quantity

_WORD = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_HOSTNAME = re.compile(rf"(?:\*\.)?{_WORD}(?:\.{_WORD})*")
_REGISTRY = re.compile(
    rf"(?:{_WORD}(?:\.{_WORD})*|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?(?:/[a-z0-9][-a-z0-9._]*)*"
)

ServiceType = Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]
PullPolicy = Literal["Always", "IfNotPresent", "Never"]


def names_a_registry(first: str) -> bool:
    """Whether an image's first part is a host, as container runtimes decide it."""
    return "." in first or ":" in first or first == "localhost" or first != first.lower()


def _registry(text: str) -> str:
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


def _hostname(text: str) -> str:
    name = text.lower().removesuffix(".")
    if len(name) > 253 or not _HOSTNAME.fullmatch(name):
        raise ValueError(
            f'"{text}" is not a hostname; write "shop.example.com", or "*.shop.example.com" '
            "for every name below it"
        )
    return name


class Limits(Spec):
    registries: list[Annotated[str, AfterValidator(_registry)]] | None = Field(
        None, description="Where images may come from, as HOST or HOST/PATH. Default: anywhere."
    )
    image_pull_policies: Annotated[list[PullPolicy], Field(min_length=1)] | None = Field(
        None, description="[Always] keeps pods off images that others pulled. Default: any."
    )
    storage_classes: list[ObjectName] | None = Field(None, description="Default: any.")
    ingress_classes: list[ObjectName] | None = Field(None, description="Default: any.")
    priority_classes: list[ObjectName] = Field(
        [], description="Those that a pod may ask for. Default: none."
    )
    hostnames: list[Annotated[str, AfterValidator(_hostname)]] = Field(
        [], description="For Ingresses, and this tenant's alone. Default: none."
    )
    service_types: list[ServiceType] | None = Field(
        None, description="Default: ClusterIP, and the types that `quota` gives room for."
    )
    external_ips: list[Cidr] = Field(
        [], alias="externalIPs", description="Ranges for Services, this tenant's alone."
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
