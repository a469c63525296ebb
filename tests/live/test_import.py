"""A cluster in use is imported and deployed, and nobody loses anything.

Capsule does not run here. A CRD with no schema stands in for its Tenants.
"""

import json

import pytest

from tenantry.kube.client import Client
from tenantry.live.importing.contents import read_contents
from tests.support import in_use
from tests.support.clusters import eventually
from tests.support.fleet import CLUSTERS, allowed, client_of
from tests.support.in_use import binding, level, limit_range, made, named, namespace, policy, quota

OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
TENANTS = made(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "tenants.capsule.clastix.io",
    spec={
        "group": "capsule.clastix.io",
        "scope": "Cluster",
        "names": {"kind": "Tenant", "plural": "tenants"},
        "versions": [
            {
                "name": "v1beta2",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": OPEN},
            }
        ],
    },
)
NAMESPACES = ("web", "db", "bank", "oil")
KINDS = "namespaces,rolebindings,resourcequotas,limitranges,networkpolicies"
PASSWORD = "pw-of-the-bank"


@pytest.fixture(scope="module")
def cluster(control_plane):
    control_plane.apply(TENANTS)
    control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    control_plane.apply(in_use.capsule_tenant("oil", owners=[{"kind": "Group", "name": "oilers"}]))
    owner = in_use.owned_by("oil", control_plane.get("tenant", "oil")["metadata"]["uid"])
    control_plane.apply(
        namespace("web", {"team": "store", "cost-center": "0340", **level("baseline")}),
        namespace("db", {"team": "store"}, annotations={"note": 'a "${vars.x}"\nb'}),
        namespace("bank", level("privileged")),
        namespace("oil", ownerReferences=owner),
        *(binding(f"{name}/sre", "view", "sre") for name in NAMESPACES),
        *(binding(f"{name}/admins", "admin", "store") for name in ("web", "db")),
        binding("oil/capsule-oil-0-admin", "admin", "oilers", ownerReferences=owner),
        binding("bank/ci", "edit", "web/deployer"),
        binding("bank/root", "cluster-admin", "bankers"),
        quota("web/compute", {"cpu": "100", "pods": "20"}),
        limit_range("web/defaults", {"default": {"cpu": "1"}}),
        policy("web/in", ingress=[{"from": [named("edge")], "ports": [{"port": 8080}]}]),
        made("v1", "Secret", "bank/login", stringData={"password": PASSWORD}),
    )
    for name in NAMESPACES:
        eventually(lambda name=name: control_plane.get("serviceaccount", "default", name))
    return control_plane


def objects_of(cluster):
    listed = json.loads(cluster.kubectl("get", KINDS, "-A", "-o", "json").stdout)["items"]
    return {each["metadata"]["uid"]: each for each in listed}


def abilities(cluster):
    """What people may do, and what the API server makes of a team's pods and Services."""
    client, found = client_of(cluster), {}
    people = [{"user": "x", "groups": [group]} for group in ("sre", "store", "oilers", "bankers")]
    for name in NAMESPACES:
        for who in (*people, "system:serviceaccount:web:deployer"):
            for verb, resource in (("get", "pods"), ("get", "secrets"), ("create", "pods")):
                found[name, str(who), verb, resource] = allowed(client, who, verb, resource, name)
        for host in (False, True):
            spec = {"hostPID": host, "containers": [{"name": "c", "image": "c"}]}
            pod, path = made("v1", "Pod", "p", spec=spec), f"/api/v1/namespaces/{name}/pods"
            status, answer = client.request("POST", path, pod, {"dryRun": "All"})
            found[name, "pod", host] = (
                status,
                status == 201 and answer["spec"]["containers"][0]["resources"],
            )
        spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
        service, path = made("v1", "Service", "s", spec=spec), f"/api/v1/namespaces/{name}/services"
        found[name, "service"] = client.request("POST", path, service, {"dryRun": "All"})[0]
    return found


def test_each_kind_is_listed_once_and_no_secret(cluster, monkeypatch):
    real, asked = Client.request, []

    def request(self, method, path, *args, **options):
        asked.append((method, path))
        return real(self, method, path, *args, **options)

    monkeypatch.setattr(Client, "request", request)
    contents = read_contents(client_of(cluster))
    assert {*NAMESPACES} <= contents.namespaces.keys()
    assert len(asked) == len(set(asked))
    assert all(m == "GET" and "/namespaces/" not in p and "secret" not in p for m, p in asked)


def test_nobody_loses_or_gains_anything(cluster, make_project):
    project = make_project({"dev": cluster})
    project.write("stacks/clusters.yaml", CLUSTERS)
    project.write("stacks/base.yaml", "ceilings: {podSecurity: baseline, quota: {cpu: 32}}")
    eventually(lambda: cluster.get("resourcequota", "compute", "web")["status"].get("used"))
    objects, could = objects_of(cluster), abilities(cluster)
    assert (could["web", "pod", True][0], could["db", "pod", True][0]) == (403, 201)

    report = project.tenantry("import", "dev", "--group-by", "team", "--format", "json").json()
    assert objects_of(cluster) == objects
    assert {tenant["name"]: tenant["namespaces"] for tenant in report["tenants"]} == {
        "bank": ["bank"],
        "oil": ["oil"],
        "store": ["db", "web"],
    }
    assert [note["subject"] for note in report["unexpressed"]] == ["RoleBinding bank/root"]
    assert not any(PASSWORD in (project.root / file).read_text() for file in report["files"])
    project.tenantry("check")

    project.init_stack("dev")
    project.up("dev")
    now = objects_of(cluster)
    for uid, was in objects.items():
        for field in ("spec", "subjects", "roleRef"):
            assert now[uid].get(field) == was.get(field)
        for field in ("labels", "annotations"):
            kept = was["metadata"].get(field, {}).items()
            assert kept <= now[uid]["metadata"].get(field, {}).items()
        assert now[uid]["metadata"].get("ownerReferences") == was["metadata"].get("ownerReferences")
    assert {each["kind"] for uid, each in now.items() if uid not in objects} == {"RoleBinding"}
    assert abilities(cluster) == could

    # The files now carry what the old bindings gave.
    for uid, was in objects.items():
        home, name = was["metadata"].get("namespace"), was["metadata"]["name"]
        if was["kind"] == "RoleBinding" and home in NAMESPACES and name != "root":
            client_of(cluster).delete(
                f"/apis/{was['apiVersion']}/namespaces/{home}/rolebindings/{name}", uid
            )
    assert abilities(cluster) == could
    assert project.tenantry("import", "dev", "--format", "json").json()["files"] == []
