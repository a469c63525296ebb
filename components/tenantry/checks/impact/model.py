"""What the impact check is given, and what it finds."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.objects.audit import is_restriction
from tenantry.objects.kinds import Kind, is_workload
from tenantry.objects.model import DIGEST, ENFORCEMENT, Key, KubeObject, namespace_key
from tenantry.objects.namespace import quota_of
from tenantry.objects.stamps import digest
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.quantity import amount
from tenantry.spec.quota import tightest
from tenantry.spec.tenant import NamespaceSpec

NAMESPACE = ("", "Namespace")
SERVICE = ("", "Service")


class OfferedSetting(NamedTuple):
    """A value for one of a namespace's settings."""

    path: SpecPath
    value: Any


@dataclass(frozen=True)
class Break:
    """Something in the cluster that would stop working under the settings of one namespace."""

    namespace: str
    subject: Key | None
    """The object that breaks. None if it is the namespace as a whole."""
    cause: str
    """What refuses it or what it loses, such as `podSecurity` or `callers.ingress`."""
    message: str
    is_certain: bool
    """False if it depends on what no object shows, or on something that may never happen."""
    remedy: tuple[OfferedSetting, ...] = ()
    """The settings that prevent it, if the objects show which would."""
    advice: str = ""
    """What to do where they do not."""
    is_new: bool = True
    """False if the cluster as it is would refuse the same."""
    reason: str | None = None
    """Why it is accepted, if `acceptedBreaks` names it."""

    @property
    def name(self) -> str:
        """What `acceptedBreaks` calls it, as in `shop/Deployment/web/podSecurity`."""
        subject = (self.subject.kind, self.subject.name) if self.subject else ()
        return "/".join((self.namespace, *subject, self.cause))

    @property
    def is_blocking(self) -> bool:
        """Whether it is certain, and not accepted."""
        return self.is_certain and self.reason is None


class Inventory:
    """A cluster's objects, by key, by kind and by namespace."""

    def __init__(self, objects: Iterable[KubeObject]) -> None:
        self._by_key = {obj.key: obj for obj in objects}
        self._lists: dict[tuple[Kind, str | None], list[KubeObject]] = defaultdict(list)
        for key, obj in self._by_key.items():
            self._lists[key[:2], None].append(obj)
            self._lists[key[:2], key.namespace].append(obj)

    def get(self, key: Key) -> KubeObject | None:
        return self._by_key.get(key)

    def of(self, kind: Kind, namespace: str | None = None) -> Sequence[KubeObject]:
        """Returns the objects of one kind, in one namespace or in all."""
        return self._lists.get((kind, namespace), ())

    def tenant_in(self, namespace: str) -> str | None:
        """Returns the tenant whose label a namespace has."""
        found = self.get(namespace_key(namespace))
        return found.tenant if found else None

    def __iter__(self) -> Iterator[KubeObject]:
        return iter(self._by_key.values())


class Transition:
    """A cluster as it is, and as a deploy would leave it.

    :param live: The cluster's objects.
    :param declared: The objects that the deploy applies.
    :param leaving: The live objects that it deletes.
    """

    def __init__(
        self,
        spec: ClusterSpec,
        live: Iterable[KubeObject],
        declared: Iterable[KubeObject],
        leaving: Collection[Key],
    ) -> None:
        self.spec, self.before = spec, Inventory(live)
        self.declared = Inventory(declared)
        self.rewritten: set[Key] = set()
        """The workloads that the deploy changes, whose running pods say nothing of their next."""
        after = {obj.key: obj for obj in self.before if obj.key not in leaving}
        for obj in self.declared:
            old = after.get(obj.key)
            if is_restriction(obj.key) or (old is None and obj.key[:2] == NAMESPACE):
                after[obj.key] = obj
            elif old and (obj.key[:2] == NAMESPACE or old.annotations.get(DIGEST) != digest(obj)):
                after[obj.key] = _applied(obj, old)
                if is_workload(obj.key):
                    self.rewritten.add(obj.key)
        self.after = Inventory(after.values())
        """Of what the deploy creates it has only namespaces and restrictions, as none runs yet."""
        self.tenant_of = {
            namespace: name
            for name, tenant in spec.tenants.items()
            for namespace in tenant.namespace_names(name)
        }

    def settings(self, namespace: str) -> NamespaceSpec:
        """Returns what the files say of a tenant's namespace."""
        return self.spec.tenants[self.tenant_of[namespace]].settings_of(namespace)

    @cached_property
    def budgets_in_use(self) -> dict[tuple[str, str], Fraction]:
        """How much of each `limits.budget` entry the quotas use up, by tenant and entry."""
        totals: dict[tuple[str, str], Fraction] = defaultdict(Fraction)
        for namespace, name in self.tenant_of.items():
            for key in self.spec.tenants[name].limits.budget:
                totals[name, key] += budget_share(quota_of(self.settings(namespace)), key)
        return totals


def budget_share(quota: Mapping[str, str], key: str) -> Fraction:
    """Returns how much of one key of a budget a quota takes."""
    return amount(quota.get(tightest(quota, key) or "", "0"))


def _applied(declared: KubeObject, live: KubeObject) -> KubeObject:
    """Returns a live object with the declared content. Its status and others' metadata stay."""
    labels = {key: value for key, value in live.labels.items() if key != ENFORCEMENT}
    metadata = live.body["metadata"] | {
        "labels": labels | declared.labels,
        "annotations": live.annotations | declared.annotations,
    }
    return KubeObject(live.body | declared.body | {"metadata": metadata})
