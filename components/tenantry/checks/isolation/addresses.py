"""Says whether an address range can hold the address of a pod."""

from functools import cache

from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.internet import is_internet
from tenantry.spec.ranges import Span, SpanIndex, addresses, span_of, subtract

_PRIVATE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),
    *("100.64.0.0/10", "198.18.0.0/15", "240.0.0.0/4", "fc00::/7"),
)
# Unspecified, loopback, link-local and multicast addresses.
_NEVER_PODS = (
    *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"),
    *("::/127", "fe80::/10", "ff00::/8"),
)
# An IPv6 range that is wider than a /32 is no one network's, so it is a part of the internet.
_LARGEST_IPV6_NETWORK = 2**96
_LARGEST_CONTROL_PLANE = 256


class PodAddresses:
    """What a cluster's settings tell of the addresses that its pods have.

    With `podCidrs` they are known. Without, private ranges and wide IPv6 ranges count as pods', and
    other ranges are in doubt. A single address in `apiServer.cidrs` is never a pod's, and
    nor is one of `internet`: a deploy refuses that where it sees a pod with such an address. Nor is
    a single address of DNS, unless it lies in `podCidrs`.
    """

    def __init__(self, spec: ClusterSpec) -> None:
        self._known = SpanIndex(map(span_of, spec.pod_cidrs))
        servers = [span_of(cidr) for cidr in spec.api_server.cidrs]
        resolvers = [span for span in map(span_of, spec.hosting().dns_cidrs) if _size(span) == 1]
        self._servers = SpanIndex(
            [*(span for span in servers if _size(span) == 1), *self._known.taken_from(resolvers)]
        )
        self._near_servers = SpanIndex(
            span for span in servers if _size(span) <= _LARGEST_CONTROL_PLANE
        )
        self.are_in = cache(self._are_in)
        self.may_be_in = cache(self._may_be_in)

    def _are_in(self, cidr: str, excepted: tuple[str, ...] = ()) -> bool:
        """Says whether a range, less `excepted`, counts as holding pods. An invalid one does."""
        try:
            spans = self._servers.taken_from(addresses(cidr, excepted))
        except ValueError:
            return True
        if self._known.spans:
            return self._known.taken_from(spans) != spans
        if is_internet(cidr, excepted):
            return False
        spans = self._near_servers.taken_from(spans)
        is_wide = sum(map(_size, spans)) > _LARGEST_IPV6_NETWORK
        return is_wide or subtract(spans, map(span_of, _PRIVATE)) != spans

    def _may_be_in(self, cidr: str, excepted: tuple[str, ...] = ()) -> bool:
        """Says whether a range counts as holding pods, or nothing rules out that it does."""
        if self.are_in(cidr, excepted):
            return True
        if self._known.spans or is_internet(cidr, excepted):
            return False
        spans = self._servers.taken_from(addresses(cidr, excepted))
        return bool(subtract(spans, map(span_of, _NEVER_PODS)))


def _size(span: Span) -> int:
    return span[2] - span[1] + 1
