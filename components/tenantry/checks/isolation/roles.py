"""Looks up what each role lets its holder do."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import Authorizer, Grant, role_key
from tenantry.checks.isolation.powers import Power, SensitiveRight
from tenantry.errors import Problem
from tenantry.objects.kinds import RBAC, dig, is_crd
from tenantry.objects.lenient import path_in
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.operator import Operator
from tenantry.objects.rules import Rule
from tenantry.spec.cluster import ClusterSpec


class RolePowers(Authorizer):
    """An authorizer that also works out each role's powers, once however many hold the role."""

    def __init__(self, objects: Sequence[KubeObject], spec: ClusterSpec, live: bool) -> None:
        super().__init__(objects, live)
        self._cluster_scoped = powers.CLUSTER_RESOURCES.union(_custom_cluster_scoped(objects, spec))
        self._inert = self._cluster_scoped - {("", "namespaces"), (RBAC, "clusterroles")}
        self.matching = cache(self._matching)
        self._relabelling = cache(self._first_relabelling)
        self._escape_anywhere = cache(self._find_escape_anywhere)
        self.in_namespace = cache(self._in_namespace)
        self.cluster_wide = cache(self._cluster_wide)

    def _matching(self, role: Key, rights: tuple[SensitiveRight, ...]) -> Sequence[Power]:
        """Returns each of a role's rules that gives one of the rights, with its effect."""
        return list(powers.find_powers(self.rules(role), rights))

    def _in_namespace(self, role: Key) -> Sequence[Rule]:
        """Returns the rules of a role that work through a RoleBinding, those that write first."""
        # A Namespace counts as inside itself.
        inert = self._inert
        rules = powers.without_constraints(self.rules(role))
        return sorted((r for r in rules if powers.resources_of(r) - inert), key=powers.only_reads)

    def _cluster_wide(self, role: Key) -> tuple[str, Power] | None:
        """Returns the kind of finding and the worst rule of a role bound cluster-wide, or None."""
        rules = list(powers.without_constraints(self.rules(role)))
        return powers.worst_cluster_wide(rules, self._cluster_scoped)

    def first_matching(self, role: Key, rights: tuple[SensitiveRight, ...]) -> Power | None:
        """Returns a role's first rule that gives one of the rights, with its effect, or None."""
        return next(iter(self.matching(role, rights)), None)

    def reachable_roles(self, grant: Grant) -> Iterator[tuple[Key, tuple[Problem, ...]]]:
        """Yields the granted role, then each role that its holder may `bind` by name, and so on.

        Each comes with the steps that explain how the holder gets it.
        """
        found: list[tuple[Key, tuple[Problem, ...]]] = [(grant.role, ())]
        seen = {grant.role}
        for role, links in found:
            yield role, links
            for power in self.matching(role, powers.BIND):
                for name in power.rule.names:
                    keys = (role_key(name), role_key(name, grant.namespace))
                    for key in [key for key in keys if self.has_role(key)] or keys[:1]:
                        if key not in seen:
                            seen.add(key)
                            found.append((key, (*links, rule_link(role, power))))

    def find_escape(self, role: Key, namespace: str) -> tuple[str, Power] | None:
        """Finds a rule by which a role, bound in this namespace, can undo its isolation.

        It returns the kind of finding and the rule with its effect, or None.
        """
        first = self._relabelling(role)
        if found := [first[name] for name in (None, namespace) if name in first]:
            return "namespace-write", self.matching(role, powers.RELABEL)[min(found)]
        return self._escape_anywhere(role)

    def _first_relabelling(self, role: Key) -> dict[str | None, int]:
        """Returns which of a role's ways to relabel is the first for each name, and for None."""
        first: dict[str | None, int] = {}
        for position, power in enumerate(self.matching(role, powers.RELABEL)):
            for name in power.rule.names or (None,):
                first.setdefault(name, position)
        return first

    def _find_escape_anywhere(self, role: Key) -> tuple[str, Power] | None:
        """Finds a way out that a role gives in whatever namespace it is bound."""
        for power in self.matching(role, powers.ESCALATE):
            return "escalation", power
        for power in self.matching(role, powers.BIND):
            if not power.rule.names:
                return "escalation", power
        for power in self.matching(role, powers.QUOTA):
            return "quota-write", power
        for power in self.matching(role, powers.PLUGIN_POLICIES):
            return "network-policy", power
        return None


def _custom_cluster_scoped(
    objects: Iterable[KubeObject], spec: ClusterSpec
) -> Iterator[powers.GroupResource]:
    """Yields the cluster-scoped resources of the CRDs among the objects, and of the operators."""
    for obj in objects:
        if is_crd(obj.key) and dig(obj.body, "spec", "scope") == "Cluster":
            plural, _, group = obj.key.name.partition(".")
            yield group, plural
    for tenant in spec.tenants.values():
        for holder in (tenant, *tenant.namespaces.values()):
            for operator in holder.operators.values():
                crds = operator.crds if isinstance(operator, Operator) else ()
                yield from ((crd.group, crd.plural) for crd in crds if not crd.namespaced)


def rule_link(role: Key, power: Power) -> Problem:
    """Returns the step of a finding's explanation that says by which rule a role allows this."""
    source = power.rule.role
    through = "" if source.key == role else f" aggregates {source.key.name}, which"
    message = f"{role}{through} allows {power.action}"
    return Problem(message, path_in(source, "rules", power.rule.position))
