"""Adds what Cilium needs beside NetworkPolicies, in which no `ipBlock` matches a node."""

from collections.abc import Iterable, Iterator

from tenantry.objects.controllers import is_api_server_policy
from tenantry.objects.model import Body, KubeObject, compact
from tenantry.objects.network import ALLOW
from tenantry.spec.distributions import DNS_PORT
from tenantry.spec.hosting import Hosting

CILIUM_POLICY = ("cilium.io", "CiliumNetworkPolicy")


def cilium_policies(objects: Iterable[KubeObject], hosting: Hosting) -> Iterator[KubeObject]:
    """Yields a twin of each of a tenant's policies that must reach the API server, or DNS on nodes.

    A twin opens only the API server, or port 53 of the pod's own node. Neither is a tenant's pod,
    so the isolation proof need not read it.
    """
    for obj in objects if hosting.plugin.needs_entities else ():
        if is_api_server_policy(obj):
            yield _twin(obj, obj.body["spec"]["podSelector"], {"toEntities": ["kube-apiserver"]})
        elif hosting.dns_cidrs and (obj.key.kind, obj.key.name) == ("NetworkPolicy", ALLOW):
            ports = [{"port": str(DNS_PORT), "protocol": each} for each in ("UDP", "TCP")]
            yield _twin(obj, {}, {"toEntities": ["host"], "toPorts": [{"ports": ports}]})


def is_twin(obj: KubeObject) -> bool:
    """Whether `cilium_policies` made a rendered object."""
    return (
        obj.key[:2] == CILIUM_POLICY and bool(obj.tenant) and obj.key.name.startswith("tenantry-")
    )


def _twin(policy: KubeObject, pods: Body, rule: Body) -> KubeObject:
    """Builds a CiliumNetworkPolicy with one rule of egress, and a NetworkPolicy's metadata.

    It denies nothing, so pods lose no connection while it exists without that policy.
    """
    denies = {"egress": False, "ingress": False}
    body = compact(
        apiVersion=f"{CILIUM_POLICY[0]}/v2",
        kind=CILIUM_POLICY[1],
        metadata=policy.body["metadata"],
        spec={"endpointSelector": pods, "egress": [rule], "enableDefaultDeny": denies},
    )
    return policy.but(body=body)
