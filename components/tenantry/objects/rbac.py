"""Accounts, roles and bindings. Binding in one namespace and cluster-wide are separate calls."""

from collections.abc import Iterable, Sequence

from tenantry.objects.kinds import RBAC
from tenantry.objects.model import Body, KubeObject, compact, kube_object
from tenantry.spec.access import Subjects

READ = "get list watch"
WRITE = f"{READ} create update patch delete deletecollection"

_VERSION = f"{RBAC}/v1"


def rule(group: str, resources: str, verbs: str, names: Sequence[str] = ()) -> Body:
    """`resources` and `verbs` are separated by spaces."""
    return compact(
        apiGroups=[group], resources=resources.split(), resourceNames=[*names], verbs=verbs.split()
    )


def account(namespace: str, name: str) -> Body:
    """A ServiceAccount, as a subject."""
    return {"kind": "ServiceAccount", "name": name, "namespace": namespace}


def subjects(who: Subjects) -> list[Body]:
    return [
        *({"apiGroup": RBAC, "kind": "Group", "name": name} for name in dict.fromkeys(who.groups)),
        *({"apiGroup": RBAC, "kind": "User", "name": name} for name in dict.fromkeys(who.users)),
        *(account(*name.split("/")) for name in dict.fromkeys(who.service_accounts)),
    ]


def service_account(namespace: str, name: str, mount_token: bool | None = None) -> KubeObject:
    return kube_object(
        "v1", "ServiceAccount", name, namespace, automountServiceAccountToken=mount_token
    )


def role(namespace: str, name: str, rules: Iterable[Body]) -> KubeObject:
    return kube_object(_VERSION, "Role", name, namespace, rules=list(rules) or None)


def cluster_role(name: str, rules: Iterable[Body]) -> KubeObject:
    return kube_object(_VERSION, "ClusterRole", name, rules=list(rules) or None)


def bind(
    namespace: str, name: str, role: str, to: Iterable[Body], kind: str = "ClusterRole"
) -> KubeObject:
    """Grants a ClusterRole, or with `kind="Role"` a Role, in one namespace."""
    reference = {"apiGroup": RBAC, "kind": kind, "name": role}
    return kube_object(_VERSION, "RoleBinding", name, namespace, roleRef=reference, subjects=[*to])


def bind_cluster_wide(name: str, role: str, to: Iterable[Body], because: str) -> KubeObject:
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    binding = kube_object(_VERSION, "ClusterRoleBinding", name, roleRef=reference, subjects=[*to])
    return binding.but(exception=because)
