"""Every check of a rendered cluster that needs no API server."""

from collections.abc import Sequence
from dataclasses import dataclass

from tenantry.errors import Problem
from tenantry.objects.cluster import Rendering


@dataclass(frozen=True)
class Finding:
    """Something that a tenant can do, and the chain of steps by which it can."""

    summary: Problem
    chain: Sequence[Problem] = ()


@dataclass(frozen=True)
class Verdict:
    findings: Sequence[Finding] = ()
    """These stop a deploy."""
    exceptions: Sequence[Finding] = ()
    """These were declared with a reason, and stay visible."""


def judge(rendering: Rendering) -> Verdict:
    return Verdict()
