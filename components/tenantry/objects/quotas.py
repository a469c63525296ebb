"""Works out what objects take of a ResourceQuota, and which of its entries have no effect."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from tenantry.errors import Problem
from tenantry.objects.kinds import dig, is_crd
from tenantry.objects.model import KubeObject
from tenantry.spec.quantity import amount
from tenantry.spec.quota import Countable, check_custom_count, check_quota_key, tightest


def object_usage(obj: KubeObject, plural: str) -> dict[str, Fraction]:
    """Returns what an object takes of a quota, by entry. A pod's resources are left out."""
    spec = obj.body.get("spec")
    names = [f"count/{plural}.{obj.key.group}"] if obj.key.group else [plural, f"count/{plural}"]
    usage = dict.fromkeys(names, Fraction(1))
    if obj.key[:2] == ("", "Service") and dig(spec, "type") in ("NodePort", "LoadBalancer"):
        has_ports = dig(spec, "allocateLoadBalancerNodePorts") is not False
        usage["services.nodeports"] = Fraction(len(dig(spec, "ports") or ()) * has_ports)
        usage["services.loadbalancers"] = Fraction(dig(spec, "type") == "LoadBalancer")
    if obj.key[:2] == ("", "PersistentVolumeClaim"):
        usage["requests.storage"] = amount(dig(spec, "resources", "requests", "storage") or "0")
        if name := dig(spec, "storageClassName"):
            prefix = f"{name}.storageclass.storage.k8s.io/"
            usage |= {prefix + entry: usage[entry] for entry in (plural, "requests.storage")}
    return usage


def uncounted_entries(objects: Sequence[KubeObject]) -> Iterator[Problem]:
    """Checks the ResourceQuotas among the objects, knowing the CRDs that are among them too."""
    custom: dict[str, list[Countable]] = {}
    for kind in (_countable(obj) for obj in objects if is_crd(obj.key)):
        for word in {kind.plural, kind.kind.lower()}:
            custom.setdefault(word, []).append(kind)
    faults: dict[str, str] = {}
    for obj in objects:
        hard = dig(obj.body, "spec", "hard") if obj.key[:2] == ("", "ResourceQuota") else None
        for key in hard if isinstance(hard, dict) else ():
            if key not in faults:
                word = key.removeprefix("count/").partition(".")[0].lower()
                faults[key] = _fault(key, custom.get(word, ()))
            if faults[key]:
                below = () if obj.origin[-1:] == ("quota",) else ("spec", "hard")
                yield Problem(faults[key], (*obj.origin, *below, key))


def overruled_entries(quota: Mapping[str, str]) -> Iterator[Problem]:
    """Finds each entry of a namespace's quota that has a smaller one under its other name."""
    for key, value in quota.items():
        other = tightest(quota, key) or key
        if other != key and amount(quota[other]) < amount(value):
            yield Problem(
                f"{value} has no effect, since {other} is the same entry and allows only "
                f"{quota[other]}; write {other} here instead",
                ("quota", key),
            )


def _countable(crd: KubeObject) -> Countable:
    plural, _, group = crd.key.name.partition(".")
    kind, scope = dig(crd.body, "spec", "names", "kind"), dig(crd.body, "spec", "scope")
    return Countable(group, str(kind), plural, scope != "Cluster")


def _fault(key: str, custom: Sequence[Countable]) -> str:
    """Says why an entry is never counted, or nothing if it may be."""
    try:
        check_custom_count(check_quota_key(key), custom)
    except ValueError as error:
        return str(error)
    return ""
