"""The proof for External Secrets' cluster-wide kinds, which serve secrets to many namespaces."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import re2

from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.tenancy import Declaration, Tenancy
from tenantry.errors import Problem
from tenantry.lookups import built_once
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, path_in, text, text_map, texts
from tenantry.objects.model import KubeObject
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.selectors import LabelIndex, parse_selector
from tenantry.text import some

_GROUPS = ("external-secrets.io", "generators.external-secrets.io")
_SOURCES = ("ClusterSecretStore", "ClusterGenerator")
# Each kind that makes objects in other namespaces, with the field that holds their spec.
_COPIERS = {"ClusterExternalSecret": "externalSecretSpec", "ClusterPushSecret": "pushSecretSpec"}
# These make up a new value each time, with no credential.
_LITERAL_START = re.compile(r"\^([-a-z0-9]+)(?![?*{(])")
_HARMLESS_GENERATORS = ("Password", "SSHKey", "UUID")

_Labels = Mapping[str, Mapping[str, str]]
_NAMED = 4


class _Served(NamedTuple):
    """The namespaces that a source of secrets serves."""

    namespaces: Collection[str]
    counts: Mapping[str, int]
    """How many of them each tenant has."""


def judge_secret_stores(objects: Sequence[KubeObject], tenancy: Tenancy, ledger: Ledger) -> None:
    """Refuses a source of secrets that is open to all, or to several tenants, unless declared."""
    ours = [obj for obj in objects if obj.key.group in _GROUPS]
    known = {(obj.key.kind, obj.key.name) for obj in ours}
    labels = {
        obj.key.name: text_map(obj.labels) | {NAMESPACE_NAME: obj.key.name}
        for obj in (objects if ours else ())
        if obj.key[:2] == ("", "Namespace") and obj.key.name in tenancy.owner
    }
    everyone = _Served(labels, Counter(tenancy.owner[name] for name in labels))
    for obj in ours:
        spec, kind = obj.body.get("spec"), obj.key.kind
        if kind == "ClusterSecretStore" and (conditions := maps(spec, "conditions")):
            found = {name for each in conditions for name in _matched(each, labels)}
            link = Problem("its conditions match them", path_in(obj, "spec", "conditions"))
            remedy = "give each tenant a store whose conditions name only its namespaces"
        elif kind in _SOURCES and text(spec, "kind") not in _HARMLESS_GENERATORS:
            link = Problem(
                "it has no conditions, so any namespace can use it", path_in(obj, "spec")
            )
            remedy = "name one tenant's namespaces in spec.conditions"
            if kind == "ClusterGenerator":
                remedy = "use a generator in the namespace that needs it"
            _report(obj, everyone, link, remedy, tenancy, ledger)
            continue
        elif kind in _COPIERS and set(_sources_in(dig(spec, _COPIERS[kind]))) - known:
            # A source in the fleet is judged by its own conditions, which bind these copies too.
            found = set(_matched(spec, labels))
            link = Problem(
                "it selects them, and its store is not in the fleet", path_in(obj, "spec")
            )
            remedy = "select the namespaces of one tenant"
        else:
            continue
        counts = Counter(tenancy.owner[name] for name in sorted(found))
        if len(counts) > 1:
            _report(obj, _Served(found, counts), link, remedy, tenancy, ledger)


def _report(
    obj: KubeObject,
    served: _Served,
    link: Problem,
    remedy: str,
    tenancy: Tenancy,
    ledger: Ledger,
) -> None:
    """Records an exception for each tenant that declares it, and a finding for the rest."""
    declared: dict[str, Declaration] = {}
    declaring = Counter[str]()
    for namespace in sorted(set(tenancy.sharing_store.get(obj.key.name, ()))):
        if namespace in served.namespaces and (
            declaration := tenancy.store_declaration(namespace, obj.key.name)
        ):
            declared.setdefault(tenancy.owner[namespace], declaration)
            declaring[tenancy.owner[namespace]] += 1
    for tenant, declaration in declared.items():
        message = f"{tenant} shares the secrets behind {obj.key}"
        ledger.allow("shared-store", tenant, message, (link,), declaration)
    covered = {tenant for tenant, count in declaring.items() if count == served.counts[tenant]}
    if tenants := list(islice((each for each in served.counts if each not in covered), _NAMED)):
        who = some(tenants, _NAMED, total=len(served.counts) - len(covered))
        message = f"{who} can use {obj.key}, and so reach secrets that are not their own"
        chain = (Problem(f"{obj.key} serves the namespaces of {who}", obj.origin), link)
        entry = f"{{secretStore: {obj.key.name}, reason: ...}}"
        remedy += f", or declare it in the sharing of each, or of tenantDefaults: {entry}"
        tenant = "" if tenants[1:] else tenants[0]
        ledger.refuse("shared-store", tenant, message, chain, remedy, at=link)


def _matched(holder: Any, labels: _Labels) -> Iterator[str]:
    """Yields the namespaces that any of a condition's names, selectors and patterns match."""
    yield from (name for name in texts(holder, "namespaces") if name in labels)
    selectors = [dig(holder, "namespaceSelector"), *maps(holder, "namespaceSelectors")]
    for selector in (parse_selector(each) for each in selectors if each is not None):
        names, index = _indexed(labels)
        yield from (names[position] for position in index.selected(selector))
    options = re2.Options()
    options.log_errors = False
    for pattern in texts(holder, "namespaceRegexes"):
        try:
            compiled = re2.compile(pattern, options)
            yield from filter(compiled.search, _within_reach(pattern, _indexed(labels)[0]))
        except re2.error:
            # Go may read a pattern that RE2 does not, so it may match anything.
            yield from labels


@built_once
def _indexed(labels: _Labels) -> tuple[list[str], LabelIndex]:
    """Returns the namespaces' names in order, and the index of their labels."""
    names = sorted(labels)
    return names, LabelIndex(labels[name] for name in names)


def _within_reach(pattern: str, names: list[str]) -> list[str]:
    """Returns those of the ordered names that start as a pattern demands, if it plainly does."""
    start = _LITERAL_START.match(pattern)
    if not start or "|" in pattern:
        return names
    return names[bisect_left(names, start[1]) : bisect_left(names, f"{start[1]}~")]


def _sources_in(data: Any) -> Iterator[tuple[str, str]]:
    """Yields the kind and name of each cluster-wide store or generator that a spec refers to."""
    if isinstance(data, dict):
        if data.get("kind") in _SOURCES:
            yield data["kind"], text(data, "name")
        data = list(data.values())
    for child in data if isinstance(data, list) else ():
        yield from _sources_in(child)
