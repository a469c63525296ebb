"""What may open a connection to a tenant's pods, and what they may connect to."""

import ipaddress
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from tenantry.errors import Problem
from tenantry.spec.base import Map, Spec, invalid
from tenantry.spec.internet import INTERNET, NOT_INTERNET
from tenantry.spec.names import Cidr, LabelKey, LabelValue, Name, Port, Text
from tenantry.spec.ranges import carved, overlaps, span_of
from tenantry.spec.unknown import has_stand_in

# For each key that only egress has, what to do in an entry of ingress.
_IN_PLACE_OF = {
    "internet": "name the namespace of the ingress controller, or list the senders under cidrs",
    "except": "list only the ranges that may connect, under cidrs",
    "fromPods": "use podLabels to choose among the sender's pods",
}
_FILE_KEYS = {"except_": "except", "from_pods": "fromPods"}


def _check_port(text: str) -> str:
    """Returns a port or range, such as `53/UDP`, in upper case. Raises ValueError if it is none."""
    match = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?(?:/(TCP|UDP|SCTP))?", text.upper(), re.ASCII)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise ValueError(f'"{text}" is not a port; write 443, "53/UDP" or "8000-8080"')
    return text.upper()


PortRange = Annotated[
    str | int,
    BeforeValidator(str),
    AfterValidator(_check_port),
    WithJsonSchema({"type": ["string", "integer"]}),
]


def _check_exception(cidr: str) -> str:
    """Refuses an IPv4-mapped range, which would leave nothing out, or fail in the API server."""
    network = ipaddress.ip_network(cidr)
    if isinstance(network, ipaddress.IPv6Network) and (mapped := network[0].ipv4_mapped):
        plain = f"{mapped}/{network.prefixlen - 96}"
        raise ValueError(f'this is an IPv4 range in the form of IPv6; write it as "{plain}"')
    return cidr


class Peer(Spec):
    """The other end of a connection: a tenant, a namespace, or address ranges."""

    tenant: Name | None = Field(None, description="The other end is any namespace of this tenant.")
    namespace: Name | None = Field(None, description="The other end is this namespace.")
    cidrs: list[Cidr] = Field(
        [], description="The other end is in these address ranges, outside the cluster."
    )
    pod_labels: Map[LabelKey, LabelValue] = Field(
        {}, description="Narrows `tenant` or `namespace` to the pods there that have these labels."
    )
    ports: list[PortRange] = Field(
        [], description="The allowed ports, such as `443`, `53/UDP` or `8000-8080`."
    )
    all_ports: bool = Field(False, description="Allows every port, in place of `ports`.")
    reason: Text | None = Field(
        None, description="Why the connection is allowed. It is required to let another tenant in."
    )

    def fault(self) -> str | None:
        """Says what is wrong with the entry as a whole, or returns None.

        It is no validator, because a namespace's entry is whole only once merged with its tenant's.
        """
        if fault := self._fault_of_other_end():
            return fault
        if bool(self.ports) == self.all_ports:
            return "give either ports, such as [443], or allPorts: true"
        return None

    def _fault_of_other_end(self) -> str | None:
        if sum(map(bool, (self.tenant, self.namespace, self.cidrs))) != 1:
            return "give exactly one of tenant, namespace and cidrs"
        if self.cidrs and self.pod_labels:
            return "podLabels go with tenant or namespace, not with cidrs"
        return None


class EgressPeer(Peer):
    """What pods may connect to: a tenant, a namespace, address ranges, or the internet."""

    internet: bool = Field(
        False,
        description="The other end is any public address, except the cluster's own and metadata "
        "services.",
    )
    except_: list[Annotated[Cidr, AfterValidator(_check_exception)]] = Field(
        [],
        alias="except",
        description="Ranges to leave out of `internet` or `cidrs`. With `cidrs`, each must "
        "overlap one of them. In Python, also `except_`.",
    )
    from_pods: Map[LabelKey, LabelValue] = Field(
        {}, description="Only your own pods that have these labels may connect. Default: all pods."
    )

    def ranges(self) -> list[tuple[str, list[str]]]:
        """Returns each range that it opens, with those inside it that it leaves out.

        It knows no cluster, so the cluster's own ranges are still part of `internet`.
        """
        if self.internet:
            return list(carved(INTERNET, [*NOT_INTERNET, *self.except_]))
        return list(carved(self.cidrs, self.except_))

    def _fault_of_other_end(self) -> str | None:
        if sum(map(bool, (self.tenant, self.namespace, self.cidrs, self.internet))) != 1:
            return "give exactly one of tenant, namespace, cidrs and internet: true"
        if self.tenant or self.namespace:
            return "except goes with internet or cidrs; use podLabels" if self.except_ else None
        if self.pod_labels:
            return (
                "podLabels go with tenant or namespace, not with "
                f"{'internet' if self.internet else 'cidrs'}; for your own pods, use fromPods"
            )
        if not self.except_ or has_stand_in([self.cidrs, self.except_]):
            return None
        if self.cidrs:
            useful = set(overlaps(self.except_, map(span_of, self.cidrs)))
            if stray := next((cidr for cidr in self.except_ if cidr not in useful), None):
                return f"except has {stray}, which is in none of the cidrs; correct or remove it"
        if not self.ranges():
            return "except leaves no address; list smaller ranges there, or remove the entry"
        return None


def _check_ingress(entry: Any) -> Any:
    """Refuses the keys of egress, with a better remedy than an unknown key gets."""
    given = entry.model_fields_set if isinstance(entry, Peer) else entry
    problems = [
        Problem(f"is only for network.egress; {remedy}", (key,))
        for key in (given if isinstance(given, dict | set) else ())
        if (remedy := _IN_PLACE_OF.get(_FILE_KEYS.get(key, key)))
    ]
    if problems:
        raise invalid(problems)
    return entry


class Network(Spec):
    """The connections that are allowed beside those to DNS."""

    internal: bool = Field(
        True,
        description="Allows all traffic among the tenant's pods.",
    )
    ingress: Map[Name, Annotated[Peer, BeforeValidator(_check_ingress)]] = Field(
        {}, description="Who else may connect to the pods. You choose each entry's name."
    )
    egress: Map[Name, EgressPeer] = Field(
        {}, description="What else the pods may connect to. You choose each entry's name."
    )

    def faults(self) -> dict[tuple[str, str], str]:
        """Returns what is wrong with each faulty entry, by its direction and name."""
        return {
            (direction, name): fault
            for direction, peers in (("ingress", self.ingress), ("egress", self.egress))
            for name, peer in peers.items()
            if (fault := peer.fault())
        }


class ApiServer(Spec):
    """Where controllers reach the API server: its endpoints, not the `kubernetes` Service."""

    cidrs: list[Cidr] = Field(
        [],
        description="The address ranges of the API server's endpoints, such as the control "
        "plane's subnets. Default: read from the cluster.",
    )
    port: Port | None = Field(
        None, description="The port of those endpoints. Default: 443 and 6443, with `cidrs`."
    )

    @property
    def ports(self) -> list[int]:
        """Its port, or else the usual ones."""
        return [self.port] if self.port else [443, 6443]
