"""Objects that were in a cluster before tenantry, and pasting the lines that `impact` offers."""

from pathlib import Path

import yaml

from tests.support.tenants import manifest

RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def template(name, container=None, labels=None, **spec):
    """A pod that `restricted` admits, with the port `http`, unless the arguments spoil it."""
    main = {"name": "main", "image": "ghcr.io/acme/app:1", "securityContext": RESTRICTED}
    main |= {"ports": [{"name": "http", "containerPort": 8080}], **(container or {})}
    metadata = {"labels": {"app": name, **(labels or {})}}
    return {"metadata": metadata, "spec": {"containers": [main], **spec}}


def workload(name, namespace="shop", kind="Deployment", container=None, pod=None, **spec):
    """A workload of any built-in kind. `pod` goes to `template`, and `spec` to its own spec."""
    pods = template(name, container, **(pod or {}))
    if kind == "Pod":
        return manifest("v1", kind, name, namespace, pods["metadata"], spec=pods["spec"])
    if kind in ("Job", "CronJob"):
        pods["spec"]["restartPolicy"] = "Never"
        job = {"template": pods}
        job = job if kind == "Job" else {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}
        return manifest("batch/v1", kind, name, namespace, spec=job | spec)
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pods, **spec}
    return manifest("apps/v1", kind, name, namespace, spec=spec)


def service(name="web", namespace="shop", metadata=None, port=80, **spec):
    ports = [{"name": "main", "port": port, "targetPort": "http"}]
    spec = {"selector": {"app": name}, "ports": ports, **spec}
    return manifest("v1", "Service", name, namespace, metadata, spec=spec)


def ingress(name="web", namespace="shop", host="shop.example.com", port=80, **spec):
    backend = {"service": {"name": name, "port": {"number": port}}}
    http = {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}
    spec = {"rules": [{"host": host, "http": http}], **spec}
    return manifest("networking.k8s.io/v1", "Ingress", name, namespace, spec=spec)


def paste(file, line, root=""):
    """Merges a line of YAML into a file, as its reader would: by key, where both have a map."""

    def merged(old, new):
        if isinstance(old, dict) and isinstance(new, dict):
            return old | {key: merged(old.get(key), value) for key, value in new.items()}
        return new

    path = Path(root, file)
    path.parent.mkdir(exist_ok=True)
    old = yaml.safe_load(path.read_text()) if path.exists() else None
    path.write_text(yaml.safe_dump(merged(old, yaml.safe_load(line)), sort_keys=False))
