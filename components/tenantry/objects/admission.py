"""Admission policies that keep tenants to their limits, and off what tenantry manages."""

from collections.abc import Iterable

from tenantry.objects.model import KubeObject
from tenantry.spec.cluster import SharedSpec
from tenantry.spec.tenant import NamespaceSpec


def shared_policies(shared: SharedSpec) -> Iterable[KubeObject]:
    return ()


def namespace_limits(tenant: str, namespace: str, settings: NamespaceSpec) -> Iterable[KubeObject]:
    return ()
