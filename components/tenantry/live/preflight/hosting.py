"""Refuses a deploy that would cut tenants off from DNS, and warns of settings that do not fit."""

from tenantry.live.fit import HostingFit
from tenantry.live.preflight.model import Preflight, Proposal


def check(proposal: Proposal, result: Preflight) -> None:
    """Refuses a deploy that cuts off DNS, and warns of settings that do not fit the cluster."""
    selection = proposal.selection
    objects = [*selection.rendering.objects, *proposal.earlier.values()]
    fit = HostingFit(result.snapshot.client, selection.rendering.spec, selection.objects, objects)
    refusals = list(fit.lost_dns())
    result.refusals += refusals
    if not refusals:
        result.notices += fit.doubts(result.identity.is_sandbox)
