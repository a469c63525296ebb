"""Decides requests as Kubernetes' RBAC authorizer does, and says which binding and rule did it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from tenantry.checks.isolation.built_in import built_in_objects
from tenantry.objects.kinds import RBAC, dig
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.rules import Request, Rule, RuleSet, rules_in
from tenantry.objects.selectors import LabelIndex, Selector, parse_selector

ACCOUNT_PREFIX = "system:serviceaccount:"
ACCOUNTS = "system:serviceaccounts"
AUTHENTICATED = "system:authenticated"
ANY_NAME = "/"
"""A name that no object can have, so only a rule without `resourceNames` allows it."""


class Subject(NamedTuple):
    """A user or a group. A ServiceAccount is the user that it signs in as."""

    kind: str
    name: str

    @classmethod
    def account(cls, namespace: str, name: str) -> "Subject":
        """Returns the user that a ServiceAccount signs in as."""
        return cls("User", f"{ACCOUNT_PREFIX}{namespace}:{name}")

    @property
    def namespace(self) -> str:
        """The namespace of a ServiceAccount, or of the group of one namespace's accounts, or ""."""
        prefix = ACCOUNT_PREFIX if self.kind == "User" else f"{ACCOUNTS}:"
        return self.name[len(prefix) :].partition(":")[0] if self.name.startswith(prefix) else ""

    def __str__(self) -> str:
        if self.kind == "User" and self.namespace:
            return "ServiceAccount " + self.name.removeprefix(ACCOUNT_PREFIX).replace(":", "/", 1)
        return f'{self.kind.lower()} "{self.name}"'


class Grant(NamedTuple):
    """One subject of one binding, with the bound role and the subject's position in the list."""

    subject: Subject
    role: Key
    binding: KubeObject
    position: int

    @property
    def namespace(self) -> str:
        """The namespace in which the grant applies, or "" if it applies cluster-wide."""
        return self.binding.key.namespace


def role_key(name: str, namespace: str = "") -> Key:
    """Returns the key of a Role, or of a ClusterRole if no namespace is given."""
    return Key(RBAC, "Role" if namespace else "ClusterRole", namespace, name)


def is_binding(key: Key) -> bool:
    """Says whether a key names a RoleBinding or a ClusterRoleBinding."""
    return key.group == RBAC and key.kind in ("RoleBinding", "ClusterRoleBinding")


def bound_role(binding: KubeObject) -> Key:
    """Returns the key of the role that a binding refers to."""
    is_local = dig(binding.body, "roleRef", "kind") == "Role"
    name = text(binding.body, "roleRef", "name")
    return role_key(name, binding.key.namespace if is_local else "")


def grants_in(binding: KubeObject) -> Iterator[Grant]:
    """Yields a grant for each subject of a binding, except those that can match nobody."""
    role = bound_role(binding)
    for position, entry in enumerate(maps(binding.body, "subjects")):
        kind, name = entry.get("kind"), text(entry, "name")
        namespace = text(entry, "namespace") or binding.key.namespace
        if kind in ("User", "Group"):
            yield Grant(Subject(kind, name), role, binding, position)
        elif kind == "ServiceAccount" and namespace:
            yield Grant(Subject.account(namespace, name), role, binding, position)


def aggregation_selectors(role: KubeObject) -> list[Selector]:
    """Returns the selectors by which a ClusterRole takes in the rules of others."""
    return list(map(parse_selector, maps(role.body, "aggregationRule", "clusterRoleSelectors")))


def identity(user: str, groups: Iterable[str] = ()) -> list[Subject]:
    """Returns a user and its groups, including those that Kubernetes adds at sign-in."""
    subject = Subject("User", user)
    names = [*groups, "system:unauthenticated" if user == "system:anonymous" else AUTHENTICATED]
    if subject.namespace:
        names += [ACCOUNTS, f"{ACCOUNTS}:{subject.namespace}"]
    return [subject, *(Subject("Group", name) for name in names)]


class Authorizer:
    """Decides requests from roles and bindings. Adds Kubernetes' built-in ones, unless `live`."""

    def __init__(self, objects: Iterable[KubeObject], live: bool = False) -> None:
        self.live = live
        self.grants: list[Grant] = []
        self._by_subject: dict[Subject, list[Grant]] = defaultdict(list)
        self._bound: dict[tuple[Subject, str], set[Key]] = defaultdict(set)
        self._by_account_namespace: dict[str, list[Grant]] = defaultdict(list)
        # The API server puts back what a manifest takes from a built-in role, so both count.
        self._roles: dict[Key, list[KubeObject]] = defaultdict(list)
        self._cluster_roles: list[KubeObject] = []
        self.rules = cache(self._rules)
        self.indexed_rules = cache(lambda role: RuleSet(self.rules(role)))
        for obj in (*objects, *(() if live else built_in_objects())):
            if is_binding(obj.key):
                self.grants += grants_in(obj)
            elif obj.key.group == RBAC:
                self._roles[obj.key].append(obj)
                if obj.key.kind == "ClusterRole":
                    self._cluster_roles.append(obj)
        self._labels = LabelIndex(text_map(role.labels) for role in self._cluster_roles)
        for grant in self.grants:
            self._by_subject[grant.subject].append(grant)
            self._bound[grant.subject, grant.namespace].add(grant.role)
            self._by_account_namespace[grant.subject.namespace].append(grant)

    def grants_to(self, subject: Subject) -> Sequence[Grant]:
        """Returns the grants that name exactly this subject, and not those to its groups."""
        return self._by_subject.get(subject, ())

    def grants_to_accounts(self, namespace: str) -> Sequence[Grant]:
        """Returns the grants to any ServiceAccount of a namespace, whether or not it exists."""
        return self._by_account_namespace.get(namespace, ())

    def has_role(self, role: Key) -> bool:
        return role in self._roles

    def _rules(self, role: Key) -> Sequence[Rule]:
        """Returns a role's distinct rules, including those that it aggregates."""
        sources = list(self._roles.get(role, ()))
        seen = set(map(id, sources))
        for source in sources:
            for selector in aggregation_selectors(source):
                for part in (self._cluster_roles[at] for at in self._labels.selected(selector)):
                    if id(part) not in seen:
                        seen.add(id(part))
                        sources.append(part)
        # A live aggregated role repeats its parts' rules, and a chain should name the part.
        sources.sort(key=lambda source: "aggregationRule" in source.body)
        unique: dict[object, Rule] = {}
        for source in sources:
            for rule in rules_in(source):
                unique.setdefault(rule[:5], rule)
        return list(unique.values())

    def allows(self, subjects: Sequence[Subject], request: Request) -> bool:
        """Says whether any of the subjects, such as a user and its groups, may make a request."""
        if Subject("Group", "system:masters") in subjects:
            return True
        scopes = ("",) if request.url else ("", request.namespace)
        roles = (role for key in product(subjects, scopes) for role in self._bound.get(key, ()))
        return any(self.indexed_rules(role).allows(request) for role in roles)
