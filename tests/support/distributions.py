"""Stand-ins for managed clusters: the objects that their documentation and source describe."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.clusters import eventually
from tests.support.network import CA, encoded, server_tls
from tests.support.tenants import RBAC, binding, cluster_role, manifest

FIRST_USER = 1000650000
SCC_NOTES = {
    "openshift.io/sa.scc.uid-range": f"{FIRST_USER}/10000",
    "openshift.io/sa.scc.supplemental-groups": f"{FIRST_USER}/10000",
    "openshift.io/sa.scc.mcs": "s0:c26,c0",
}
ALLOCATOR, SYNCER, PULLER = (
    f"system:serviceaccount:openshift-infra:{name}-controller"
    for name in (
        "namespace-security-allocation",
        "podsecurity-admission-label-syncer",
        "serviceaccount-pull-secrets",
    )
)
PROJECT_SERVER = "system:serviceaccount:openshift-apiserver:openshift-apiserver-sa"
EVERYONE = {"kind": "Group", "name": "system:authenticated"}


def crd(group, kind, plural, scope="Cluster", version="v1"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    kind = "CustomResourceDefinition"
    return manifest("apiextensions.k8s.io/v1", kind, f"{plural}.{group}", spec=spec)


def dns_service(name="kube-dns", namespace="kube-system", target=53, labels=None):
    ports = [{"name": "dns", "port": 53, "targetPort": target, "protocol": "UDP"}]
    spec = {"selector": {"k8s-app": "kube-dns"}, "ports": ports}
    metadata = {"labels": {"k8s-app": "kube-dns", **(labels or {})}}
    return manifest("v1", "Service", name, namespace, metadata, spec=spec)


def node_local_dns(**pod):
    labels = {"k8s-app": "node-local-dns"}
    args = ["-localip", "169.254.20.10,10.96.0.10", "-conf", "/etc/Corefile"]
    pod |= {"hostNetwork": True, "containers": [{"name": "cache", "image": "cache", "args": args}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", "DaemonSet", "node-local-dns", "kube-system", spec=spec)


def node(labels):
    return manifest("v1", "Node", "one", metadata={"labels": labels})


CILIUM = crd("cilium.io", "CiliumNetworkPolicy", "ciliumnetworkpolicies", "Namespaced", "v2")
AKS_NODE = node(
    {"kubernetes.azure.com/cluster": "rg", "kubernetes.azure.com/localdns-state": "enabled"}
)


def _role(name, *rules, labels=None):
    parts = [
        cluster_role(name, "", *rule[1:])["rules"][0] | {"apiGroups": rule[0]} for rule in rules
    ]
    return manifest(f"{RBAC}/v1", "ClusterRole", name, None, {"labels": labels or {}}, rules=parts)


BASIC_USER = _role(
    "basic-user",
    (["", "project.openshift.io"], "projects", "list watch"),
    (["storage.k8s.io"], "storageclasses", "get list"),
    (["", "build.openshift.io"], "builds/docker", "create"),
    (["", "oauth.openshift.io"], "oauthaccesstokens", "delete"),
)
OPENSHIFT = [
    crd("config.openshift.io", "ClusterVersion", "clusterversions"),
    crd("project.openshift.io", "Project", "projects"),
    manifest("v1", "Namespace", "openshift-dns"),
    dns_service("dns-default", "openshift-dns", "dns"),
    BASIC_USER,
    binding("basic-users", "basic-user", EVERYONE),
    _role(
        "projects",
        (["project.openshift.io"], "projects", "get delete"),
        labels={"rbac.authorization.k8s.io/aggregate-to-admin": "true"},
    ),
    _role("infra", ([""], "namespaces serviceaccounts", "get patch update")),
    *(binding(f"infra-{n}", "infra", who) for n, who in enumerate((ALLOCATOR, SYNCER, PULLER))),
    binding("project-server", "cluster-admin", PROJECT_SERVER),
]


def _restricted_v2(pod):
    """The parts of OpenShift's `restricted-v2` that bear on our pods: a refusal, or a patch."""
    spec = pod["spec"]
    contexts = [each.get("securityContext", {}) for each in (spec, *spec["containers"])]
    faults = [key for key in ("hostNetwork", "hostPID", "hostIPC") if spec.get(key)]
    faults += ["hostPath" for volume in spec.get("volumes", ()) if "hostPath" in volume]
    for context in contexts:
        faults += [k for k in ("runAsUser", "fsGroup") if context.get(k, FIRST_USER) != FIRST_USER]
        faults += [k for k in ("privileged", "allowPrivilegeEscalation") if context.get(k)]
        faults += context.get("capabilities", {}).get("add", ())
    if faults:
        message = f"unable to validate against any security context constraint: {faults}"
        return {"allowed": False, "status": {"code": 403, "message": message}}
    value = contexts[1] | {"runAsUser": FIRST_USER, "runAsNonRoot": True}
    patch = [{"op": "add", "path": "/spec/containers/0/securityContext", "value": value}]
    encoded_patch = base64.b64encode(json.dumps(patch).encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded_patch}


class _Admission(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {"uid": request["uid"], **_restricted_v2(request["object"])}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def security_context_constraints(api, folder):
    """A mutating webhook on loopback, which precedes Pod Security as OpenShift's plugin does."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Admission) as server:
        server.socket = server_tls(folder).wrap_socket(server.socket, True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": "scc.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": encoded(CA.pem)},
            "rules": [rule | {"operations": ["CREATE"]}],
        }
        kind = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
        api.apply(configuration := manifest(*kind, "scc", webhooks=[webhook]))
        spec = {"hostPID": True, "containers": [{"name": "main", "image": "main"}]}
        pod = manifest("v1", "Pod", "probe", "default", spec=spec)
        try:
            eventually(lambda: "security context constraint" in api.create(pod))
            yield
        finally:
            api.delete(configuration)
            server.shutdown()
