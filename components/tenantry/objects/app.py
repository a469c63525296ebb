"""Renders an app team's objects, as the manifests of the tenant that has their namespace."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tenantry.errors import Problem
from tenantry.objects.audit import is_audited, once_enforced
from tenantry.objects.breaches import breaches
from tenantry.objects.catalog import Catalog
from tenantry.objects.cluster import render_cluster
from tenantry.objects.kinds import RBAC, dig
from tenantry.objects.lenient import is_manifest, maps
from tenantry.objects.model import APP, ENFORCE, Key, KubeObject, namespace_key, with_metadata
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.objects.network import ALLOW
from tenantry.objects.readback import limits_in, members_in
from tenantry.objects.selection import Selection
from tenantry.spec.app import ManifestsSpec
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.network import Network
from tenantry.spec.tenant import POD_SECURITY_LEVELS, NamespaceSpec, TenantSpec


@dataclass(frozen=True)
class AppNamespace:
    """What is known of an app's namespace, from the cluster or from earlier components."""

    name: str
    objects: Mapping[Key, KubeObject] = field(default_factory=dict)
    """The Namespace, its roles, bindings and policies, and other Namespaces that matter."""

    @property
    def namespace(self) -> KubeObject | None:
        """The Namespace itself. Without it, nothing is known."""
        return self.objects.get(namespace_key(self.name))

    @property
    def tenant(self) -> str | None:
        """The tenant that has it, if one is known to."""
        return self.namespace.tenant if self.namespace else None

    @property
    def is_audited(self) -> bool:
        """Whether it is known to be under audit."""
        return self.namespace is not None and is_audited(self.namespace)

    @property
    def siblings(self) -> list[str]:
        """The tenant's other namespaces, as far as they are known."""
        others = (
            o for k, o in self.objects.items() if k.kind == "Namespace" and k.name != self.name
        )
        return [obj.key.name for obj in others if self.tenant and obj.tenant == self.tenant]

    def settings(self) -> NamespaceSpec:
        """Reads its members, limits and network back from the objects that they made."""
        if self.namespace is None:
            return NamespaceSpec()
        level = self.namespace.labels.get(ENFORCE)
        fields: dict[str, Any] = {
            "pod_security": level if level in POD_SECURITY_LEVELS else "privileged",
            "annotations": self.namespace.annotations,
            "limits": limits_in(self.namespace.annotations),
        }
        allow = self.objects.get(Key("networking.k8s.io", "NetworkPolicy", self.name, ALLOW))
        is_open = self.is_audited or bool(allow and dig(allow.body, "spec", "ingress"))
        fields["network"] = Network(internal=is_open)
        for title in BUILT_IN_ROLES:
            if binding := self.objects.get(
                Key(RBAC, "RoleBinding", self.name, f"tenantry-{title}")
            ):
                # Their role may be one that only the cluster has, and no app's object needs it.
                fields[title] = members_in(binding).model_copy(update={"role": None})
        return NamespaceSpec().model_copy(update=fields)


class AppSelection(Selection):
    """The manifests of a rendering, without the namespace and all that the platform puts there."""

    def _includes(self, obj: KubeObject) -> bool:
        return is_manifest(obj)


def render_app(spec: ManifestsSpec, home: AppNamespace, catalog: Catalog) -> AppSelection:
    """Renders an app's objects. Their faults are in the rendering, and are not raised."""
    name, settings = home.tenant or home.name, home.settings()
    own = settings.model_copy(update={"manifests": spec.objects, "adopt": spec.adopt})
    namespaces = {home.name: own, **dict.fromkeys(home.siblings, NamespaceSpec())}
    tenant = TenantSpec().model_copy(update={"namespaces": namespaces, "home": home.name})
    cluster = ClusterSpec().model_copy(update={"name": name, "tenants": {name: tenant}})
    rendering = render_cluster(cluster, catalog, despite_faults=True)
    # Limits come from a tenant's Namespace. Without one, the defaults do not hold either.
    # One under audit is rendered as enforced, since the app's own policies are the app's to deploy.
    unlimited = () if home.tenant and not home.is_audited else rendering.objects
    excused = {problem: None for obj in unlimited for problem in breaches(obj, own, ())}
    if home.is_audited:
        rendering = replace(rendering, warnings=[*rendering.warnings, *map(once_enforced, excused)])
    objects = [
        obj.but(body=with_metadata(obj.body, {APP: "true"})) if is_manifest(obj) else obj
        for obj in rendering.objects
    ]
    # The app's bindings may name the roles that the namespace has already.
    roles = (
        key for key in home.objects if key[:2] == (RBAC, "Role") and key not in rendering.needs
    )
    objects += (KubeObject(home.objects[key].body) for key in roles)
    faults = [fault for fault in rendering.faults if fault not in excused]
    return AppSelection(replace(rendering, objects=objects, faults=faults), False, {name})


def named_namespaces(manifests: Sequence[Any]) -> Iterator[str]:
    """Yields the namespaces of the ServiceAccounts that some manifests bind."""
    for body in manifests:
        yield from (
            str(each["namespace"]) for each in maps(body, "subjects") if "namespace" in each
        )


def in_apps_terms(problems: Iterable[Problem]) -> list[Problem]:
    """Moves problems from their place in the rendered tenant to that in the `ManifestsSpec`."""
    return [p._replace(path=("objects", *p.path[5:]) if is_of_app(p) else ()) for p in problems]


def is_of_app(problem: Problem) -> bool:
    """Whether a problem lies in one of the app's objects."""
    return problem.path[4:5] == ("manifests",)
