"""Collects the results of the isolation proof."""

from typing import Literal

from tenantry.checks.isolation.findings import Cover, Edge, Finding, Verdict
from tenantry.checks.isolation.tenancy import Declaration, Tenancy
from tenantry.errors import Problem

Chain = tuple[Problem, ...]

# For each risk that `sharing` can accept: its kind of finding, and the remedy.
_RISKS = {
    "privilegedPods": ("privileged-pods", "use podSecurity: baseline"),
    "endpoints": ("endpoints", "use a Service with a selector"),
    "deviceAdminAccess": ("device-access", "remove the label"),
}


def or_declare(tenant: str, keys: str) -> str:
    """Returns the end of a remedy that offers a `sharing` entry with these keys."""
    return f", or declare it in {tenant}'s sharing: {{{keys}, reason: ...}}"


class Ledger:
    """Records findings, exceptions, warnings and edges, each once, and gives the verdict."""

    def __init__(self, tenancy: Tenancy) -> None:
        self._tenancy = tenancy
        self._findings: dict[Problem, Finding] = {}
        self._exceptions: dict[Problem, Finding] = {}
        self._warnings: dict[Problem, None] = {}
        self._edges: dict[Edge, None] = {}

    def refuse(
        self,
        kind: str,
        tenant: str,
        message: str,
        chain: Chain,
        remedy: str,
        *,
        at: Problem,
        cover: Cover | None = None,
    ) -> None:
        """Records a breach that stops a deploy. `at` is the step of `chain` to be changed."""
        # A built-in binding has no line, so the fault is in the last link that has one.
        paths = (link.path for link in (at, *reversed(chain)) if link.path)
        summary = Problem(message, next(paths, ()))
        finding = Finding(summary, chain, kind, tenant, remedy, cover=cover)
        self._findings.setdefault(summary, finding)

    def allow(
        self, kind: str, tenant: str, message: str, chain: Chain, declaration: Declaration
    ) -> None:
        """Records an exception: a breach that passes because it was declared with a reason."""
        summary = Problem(f"{message}: {' '.join(declaration.reason.split())}", declaration.path)
        exception = Finding(summary, chain, kind, tenant, reason=declaration.reason)
        self._exceptions.setdefault(summary, exception)

    def refuse_unless_accepted(
        self,
        risk: Literal["privilegedPods", "endpoints", "deviceAdminAccess"],
        tenant: str,
        namespace: str,
        message: str,
        chain: Chain,
        at: Problem,
    ) -> None:
        """Records a finding, or an exception if the namespace's `sharing` accepts the risk."""
        kind, remedy = _RISKS[risk]
        if declaration := self._tenancy.risk_declaration(namespace, risk):
            self.allow(kind, tenant, message, chain, declaration)
            return
        if owner := self._tenancy.owner.get(namespace):
            remedy += or_declare(owner, f"accept: {risk}")
        else:
            remedy = "grant a role without that rule"
        cover = Cover(namespace, {"accept": risk}) if owner else None
        self.refuse(kind, tenant, message, chain, remedy, at=at, cover=cover)

    def add_edge(
        self, source: str, target: str, kind: str, declaration: Declaration | None
    ) -> None:
        """Records that one tenant reaches another. An empty `source` means anyone, or many."""
        reason = declaration.reason if declaration else ""
        self._edges[Edge(source or "*", target, kind, declaration is not None, reason)] = None

    def warn(self, problem: Problem) -> None:
        self._warnings[problem] = None

    def verdict(self) -> Verdict:
        """Returns all that has been recorded so far."""
        return Verdict(
            [*self._findings.values()],
            [*self._exceptions.values()],
            [*self._warnings],
            [*self._edges],
        )
