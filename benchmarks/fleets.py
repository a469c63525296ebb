"""The fleets that are measured, and the kustomize trees that build the same objects."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from tenantry.fleet.reader import Fleet
from tenantry.objects.model import TENANT, Body, masked
from tenantry.objects.yaml_out import yaml_stream
from tenantry.operators.catalog import BUILT_IN
from tenantry.pipeline import load_cluster

CLUSTER = "c000"
CHANGED = "team-0000"
OBJECTS_PER_TENANT = 10


def _write(path: Path, content: Any) -> None:
    """Writes `content` as a YAML file, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(content, Dumper=yaml.CSafeDumper), encoding="utf-8")


def write_fleet(
    stacks: Path, tenants: int, clusters: int = 1, cpu: int = 16, teams: int = 0
) -> None:
    """Writes a fleet of like tenants, each with `OBJECTS_PER_TENANT` objects in one namespace.

    With `teams`, the tenants are dealt out among that many team stacks.
    """
    _write(stacks / "base.yaml", {"apiServer": {"cidrs": ["127.0.0.1/32"]}})
    _write(
        stacks / "profiles/production.yaml", {"tenantDefaults": {"quota": {"requests.cpu": cpu}}}
    )
    names = (f"c{number:03}" for number in range(clusters))
    _write(stacks / "clusters.yaml", {n: {"context": n, "profiles": ["production"]} for n in names})
    for number in range(tenants):
        name = f"team-{number:04}"
        members = {r: {"groups": [f"{name}-{r}"]} for r in ("owners", "editors", "viewers")}
        network = {
            "ingress": {"gateway": {"namespace": "gateway", "allPorts": True}},
            "egress": {"database": {"cidrs": ["198.51.100.0/24"], "ports": [5432]}},
        }
        team = {"stack": f"part-{number % teams}"} if teams else {}
        _write(stacks / f"tenants/{name}.yaml", {**members, "network": network, **team})


def change_a_quota(stacks: Path, pods: int) -> None:
    """Gives the tenant `CHANGED` another quota, on the cluster `CLUSTER` alone."""
    _write(stacks / f"clusters/{CLUSTER}.yaml", {"tenants": {CHANGED: {"quota": {"pods": pods}}}})


def write_sized_fleet(
    stacks: Path, objects: int, operators: bool = False, clusters: int = 1, teams: int = 0
) -> list[Body]:
    """Writes a fleet of about `objects` objects a cluster, and CRDs. Returns one cluster's."""
    write_fleet(stacks, tenants=1)
    if operators:
        upstream = {name: {"crds": "upstream"} for name in BUILT_IN}
        _write(stacks / f"clusters/{CLUSTER}.yaml", {"operators": upstream})
        settings = {"flux": {"repository": {"url": "https://git.example.com/deploy"}}}
        for name in BUILT_IN:
            tenant = {"podSecurity": "baseline", "operators": {name: settings.get(name, {})}}
            _write(stacks / f"tenants/with-{name.lower()}.yaml", tenant)
    present = sum(body["kind"] != "CustomResourceDefinition" for body in rendered(stacks))
    write_fleet(stacks, 1 + round((objects - present) / OBJECTS_PER_TENANT), clusters, teams=teams)
    return rendered(stacks)


def rendered(stacks: Path) -> list[Body]:
    """Renders the fleet's first cluster, with its secrets masked."""
    rendering = load_cluster(Fleet(stacks), CLUSTER, download=True).rendering
    return [masked(obj.body) for obj in rendering.objects]


def write_kustomize_tree(root: Path, objects: Iterable[Body], cpu: int) -> Path:
    """Writes a kustomize base with a file for each tenant, and returns an overlay that sets quotas.

    That is the least work that kustomize can be given: it has no template to fill in.
    """
    files: dict[str, list[Body]] = {}
    for body in objects:
        if body["kind"] == "ResourceQuota":
            body = body | {"spec": {"hard": body["spec"]["hard"] | {"requests.cpu": "4"}}}
        owner = body["metadata"]["labels"].get(TENANT, "shared")
        files.setdefault(f"{owner}.yaml", []).append(body)
    _write(root / "base/kustomization.yaml", {"resources": list(files)})
    for name, bodies in files.items():
        (root / "base" / name).write_text(yaml_stream(bodies), encoding="utf-8")
    change = [{"op": "replace", "path": "/spec/hard/requests.cpu", "value": str(cpu)}]
    patch = {"target": {"kind": "ResourceQuota"}, "patch": yaml.safe_dump(change)}
    _write(root / CLUSTER / "kustomization.yaml", {"resources": ["../base"], "patches": [patch]})
    return root / CLUSTER


def read_objects(stream: Path) -> Mapping[tuple[str, ...], Body]:
    """Reads a YAML stream's objects, by kind, namespace and name."""
    bodies = yaml.load_all(stream.read_bytes(), Loader=yaml.CSafeLoader)
    return {
        (b["kind"], b["metadata"].get("namespace", ""), b["metadata"]["name"]): b for b in bodies
    }
