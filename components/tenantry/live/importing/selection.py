"""Chooses the namespaces to import, groups them into tenants, and names those."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tenantry.errors import BadInput
from tenantry.live.importing import capsule
from tenantry.live.importing.contents import ObjectsToImport
from tenantry.live.importing.model import ImportedTenant, ImportNotes, Names, Note
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import is_workload
from tenantry.objects.live import LiveObject
from tenantry.objects.model import MANAGED_BY, MANAGER
from tenantry.spec.distributions import DISTRIBUTIONS
from tenantry.spec.names import SHARED, is_reserved
from tenantry.text import did_you_mean

# The namespaces that managed platforms and distributions keep for themselves.
_PLATFORMS = (
    *(glob for each in DISTRIBUTIONS.values() for glob in each.reserved_namespaces),
    *("gke-*", "gmp-system", "gmp-public", "config-management-*", "resource-group-system"),
    *("cnrm-system", "configconnector-operator-system"),
    *("aks-command", "aks-istio-*", "app-routing-system", "azure-arc", "azure-arc-release"),
    *("amazon-cloudwatch", "amazon-guardduty", "aws-observability"),
    *("cattle-*", "fleet-default", "fleet-local", "local-path-storage"),
)
_PLATFORM_LABELS = ("addonmanager.kubernetes.io/mode", "kubernetes.azure.com/managedby")
# Where the installers of widely used cluster-wide controllers put them.
_CONTROLLERS = (
    *("capsule-system", "hnc-system", "gatekeeper-system", "kyverno", "olm"),
    *("calico-system", "calico-apiserver", "tigera-operator", "cilium-secrets", "metallb-system"),
    *("ingress-nginx", "traefik", "envoy-gateway-system", "istio-system", "linkerd"),
    *("cert-manager", "external-dns", "external-secrets", "karpenter", "keda", "velero"),
    *("longhorn-system", "rook-ceph", "crossplane-system", "knative-serving", "knative-eventing"),
    *("argocd", "flux-system", "kargo", "tekton-pipelines", "capi-system", "capi-*-system"),
)


class Origin(NamedTuple):
    """What makes some namespaces one tenant. Of two that want a name, the lower `rank` gets it."""

    rank: int
    name: str


_CAPSULE, _LABEL, _NAMESPACE = range(3)


def claimed_by_files(rendering: Rendering) -> dict[str, str]:
    """Returns, for each namespace that the files give to someone, why it is not imported."""
    claimed = {rendering.spec.hosting().dns_namespace: "has the cluster's DNS"}
    for account in rendering.spec.platform_admins.service_accounts:
        claimed[account.partition("/")[0]] = "has one of the platformAdmins"
    for copy in rendering.copies:
        for controller in copy.operator.shared_controllers():
            reason = f"belongs to the shared controllers of {copy.operator.operator}"
            claimed |= dict.fromkeys(controller.namespaces, reason)
    for obj in rendering.objects:
        is_namespace = obj.key[:2] == ("", "Namespace")
        if is_namespace or (is_workload(obj.key) and not obj.tenant):
            name = obj.key.name if is_namespace else obj.key.namespace
            whose = f"the add-on {obj.addon}" if obj.addon else f"the operator {obj.operator}"
            claimed[name] = f"belongs to {whose}"
    for name, tenant in rendering.spec.tenants.items():
        for namespace in tenant.namespace_names(name):
            claimed[namespace] = "is in the files already"
            if not tenant.settings_of(namespace).adopt:
                claimed[namespace] += "; to take it over, give its tenant adopt: true"
    return claimed


def select(
    contents: ObjectsToImport,
    claimed: Mapping[str, str],
    taken: Collection[str],
    notes: ImportNotes,
    group_by: str | None = None,
    skip: Sequence[str] = (),
) -> list[ImportedTenant]:
    """Returns the new tenants, with no settings yet. `taken` has the fleet's tenants' names."""
    if group_by is not None:
        keys = {key for each in contents.namespaces.values() for key in each.labels}
        if group_by not in keys:
            remedy = did_you_mean(group_by, keys)
            raise BadInput(f'--group-by: no namespace has the label "{group_by}"; {remedy}')
    for name in skip:
        if name not in contents.namespaces and set(name).isdisjoint("*?["):
            remedy = did_you_mean(name, contents.namespaces)
            remedy = "repeat the flag for each name" if "," in name else remedy
            raise BadInput(f'--skip: the cluster has no namespace "{name}"; {remedy}')
    in_capsule = capsule.tenants_by_namespace(contents)
    groups: dict[Origin, list[str]] = {}
    for name, namespace in contents.namespaces.items():
        if any(fnmatchcase(name, pattern) for pattern in skip):
            notes.skipped.append(Note(name, "is left out by --skip"))
        elif reason := _why_skipped(namespace, claimed, name in in_capsule):
            notes.skipped.append(Note(name, reason))
        elif name in in_capsule:
            groups.setdefault(Origin(_CAPSULE, in_capsule[name]), []).append(name)
        elif value := namespace.labels.get(group_by or ""):
            groups.setdefault(Origin(_LABEL, value), []).append(name)
        else:
            groups.setdefault(Origin(_NAMESPACE, name), []).append(name)
    for name in sorted(contents.capsule_tenants.keys() - in_capsule.values()):
        message = "has no namespace, and a tenant needs one"
        notes.unexpressed.append(Note(f"Capsule's Tenant {name}", message))

    tenants = []
    names = Names({*taken, SHARED})
    # A name that is valid as it is goes before one that only comes to the same.
    for origin in sorted(groups, key=lambda o: (Names().like(o.name, "-") != o.name, o)):
        sources = ("Capsule's Tenant ", f"the label {group_by}=", "the namespace ")
        name, source = names.like(origin.name, "tenant"), sources[origin.rank] + origin.name
        namespaces = groups[origin]
        tenants.append(
            ImportedTenant(name, source, {each: {} for each in namespaces}, origin.rank == _CAPSULE)
        )
        if origin.name in taken:
            message = (
                f"is not the tenant {origin.name}, which the files have; to join the two, "
                "move its namespaces to that tenant's file"
            )
            notes.review.append(Note(f"tenant {name}", message))
    return sorted(tenants, key=lambda tenant: tenant.name)


def teams_namespaces(
    contents: ObjectsToImport, claimed: Mapping[str, str], in_files: Collection[str]
) -> set[str]:
    """Returns the cluster's namespaces that have a tenant, or that this or a later import may take.

    `in_files` has those that the files give to tenants.
    """
    in_capsule = capsule.tenants_by_namespace(contents)
    return {
        name
        for name, each in contents.namespaces.items()
        if name in in_files or each.tenant or not _why_skipped(each, claimed, name in in_capsule)
    }


def _why_skipped(namespace: LiveObject, claimed: Mapping[str, str], is_capsules: bool) -> str:
    """Says why a namespace gets no new tenant, or nothing if it gets one."""
    name, labels = namespace.key.name, namespace.labels
    if is_reserved(name):
        return "belongs to Kubernetes"
    if namespace.tenant or namespace.stack or labels.get(MANAGED_BY) == MANAGER:
        return "is tenantry's already"
    if name in claimed:
        return claimed[name]
    if namespace.terminating:
        return "is being deleted"
    if is_capsules:
        return ""
    if any(fnmatchcase(name, each) for each in _PLATFORMS) or labels.keys() & _PLATFORM_LABELS:
        return "belongs to the platform"
    if any(fnmatchcase(name, each) for each in _CONTROLLERS):
        return "is the usual home of a cluster-wide controller"
    return ""
