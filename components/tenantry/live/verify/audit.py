"""The checks that a namespace under audit does not meet, since nothing is in force there."""

from collections.abc import Iterable, Iterator

from tenantry.live.verify.evidence import Evidence, Home
from tenantry.live.verify.results import Check, Result, Status, result

NOT_IN_FORCE = (
    *(Check.LIMITS, Check.NODE_PORT, Check.PULL_POLICY, Check.COMPUTE_QUOTA, Check.OBJECT_QUOTA),
    *(Check.CAPABILITIES, Check.NON_ROOT, Check.PRIVILEGED, Check.PRIVILEGE_ESCALATION),
    *(Check.HOST_PATH, Check.HOST_NETWORK, Check.HOST_PID, Check.HOST_IPC),
)


def waived(evidence: Evidence, home: Home, checks: Iterable[Check]) -> Iterator[Result]:
    """Yields each check as accepted if the namespace is under audit, so that none is a pass."""
    for check in checks if home.is_audited else ():
        path = evidence.tenancy.path(home.name, "enforcement")
        yield result(check, Status.ACCEPTED, home.tenant, "enforcement is audit", path=path)
