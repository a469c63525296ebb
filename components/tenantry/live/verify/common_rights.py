"""Knows the rights that a distribution gives everyone who has signed in, which harm no tenant."""

from collections.abc import Iterable, Iterator

from tenantry.checks.isolation.authorizer import Authorizer
from tenantry.checks.isolation.powers import only_reads
from tenantry.checks.isolation.tenancy import CATCH_ALL
from tenantry.objects.hosting import is_distributions
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.rules import Request, Rule, rules_in
from tenantry.spec.distributions import Distribution

# What may be read in the distribution's own namespaces: its public settings, images and templates.
_PUBLISHED = (
    "configmaps templates imagestreams imagestreams/layers imagestreamtags imagestreamimages "
    "imagetags"
)


class CommonRights:
    """One distribution's rights for everyone. They are known by what they allow, not by name."""

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self._rights: set[tuple[str, str, str, str]] = set()
        for group, entries in distribution.common_rights.items():
            for entry in entries:
                verbs, _, resources = entry.partition(": ")
                for resource, _, name in (each.partition("=") for each in resources.split()):
                    # OpenShift's roles also name its resources in the core group, which has none.
                    groups = [group] if resource == "*" else [group, ""]
                    self._rights |= {(v, g, resource, name) for v in verbs.split() for g in groups}

    def has(self, request: Request) -> bool:
        """Whether a cluster-wide request is one of them."""
        verb, group, resource, _, name, _ = request
        wider = ((resource, name), (resource, ""), ("*", ""))
        return any((verb, group, *each) in self._rights for each in wider)

    def without(self, objects: Iterable[KubeObject], rbac: Authorizer) -> Iterator[KubeObject]:
        """Yields live objects, less the rules by which roles give everyone only such rights."""
        idle: dict[Key, set[object]] = {}
        for subject in CATCH_ALL if self._rights else ():
            for grant in rbac.grants_to(subject):
                for rule in rbac.rules(grant.role):
                    if self._is_common(rule, grant.namespace, grant.role):
                        # An aggregated role repeats the rules of its parts.
                        for key in (rule.role.key, grant.role):
                            idle.setdefault(key, set()).add(rule[:5])
        for obj in objects:
            if obj.key in idle:
                rules = (r for r in rules_in(obj) if r[:5] not in idle[obj.key])
                kept = [obj.body["rules"][rule.position] for rule in rules]
                obj = obj.but(body=obj.body | {"rules": kept})
            yield obj

    def _is_common(self, rule: Rule, namespace: str, role: Key) -> bool:
        """Whether a rule, of a role that is bound in this namespace or in all, gives no more."""
        if rule.urls:
            return False
        if not namespace:
            return all(map(self.has, rule.requests()))
        is_published = only_reads(rule) and set(rule.resources) <= set(_PUBLISHED.split())
        is_local = bool(role.namespace)
        return is_published and is_local and is_distributions(namespace, self._distribution)
