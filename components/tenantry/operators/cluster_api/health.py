"""Health checks, by which Cluster API replaces the machines whose nodes have failed."""

import math
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from tenantry.kit import Body, Problem, Spec, SpecPath, format_path

_SHORTEST_STARTUP = 30
_LONGEST = 2**31 - 1


def _check_startup(seconds: int) -> int:
    if 0 < seconds < _SHORTEST_STARTUP:
        raise ValueError(f"must be at least {_SHORTEST_STARTUP}, or 0 to wait for ever")
    return seconds


def _check_share(value: object) -> int | str:
    text = str(value)
    if not re.fullmatch(r"[1-9][0-9]{0,5}|([1-9][0-9]?|100)%", text):
        raise ValueError('expected a number of machines or a share, written as 2 or "40%"')
    return text if text.endswith("%") else int(text)


Share = Annotated[int | str, BeforeValidator(_check_share)]


class HealthCheck(Spec):
    """When a machine counts as failed, so that it is deleted and another takes its place."""

    enabled: bool = Field(True, description="`false` turns the check off, as for one pool.")
    not_ready_seconds: int = Field(
        300,
        ge=1,
        le=_LONGEST,
        description=(
            "How long a node may be not ready or unreachable before its machine is replaced."
        ),
    )
    startup_seconds: Annotated[int, AfterValidator(_check_startup)] = Field(
        600,
        ge=0,
        le=_LONGEST,
        description="How long a new machine may take to join: at least 30, or `0` for no limit.",
    )
    max_unhealthy: Share | None = Field(
        None,
        description=(
            "If more than this number or percentage of machines have failed, as in a network "
            "outage, none is replaced. Default: `40%`, or `1` in a pool that may have fewer than "
            "three machines."
        ),
    )

    def spec(self, cluster: str, machines: dict[str, str], fewest: int) -> Body:
        """Returns a MachineHealthCheck's spec, for a pool that has at least `fewest` machines."""
        # Cluster API rounds a share down, so that 40% of two machines would replace neither.
        most = self.max_unhealthy or ("40%" if fewest >= 3 else 1)
        conditions = [
            {"type": "Ready", "status": status, "timeoutSeconds": self.not_ready_seconds}
            for status in ("False", "Unknown")
        ]
        return {
            "clusterName": cluster,
            "selector": {"matchLabels": machines},
            "checks": {
                "nodeStartupTimeoutSeconds": self.startup_seconds,
                "unhealthyNodeConditions": conditions,
            },
            "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": most}},
        }


def in_force(cluster: HealthCheck | None, pool: HealthCheck | None) -> HealthCheck | None:
    """Returns a pool's health check, which is its cluster's with the keys that the pool gives."""
    check = pool or cluster
    if cluster and pool:
        check = cluster.model_copy(update=pool.model_dump(exclude_unset=True))
    return check if check and check.enabled else None


def idle_share(
    cluster: HealthCheck | None, pool: HealthCheck | None, at: SpecPath, fewest: int
) -> Iterator[Problem]:
    """Finds a share that rounds down to no machine, in a pool that has at least `fewest`.

    `at` is the pool's path in its cluster. The problem's path is where the share is written.
    """
    check = in_force(cluster, pool)
    share = check.max_unhealthy if check else None
    if isinstance(share, str) and 0 < int(share[:-1]) * fewest < 100:
        yield Problem(
            f"{share} of {fewest} rounds down to 0, so no failed machine of {format_path(at)} is "
            f"replaced at that size; write 1, or at least {math.ceil(100 / fewest)}%",
            (*(at if pool and pool.max_unhealthy else ()), "healthCheck", "maxUnhealthy"),
        )
