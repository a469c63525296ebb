"""Turns an operator's cluster-wide roles and bindings into rights in one namespace."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from tenantry import kit
from tenantry.kit import NAMESPACE, RBAC, Body, compact, dig, is_custom, key_of, plural, rbac
from tenantry.operators.confine.named_roles import roles_bound_by_name
from tenantry.operators.confine.notes import Notes
from tenantry.operators.confine.rules import Allowed, Rights, allows, describe_rule
from tenantry.operators.confine.text import portable

_SETTINGS = rbac.rule("", "configmaps secrets", rbac.WRITE)
# The built-in roles that may be bound as they are, with as much of each as matters here.
_TENANT_ROLES = {"admin": [_SETTINGS], "edit": [_SETTINGS], "view": []}


class BoundRole(NamedTuple):
    """A role that upstream binds to one of the operator's accounts, and what became of it."""

    name: str
    """Its kind and name upstream."""
    kept: Sequence[Body]
    lost: Sequence[tuple[str, Body]]
    """The parts of its rules that were removed, each after the reason."""
    is_cluster_wide: bool = False


class ConfinedAccess:
    """Confines one manifest's roles and bindings, and remembers what each account may then do.

    `homes` are the namespaces that upstream installs the operator in.
    """

    def __init__(
        self, name: str, crds: Sequence[kit.Crd], homes: Collection[str], notes: Notes
    ) -> None:
        self.bound: list[BoundRole] = []
        self._name = name
        self._plurals = {crd[:2]: crd.plural for crd in crds}
        self._rights = Rights(crds)
        self._homes = homes
        self._watch_ranks = cache(self._watch_rank_of)
        self._notes = notes
        self._named: dict[str, str] = {}
        self._roles: dict[tuple[str, str], BoundRole] = {}
        self._roles_of_account: dict[str, dict[str, BoundRole]] = {}

    def cluster_roles(self, bodies: Sequence[Body]) -> list[Body]:
        """Returns the manifest's ClusterRoles, cut down to what a tenant may hold.

        Each is renamed, as a cluster-wide install may have bound upstream's name. One that the
        operator binds by name is there under upstream's name, and renamed too if the manifest binds
        it. If the manifest binds cluster-admin, a role that is cut down from that is among them.
        """
        roles = {key_of(b).name: b for b in bodies if key_of(b)[:2] == (RBAC, "ClusterRole")}
        bindings = [body for body in bodies if dig(body, "roleRef", "kind") == "ClusterRole"]
        bound = {body["roleRef"].get("name") for body in bindings if key_of(body).group == RBAC}
        if "cluster-admin" in bound:
            everything = rbac.cluster_role("cluster-admin", [rbac.rule("*", "*", "*")])
            roles.setdefault("cluster-admin", everything.body)
        self._named = roles_bound_by_name(bodies, self._rights, {g for g, _ in self._plurals})
        result, others = [], list(roles.values())
        labels = kit.LabelIndex(role["metadata"].get("labels", {}) for role in others)
        for name, upstream in roles.items():
            role = self._cluster_role(dict(upstream), others, labels)
            if name in bound or name not in self._named:
                metadata = role["metadata"] | {"name": self._shared_name(name)}
                result.append(role | {"metadata": metadata})
            if name in self._named:
                self._notes.add(role, f"keeps its name: {self._named[name]}")
                result.append(role)
        return result

    def confine_rules(self, role: Body) -> None:
        """Cuts a role's rules down in place to what a tenant may hold, and notes what goes."""
        rules: list[Body] = []
        losses: list[tuple[str, Body]] = []
        for rule in role.pop("rules", ()):
            by_name, rest = self._grantable_by_name(rule)
            kept, lost = self._rights.confine(rest) if rest else ([], [])
            rules += [*by_name, *kept]
            losses += lost
        for reason, removed in losses:
            self._notes.add(role, f"{describe_rule(removed)} removed: {reason}", removed)
        role.update(compact(rules=rules))
        kind, name = role["kind"], role["metadata"]["name"]
        self._roles[kind, name] = BoundRole(f"{kind}/{name}", rules, losses)

    def role_binding(self, body: Body) -> Body | None:
        """Turns a RoleBinding or ClusterRoleBinding into a RoleBinding of the operator's accounts.

        Returns None if it binds none of them, or a role that is neither the manifest's nor admin,
        edit or view. A role of the manifest must have been confined already.
        """
        reference = dict(body["roleRef"])
        kind, name = reference["kind"], reference["name"]
        role = self._roles.get((kind, name))
        if kind == "ClusterRole" and role:
            reference["name"] = self._shared_name(name)
        elif kind == "ClusterRole" and name in _TENANT_ROLES:
            role = BoundRole(f"{kind}/{name}", _TENANT_ROLES[name], ())
        ours = list(filter(self._is_operator_account, body.get("subjects", ())))
        if not ours:
            self._notes.add(body, "left out: it binds none of the operator's accounts", body)
            return None
        if role is None:
            self._notes.add_loss(
                body, f"left out: the {kind} {name} is not the operator's own", body
            )
            return None
        if others := [each for each in body["subjects"] if not self._is_operator_account(each)]:
            names = ", ".join(f"{subject['kind']} {subject['name']}" for subject in others)
            self._notes.add(body, f"{names} removed: not the operator's account", others)
        for subject in ours:
            self._roles_of_account.setdefault(subject["name"], {})[role.name] = role
        self.bound.append(role._replace(is_cluster_wide=body["kind"] == "ClusterRoleBinding"))

        binding = {**body, "kind": "RoleBinding", "roleRef": reference, "subjects": ours}
        moved, _ = portable(binding, self._homes)
        for subject in moved["subjects"]:
            subject["namespace"] = NAMESPACE
        return moved

    def may_update(self, body: Body) -> bool:
        """Whether this is a ConfigMap, Secret or custom resource that a controller may write.

        A custom resource whose CRD is not in the manifest always counts.
        """
        key = key_of(body)
        if is_custom(key) and key[:2] not in self._plurals:
            return True
        if not is_custom(key) and key.kind not in ("ConfigMap", "Secret"):
            return False
        resource = self._plurals.get(key[:2]) or plural(key.kind)
        return self._held.includes("update patch", key.group, resource, key.name)

    @cached_property
    def _held(self) -> Allowed:
        """What all of the operator's accounts may do. Ask only once every binding is confined."""
        roles = {role.name: role for role in self.bound}
        return Allowed(rule for role in roles.values() for rule in role.kept)

    def watch_rank(self, pod: Body) -> int:
        """Ranks a pod by what it may watch: 2 for custom resources, 1 for others, 0 for none."""
        return self._watch_ranks(pod.get("serviceAccountName", "default"))

    def _watch_rank_of(self, account: str) -> int:
        groups, roles = set(), self._roles_of_account.get(account, {}).values()
        for rule in (rule for role in roles for rule in role.kept):
            if {"watch", "list", "*"} & set(rule["verbs"]):
                groups.update(rule.get("apiGroups", ()))
        return bool(groups) + bool(groups - kit.BUILT_IN_GROUPS)

    def _grantable_by_name(self, rule: Body) -> tuple[list[Body], Body | None]:
        """Splits off what a RoleBinding grants of a rule for named cluster-scoped objects.

        That is `get` on the operator's own Namespace, and `bind` on roles that a tenant may hold.
        Returns those rules and the rest, which is None if they cover the whole rule.
        """
        names, split = rule.get("resourceNames", []), []
        if allows([rule], "get", "", "namespaces") and any(n in self._homes for n in names):
            split.append(rbac.rule("", "namespaces", "get"))
            names = [name for name in names if name not in self._homes]
        elif allows([rule], "bind", RBAC, "clusterroles") and (
            bindable := [name for name in names or self._named if self._is_bindable(name)]
        ):
            split.append(rbac.rule(RBAC, "clusterroles", "bind", bindable))
            names = [name for name in names if not self._is_bindable(name)]
        is_single = len(rule["verbs"]) == len(rule.get("resources", ())) == 1
        if split and is_single and rule.get("resourceNames"):
            return split, rule | {"resourceNames": names} if names else None
        return split, rule

    def _cluster_role(self, role: Body, others: Sequence[Body], labels_of: kit.LabelIndex) -> Body:
        """Confines a ClusterRole, and takes it out of any aggregation."""
        if aggregation := role.pop("aggregationRule", None):
            role["rules"] = list(_aggregated_rules(aggregation, others, labels_of))
            reason = "aggregation replaced by this manifest's matching rules"
            self._notes.add(role, reason, aggregation)
        self.confine_rules(role)
        metadata = role["metadata"]
        labels = metadata.get("labels", {})
        if joining := {key: value for key, value in labels.items() if "aggregate-to" in key}:
            reason = "aggregation labels removed: they would widen roles of the whole cluster"
            self._notes.add(role, reason, joining)
        labels = {key: value for key, value in labels.items() if key not in joining}
        changes = {"namespace": "", "labels": labels}
        return {**role, "metadata": compact(**metadata | changes)}

    def _shared_name(self, name: str) -> str:
        return f"tenantry:{self._name}:{name}"

    def _is_bindable(self, role: str) -> bool:
        return role in self._named or role in _TENANT_ROLES

    def _is_operator_account(self, subject: Body) -> bool:
        """Whether a binding's subject is a ServiceAccount in one of upstream's own namespaces."""
        return subject["kind"] == "ServiceAccount" and subject.get("namespace", "") in self._homes


def _aggregated_rules(
    aggregation: Body, roles: Sequence[Body], labels: kit.LabelIndex
) -> Iterator[Body]:
    """Yields the rules of the roles that an `aggregationRule` selects."""
    wanted = [kit.parse_selector(each) for each in aggregation.get("clusterRoleSelectors", ())]
    for position in sorted({at for selector in wanted for at in labels.selected(selector)}):
        yield from roles[position].get("rules", ())
