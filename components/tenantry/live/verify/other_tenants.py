"""Reads from a cluster the tenants' namespaces that are not in the files, such as components'.

What their deploys wrote stands in for the files: members, quota, limits and policies. Exceptions
to isolation count only if a program has published them on the Namespace.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tenantry.checks.isolation.authorizer import bound_role, is_binding
from tenantry.errors import SpecPath
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.objects.allowances import ANNOTATIONS
from tenantry.objects.audit import is_audited
from tenantry.objects.closed_pods import COMPANION
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import RBAC, dig
from tenantry.objects.live import LiveObject
from tenantry.objects.model import (
    AUDIT,
    ENFORCE,
    ENFORCEMENT,
    MANAGED_BY,
    MANAGER,
    TENANT,
    WARN,
    Key,
    KubeObject,
)
from tenantry.objects.namespace import BUILT_IN_ROLES, DEFAULT_QUOTA, FOUNDATION
from tenantry.objects.published import DECLARATIONS, declarations_on
from tenantry.objects.readback import limits_in, members_in
from tenantry.plan.managers import writers
from tenantry.spec.network import Network
from tenantry.spec.tenant import POD_SECURITY_LEVELS, NamespaceSpec


class OtherTenants:
    """The namespaces that have a tenant's label and are in no file, with what was deployed there.

    :param snapshot: The cluster's Namespaces, quotas, RBAC objects and NetworkPolicies, whole.
    """

    def __init__(self, rendering: Rendering, snapshot: Snapshot) -> None:
        self._files, self._snapshot = rendering, snapshot
        self._in_files = {obj.key for obj in rendering.objects}
        self.namespaces = {live.key.name: live for live in snapshot if self._is_other(live)}
        self._declarations = {name: declarations_on(ns) for name, ns in self.namespaces.items()}
        self.settings: dict[str, dict[str, NamespaceSpec]] = defaultdict(dict)
        """By tenant, what holds in each of these namespaces."""
        for name, namespace in self.namespaces.items():
            self.settings[str(namespace.tenant)][name] = self._settings_of(namespace)
        self.edited: list[tuple[str, KubeObject]] = []
        """What a deploy wrote and someone else has changed, each with its tenant."""
        objects = list(self._deployed_objects())
        roles = {bound_role(obj) for obj in objects if is_binding(obj.key)} - self._in_files
        objects += (
            KubeObject(role.body)
            for key in sorted(roles - {obj.key for obj in objects})
            if not key.namespace and key.name not in BUILT_IN_ROLES.values()
            if (role := snapshot.get(key))
        )
        self.rendering = replace(
            rendering,
            spec=rendering.spec.with_namespaces(self.settings),
            objects=[*rendering.objects, *objects],
        )
        """The files' rendering, with these namespaces as if the files had them."""

    def namespace_at(self, path: SpecPath) -> LiveObject | None:
        """The one of these namespaces that a path in the spec leads into, if any."""
        is_below = path[:1] == ("tenants",) and path[2:3] == ("namespaces",) and path[3:]
        return self.namespaces.get(str(path[3])) if is_below else None

    def _is_other(self, live: LiveObject) -> bool:
        """Whether it is a tenant's Namespace that is in no file, and was not left behind.

        Only a program may add a namespace to a tenant of the files.
        """
        if live.key[:2] != ("", "Namespace") or live.key in self._in_files or live.terminating:
            return False
        is_leftover = live.mark == "keep" or live.tenant in self._files.spec.tenants
        is_a_programs = DECLARATIONS in live.annotations and live.was_applied
        return bool(live.tenant) and (is_a_programs or not is_leftover)

    def _settings_of(self, namespace: LiveObject) -> NamespaceSpec:
        """Reads a namespace's settings back from its objects. What is missing has its default."""
        name, declared = namespace.key.name, self._declarations[namespace.key.name]
        by_deploy = writers(namespace.body, ("metadata", "labels", ENFORCEMENT)).deploy
        is_under_audit = by_deploy and is_audited(namespace)
        label = WARN if is_under_audit else ENFORCE
        level = namespace.labels.get(label)
        is_deployed = writers(namespace.body, ("metadata", "labels", label)).deploy
        fields: dict[str, Any] = {
            "enforcement": AUDIT if is_under_audit else "enforce",
            "pod_security": level if is_deployed and level in POD_SECURITY_LEVELS else "restricted",
            "labels": namespace.labels,
            "annotations": namespace.annotations,
            "limits": limits_in(namespace.annotations),
            "sharing": declared.sharing,
            "network": Network(ingress=declared.ingress),
        }
        if quota := self._snapshot.get(Key("", "ResourceQuota", name, FOUNDATION)):
            fields["quota"] = dict.fromkeys(DEFAULT_QUOTA) | (dig(quota.body, "spec", "hard") or {})
        for title in BUILT_IN_ROLES:
            if binding := self._snapshot.get(Key(RBAC, "RoleBinding", name, f"tenantry-{title}")):
                fields[title] = members_in(binding)
        return NamespaceSpec.model_construct(**fields)

    def _deployed_objects(self) -> Iterator[KubeObject]:
        """Yields the Namespaces, and the objects that are still as a deploy wrote them."""
        whole = {live.key: live for live in self._snapshot}
        rest = Snapshot(self._snapshot.client)
        if self.namespaces:
            read = {key[:2] for key in whole}
            kinds = (each for each in rest.client.all_resources() if each.group_kind not in read)
            rest.read(kinds, selector=f"{OURS},{TENANT}", optional=True)
        excepted = {
            path: name for name, each in self._declarations.items() for path in each.exceptions
        }
        for live in (*whole.values(), *rest):
            is_namespace = live.key[:2] == ("", "Namespace") and live.key.name in self.namespaces
            home = live.key.name if is_namespace else excepted.get(live.key.path)
            home = home or live.key.namespace
            if not (is_namespace or self._is_deployed_in(live, home)):
                continue
            namespace = whole[Key("", "Namespace", "", home)]
            is_intact = live.key not in whole or _is_as_deployed(live)
            if not (is_intact or live.is_editable):
                self.edited.append((str(namespace.tenant), live))
            if is_intact or is_namespace:
                yield self._as_rendered(live, namespace)

    def _is_deployed_in(self, live: LiveObject, home: str) -> bool:
        """Whether a deploy made an object for one of these namespaces, or for a lone controller.

        A tenant can forge all of an editable object, so one counts as no more than a manifest.
        """
        is_ours = live.labels.get(MANAGED_BY) == MANAGER and live.tenant and live.was_applied
        if not is_ours or live.key in self._in_files or live.addon:
            return False
        if live.is_editable and live.operator and live.key.group == RBAC:
            return False
        if home in self.namespaces:
            return True
        namespace = self._snapshot.get(Key("", "Namespace", "", home))
        if not (namespace and namespace.tenant and namespace.key in self._in_files):
            return False
        return bool(live.operator) and not live.is_editable and live.stack != namespace.stack

    def _as_rendered(self, live: LiveObject, namespace: LiveObject) -> KubeObject:
        """Gives an object the origin and the exception by which the proof knows what made it."""
        home = namespace.key.name
        origin: SpecPath = ("tenants", str(namespace.tenant), "namespaces", home)
        declared = self._declarations.get(home)
        entry = live.key.name.removeprefix("tenantry-ingress-").removesuffix(COMPANION)
        if live.operator:
            origin += ("operators", live.operator)
        elif live.is_editable:
            origin += ("manifests", live.key.name)
        elif declared and live.key.kind == "NetworkPolicy" and entry in declared.ingress:
            origin += ("network", "ingress", entry)
        reason = declared.exceptions.get(live.key.path) if declared else None
        exception = None if live.is_editable else reason
        return KubeObject(
            live.body, origin, editable=live.is_editable, exception=exception, home=home
        )


def _is_as_deployed(live: LiveObject) -> bool:
    """Whether a deploy set each value by which an object grants or bounds anything."""
    paths: list[SpecPath]
    if live.key[:2] == ("", "Namespace"):
        notes = live.annotations.keys() & {DECLARATIONS, *ANNOTATIONS.values()}
        labels = (TENANT, ENFORCEMENT if is_audited(live) else ENFORCE)
        paths = [("metadata", "labels", key) for key in labels]
        paths += [("metadata", "annotations", key) for key in notes]
    elif live.key.group == RBAC:
        paths = [(key,) for key in ("subjects", "rules") if live.body.get(key)]
    else:
        at: SpecPath = ("spec", "hard") if live.key.kind == "ResourceQuota" else ("spec",)
        paths = [(*at, key) for key in dig(live.body, *map(str, at)) or ()]
    return all(writers(live.body, path).deploy for path in paths)
