"""Finds the workloads and other objects that Pod Security or `limits` would refuse."""

import ipaddress
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tenantry.checks.impact.model import SERVICE, Break, OfferedSetting, Transition
from tenantry.checks.impact.workloads import Workload
from tenantry.objects.allowances import SOLVER_LABEL, service_types
from tenantry.objects.audit import is_audited
from tenantry.objects.breaches import Breach, breaches_in
from tenantry.objects.hosts import HOSTS_BY_KIND
from tenantry.objects.limits import Claim, clashing_claims
from tenantry.objects.model import ENFORCE, Key, KubeObject, namespace_key
from tenantry.objects.pod_security import level_needed
from tenantry.objects.readback import limits_in
from tenantry.spec.limits import Limits
from tenantry.spec.tenant import POD_SECURITY_LEVELS, NamespaceSpec

PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
LIMITED_KINDS = (SERVICE, ("", "PersistentVolumeClaim"), *HOSTS_BY_KIND)
"""The kinds that `limits` holds, beside workloads."""

_RANKS: dict[str, int] = {level: rank for rank, level in enumerate(POD_SECURITY_LEVELS)}
_CLAIMED = ("hostnames", "externalIPs")


class _Offence(NamedTuple):
    """One way in which a live object, or the next pod that it creates, breaks a rule."""

    subject: Key
    breach: Breach
    outcome: str
    is_certain: bool


def pod_security_breaks(
    transition: Transition, namespace: str, workloads: Sequence[Workload]
) -> Iterator[Break]:
    """Finds the workloads whose next pod the namespace's Pod Security level would refuse."""
    settings, live = transition.settings(namespace), transition.before.get(namespace_key(namespace))
    rank_now = _RANKS.get(live.labels.get(ENFORCE, "") if live else "", _RANKS["privileged"])
    for workload in workloads:
        level, causes = level_needed(workload.next_pod.body["spec"], workload.next_pod.annotations)
        if _RANKS[level] <= _RANKS[settings.pod_security]:
            continue
        remedy = [OfferedSetting(("podSecurity",), level)]
        if level == "privileged":
            entry = {"accept": "privilegedPods", "reason": "It ran privileged pods before"}
            remedy.append(OfferedSetting(("sharing", "privileged-pods"), entry))
        message = f"Pod Security {settings.pod_security} refuses its next pod ({', '.join(causes)})"
        yield Break(
            namespace,
            workload.key,
            "podSecurity",
            message,
            not workload.is_idle,
            tuple(remedy),
            is_new=_RANKS[level] <= rank_now,
        )


def limit_breaks(
    transition: Transition, namespaces: Collection[str], workloads: Mapping[str, Sequence[Workload]]
) -> Iterator[Break]:
    """Finds what `limits` would refuse in these namespaces.

    A list replaces the one before it, so a remedy has the entries for all of a namespace's breaks.
    """
    classes = transition.after.of(PRIORITY_CLASS)
    defaults = [obj.key.name for obj in classes if obj.body.get("globalDefault")]

    def offences_in(name: str, settings: NamespaceSpec) -> Iterator[_Offence]:
        return _offences(transition, name, workloads.get(name, ()), settings, defaults)

    offences = {name: list(offences_in(name, transition.settings(name))) for name in namespaces}
    taken = _taken_by_others(transition, offences)
    for namespace, found in offences.items():
        if not found:
            continue
        tenant, known = transition.tenant_of[namespace], set()
        if now := _limits_now(transition, namespace):
            earlier = offences_in(namespace, now)
            known = {(each.subject, each.breach.limit, each.breach.value) for each in earlier}
        entries: dict[str, dict[str, None]] = defaultdict(dict)
        for _, breach, *_ in found:
            if (entry := _entry_for(breach)) and (tenant, entry) not in taken:
                entries[breach.limit][entry] = None
        remedies = {
            key: _wider(transition.settings(namespace), key, entries[key]) for key in entries
        }
        for subject, breach, outcome, is_certain in found:
            fault, _, advice = breach.message.rpartition("; ")
            entry, cause = _entry_for(breach), f"limits.{breach.limit}"
            is_new = (subject, breach.limit, breach.value) not in known
            each = Break(
                namespace, subject, cause, f"{outcome}, as it {fault}", is_certain, is_new=is_new
            )
            if breach.limit == "nodeSelector":
                yield replace(each, remedy=(OfferedSetting(("limits", "nodeSelector"), None),))
            elif other := taken.get((tenant, entry or "")):
                yield replace(
                    each, advice=f"change it, since the tenant {other} claims {entry} too"
                )
            elif entry:
                yield replace(each, remedy=(remedies[breach.limit],))
            else:
                yield replace(each, advice=advice if breach.value is None else "change it")


def _offences(
    transition: Transition,
    namespace: str,
    workloads: Sequence[Workload],
    settings: NamespaceSpec,
    defaults: Sequence[str],
) -> Iterator[_Offence]:
    """Holds a namespace's objects to some limits, less cert-manager's solver, which is exempt.

    `defaults` names the PriorityClasses that a pod gets if it asks for none.
    """

    def breaches(obj: KubeObject) -> Iterator[Breach]:
        return iter(()) if SOLVER_LABEL in obj.labels else breaches_in(obj, settings, defaults)

    for each in workloads:
        for breach in breaches(each.next_pod):
            yield _Offence(each.key, breach, "its next pod is refused", not each.is_idle)
        for breach in breaches(each.source) if each.key.kind == "StatefulSet" else ():
            if breach.path[:2] == ("spec", "volumeClaimTemplates"):
                yield _Offence(each.key, breach, "a new replica's claim is refused", False)
    # The admission policy lets an update keep the values that an object has already.
    for kind in LIMITED_KINDS:
        for obj in transition.after.of(kind, namespace):
            for breach in breaches(obj):
                yield _Offence(obj.key, breach, "it stays, but could not be created again", False)


def _limits_now(transition: Transition, namespace: str) -> NamespaceSpec | None:
    """Returns the limits that the cluster enforces in a namespace, if it enforces any."""
    live = transition.before.get(namespace_key(namespace))
    if not (live and live.tenant) or is_audited(live):
        return None
    limits = limits_in(live.annotations)
    return NamespaceSpec.model_construct(limits=limits, annotations=live.annotations)


def _entry_for(breach: Breach) -> str | None:
    """Returns the narrowest entry of a limit that allows a value, if the files take one."""
    entry = breach.value
    if entry is None:
        return None
    try:
        if breach.limit == "registries":
            folder, _, image = entry.partition("@")[0].rpartition("/")
            entry = f"{folder}/{image.partition(':')[0]}"
        elif breach.limit == "externalIPs":
            entry = str(ipaddress.ip_network(entry))
        Limits.model_validate({breach.limit: [entry]})
    except ValueError:
        return None
    return entry


def _wider(settings: NamespaceSpec, key: str, entries: Collection[str]) -> OfferedSetting:
    """Returns the setting that adds entries to one of a namespace's limits."""
    limits = settings.limits.model_dump(by_alias=True) | {"serviceTypes": service_types(settings)}
    return OfferedSetting(("limits", key), [*limits[key], *sorted(entries)])


def _taken_by_others(
    transition: Transition, offences: Mapping[str, Sequence[_Offence]]
) -> dict[tuple[str, str], str]:
    """Finds the hostnames and addresses that `check` would not let a tenant add to its limits.

    It returns the other tenant that has or needs each, by the first tenant and the entry.
    """
    wanted: dict[str, list[Claim]] = {key: [] for key in _CLAIMED}
    for namespace, found in offences.items():
        for _, breach, *_ in found:
            if breach.limit in wanted and (entry := _entry_for(breach)):
                wanted[breach.limit].append(Claim(entry, transition.tenant_of[namespace], ()))
    pairs = clashing_claims(transition.spec, *wanted.values())
    return {(one.tenant, one.value): other.tenant for one, other in pairs}
