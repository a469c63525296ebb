"""Reads what an import needs of a cluster, with one listing for each kind."""

from collections import defaultdict
from collections.abc import Iterable

from tenantry.checks.isolation.authorizer import grants_in
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.objects.kinds import RBAC
from tenantry.objects.live import LiveObject

CAPSULE = "capsule.clastix.io"
_KINDS = (
    ("", "Namespace"),
    ("", "ResourceQuota"),
    ("", "LimitRange"),
    ("networking.k8s.io", "NetworkPolicy"),
    (RBAC, "RoleBinding"),
    (RBAC, "ClusterRoleBinding"),
    (CAPSULE, "Tenant"),
)


class ObjectsToImport:
    """A cluster's namespaces, the objects in them and Capsule's Tenants, in the order of names."""

    def __init__(self, objects: Iterable[LiveObject]) -> None:
        self.namespaces: dict[str, LiveObject] = {}
        self.capsule_tenants: dict[str, LiveObject] = {}
        self.inside: dict[str, list[LiveObject]] = defaultdict(list)
        """By namespace, its objects that are not being deleted."""
        self.bound_cluster_wide: dict[str, dict[str, None]] = defaultdict(dict)
        """By namespace, the names of the ClusterRoleBindings that name one of its accounts."""
        for obj in sorted(objects, key=lambda each: each.key):
            if obj.key.kind == "Namespace":
                self.namespaces[obj.key.name] = obj
            elif obj.key.group == CAPSULE:
                self.capsule_tenants[obj.key.name] = obj
            elif obj.key.kind == "ClusterRoleBinding":
                for grant in grants_in(obj):
                    self.bound_cluster_wide[grant.subject.namespace][obj.key.name] = None
            elif not obj.terminating:
                self.inside[obj.key.namespace].append(obj)


def read_contents(client: Client) -> ObjectsToImport:
    """Lists the kinds that an import reads. Secrets are not among them."""
    snapshot = Snapshot(client)
    snapshot.read([client.find_resource(*kind) for kind in _KINDS], whole=True)
    return ObjectsToImport(snapshot)
