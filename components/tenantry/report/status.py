"""Prints the answer of `tenantry status`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from tenantry.checks.isolation.findings import problem_json
from tenantry.live.status import ClusterStatus, ControllerStatus, QuotaUse, TenantStatus
from tenantry.objects.model import Key
from tenantry.objects.namespace import FOUNDATION
from tenantry.report.output import json_text
from tenantry.text import count, visible

_CAUSES = {
    "podSecurity": "Pod Security",
    "quota": "the quota",
    "limitRange": "the LimitRange",
    "limits": "the tenant's limits",
    "admission": "an admission policy or webhook",
    "other": "the API server",
}
_NAMESPACE_STATES = {
    "missing": "is not deployed yet",
    "unmanaged": "exists, but is not deployed as this tenant's",
    "terminating": "is being deleted",
}
_ALWAYS_SHOWN = ("requests.cpu", "cpu", "requests.memory", "memory", "pods")
_WORTH_SHOWING = Fraction(1, 2)
_MOST_WORKLOADS = 10
_LONGEST_MESSAGE = 1000


def as_text(clusters: Sequence[ClusterStatus]) -> str:
    return "\n\n".join("\n".join(map(visible, _cluster_lines(each))) for each in clusters)


def _cluster_lines(cluster: ClusterStatus) -> Iterator[str]:
    """Yields a cluster's summary and its tenants. Those with problems come last, by the prompt."""
    if cluster.error:
        yield f"{cluster.name}: cannot be read"
        yield from (f"  {line}" for line in str(cluster.error).splitlines())
        return
    troubled = sum(not tenant.ok for tenant in cluster.tenants)
    tenants = count(len(cluster.tenants), "tenant")
    yield f"{cluster.name}: {tenants}, {troubled or 'none'} with problems"
    yield from (f"warning: {warning}" for warning in cluster.warnings)
    for tenant in sorted(cluster.tenants, key=lambda tenant: not tenant.ok):
        yield ""
        yield from _tenant_lines(tenant)


def _tenant_lines(tenant: TenantStatus) -> Iterator[str]:
    name = tenant.name if tenant.is_in_files else f"{tenant.name} (not in the files)"
    if set(tenant.namespaces.values()) == {"missing"}:
        yield f"{name}: not deployed yet"
        return
    pods = f"{tenant.ready_pods} of {count(tenant.pods, 'pod')} ready" if tenant.pods else "no pods"
    yield f"{name}: {'ok' if tenant.ok else 'has problems'}, {pods}"
    for namespace, state in tenant.namespaces.items():
        if state in _NAMESPACE_STATES:
            yield _row("namespace", f"{namespace} {_NAMESPACE_STATES[state]}")
    yield from _controller_lines(tenant.controllers)
    for refused in tenant.refused[:_MOST_WORKLOADS]:
        setting = f" (`{refused.cause}`, {refused.setting.place})" if refused.setting else ""
        yield _row("refused", f"{refused.workload}, by {_CAUSES[refused.cause]}{setting}")
        yield _quoted(refused.message)
    waiting = sorted(tenant.waiting, key=lambda each: each.is_starting)
    for each in waiting[:_MOST_WORKLOADS]:
        what = f"{each.workload}" + (f", {count(len(each.pods), 'pod')}" if each.pods else "")
        if each.is_starting:
            yield _row("starting", f"{what}: {each.message}")
        else:
            yield _row("waiting", f"{what}: {each.reason}")
            yield _quoted(each.message)
    if more := len(tenant.refused[_MOST_WORKLOADS:]) + len(waiting[_MOST_WORKLOADS:]):
        yield _row("", f"and {more} more; --format json lists them all")
    yield from _quota_lines(tenant.quota)


def _row(title: str, text: str) -> str:
    return f"  {title:<12}{text}"


def _quoted(message: str) -> str:
    """Sets off what the cluster said, of which a tenant may have written any part."""
    is_long = len(shown := visible(message)) > _LONGEST_MESSAGE
    return _row("", f"| {shown[:_LONGEST_MESSAGE]}{'...' if is_long else ''}")


def _controller_lines(controllers: Sequence[ControllerStatus]) -> Iterator[str]:
    copies: dict[tuple[str, str], list[ControllerStatus]] = defaultdict(list)
    for each in controllers:
        copies[each.operator, each.key.namespace].append(each)
    for (operator, namespace), parts in sorted(copies.items()):
        ready = sum(not part.fault for part in parts)
        yield _row("controller", f"{operator} in {namespace}: {ready} of {len(parts)} ready")
        yield from (_quoted(f"{part.key.name}: {part.fault}") for part in parts if part.fault)


def _quota_lines(entries: Sequence[QuotaUse]) -> Iterator[str]:
    """Yields each quota's CPU, memory and pods, and whatever else is at least half used."""
    quotas: dict[Key, list[str]] = defaultdict(list)
    for each in sorted(entries, key=lambda each: -each.share):
        if each.resource in _ALWAYS_SHOWN or each.share >= _WORTH_SHOWING:
            mark = " (full)" if each.share >= 1 else ""
            quotas[each.quota].append(f"{each.resource} {each.used} of {each.hard}{mark}")
    for key, parts in sorted(quotas.items()):
        name = key.namespace if key.name == FOUNDATION else key.qualified_name
        yield _row("quota", f"{name}: {', '.join(parts)}")


def as_json(clusters: Sequence[ClusterStatus]) -> str:
    listed = [
        {
            "cluster": each.name,
            "ok": each.ok,
            "error": each.error and str(each.error),
            "warnings": each.warnings,
            "tenants": list(map(_tenant_json, each.tenants)),
        }
        for each in clusters
    ]
    return json_text({"ok": all(each.ok for each in clusters), "clusters": listed})


def _tenant_json(tenant: TenantStatus) -> dict[str, Any]:
    return {
        "tenant": tenant.name,
        "ok": tenant.ok,
        "inFiles": tenant.is_in_files,
        "deployed": tenant.is_deployed,
        "namespaces": tenant.namespaces,
        "pods": tenant.pods,
        "readyPods": tenant.ready_pods,
        "controllers": [
            {
                **_key_json(each.key),
                "operator": each.operator,
                "ready": not each.fault,
                "reason": each.fault or None,
            }
            for each in tenant.controllers
        ],
        "refused": [
            {
                **_key_json(each.workload),
                "cause": each.cause,
                "message": each.message,
                "setting": each.setting and problem_json(each.setting),
            }
            for each in tenant.refused
        ],
        "waiting": [
            {
                **_key_json(each.workload),
                "pods": each.pods,
                "reason": each.reason,
                "message": each.message,
            }
            for each in tenant.waiting
        ],
        "quota": [
            {
                "namespace": each.quota.namespace,
                "name": each.quota.name,
                "resource": each.resource,
                "used": each.used,
                "hard": each.hard,
            }
            for each in tenant.quota
        ],
    }


def _key_json(key: Key) -> dict[str, str]:
    return {"kind": key.kind, "namespace": key.namespace, "name": key.name}
