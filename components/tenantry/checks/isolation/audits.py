"""Lists each namespace under audit as an exception, since nothing holds its tenant in."""

from tenantry.checks.isolation.findings import UNDER_AUDIT
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.tenancy import Tenancy


def record_audits(tenancy: Tenancy, ledger: Ledger) -> None:
    """Records the exceptions. The rest of the proof does not repeat what they say."""
    for namespace, tenant in tenancy.owner.items():
        if declaration := tenancy.audit_declaration(namespace):
            message = (
                f"{tenant} is not isolated, since its namespace {namespace} is open to the "
                "network, may claim any hostname, and may run privileged pods, which can take "
                "over nodes and every pod on them"
            )
            ledger.allow(UNDER_AUDIT, tenant, message, (), declaration)
