"""The roles and bindings that Kubernetes 1.34 starts with. A test compares them with a real one's.

Those of its own components are left out, so binding a tenant to one cannot be proven.
"""

from functools import cache

from tenantry.objects import rbac
from tenantry.objects.kinds import RBAC
from tenantry.objects.model import Body, KubeObject, with_metadata
from tenantry.objects.rbac import READ, WRITE, rule

_CHANGE = "create update patch delete deletecollection"
_CONNECT = "pods/attach pods/exec pods/portforward pods/proxy services/proxy"


def _with(parts: str, resources: str) -> str:
    """Each resource, and these subresources of it."""
    suffixes = ["", *(f"/{part}" for part in parts.split())]
    return " ".join(name + suffix for name in resources.split() for suffix in suffixes)


def _urls(urls: str, verbs: str = "get") -> Body:
    return {"nonResourceURLs": urls.split(), "verbs": verbs.split()}


def _view() -> list[Body]:
    readable = {
        "": "bindings configmaps endpoints events limitranges serviceaccounts pods/log "
        + _with("status", "namespaces persistentvolumeclaims pods resourcequotas services ")
        + f" {_with('scale status', 'replicationcontrollers')}",
        "apps": f"controllerrevisions {_with('status', 'daemonsets')} "
        + _with("scale status", "deployments replicasets statefulsets"),
        "autoscaling": _with("status", "horizontalpodautoscalers"),
        "batch": _with("status", "cronjobs jobs"),
        "discovery.k8s.io": "endpointslices",
        "extensions": "networkpolicies replicationcontrollers/scale "
        + f"{_with('status', 'daemonsets ingresses')} "
        + _with("scale status", "deployments replicasets"),
        "networking.k8s.io": f"networkpolicies {_with('status', 'ingresses')}",
        "policy": _with("status", "poddisruptionbudgets"),
        "resource.k8s.io": f"resourceclaimtemplates {_with('status', 'resourceclaims')}",
    }
    return [rule(group, resources, READ) for group, resources in readable.items()]


def _edit() -> list[Body]:
    workloads = f"daemonsets deployments/rollback {_with('scale', 'deployments replicasets')}"
    changeable = {
        "": "pods configmaps events persistentvolumeclaims serviceaccounts services "
        + _with("scale", "replicationcontrollers"),
        "apps": f"{workloads} {_with('scale', 'statefulsets')}",
        "autoscaling": "horizontalpodautoscalers",
        "batch": "cronjobs jobs",
        "extensions": f"{workloads} ingresses networkpolicies replicationcontrollers/scale",
        "networking.k8s.io": "ingresses networkpolicies",
        "policy": "poddisruptionbudgets",
        "resource.k8s.io": "resourceclaims resourceclaimtemplates",
    }
    return [
        *(rule(group, resources, _CHANGE) for group, resources in changeable.items()),
        rule("", f"secrets {_CONNECT}", WRITE),
        rule("", "pods/eviction serviceaccounts/token", "create"),
        rule("", "serviceaccounts", "impersonate"),
        rule("coordination.k8s.io", "leases", WRITE),
    ]


def _admin() -> list[Body]:
    return [
        rule(RBAC, "roles rolebindings", WRITE),
        rule("authorization.k8s.io", "localsubjectaccessreviews", "create"),
    ]


def _plain_roles() -> dict[str, list[Body]]:
    health = "/healthz /livez /readyz"
    public = f"{health} /version /version/"
    issuer = "/.well-known/openid-configuration /openid/v1/jwks"
    return {
        "cluster-admin": [rule("*", "*", "*"), _urls("*", "*")],
        "system:auth-delegator": [
            rule("authentication.k8s.io", "tokenreviews", "create"),
            rule("authorization.k8s.io", "subjectaccessreviews", "create"),
        ],
        "system:basic-user": [
            rule("authentication.k8s.io", "selfsubjectreviews", "create"),
            rule(
                "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews", "create"
            ),
        ],
        "system:discovery": [_urls(f"{public} {_with('*', '/api /apis /openapi')}")],
        "system:public-info-viewer": [_urls(public)],
        "system:service-account-issuer-discovery": [
            _urls(" ".join(f"{url} {url}/" for url in issuer.split()))
        ],
    }


_BOUND_TO_GROUPS = {
    "cluster-admin": ["system:masters"],
    "system:basic-user": ["system:authenticated"],
    "system:discovery": ["system:authenticated"],
    "system:public-info-viewer": ["system:authenticated", "system:unauthenticated"],
    "system:service-account-issuer-discovery": ["system:serviceaccounts"],
}


def _feeding(role: KubeObject, name: str) -> KubeObject:
    return role.but(body=with_metadata(role.body, {f"{RBAC}/aggregate-to-{name}": "true"}))


@cache
def built_in_objects() -> tuple[KubeObject, ...]:
    objects = [rbac.cluster_role(name, rules) for name, rules in _plain_roles().items()]
    for name, rules, wider in (
        ("view", _view(), "edit"),
        ("edit", _edit(), "admin"),
        ("admin", _admin(), None),
    ):
        objects.append(_feeding(rbac.cluster_role(f"system:aggregate-to-{name}", rules), name))
        role = rbac.cluster_role(name, [])
        selectors = [{"matchLabels": {f"{RBAC}/aggregate-to-{name}": "true"}}]
        role = role.but(body={**role.body, "aggregationRule": {"clusterRoleSelectors": selectors}})
        objects.append(_feeding(role, wider) if wider else role)
    for name, groups in _BOUND_TO_GROUPS.items():
        subjects = [{"apiGroup": RBAC, "kind": "Group", "name": group} for group in groups]
        objects.append(rbac.bind_cluster_wide(name, name, subjects, "").but(exception=None))
    authentication = "extension-apiserver-authentication"
    reader = [rule("", "configmaps", READ, [authentication])]
    return (*objects, rbac.role("kube-system", f"{authentication}-reader", reader))
