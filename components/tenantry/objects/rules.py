"""Matches API requests against the rules of a role, as Kubernetes' RBAC authorizer does."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from tenantry.objects.lenient import maps, texts
from tenantry.objects.model import KubeObject

_WRITTEN_OUT = 16


class Request(NamedTuple):
    """An API request. `resource` may be like pods/exec. With a `url`, only `verb` also counts."""

    verb: str
    group: str = ""
    resource: str = ""
    namespace: str = ""
    name: str = ""
    url: str = ""


class Rule(NamedTuple):
    """One rule of a role. Its first five fields say what it allows, and the rest where it is."""

    verbs: tuple[str, ...]
    groups: tuple[str, ...]
    resources: tuple[str, ...]
    names: tuple[str, ...]
    urls: tuple[str, ...]
    role: KubeObject
    """The role in which it is written, even if another role aggregates it."""
    position: int

    def has_verb(self, verb: str) -> bool:
        """Whether the rule lists this verb, or `*`."""
        return verb in self.verbs or "*" in self.verbs

    def has_resource(self, group: str, resource: str) -> bool:
        """Whether the rule covers this API group and resource, by name or by a wildcard."""
        if group not in self.groups and "*" not in self.groups:
            return False
        if resource in self.resources or "*" in self.resources:
            return True
        subresource = resource.partition("/")[2]
        return bool(subresource) and f"*/{subresource}" in self.resources

    def has_name(self, name: str) -> bool:
        """Whether the rule covers an object of this name. With no `resourceNames` it covers all."""
        return not self.names or name in self.names

    def has_url(self, url: str) -> bool:
        """Whether the rule lists this non-resource URL, or a prefix of it that ends in `*`."""
        return any(
            url == own or (own.endswith("*") and url.startswith(own.rstrip("*")))
            for own in self.urls
        )

    def requests(self) -> Iterator[Request]:
        """Yields each request for a resource that the rule lists. A wildcard stays as it is."""
        lists = product(self.verbs, self.groups, self.resources, self.names or [""])
        return (Request(verb, group, resource, name=name) for verb, group, resource, name in lists)

    def allows(self, request: Request) -> bool:
        """Says whether the rule matches a request, leaving aside where its role is bound."""
        if not self.has_verb(request.verb):
            return False
        if request.url:
            return self.has_url(request.url)
        return self.has_resource(request.group, request.resource) and self.has_name(request.name)


class RuleSet:
    """Many rules, indexed so that a request takes no search through them."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules: list[Rule] = []
        self._wide: list[list[set[str | None]]] = []
        """The lists of those rules that have several long ones, whose product is too large."""
        for rule in rules:
            lists = (rule.verbs, rule.groups, rule.resources, rule.names or (None,))
            if prod(map(len, lists)) > _WRITTEN_OUT * sum(map(len, lists)):
                self._wide.append([set(each) for each in lists])
                rule = rule._replace(resources=())
            self._rules.append(rule)

    def allows(self, request: Request) -> bool:
        """Says whether any of the rules allows a request, as `Rule.allows` would."""
        verbs = (request.verb, "*")
        if url := request.url:
            urls = (url, *(f"{url[:end]}*" for end in range(len(url) + 1)))
            return not self._listed.isdisjoint(product(verbs, urls))
        subresource = request.resource.partition("/")[2]
        resources = (request.resource, "*", *([f"*/{subresource}"] if subresource else ()))
        wanted = (verbs, (request.group, "*"), resources, (request.name, None))
        return not self._listed.isdisjoint(product(*wanted)) or any(
            not any(map(set.isdisjoint, lists, wanted)) for lists in self._wide
        )

    @cached_property
    def _listed(self) -> set[tuple[str | None, ...]]:
        """Each verb with its URL, or with its group, resource and name. None is any name."""
        listed: set[tuple[str | None, ...]] = set()
        for rule in self._rules:
            urls = (f"{url.rstrip('*')}*" if url.endswith("*") else url for url in rule.urls)
            listed.update(product(rule.verbs, urls))
            listed.update(product(rule.verbs, rule.groups, rule.resources, rule.names or [None]))
        return listed


def rules_in(role: KubeObject) -> Iterator[Rule]:
    """Yields the rules written in a role, without those that it aggregates."""
    for position, entry in enumerate(maps(role.body, "rules")):
        yield Rule(
            texts(entry, "verbs"),
            texts(entry, "apiGroups"),
            texts(entry, "resources"),
            texts(entry, "resourceNames"),
            texts(entry, "nonResourceURLs"),
            role,
            position,
        )
