"""Reads the two ends and the port of a connection, as people type them."""

import ipaddress
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from tenantry.checks.isolation.network import Ports
from tenantry.errors import BadInput
from tenantry.objects.kinds import dig, is_workload, pod_template
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import KubeObject
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.distributions import DNS_PORT
from tenantry.spec.names import check_label_key, check_label_value, check_name
from tenantry.spec.network import ApiServer
from tenantry.text import did_you_mean, some

API_SERVER = "api-server"
DNS = "dns"
PROTOCOLS = ("TCP", "UDP", "SCTP")
KUBERNETES_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
_HTTPS = 443
_AS_NAMESPACE = "namespace:"
# How alike two names must be for one to count as a slip of the other: `shpo` is, `shop-dev` is not.
_SLIP = 0.75


@dataclass(frozen=True)
class End:
    """One end of a connection: some or all pods of a namespace, or addresses outside the pods'."""

    name: str
    """What messages call it."""
    namespace: str = ""
    addresses: tuple[str, ...] = ()
    labels: Mapping[str, str] | None = None
    """The pod's labels. None stands for any pod of the namespace."""
    named_ports: tuple[Ports, ...] | None = None
    """The pod's ports that have names, if they are known."""
    is_on_host_network: bool = False
    target_ports: Mapping[int, int] = field(default_factory=dict)
    """If it stands for a Service: the port that policies see, for each of the Service's."""


def parse_port(typed: str, protocol: str | None) -> Ports:
    """Reads `443` or `53/UDP`. The protocol may also be given apart, and is TCP by default."""
    match = re.fullmatch(rf"(\d{{1,5}})(?:/({'|'.join(PROTOCOLS)}))?", typed.upper(), re.ASCII)
    if not match or not 1 <= int(match[1]) <= 65535:
        raise BadInput(f'--port: "{typed}" is not a port; write one number, as 443 or 53/UDP')
    if protocol and match[2] not in (None, protocol):
        raise BadInput(f"--port says {match[2]}, and --protocol says {protocol}; leave one out")
    return Ports(match[2] or protocol or "TCP", int(match[1]), int(match[1]))


def parse_address(typed: str) -> str | None:
    """Returns an IP address in its usual form, or None if the text is none."""
    try:
        network = ipaddress.ip_network(typed.removeprefix("[").removesuffix("]"), strict=False)
    except ValueError:
        return None
    if network.num_addresses > 1:
        raise BadInput(f"{typed} is a range; ask about one address in it, such as {network[1]}")
    address = ipaddress.ip_address(network.network_address.packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def with_labels(end: End, typed: str | None, flag: str) -> End:
    """Narrows a namespace to a pod with the labels in `a=b,c=d`. An empty text means no labels."""
    if typed is None:
        return end
    if not end.namespace or end.labels is not None:
        raise BadInput(f"{flag} goes with a namespace, and {end.name} is none; leave it out")
    labels = {}
    for pair in filter(None, map(str.strip, typed.split(","))):
        key, equals, value = pair.partition("=")
        try:
            if not equals:
                raise ValueError(f'"{pair}" has no value; write it as app=web,tier=front')
            labels[check_label_key(key)] = check_label_value(value)
        except ValueError as error:
            raise BadInput(f"{flag}: {error}") from None
    return replace(end, name=f"{end.name} ({label_text(labels) or 'no labels'})", labels=labels)


def label_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def namespace_in(typed: str) -> str:
    """Returns the namespace of `NAMESPACE` or `NAMESPACE/WORKLOAD`, if the name is valid."""
    name = typed.removeprefix(_AS_NAMESPACE).partition("/")[0]
    try:
        return check_name(name)
    except ValueError:
        remedy = "give a namespace, NAMESPACE/WORKLOAD or an IP address"
        if match := re.fullmatch(r"[-a-z0-9]+\.([-a-z0-9]+)\.svc(\..*)?", typed):
            remedy = f"for a Service, give its namespace: {match[1]}"
        elif re.fullmatch(r"([-a-z0-9]+\.)+[a-z]+\.?", typed):
            remedy = "policies know no host names, so give the address that it resolves to"
        raise BadInput(f'"{typed}" is neither a namespace nor an address; {remedy}') from None


def known_namespaces(spec: ClusterSpec, objects: Iterable[KubeObject]) -> set[str]:
    """Returns Kubernetes' own namespaces, and all that the files make, fill or name as a peer."""
    known = {*KUBERNETES_NAMESPACES, spec.hosting().dns_namespace}
    for obj in objects:
        known.add(obj.key.name if obj.key[:2] == ("", "Namespace") else obj.key.namespace)
    for name, tenant in spec.tenants.items():
        for namespace in tenant.namespace_names(name):
            network = tenant.settings_of(namespace).network
            peers = (*network.ingress.values(), *network.egress.values())
            known.update(peer.namespace or "" for peer in peers)
    return known - {""}


def refuse_tenant(name: str, spec: ClusterSpec, tenants: Collection[str]) -> None:
    """Raises BadInput if a name that is no namespace's is that of one of the fleet's tenants."""
    if name in spec.tenants:
        if name not in (namespaces := spec.tenants[name].namespace_names(name)):
            raise BadInput(
                f"{name} is a tenant; name one of its namespaces: {some(namespaces, 20)}"
            )
    elif name in tenants:
        raise BadInput(f"the tenant {name} does not run on {spec.name}; see its runsOn")


def refuse_slip(
    typed: str, spec: ClusterSpec, known: Collection[str], tenants: Collection[str]
) -> None:
    """Raises BadInput if a namespace that the files do not know is likely a mistake.

    Any other is taken for one of the platform's, of which a cluster has many.
    """
    name = namespace_in(typed)
    if name in known or typed.startswith(_AS_NAMESPACE):
        return
    refuse_tenant(name, spec, tenants)
    if near := get_close_matches(name, known, 1, _SLIP):
        raise BadInput(
            f'the files of {spec.name} know no namespace "{name}"; did you mean "{near[0]}"? '
            f"If it is right, write {_AS_NAMESPACE}{name}"
        )


def end_in_namespace(typed: str, objects: Sequence[KubeObject], *, is_live: bool) -> End:
    """Reads `NAMESPACE`, or `NAMESPACE/WORKLOAD` for the pods of one of these objects."""
    namespace, name = namespace_in(typed), typed.partition("/")[2]
    if not name:
        return End(namespace, namespace)
    workloads = {obj.key.name: obj for obj in workloads_in(namespace, objects)}
    if name not in workloads:
        source = "the cluster has" if is_live else "the files have"
        hint = f"; {did_you_mean(name, workloads)}" if workloads else ""
        live = [] if is_live else ["To look for it in the cluster, add --live."]
        raise BadInput(
            f'{source} no pod or workload "{name}" in {namespace}{hint}',
            *live,
            "To ask about any other pod, give its labels with --from-labels or --to-labels.",
        )
    return end_of(workloads[name])


def dns_end(spec: ClusterSpec) -> End:
    """Returns the end that stands for the cluster's DNS pods."""
    hosting = spec.hosting()
    labels, ports = dict(hosting.dns_pod_labels) or None, {DNS_PORT: hosting.dns_port}
    return End(DNS, hosting.dns_namespace, labels=labels, target_ports=ports)


def api_server_end(servers: Sequence[ApiServer]) -> End:
    """Returns the end that stands for the API server's endpoints."""
    cidrs = tuple(cidr for server in servers for cidr in server.cidrs)
    return End(API_SERVER, addresses=cidrs, target_ports={_HTTPS: servers[0].port or _HTTPS})


def workloads_in(namespace: str, objects: Iterable[KubeObject]) -> list[KubeObject]:
    return [obj for obj in objects if obj.key.namespace == namespace and is_workload(obj.key)]


def end_of(workload: KubeObject) -> End:
    """Returns the end that stands for a pod, or for the pods of a workload."""
    template, key = pod_template(workload.key, workload.body), workload.key
    containers = maps(template, "spec", "containers") + maps(template, "spec", "initContainers")
    named = tuple(
        Ports(text(port, "protocol") or "TCP", number, number, text(port, "name"))
        for container in containers
        for port in maps(container, "ports")
        if port.get("name") and isinstance(number := port.get("containerPort"), int)
    )
    addresses = tuple(text(each, "ip") for each in maps(template, "status", "podIPs"))
    labels = text_map(template, "metadata", "labels")
    return End(
        key.qualified_name,
        key.namespace,
        addresses,
        labels,
        named,
        bool(dig(template, "spec", "hostNetwork")),
    )
