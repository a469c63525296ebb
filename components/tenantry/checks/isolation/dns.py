"""The proof for `dns`, whose rules every tenant has without a declaration."""

from tenantry.checks.isolation.addresses import PodAddresses
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.errors import Problem
from tenantry.spec.internet import is_catch_all


def judge_dns(tenancy: Tenancy, ledger: Ledger) -> None:
    """Refuses a `dns` that leads to a tenant's pods, which could then answer everyone's lookups."""
    spec, hosting = tenancy.spec, tenancy.spec.hosting()
    if owner := tenancy.owner.get(hosting.dns_namespace):
        link = Problem(f"{hosting.dns_namespace} is {owner}'s namespace", ("dns", "namespace"))
        message = f"every tenant may send to {owner}'s pods on port {hosting.dns_port}, as its DNS"
        remedy = "name the namespace of the cluster's own DNS, which no tenant may have"
        ledger.refuse("dns", owner, message, (link,), remedy, at=link)
    pods = PodAddresses(spec)
    for index, cidr in enumerate(spec.dns.cidrs or ()):
        if pods.are_in(cidr) or is_catch_all(cidr):
            link = Problem(f"{cidr} may hold the addresses of pods", ("dns", "cidrs", index))
            message = f"every tenant may send to port 53 of all of {cidr}, as its DNS"
            remedy = "list the servers' single addresses, and name DNS pods by dns.namespace"
            if not spec.pod_cidrs:
                remedy += "; if no pod has such an address, list the pods' ranges under podCidrs"
            ledger.refuse("dns", "", message, (link,), remedy, at=link)
