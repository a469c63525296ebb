"""Every check of a rendered cluster that needs no API server.

To print a verdict: `verdict.located(cluster.tree.place_of)`, then `str` of each finding in
`capped(verdict.findings)`, and the `headline` of each exception.
"""

from tenantry.checks.isolation.access import prove_access
from tenantry.checks.isolation.findings import Edge, Finding, Verdict, capped
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.objects.cluster import Rendering

__all__ = ["Edge", "Finding", "Verdict", "capped", "judge"]


def judge(rendering: Rendering) -> Verdict:
    tenancy = Tenancy(rendering.spec)
    ledger = Ledger(tenancy)
    prove_access(rendering.objects, tenancy, ledger, live=False)
    for problem in tenancy.unused():
        ledger.warn(problem)
    return ledger.verdict()
