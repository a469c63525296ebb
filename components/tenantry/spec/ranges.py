"""Computes with ranges of addresses and of ports."""

import ipaddress
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cache

Span = tuple[str, int, int]
"""A protocol or IP version, and the first and last of a run of its ports or addresses."""


@cache
def span_of(cidr: str) -> Span:
    """Returns a CIDR's IP version, and its first and last address as numbers."""
    network = ipaddress.ip_network(cidr, strict=False)
    return f"IPv{network.version}", int(network[0]), int(network[-1])


def cidrs_in(spans: Iterable[Span]) -> Iterator[str]:
    """Yields the CIDRs that make up some spans of addresses."""
    for version, first, last in spans:
        address = ipaddress.IPv4Address if version == "IPv4" else ipaddress.IPv6Address
        yield from map(str, ipaddress.summarize_address_range(address(first), address(last)))


def addresses(cidr: str, excepted: Iterable[str]) -> list[Span]:
    """Returns a range's addresses, less its exceptions. Raises ValueError if one is invalid."""
    return subtract([span_of(cidr)], map(span_of, excepted))


class SpanSet:
    """Some spans, sorted once so that each question about them is a binary search."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._ordered = _outermost(spans)

    def outside(self, spans: Iterable[Span]) -> list[Span]:
        """Returns the parts of `spans` that lie in none of the set's."""
        left = []
        for span in spans:
            family, first, last = span
            for _, low, high in _overlapping(self._ordered, span):
                if first < low:
                    left.append((family, first, low - 1))
                first = high + 1
            if first <= last:
                left.append((family, first, last))
        return left


def subtract(spans: list[Span], holes: Iterable[Span]) -> list[Span]:
    """Returns the parts of the spans that lie in none of the holes."""
    return SpanSet(holes).outside(spans)


def overlaps(cidrs: Iterable[str], others: Iterable[Span]) -> list[str]:
    """Returns those of the CIDRs that share an address with any of the others."""
    ordered = _outermost(others)
    return [cidr for cidr in cidrs if _overlapping(ordered, span_of(cidr))]


def carved(cidrs: Iterable[str], excepted: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each range that keeps an address, with the exceptions that lie strictly inside it.

    Those are the only ones that the API server takes in an ipBlock. They come in the order of
    their addresses, less any that lies in another.
    """
    spelled = {span_of(cidr): cidr for cidr in excepted}
    ordered = _outermost(spelled)
    for cidr in cidrs:
        holes = _overlapping(ordered, span_of(cidr))
        if subtract([span_of(cidr)], holes):
            yield cidr, [spelled[hole] for hole in holes]


class SpanIndex:
    """Many spans, which may overlap, kept so that those which meet another are quickly found."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = list(spans)
        # Spans of about one length that meet another all start near it.
        self._by_length: dict[tuple[str, int], list[tuple[int, int]]] = {}
        for position, (family, first, last) in enumerate(self.spans):
            if first <= last:
                key = family, (last - first).bit_length()
                self._by_length.setdefault(key, []).append((first, position))
        for starts in self._by_length.values():
            starts.sort()

    def meeting(self, *spans: Span) -> list[int]:
        """Returns the positions of those that share a number with any of these spans, in order."""
        found: set[int] = set()
        for family, first, last in spans:
            for (own, bits), starts in self._by_length.items() if first <= last else ():
                if own == family:
                    low = bisect_right(starts, (first - 2**bits, len(self.spans)))
                    near = starts[low : bisect_left(starts, (last + 1, 0))]
                    found.update(at for _, at in near if self.spans[at][2] >= first)
        return sorted(found)

    def taken_from(self, spans: list[Span]) -> list[Span]:
        """Returns the parts of some spans that lie in none of these."""
        return subtract(spans, (self.spans[at] for at in self.meeting(*spans)))

    def has_one_around(self, span: Span) -> bool:
        """Whether one of these holds all of a span."""
        family, first, last = span
        return any(self.spans[at][2] >= last for at in self.meeting((family, first, first)))


def _outermost(spans: Iterable[Span]) -> list[Span]:
    """Returns the spans that lie in no other, so that both of their ends ascend."""
    kept: list[Span] = []
    for family, first, last in sorted(spans, key=lambda span: (span[0], span[1], -span[2])):
        if first <= last and not (kept and kept[-1][0] == family and last <= kept[-1][2]):
            kept.append((family, first, last))
    return kept


def _overlapping(ordered: list[Span], span: Span) -> list[Span]:
    """Returns the spans that share a number with `span`, of those that `_outermost` has given."""
    family, first, last = span
    start = bisect_left(ordered, (family, first), key=lambda each: (each[0], each[2]))
    return ordered[start : bisect_left(ordered, (family, last + 1), key=lambda each: each[:2])]
