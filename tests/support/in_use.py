"""The objects of a cluster that is in use, as people and Capsule would have made them."""

RBAC = "rbac.authorization.k8s.io"


def made(api_version, kind, path, metadata=None, **fields):
    namespace, _, name = path.rpartition("/")
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name, labels=None, **metadata):
    return made("v1", "Namespace", name, {"labels": labels or {}, **metadata})


def level(value, mode="enforce"):
    return {f"pod-security.kubernetes.io/{mode}": value}


def subject(text):
    """`ann@` is a user, `shop/ci` a ServiceAccount, and anything else a group."""
    if "/" in text:
        home, name = text.split("/")
        return {"kind": "ServiceAccount", "namespace": home, "name": name}
    return {"apiGroup": RBAC, "kind": "User" if "@" in text else "Group", "name": text}


def binding(path, role, *subjects, kind="ClusterRole", **metadata):
    return made(
        f"{RBAC}/v1",
        "RoleBinding" if "/" in path else "ClusterRoleBinding",
        path,
        metadata,
        roleRef={"apiGroup": RBAC, "kind": kind, "name": role},
        subjects=[subject(each) for each in subjects],
    )


def quota(path, hard, **spec):
    return made("v1", "ResourceQuota", path, spec={"hard": hard, **spec})


def limit_range(path, *limits):
    return made(
        "v1", "LimitRange", path, spec={"limits": [{"type": "Container"} | each for each in limits]}
    )


def policy(path, pods=None, **rules):
    types = [direction.title() for direction in rules]
    spec = {"podSelector": {"matchLabels": pods} if pods else {}, "policyTypes": types, **rules}
    return made("networking.k8s.io/v1", "NetworkPolicy", path, spec=spec)


def named(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


def capsule_tenant(name, **spec):
    return made("capsule.clastix.io/v1beta2", "Tenant", name, spec=spec)


def owned_by(tenant, uid="1"):
    return [
        {"apiVersion": "capsule.clastix.io/v1beta2", "kind": "Tenant", "name": tenant, "uid": uid}
    ]
