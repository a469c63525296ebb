"""Reads Capsule's Tenants: their namespaces, the objects that they put there, and their limits."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from tenantry.live.importing.contents import CAPSULE, ObjectsToImport
from tenantry.live.importing.model import Note, Settings
from tenantry.objects.kinds import RBAC, dig
from tenantry.objects.lenient import maps, text, text_map, texts
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body, kube_object
from tenantry.spec.quantity import amount, spelled

_TENANT_LABELS = (f"{CAPSULE}/tenant", "projectcapsule.dev/tenant")
_OWNER_ROLES = ("admin", "capsule-namespace-deleter")
_SERVICE_TYPES = {
    "nodePort": "NodePort",
    "loadBalancer": "LoadBalancer",
    "externalName": "ExternalName",
}
_ALLOWED_LISTS = {
    "registries": ("containerRegistries",),
    "storageClasses": ("storageClasses",),
    "priorityClasses": ("priorityClasses",),
    "ingressClasses": ("ingressOptions", "allowedClasses"),
    "hostnames": ("ingressOptions", "allowedHostnames"),
}
# Where these limits are not set they allow nothing, so a part of the list is better than none.
_CLOSED_BY_DEFAULT = ("priorityClasses", "hostnames")
# The fields that are read here, or whose effect is read from the namespaces and their bindings.
_EXPRESSED = {
    *(".".join(path) for path in _ALLOWED_LISTS.values()),
    *("owners", "additionalRoleBindings", "permissions.allowOwnerPromotion"),
    *("resourceQuotas", "limitRanges", "networkPolicies", "nodeSelector", "imagePullPolicies"),
    *("namespaceOptions.quota", "namespaceOptions.additionalMetadata"),
    *("namespaceOptions.additionalMetadataList", "preventDeletion"),
    *("serviceOptions.allowedServices", "serviceOptions.externalIPs"),
}
_OPTIONS = ("namespaceOptions", "serviceOptions", "ingressOptions", "permissions")


def is_capsules(owner: Body) -> bool:
    """Whether an owner reference names a Tenant."""
    return owner.get("kind") == "Tenant" and text(owner, "apiVersion").startswith(f"{CAPSULE}/")


def tenants_by_namespace(contents: ObjectsToImport) -> dict[str, str]:
    """Returns the name of each namespace's Tenant. Capsule goes by the owner reference."""
    listed: dict[str, str] = {}
    for name, tenant in contents.capsule_tenants.items():
        spaces = (text(space, "name") for space in maps(tenant.body, "status", "spaces"))
        listed |= dict.fromkeys((*texts(tenant.body, "status", "namespaces"), *spaces), name)
    found = {}
    for name, namespace in contents.namespaces.items():
        owners = (owner["name"] for owner in namespace.owners if is_capsules(owner))
        signs = (*owners, listed.get(name), *map(namespace.labels.get, _TENANT_LABELS))
        if tenant_name := next(filter(None, signs), None):
            found[name] = tenant_name
    return found


class CapsuleTenant:
    """One Tenant, with all of its namespaces."""

    def __init__(
        self, tenant: LiveObject, namespaces: Sequence[str], contents: ObjectsToImport
    ) -> None:
        self.namespaces = namespaces
        self._name, self._body, self._contents = tenant.key.name, tenant.body, contents
        self._spec: Body = tenant.body.get("spec") or {}
        self._quotas = maps(self._spec, "resourceQuotas", "items")
        self.is_pooled = text(self._spec, "resourceQuotas", "scope") != "Namespace"
        """Whether its namespaces draw on each quota together, which is Capsule's default."""
        self._shares = [self._shared_out(index) for index in range(len(self._quotas))]

    def objects_in(self, namespace: str) -> list[LiveObject]:
        """Returns a namespace's objects, with the Tenant's own as its spec has them."""
        made = (LiveObject(body) for body in self._made_in(namespace))
        return list({obj.key: obj for obj in (*self._contents.inside[namespace], *made)}.values())

    def _made_in(self, namespace: str) -> Iterator[Body]:
        def made(api_version: str, kind: str, suffix: object, **fields: Any) -> Body:
            name = f"capsule-{self._name}-{suffix}"
            return kube_object(api_version, kind, name, namespace, **fields).body

        for index, quota in enumerate(self._quotas):
            hard = self._shares[index][namespace]
            yield made("v1", "ResourceQuota", index, spec=quota | {"hard": hard})
        for index, spec in enumerate(maps(self._spec, "limitRanges", "items")):
            yield made("v1", "LimitRange", index, spec=spec)
        for index, spec in enumerate(maps(self._spec, "networkPolicies", "items")):
            yield made("networking.k8s.io/v1", "NetworkPolicy", index, spec=spec)
        is_bound = any(
            obj.key.kind == "RoleBinding" and any(map(is_capsules, obj.owners))
            for obj in self._contents.inside[namespace]
        )
        # The live bindings are the better source, as they follow the Tenant's rules too.
        for index, (role, subjects) in enumerate(() if is_bound else self._grants()):
            reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
            suffix = f"{index}-{role}"
            yield made(f"{RBAC}/v1", "RoleBinding", suffix, roleRef=reference, subjects=subjects)

    def _grants(self) -> Iterator[tuple[str, list[Body]]]:
        """Yields each ClusterRole that the Tenant binds in its namespaces, with the subjects."""
        for owner in maps(self._body, "status", "owners") or maps(self._spec, "owners"):
            # An owner that is a ServiceAccount has the name under which it signs in.
            kind = "Group" if owner.get("kind") == "Group" else "User"
            roles = texts(owner, "clusterRoles") if "clusterRoles" in owner else _OWNER_ROLES
            yield from ((role, [{"kind": kind, "name": text(owner, "name")}]) for role in roles)
        for binding in maps(self._spec, "additionalRoleBindings"):
            yield text(binding, "clusterRoleName"), maps(binding, "subjects")

    def _shared_out(self, index: int) -> dict[str, dict[str, str]]:
        """Returns each namespace's entries for one of the Tenant's quotas.

        Capsule keeps moving what is left of a pooled quota to whichever namespace needs it. Here
        each gets what it uses now, and an equal part of the rest.
        """
        hard = text_map(self._quotas[index], "hard")
        shares = {namespace: dict(hard) for namespace in self.namespaces}
        used = {
            namespace: text_map(obj.body, "status", "used")
            for namespace in self.namespaces
            for obj in self._contents.inside[namespace]
            if obj.key.kind == "ResourceQuota" and obj.key.name == f"capsule-{self._name}-{index}"
        }
        for key, total in hard.items() if self.is_pooled and len(shares) > 1 else ():
            uses = {each: amount(used.get(each, {}).get(key, "0")) for each in shares}
            step = _step(key, total)
            steps = max(0, (amount(total) - sum(uses.values())) // step)
            part, spare = divmod(steps, len(shares))
            for position, (namespace, use) in enumerate(uses.items()):
                shares[namespace][key] = spelled(use + (part + (position < spare)) * step, total)
        return shares

    def tenant_wide(self) -> Settings:
        """Returns the limits that hold for all of its namespaces together."""
        settings: Settings = {}
        if most := dig(self._spec, "namespaceOptions", "quota"):
            settings["limits", "maxNamespaces"] = most
        for quota in self._quotas if self.is_pooled else ():
            if not (quota.get("scopes") or quota.get("scopeSelector")):
                for key, total in text_map(quota, "hard").items():
                    path = ("limits", "budget", key)
                    settings[path] = min(total, settings.get(path, total), key=amount)
        return settings

    def limits(self, unexpressed: list[Note]) -> Settings:
        """Returns the limits of each of its namespaces, and notes the fields that have no key."""
        limits: dict[str, Any] = {}
        subject = f"Capsule's Tenant {self._name}"
        for key, path in _ALLOWED_LISTS.items():
            field = dig(self._spec, *path) or {}
            wider = [k for k in ("allowedRegex", "matchLabels", "matchExpressions") if field.get(k)]
            for each in wider:
                message = f"limits.{key} takes only names, so list those that {each} matches"
                unexpressed.append(Note(f"{subject}, {'.'.join((*path, each))}", message))
            names = [*texts(field, "allowed"), *filter(None, [text(field, "default")])]
            if names and (key in _CLOSED_BY_DEFAULT or (field.get("allowed") and not wider)):
                limits[key] = list(dict.fromkeys(names))
        services = dig(self._spec, "serviceOptions", "allowedServices") or {}
        types = [kind for key, kind in _SERVICE_TYPES.items() if services.get(key, True)]
        limits["serviceTypes"] = ["ClusterIP", *types]
        if ranges := texts(self._spec, "serviceOptions", "externalIPs", "allowed"):
            limits["externalIPs"] = [each if "/" in each else f"{each}/32" for each in ranges]
        if policies := texts(self._spec, "imagePullPolicies"):
            limits["imagePullPolicies"] = list(policies)
        for field in _fields_in_use(self._spec):
            if field not in _EXPRESSED:
                unexpressed.append(Note(f"{subject}, {field}", "has no key in tenantry"))
        settings: Settings = {("limits", key): value for key, value in limits.items()}
        for key, value in text_map(self._spec, "nodeSelector").items():
            settings["limits", "nodeSelector", key] = value
        return settings


def _step(key: str, total: str) -> Fraction:
    """Returns the unit in which a quota's entry is shared out."""
    if key.endswith("cpu"):
        return amount("1m")
    is_bytes = key.endswith(("memory", "storage")) or "hugepages-" in key
    return amount("1Mi" if total.endswith("i") else "1M") if is_bytes else Fraction(1)


def _fields_in_use(spec: Mapping[str, Any]) -> Iterator[str]:
    """Yields the paths of a Tenant's fields that say something."""
    for key, value in spec.items():
        fields = (
            {f"{key}.{k}": v for k, v in value.items()}
            if value and key in _OPTIONS
            else {key: value}
        )
        yield from (path for path, each in fields.items() if each and each != "Disabled")
