"""The keys that say what a cluster runs on, and what they come to with the table's defaults."""

from typing import NamedTuple

from pydantic import Field

from tenantry.spec.base import Map, Spec
from tenantry.spec.distributions import (
    DISTRIBUTIONS,
    DNS_PORT,
    NETWORK_PLUGINS,
    Distribution,
    DistributionName,
    NetworkPlugin,
    PluginName,
)
from tenantry.spec.names import Cidr, LabelKey, LabelValue, Name, Port
from tenantry.spec.ranges import overlaps, span_of


class Dns(Spec):
    """Where pods reach the cluster's DNS. A key that is left out has the distribution's value."""

    namespace: Name | None = Field(
        None, description="The namespace of the DNS pods. Default: the distribution's."
    )
    pod_labels: Map[LabelKey, LabelValue] = Field(
        {}, description="The labels that select the DNS pods in that namespace. Default: all."
    )
    port: Port | None = Field(
        None,
        description="The port on which the DNS pods listen, which may differ from their Service's. "
        "Default: the distribution's.",
    )
    cidrs: list[Cidr] | None = Field(
        None,
        description="Addresses at which nodes or a cloud serve DNS. Only port 53 is opened. "
        "Default: the distribution's.",
    )


class Hosting(NamedTuple):
    """What a cluster runs on, with every default filled in. A tenant's objects depend on it."""

    distribution: Distribution = Distribution()
    plugin: NetworkPlugin = NetworkPlugin()
    dns_namespace: str = "kube-system"
    dns_pod_labels: tuple[tuple[str, str], ...] = ()
    dns_port: int = DNS_PORT
    dns_cidrs: tuple[str, ...] = ()


KUBEADM = Hosting()
"""What holds where none of the keys is set."""


class HostingSpec(Spec):
    """What a cluster runs on."""

    distribution: DistributionName | None = Field(
        None,
        description="The managed Kubernetes that the cluster runs. It sets the defaults of `dns` "
        "and `networkPlugin`.",
    )
    dns: Dns = Field(Dns(), description="Where pods reach DNS.")
    network_plugin: PluginName | None = Field(
        None,
        description="The plugin that enforces the cluster's NetworkPolicies. "
        "Default: the distribution's.",
    )
    pod_cidrs: list[Cidr] = Field([], description="The address ranges of all the cluster's pods.")

    def hosting(self) -> Hosting:
        """Returns these settings with the distribution's defaults for what they leave out."""
        row = DISTRIBUTIONS[self.distribution] if self.distribution else Distribution()
        dns, cidrs = self.dns, self.dns.cidrs
        if cidrs is None:
            # A default lists every address that DNS may have, and here one may be a pod's.
            of_pods = overlaps(row.dns_cidrs, map(span_of, self.pod_cidrs))
            cidrs = [cidr for cidr in row.dns_cidrs if cidr not in of_pods]
        return Hosting(
            row,
            NETWORK_PLUGINS[self.network_plugin or row.network_plugin],
            dns.namespace or row.dns_namespace,
            tuple(dns.pod_labels.items()),
            dns.port or row.dns_port,
            tuple(dict.fromkeys(cidrs)),
        )
