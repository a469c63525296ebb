"""Finds the ClusterRoles that an operator binds by name for its pods, so they keep that name."""

import re
from collections.abc import Collection, Iterator, Sequence

from tenantry import kit
from tenantry.kit import RBAC, Body, key_of
from tenantry.operators.bodies import kind_and_name, texts_of
from tenantry.operators.confine.rules import Allowed, Rights, allows

_RESERVED = re.compile(r"admin|edit|view|cluster-admin|(system:|tenantry[-:]).*")
_SETTINGS = {"args", "command", "env", "data"}


def roles_bound_by_name(
    bodies: Sequence[Body], rights: Rights, own_groups: Collection[str]
) -> dict[str, str]:
    """Returns the name of each such ClusterRole of the manifest, with the evidence for it."""
    roles = {key_of(b).name: b for b in bodies if key_of(b)[:2] == (RBAC, "ClusterRole")}
    rules = {(b["kind"], key_of(b).name): b.get("rules", []) for b in bodies if _is_role(b)}
    bound = _bound_to_pods(bodies)
    held = [rule for role in bound for rule in rules.get(role, ())]
    # The operator's own role often shares its name with its ConfigMap, lease or Service.
    others = {key_of(body).name for body in bodies if key_of(body).group != RBAC}
    mentions = dict(_words_in_settings(bodies))
    by_name, creates_bindings = (
        Allowed(r for r in held if r.get("resourceNames")),
        _creates_bindings(held),
    )
    found = {}
    for name, role in roles.items():
        is_bound = ("ClusterRole", name) in bound
        if _RESERVED.fullmatch(name):
            continue
        if by_name.includes("bind", RBAC, "clusterroles", name):
            found[name] = "the operator may bind it"
        elif name in mentions and not (is_bound and name in others):
            found[name] = f"{mentions[name]} names it"
        elif creates_bindings and _may_be_for_pods(role, is_bound, rights, own_groups):
            found[name] = "the operator creates RoleBindings, and its code may name it"
    return found


def _is_role(body: Body) -> bool:
    return key_of(body)[:2] in ((RBAC, "Role"), (RBAC, "ClusterRole"))


def _bound_to_pods(bodies: Sequence[Body]) -> set[tuple[str, str]]:
    """Returns the kind and name of each role that is bound to an account of the manifest's pods."""
    templates = filter(None, (kit.pod_template(key_of(body), body) for body in bodies))
    accounts = {template["spec"].get("serviceAccountName", "default") for template in templates}
    return {
        (body["roleRef"]["kind"], body["roleRef"]["name"])
        for body in bodies
        if key_of(body).group == RBAC
        and any(subject["name"] in accounts for subject in body.get("subjects", ()))
    }


def _words_in_settings(bodies: Sequence[Body]) -> Iterator[tuple[str, str]]:
    """Yields each word of the flags, variables, ConfigMaps and custom objects, with its object."""
    for body in bodies:
        key = key_of(body)
        for path, text in texts_of(body) if key[:2] not in (kit.CRD, ("", "Secret")) else ():
            if _SETTINGS.intersection(path) or (kit.is_custom(key) and path[0] != "metadata"):
                yield from ((word, kind_and_name(body)) for word in re.findall(r"[-\w:./]+", text))


def _creates_bindings(rules: Sequence[Body]) -> bool:
    return allows(rules, "create", RBAC, "rolebindings")


def _may_be_for_pods(
    role: Body, is_bound: bool, rights: Rights, own_groups: Collection[str]
) -> bool:
    """Whether a role is neither the operator's main one, nor one for people, nor left empty.

    It may be bound to the operator, which can hand on only the rights that it holds itself.
    """
    written = kit.dig(role, "rules") or []
    kept = [part for rule in written for part in rights.confine(rule)[0]]
    groups = {group for rule in kept for group in rule.get("apiGroups", ())}
    is_for_people = not is_bound and groups.issubset(own_groups)
    is_aggregated = any("aggregate-to" in key for key in kit.dig(role, "metadata", "labels") or ())
    elects_a_leader = allows(written, "create", "coordination.k8s.io", "leases")
    is_the_operators = is_bound and (elects_a_leader or _creates_bindings(written))
    return bool(kept) and not (is_for_people or is_aggregated or is_the_operators)
