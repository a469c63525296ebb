"""Finds the pods that a LimitRange or a quota would refuse, and the use that is above a quota."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tenantry.checks.impact.model import Break, OfferedSetting, Transition, budget_share
from tenantry.checks.impact.workloads import Workload
from tenantry.errors import SpecPath
from tenantry.objects.container_limits import bounds_out_of_order, container_limits
from tenantry.objects.kinds import Kind, dig
from tenantry.objects.lenient import maps, text_map
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.objects.namespace import FOUNDATION, quota_of
from tenantry.objects.pod_resources import (
    DEFAULTS,
    Pods,
    container_default,
    pods_by_namespace,
    refusal_causes,
)
from tenantry.objects.quotas import object_usage
from tenantry.spec.base import field_names
from tenantry.spec.quantity import amount, canonical, spelled
from tenantry.spec.quota import COMPUTE
from tenantry.spec.shapes import POD_TEMPLATE_PATHS
from tenantry.spec.tenant import LimitRange, NamespaceSpec
from tenantry.text import some

LIMIT_RANGE = ("", "LimitRange")
QUOTA = ("", "ResourceQuota")

_FIELDS = ("default", "defaultRequest", "min", "max")
_POD_COUNTS = ("pods", "count/pods")
# One setting can call for another: a higher default takes more of the quota.
_MOST_ROUNDS = 8

_Values = dict[SpecPath, str]


class _Demand(NamedTuple):
    """What one workload's pods ask for."""

    workload: Workload
    next_pod: Pods
    running: Sequence[Pods]


class _Shortfall(NamedTuple):
    """A break, with the value of one setting that would mend it, if there is one."""

    found: Break
    setting: SpecPath
    needed: Fraction | None


class NamespaceResources:
    """Holds what runs in one namespace to its LimitRange and its quota.

    :param plurals: The name by which a quota counts each kind of object that was read.
    """

    def __init__(
        self,
        transition: Transition,
        namespace: str,
        workloads: Sequence[Workload],
        plurals: Mapping[Kind, str],
    ) -> None:
        self._transition, self._namespace = transition, namespace
        self._settings = transition.settings(namespace)
        declared = (
            o for kind in POD_TEMPLATE_PATHS for o in transition.declared.of(kind, namespace)
        )
        self._declared = self._amounts(declared)
        self._demands = [
            _Demand(each, pods, [] if each.is_rewritten else self._amounts(each.pods))
            for each in workloads
            for pods in self._amounts([each.next_pod])
        ]
        ranges = transition.after.of(LIMIT_RANGE, namespace)
        self._others = [e for o in ranges if o.key.name != FOUNDATION for e in _entries_of(o)]
        self._objects_use: dict[str, Fraction] = defaultdict(Fraction)
        for kind, plural in plurals.items():
            for obj in transition.after.of(kind, namespace) if plural != "pods" else ():
                with suppress(ValueError):  # Kubernetes takes sizes that no volume can have.
                    for entry, use in object_usage(obj, plural).items():
                        self._objects_use[entry] += use

    def breaks(self) -> Iterator[Break]:
        """Yields each break. Those over one resource share the remedy that mends them all."""
        before, quota = self._transition.before, quota_of(self._settings)
        ranges, hard = (
            before.get(Key(*k, self._namespace, FOUNDATION)) for k in (LIMIT_RANGE, QUOTA)
        )
        limits_now = next(iter(_entries_of(ranges)), {}) if ranges else {}
        quota_now = text_map(hard.body, "spec", "hard") if hard else {}
        for resource in dict.fromkeys([*COMPUTE, *map(_resource_of, quota)]):
            if not (shortfalls := self._under(self._settings, resource)):
                continue
            earlier = self._shortfalls(limits_now, quota_now, resource)
            known = {(each.found.name, each.found.is_certain) for each in earlier}
            remedy = self._remedy(resource)
            for found, *_ in shortfalls:
                is_new = known.isdisjoint({(found.name, found.is_certain), (found.name, True)})
                advice = "" if remedy else found.advice
                yield replace(found, remedy=remedy, advice=advice, is_new=is_new)

    def _amounts(self, objects: Iterable[KubeObject]) -> list[Pods]:
        return pods_by_namespace(objects).get(self._namespace, [])

    def _under(self, settings: NamespaceSpec, resource: str) -> list[_Shortfall]:
        """Returns the shortfalls in one resource, under the objects that some settings render."""
        quota = quota_of(settings)
        limits = container_limits(settings.limit_range, quota, self._declared)
        return self._shortfalls(limits, quota, resource)

    def _shortfalls(self, ours: Body, quota: Mapping[str, str], resource: str) -> list[_Shortfall]:
        """Returns the shortfalls in one resource, under our LimitRange's entry and the others.

        Kubernetes takes the defaults from any one LimitRange. What depends on which is not certain.
        """
        orders = [[ours, *self._others], *([[*self._others, ours]] if self._others else [])]
        results = [list(self._judged(_combined(order), quota, resource)) for order in orders]
        certain = [{e.found.name for e in result if e.found.is_certain} for result in results]
        always = set.intersection(*certain)
        return [
            each
            if each.found.name in always
            else each._replace(found=replace(each.found, is_certain=False))
            for result in results
            for each in result
        ]

    def _judged(
        self, limits: Body, quota: Mapping[str, str], resource: str
    ) -> Iterator[_Shortfall]:
        """Yields the shortfalls in one resource, under one entry for containers."""
        others = _combined(self._others)
        for workload, pods, _ in self._demands if resource in COMPUTE else ():
            cause = next(refusal_causes(limits, quota, pods, resource), None)
            # No setting of ours matters to a pod that another LimitRange refuses by itself.
            if cause and not any(refusal_causes(others, {}, pods, resource)):
                fault, _, advice = cause.message.rpartition("; ")
                key = "quota" if cause.setting[:1] == ("quota",) else "limitRange"
                found = Break(
                    self._namespace,
                    workload.key,
                    f"{key}.{resource}",
                    f"its next pod is refused: {fault}",
                    not workload.is_idle,
                    advice=advice,
                )
                yield _Shortfall(found, cause.setting, cause.needed)
        for entry, cap in quota.items():
            if _resource_of(entry) == resource:
                judge = self._use_by_pods if _is_for_pods(entry) else self._use_by_objects
                yield from judge(limits, entry, cap)

    def _use_by_objects(self, _limits: Body, entry: str, cap: str) -> Iterator[_Shortfall]:
        """Yields a shortfall if objects take more than a quota allows. It asks a quarter more."""
        if (use := self._objects_use[entry]) > amount(cap):
            message = (
                f"{spelled(use, cap)} of {entry} are in use and the quota is {cap}, so whatever "
                "needs more is refused"
            )
            yield self._over(entry, message, True, use + use // 4)

    def _use_by_pods(self, limits: Body, entry: str, cap: str) -> Iterator[_Shortfall]:
        """Yields a shortfall if pods take more than a quota allows, or leave no room for one."""
        key = ("limits" if entry.startswith("limits.") else "requests", _resource_of(entry))
        default = container_default(limits, key) or Fraction()

        def use(pods: Pods, default: Fraction) -> Fraction:
            return Fraction(1) if entry in _POD_COUNTS else pods.usage(key, default)

        now = total = Fraction()
        shares: dict[Key, Fraction] = defaultdict(Fraction)
        extra: dict[Key, Fraction] = {}
        for workload, pods, running in self._demands:
            taken, one = (
                sum((use(each, Fraction()) for each in running), Fraction()),
                use(pods, default),
            )
            share = max(taken, workload.replicas * one)
            now, total = now + taken, total + share
            shares[workload.key] += share
            if one and _starts_extra_pods(workload):
                extra[workload.key] = one
        needed = total + max(extra.values(), default=Fraction())
        if total > amount(cap):
            largest = some(
                [f"{k.kind} {k.name}" for k in sorted(shares, key=lambda k: (-shares[k], k))], 3
            )
            takes = f"take {spelled(now, cap)} of {entry}"
            if now <= amount(cap):
                takes = f"take {spelled(total, cap)} of {entry} once all are started again"
            message = (
                f"the pods of {largest} {takes} and the quota is {cap}, so new pods are refused"
            )
            yield self._over(entry, message, True, needed)
        elif needed > amount(cap):
            names = some(
                [f"{k.kind} {k.name}" for k in sorted(extra) if total + extra[k] > amount(cap)]
            )
            message = (
                f"pods take {spelled(total, cap)} of {entry} and the quota is {cap}, which leaves "
                f"no room for a rollout or a run of {names}"
            )
            yield self._over(entry, message, False, needed)

    def _over(self, entry: str, message: str, is_certain: bool, needed: Fraction) -> _Shortfall:
        advice = "use less, or raise the quota"
        found = Break(self._namespace, None, f"quota.{entry}", message, is_certain, advice=advice)
        return _Shortfall(found, ("quota", entry), needed)

    def _remedy(self, resource: str) -> tuple[OfferedSetting, ...]:
        """Returns settings under which nothing falls short of a resource, if it finds any."""
        theirs = _combined(self._others)
        same_defaults: _Values = {
            ("limitRange", field, resource): theirs[field][resource]
            for field in DEFAULTS.values()
            if resource in theirs[field]
        }
        for start in ({}, same_defaults):
            if values := self._mended(dict(start), resource):
                settings = (
                    OfferedSetting(path, _as_written(value)) for path, value in values.items()
                )
                return (*settings, *self._budgets(values))
        return ()

    def _mended(self, values: _Values, resource: str) -> _Values | None:
        """Adds to the values what each shortfall needs, until there is none. None if it cannot."""
        like = "1Mi" if re.search("memory|storage$|hugepages", resource) else "1"
        for _ in range(_MOST_ROUNDS):
            settings = _with_values(self._settings, values)
            if not (shortfalls := self._under(settings, resource)):
                return None if any(bounds_out_of_order(settings.limit_range)) else values
            asked: dict[SpecPath, list[Fraction]] = {}
            for _, path, needed in shortfalls:
                if not path:
                    return None
                if needed is None:
                    usual = container_limits(LimitRange(), quota_of(settings), ())
                    needed = amount(usual[str(path[1])][resource])
                asked.setdefault(path, []).append(needed)
            # The quota is judged last, since it must fit the defaults as they will be.
            paths = [path for path in asked if path[0] == "limitRange"] or asked
            for path in paths:
                values[path] = spelled((min if path[1] == "min" else max)(asked[path]), like)
        return None

    def _budgets(self, values: _Values) -> Iterator[OfferedSetting]:
        """Yields the entries of the tenant's budget that must rise with these values."""
        name = self._transition.tenant_of[self._namespace]
        before, after = quota_of(self._settings), quota_of(_with_values(self._settings, values))
        for key, budget in self._transition.spec.tenants[name].limits.budget.items():
            others = self._transition.budgets_in_use[name, key] - budget_share(before, key)
            total = others + budget_share(after, key)
            if total > amount(budget):
                yield OfferedSetting(("limits", "budget", key), _as_written(spelled(total, budget)))


def _entries_of(limit_range: KubeObject) -> list[Body]:
    """Returns a LimitRange's entries for containers, less amounts that no container can have."""
    entries = (e for e in maps(limit_range.body, "spec", "limits") if e.get("type") == "Container")
    return [{field: dict(_readable(entry, field)) for field in _FIELDS} for entry in entries]


def _readable(entry: Body, field: str) -> Iterator[tuple[str, str]]:
    """Yields each resource in a field of an entry, with its amount, if that can be read."""
    for resource, value in text_map(entry, field).items():
        with suppress(ValueError):
            yield resource, canonical(value)


def _combined(entries: Sequence[Body]) -> Body:
    """Returns one entry with the first defaults of some, and the narrowest of their bounds."""
    combined: Body = {}
    for field in _FIELDS:
        pairs = [pair for entry in reversed(entries) for pair in text_map(entry, field).items()]
        if field in ("min", "max"):
            pairs.sort(key=lambda pair: amount(pair[1]), reverse=field == "max")
        combined[field] = dict(pairs)
    return combined


def _is_for_pods(entry: str) -> bool:
    """Whether an entry of a quota bounds pods, and not other objects."""
    is_amount = entry.startswith(("requests.", "limits.", "hugepages-")) or entry in COMPUTE
    is_claims = entry == "requests.storage" or ".storageclass.storage.k8s.io/" in entry
    return entry in _POD_COUNTS or (is_amount and not is_claims)


def _resource_of(entry: str) -> str:
    """Returns the resource that an entry of a quota bounds, as a container would name it."""
    return entry.removeprefix("requests.").removeprefix("limits.") if _is_for_pods(entry) else entry


def _starts_extra_pods(workload: Workload) -> bool:
    """Whether it starts a pod beside those that run: for a rolling update, or on a schedule."""
    strategy = dig(workload.source.body, "spec", "strategy")
    surges = dig(strategy, "type") != "Recreate"
    surges = surges and dig(strategy, "rollingUpdate", "maxSurge") not in (0, "0%")
    kind = workload.source.key.kind
    return not workload.is_idle and (kind == "CronJob" or (kind == "Deployment" and surges))


def _with_values(settings: NamespaceSpec, values: _Values) -> NamespaceSpec:
    """Returns settings with other values in their `quota` and `limitRange`."""
    quota, limits = dict(settings.quota), settings.limit_range
    for path, value in values.items():
        if path[0] == "quota":
            quota[str(path[1])] = value
        else:
            field = field_names(LimitRange, python_names=False)[str(path[1])]
            limits = limits.model_copy(update={field: getattr(limits, field) | {path[2]: value}})
    return settings.model_copy(update={"quota": quota, "limit_range": limits})


def _as_written(quantity: str) -> str | int:
    return int(quantity) if quantity.isdigit() else quantity
