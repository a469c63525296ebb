"""Each role's powers, worked out once however many tenants are bound to it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from tenantry.checks.isolation import powers
from tenantry.checks.isolation.authorizer import Authorizer, Grant, Rule, role_key
from tenantry.checks.isolation.powers import Power, Way
from tenantry.checks.isolation.shapes import path_in, text
from tenantry.errors import Problem
from tenantry.objects.kinds import dig, is_crd
from tenantry.objects.model import Key, KubeObject


class Roles:
    def __init__(
        self,
        authorizer: Authorizer,
        objects: Iterable[KubeObject],
        cluster_scoped: Iterable[powers.Resource],
    ) -> None:
        self._authorizer = authorizer
        defined = set(cluster_scoped)
        for obj in objects:
            if is_crd(obj.key) and dig(obj.body, "spec", "scope") == "Cluster":
                plural, _, group = text(obj.key.name).partition(".")
                defined.add((group, plural))
        self._cluster_scoped = powers.CLUSTER_RESOURCES | defined
        self.opening = cache(self._opening)
        self.in_namespace = cache(self._in_namespace)
        self.cluster_wide = cache(self._cluster_wide)

    def _opening(self, role: Key, ways: tuple[Way, ...]) -> Sequence[Power]:
        return list(powers.powers(self._authorizer.rules(role), ways))

    def _in_namespace(self, role: Key) -> Sequence[Rule]:
        """Those that write come first."""
        rules = powers.in_namespace(self._authorizer.rules(role), self._cluster_scoped)
        return sorted(rules, key=powers.only_reads)

    def _cluster_wide(self, role: Key) -> tuple[str, Power] | None:
        return powers.cluster_wide(self._authorizer.rules(role), self._cluster_scoped)

    def first(self, role: Key, ways: tuple[Way, ...]) -> Power | None:
        return next(iter(self.opening(role, ways)), None)

    def held(self, grant: Grant) -> Iterator[tuple[Key, tuple[Problem, ...]]]:
        """The granted role, then each role that it may bind by name, with the steps to it."""
        found: list[tuple[Key, tuple[Problem, ...]]] = [(grant.role, ())]
        seen = {grant.role}
        for role, steps in found:
            yield role, steps
            for power in self.opening(role, powers.BIND):
                for name in power.rule.names:
                    keys = (role_key(name), role_key(name, grant.namespace))
                    for key in [key for key in keys if self._authorizer.knows(key)] or keys[:1]:
                        if key not in seen:
                            seen.add(key)
                            found.append((key, (*steps, rule_step(role, power))))

    def escape(self, role: Key, namespace: str) -> tuple[str, Power] | None:
        """A right in a namespace that undoes the walls around it, and its kind of finding."""
        for power in self.opening(role, powers.RELABEL):
            if power.rule.has_name(namespace):
                return "namespace-write", power
        for power in self.opening(role, powers.ESCALATE):
            return "escalation", power
        for power in self.opening(role, powers.BIND):
            if not power.rule.names:
                return "escalation", power
        for power in self.opening(role, powers.QUOTA):
            return "quota-write", power
        for power in self.opening(role, powers.PLUGIN_POLICIES):
            return "network-policy", power
        return None


def rule_step(role: Key, power: Power) -> Problem:
    source = power.rule.role
    through = "" if source.key == role else f" aggregates {source.key.name}, which"
    message = f"{role}{through} allows {power.action}"
    return Problem(message, path_in(source, "rules", power.rule.position))
