"""Says whether a confined operator should work, from what its manifest asked for and now lacks.

A role says what an operator may do, not what it must. So a refused right is only a loss, unless
the manifest shows a pattern by which operators fail at start. Those patterns are the blockers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from tenantry import kit
from tenantry.kit import NAMESPACE, RBAC, Body, dig, key_of, rbac
from tenantry.operators.bodies import containers_of, kind_and_name
from tenantry.operators.confine.manifest import Confined
from tenantry.operators.confine.notes import Reason
from tenantry.operators.confine.rules import CLUSTER_WIDE, WILDCARD, Allowed, allows, describe_rule
from tenantry.operators.defined import crd_of, declared_reads

_WEBHOOKS = "mutatingwebhookconfigurations validatingwebhookconfigurations"
_CRDS = "customresourcedefinitions"
_TURN_OFF = "turn that off in the definition, if it has a setting"
_ALLOW_READS = "pass --allow-reads REASON"
_TELL_IT = (
    "pass the flag or variable that its docs give for one namespace: --watch-flag, --watch-env"
)
# What every account may ask for, and PodSecurityPolicies, which no cluster has any more.
_NO_LOSS = re.compile(
    r"selfsubject\w+|podsecuritypolicies|/(healthz|livez|readyz|version|apis?|openapi)(/.*)?"
)
_WATCH_SETTING = r"[-\w]{0,100}watch[-\w]{0,100}namespaces?|--?namespaces?"


@dataclass(frozen=True)
class OperatorVerdict:
    """Why a confined operator will not work, and what it loses if it does."""

    blockers: Sequence[Reason]
    losses: Sequence[Reason]

    @property
    def result(self) -> str:
        if self.blockers:
            return "will not work"
        return "works with losses" if self.losses else "should work"


def verdict_on(
    confined: Confined, definition: kit.Definition, refusals: Sequence[str]
) -> OperatorVerdict:
    """Judges the definition that `confined` became, with the user's edits and declarations.

    `refusals` are what `check` finds in it. A blocker with a waiver counts as a loss.
    """
    evidence = _Evidence(confined, definition)
    remedy = "change the definition, or the tenant's settings, as it says"
    found = [
        *evidence.blockers(),
        *(Reason("tenantry check", text, remedy, "check") for text in refusals),
    ]
    waivers = {str(key): why for key, why in definition.waivers.items()}
    waived = [r._replace(remedy=f"waived: {waivers[r.id]}") for r in found if r.id in waivers]
    blockers = [reason for reason in found if reason.id not in waivers]
    losses = [*waived, *evidence.losses(), *confined.notes.losses]
    return OperatorVerdict(list(dict.fromkeys(blockers)), list(dict.fromkeys(losses)))


def wanted_reads(confined: Confined) -> list[str]:
    """Lists the resources that upstream reads cluster-wide and that `clusterReads` may grant."""
    lost = Allowed(part for _, _, part in _lost_rules(confined))
    harmless = kit.harmless_reads([crd_of(body) for body in confined.crds])
    return [
        name
        for name, rule in harmless.items()
        if lost.includes(rbac.READ, rule["apiGroups"][0], rule["resources"][0])
    ]


def _lost_rules(confined: Confined) -> Iterator[tuple[str, str, Body]]:
    """Yields each removed part of a rule that had an effect upstream, after its role and why."""
    for role in {(r.name, r.is_cluster_wide): r for r in confined.roles}.values():
        for why, part in role.lost:
            in_a_namespace = allows([part], "bind", RBAC, "clusterroles") or allows(
                [part], "update patch delete", "", "namespaces"
            )
            if role.is_cluster_wide or why != CLUSTER_WIDE or in_a_namespace:
                yield role.name, why, part


class _Evidence:
    """Reads the reasons of a verdict from a confined manifest and its final definition."""

    def __init__(self, confined: Confined, definition: kit.Definition) -> None:
        self._confined = confined
        self._definition = definition
        self._crds = [crd_of(body) for body in confined.crds]
        self._own_kinds = {
            key for c in self._crds for key in product((c.group, "*"), (c.plural, "*"))
        }
        self._granted = Allowed(declared_reads(definition))
        self._harmless = Allowed(kit.harmless_reads(self._crds).values())
        self._lost = list(_lost_rules(confined))
        self._lost_by_resource: dict[tuple[str, str], list[tuple[int, str, Allowed]]] = defaultdict(
            list
        )
        for position, (role, _, part) in enumerate(self._lost):
            entry = position, role, Allowed([part])
            for key in product(part.get("apiGroups", ()), part.get("resources", ())):
                self._lost_by_resource[key].append(entry)

    def blockers(self) -> Iterator[Reason]:
        """Yields each sign that the operator fails at start, or has nothing to do."""
        if self._watches_everywhere() and (role := self._cluster_wide_watcher(own=True)):
            text = "it watches its kinds in all namespaces, and nothing tells it to keep to one"
            yield Reason(role, text, _TELL_IT, "watch")
        role = self._refused("update patch", "admissionregistration.k8s.io", _WEBHOOKS)
        if role and self._confined.webhooks:
            text = (
                "it writes its own webhook configurations, which are left out; operators mostly do "
                "that at start, to put their certificate there, and exit if they cannot"
            )
            yield Reason(role, text, _TURN_OFF, "webhooks")
        if role := self._refused("create update patch", kit.CRD[0], _CRDS):
            text = (
                "it writes CRDs, which no tenant may; operators mostly do that at start, to "
                "register their kinds, and exit if they cannot"
            )
            yield Reason(role, text, _TURN_OFF, "crds")
        if self._crds and not any(crd.namespaced for crd in self._crds):
            text = "all of its kinds are cluster-scoped, so no tenant can give it any work"
            crd = kind_and_name(self._confined.crds[0])
            yield Reason(crd, text, "install it once, as an add-on", "cluster-kinds")
            return
        for own in self._crds:
            is_granted = self._granted.includes("watch", own.group, own.plural)
            if not is_granted and (role := self._refused("watch", own.group, own.plural)):
                text = (
                    f"it watches its own cluster-scoped {own.name}; a controller waits for its "
                    "watches at start, and this one is refused"
                )
                yield Reason(role, text, _ALLOW_READS, "cluster-kinds")

    def losses(self) -> Iterator[Reason]:
        """Yields what the operator may try and will be refused."""
        yield from self._refused_rights()
        role = self._cluster_wide_watcher(own=False)
        if role and self._watches_everywhere() and not self._cluster_wide_watcher(own=True):
            text = "it could watch all namespaces, and does not work if it still tries to"
            yield Reason(role, text, _TELL_IT)
        role = self._holder("create", RBAC, "rolebindings")
        if role and not self._definition.api_server_pods:
            text = (
                "it creates RoleBindings, so the pods that it starts seem to call the API server, "
                "and they cannot reach it"
            )
            yield Reason(role, text, "pass their labels, as in --api-pods app=database")
        if role := self._holder("create", "networking.k8s.io", "networkpolicies"):
            text = (
                "it creates NetworkPolicies, and any that admits more than its namespace is refused"
            )
            yield Reason(role, text, "turn that off in the definition, or have it name its peers")
        if not self._definition.crds and (role := self._watcher_of_custom_kinds()):
            text = "it watches custom kinds, but no CRD is here, so members get no rights on them"
            yield Reason(role, text, "give confine its CRDs too")

    def _refused_rights(self) -> Iterator[Reason]:
        """Yields the rights that were removed and are not granted again, a few to a reason."""
        grouped: dict[tuple[str, tuple[str, ...], bool], list[str]] = defaultdict(list)
        for role, why, part in self._lost:
            if why == WILDCARD or "*" in part.get("apiGroups", ()):
                yield Reason(role, f"{describe_rule(part)} is {WILDCARD}")
                continue
            for name, verbs, is_harmless in self._refused_verbs(part):
                if verbs and not _NO_LOSS.fullmatch(name.partition(".")[0]):
                    grouped[role, verbs, is_harmless].append(name)
        for (role, verbs, is_harmless), names in grouped.items():
            text = f"{', '.join(verbs)} on {', '.join(dict.fromkeys(names))} is refused"
            if "watch" in verbs or "*" in verbs:
                text += "; if it waits for such a watch at start, it will not work"
            yield Reason(role, text, _ALLOW_READS if is_harmless else "")

    def _refused_verbs(self, part: Body) -> Iterator[tuple[str, tuple[str, ...], bool]]:
        """Yields each URL or resource with its refused verbs, and whether those may be granted."""
        allowed = Allowed([part])
        for url in part.get("nonResourceURLs", ()):
            yield url, tuple(part["verbs"]), False
        for group in part.get("apiGroups", ()):
            for resource in part.get("resources", ()):
                # The exception is for its own CRDs by name, which a list of all does not fit.
                reads = ["get"] if resource == _CRDS else rbac.READ.split()
                harmless = [
                    verb
                    for verb in reads
                    if allowed.includes(verb, group, resource)
                    and self._harmless.includes(verb, group, resource)
                ]
                name = f"{resource}.{group}" if group else resource
                if not self._granted.includes("get", group, resource):
                    yield name, tuple(harmless), True
                yield name, tuple(verb for verb in part["verbs"] if verb not in harmless), False

    def _refused(self, verbs: str, group: str, resources: str) -> str | None:
        """Names a role that lost one of these rights. A rule for every group shows no need."""
        named = (self._lost_by_resource[group, name] for name in (*resources.split(), "*"))
        for _, role, allowed in sorted(chain.from_iterable(named), key=lambda entry: entry[0]):
            if allowed.includes(verbs, group, resources):
                return role
        return None

    def _holder(self, verbs: str, group: str, resources: str) -> str | None:
        """Names a role of the operator that still has one of these rights."""
        roles = {role.name: role for role in self._confined.roles}.values()
        return next((r.name for r in roles if allows(r.kept, verbs, group, resources)), None)

    def _cluster_wide_watcher(self, own: bool) -> str | None:
        """Names a role, bound cluster-wide, that watches the operator's `own` kinds, or any."""
        for role in {r.name: r for r in self._confined.roles if r.is_cluster_wide}.values():
            watching = [rule for rule in role.kept if {"watch", "*"} & set(rule["verbs"])]
            if any(map(self._names_own_kind, watching)) if own else watching:
                return role.name
        return None

    def _names_own_kind(self, rule: Body) -> bool:
        """Whether a rule names one of the operator's kinds, or has a wildcard that matches one."""
        return not self._own_kinds.isdisjoint(
            product(rule.get("apiGroups", ()), rule.get("resources", ()))
        )

    def _watcher_of_custom_kinds(self) -> str | None:
        """Names a role that reconciles a custom kind, going by its right to write the status."""
        for role in self._confined.roles:
            for rule in role.kept:
                is_custom = not kit.BUILT_IN_GROUPS.issuperset(rule.get("apiGroups", ()))
                if is_custom and any(name.endswith("/status") for name in rule["resources"]):
                    return role.name
        return None

    def _watches_everywhere(self) -> bool:
        """Whether no flag, variable or ConfigMap's entry names the one namespace to watch."""
        told = self._definition.confined_with
        given = [re.escape(name) for name in (told.watch_flag, told.watch_env) if name]
        setting = "|".join([_WATCH_SETTING, *given])
        pattern = re.compile(rf"(?<![-\w])({setting})[=:\s\"']+{re.escape(NAMESPACE)}", re.I)
        texts = (text for body in self._definition.objects for text in _settings(body))
        return not any(map(pattern.search, texts))


def _settings(body: Body) -> Iterator[str]:
    """Yields an object's command lines, and its variables and entries as NAME=VALUE."""
    for container in containers_of(body):
        yield " ".join([*(container.get("command") or ()), *(container.get("args") or ())])
        for variable in container.get("env") or ():
            is_own = dig(variable, "valueFrom", "fieldRef", "fieldPath") == "metadata.namespace"
            yield f"{variable['name']}={NAMESPACE if is_own else variable.get('value')}"
    if key_of(body)[:2] == ("", "ConfigMap"):
        yield from (f"{key}={value}" for key, value in (body.get("data") or {}).items())
