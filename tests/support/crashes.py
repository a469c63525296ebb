"""Cuts a deploy short, and compares what a cluster holds with what the files say."""

import select
import socket
import time

from tenantry.fleet.reader import Fleet
from tenantry.objects.model import DEPLOY_NOTES, STACK, masked
from tenantry.pipeline import load_cluster
from tests.support.fleet import client_of, managed
from tests.support.tenants import manifest

UP = {
    "pulumi": ("pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--stack=dev"),
    "tenantry": ("tenantry", "up", "--yes", "--format=json"),
}
# Pulumi waits for a value that never comes, so the deploy is certain to be unfinished.
ENDLESS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "endless", "annotations": {"pulumi.com/waitFor": "jsonpath={.data.done}"}},
}
ENDLESS_PATH = "/api/v1/namespaces/shop/configmaps/endless"
_ADDED_ON_THE_WAY = (STACK, *DEPLOY_NOTES, "kubernetes.io/metadata.name")


def wait_for(process, condition):
    """Polls quickly, to catch a deploy in the act. False if the deploy ended first."""
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        if process.poll() is not None:
            return False
        time.sleep(0.01)
    return True


def kill_at(project, cluster, namespace, operation, resource):
    """Kills `pulumi up` in the middle of one write, which a webhook that never answers holds up."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation]}
        hook = {
            "name": "silent.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}/"},
            "rules": [rule | {"resources": [resource]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        kind = "ValidatingWebhookConfiguration"
        cluster.apply(manifest("admissionregistration.k8s.io/v1", kind, "silent", webhooks=[hook]))
        process = project.spawn(*UP["pulumi"])
        reached = wait_for(process, lambda: select.select([silent], [], [], 0)[0])
        assert reached, process.communicate()
        project.kill(process)
    cluster.kubectl("delete", kind, "silent")
    project.unlock("dev")


def assert_converged(project, cluster):
    """The same objects as `render`, and for tenants' objects exactly the same content."""
    objects = load_cluster(Fleet(project.stacks), "dev").rendering.objects
    assert set(managed(cluster)) == {tuple(obj.key[1:]) for obj in objects}
    client = client_of(cluster)
    for obj in objects:
        if obj.tenant:
            resource = client.resources(obj.body["apiVersion"])[obj.key.kind]
            live = client.get(resource.path(obj.key.namespace, obj.key.name))
            assert _content(live) == _content(masked(obj.body)), obj.key


def _content(body):
    ignored = ("metadata", "status", *(["spec"] if body["kind"] == "Namespace" else []))
    content = {field: value for field, value in body.items() if field not in ignored}
    for field in ("labels", "annotations"):
        entries = (body["metadata"].get(field) or {}).items()
        content[field] = {k: v for k, v in entries if not k.startswith(_ADDED_ON_THE_WAY)}
    return content
