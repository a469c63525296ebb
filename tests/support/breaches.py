"""Manifests that break each admission rule, beside neighbours that break none."""

from typing import NamedTuple

from tests.support.tenants import RBAC, binding, manifest

SOLVER = "acme.cert-manager.io/http01-solver"
KANISTER = "cr.kanister.io/v1alpha1"
CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
_SOURCE, _IMAGE = "source.toolkit.fluxcd.io", "image.toolkit.fluxcd.io"
_NOTIFICATION = "notification.toolkit.fluxcd.io"
FLUX_GROUPS = {
    "Kustomization": "kustomize.toolkit.fluxcd.io",
    "HelmRelease": "helm.toolkit.fluxcd.io",
    "ArtifactGenerator": "source.extensions.fluxcd.io",
    **dict.fromkeys(("Alert", "Provider", "Receiver"), _NOTIFICATION),
    **dict.fromkeys(("ImagePolicy", "ImageRepository", "ImageUpdateAutomation"), _IMAGE),
    **dict.fromkeys(("Bucket", "ExternalArtifact", "GitRepository"), _SOURCE),
    **dict.fromkeys(("HelmRepository", "OCIRepository"), _SOURCE),
}
_GATEWAY_API = "gateway.networking.k8s.io"
GATEWAY_ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute")
ROUTING_GROUPS = {
    **dict.fromkeys((*GATEWAY_ROUTES, "Gateway", "ListenerSet"), _GATEWAY_API),
    "XListenerSet": "gateway.networking.x-k8s.io",
    "Route": "route.openshift.io",
}
SHOP = {
    "owners": {"users": ["ann"]},
    "podSecurity": "baseline",
    "limits": {
        "registries": ["ghcr.io"],
        "imagePullPolicies": ["Always"],
        "storageClasses": ["fast"],
        "ingressClasses": ["public"],
        "priorityClasses": ["web"],
        "hostnames": ["*.shop.example.com", "*-shop.apps.example.com"],
        "externalIPs": ["192.0.2.0/28"],
        "nodeSelector": {"pool": "shop"},
    },
    "network": {"internal": False},
    "namespaces": {
        "shop": {
            "operators": {
                "kanister": {},
                "flux": {"controllers": "shared"},
                "clusterApi": {
                    "selfService": True,
                    "credentials": {"aws": {"roleArn": "arn:aws:iam::111122223333:role/a"}},
                },
            }
        },
        "shop-db": {"operators": {"kargo": {}}},
    },
}


class Entry(NamedTuple):
    body: dict
    server: str = ""
    """Words of the API server's refusal, or "" if it admits the manifest from an owner."""
    check: str = ""
    """Words of `check`'s refusal, or "" if it passes."""


CORPUS = {}


def add(name, *entry):
    assert name not in CORPUS
    CORPUS[name] = Entry(*entry)


def own(version, kind, metadata=None, name="it", **fields):
    return manifest(version, kind, name, "shop", metadata, **fields)


def pod_spec(image="ghcr.io/shop/web", policy="Always", **fields):
    container = {"name": "main", "image": image, "imagePullPolicy": policy}
    return {"nodeSelector": {"pool": "shop"}, "containers": [container], **fields}


def workload(kind, labels=None, more=None, metadata=None, **fields):
    template = {
        "metadata": {"labels": {"app": "web", **(labels or {})}},
        "spec": pod_spec(**fields),
    }
    if kind == "Pod":
        return own("v1", kind, template["metadata"] | (metadata or {}), spec=template["spec"])
    spec = {"template": template}
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        if kind == "CronJob":
            spec = {"schedule": "@daily", "jobTemplate": {"spec": spec, **(more or {})}}
        return own("batch/v1", kind, metadata, spec=spec)
    if kind == "ReplicationController":
        return own("v1", kind, metadata, spec=spec)
    spec |= {"selector": {"matchLabels": {"app": "web"}}, **(more or {})}
    return own("apps/v1", kind, metadata, spec=spec)


def claim(storage_class="fast", **metadata):
    size = {"requests": {"storage": "1Gi"}}
    spec = {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": size}
    return {"metadata": metadata, "spec": spec}


def with_claims(**metadata):
    return workload("StatefulSet", more={"volumeClaimTemplates": [claim(name="data", **metadata)]})


def owned_by(kind, name, blocks=True):
    owner = {"apiVersion": "v1", "kind": kind, "name": name, "uid": "1"}
    return [owner | {"blockOwnerDeletion": blocks}]


# Names, labels and owners
add("a ConfigMap", own("v1", "ConfigMap"))
add(
    "a managed object",
    own("v1", "ServiceAccount", {"labels": {"a": "b"}}, "kanister-job"),
    "tenantry manages this object",
    "is also made by",
)
for name in ("tenantry", "tenantry-next"):
    add(
        f"named {name}",
        own("v1", "ConfigMap", name=name),
        "names are reserved",
        "name that is reserved",
    )
add(
    "named tenantry:x",
    own(f"{RBAC}/v1", "Role", name="tenantry:x"),
    "names are reserved",
    "name that is reserved",
)
for name in ("tenantry2", "tenantry.notes", "my-tenantry"):
    add(f"named {name}", own("v1", "ConfigMap", name=name))

LABELS = "labels are reserved", "reserved for tenantry"
NOT_A_SOLVER = "label of cert-manager's solver", "reserved for cert-manager"
WEARS = {"tenantry/controller": "kanister"}
COPIED = {
    "app.kubernetes.io/managed-by": "tenantry",
    "tenantry/editable": "true",
    "tenantry/tenant": "shop",
}
add("a label of ours", own("v1", "ConfigMap", {"labels": WEARS}), LABELS[0], "is set by tenantry")
add("a Pod", workload("Pod"))
add("a solver Pod", workload("Pod", {SOLVER: "true"}), *NOT_A_SOLVER)
for kind in (
    "Deployment",
    "DaemonSet",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
):
    add(f"a {kind}", workload(kind))
    add(f"a controller's pods from a {kind}", workload(kind, WEARS), *LABELS)
    add(f"solver pods from a {kind}", workload(kind, {SOLVER: ""}), *NOT_A_SOLVER)
add("a solver workload", workload("Job", metadata={"labels": {SOLVER: "true"}}), *NOT_A_SOLVER)
add("pods managed by us", workload("Job", {"app.kubernetes.io/managed-by": "tenantry"}), *LABELS)
add("pods managed by Helm", workload("Job", {"app.kubernetes.io/managed-by": "Helm"}))
add("pods with a manifest's labels", workload("Job", COPIED))
add(
    "pods with another tenant's labels", workload("Job", COPIED | {"tenantry/tenant": "b"}), *LABELS
)
add("editable controller pods", workload("Job", COPIED | WEARS), *LABELS)
add("a label on Jobs", workload("CronJob", more={"metadata": {"labels": WEARS}}), *LABELS)
add("a label on claims", with_claims(labels=WEARS), *LABELS)
SCRATCH = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim(labels=WEARS)}}]
add("a label on ephemeral claims", workload("Pod", volumes=SCRATCH), *LABELS)

BLOCKS = "may not block the deletion", "remove blockOwnerDeletion"
for kind, name in (("RoleBinding", "guests"), ("NetworkPolicy", "db"), ("LimitRange", "tenantry")):
    for blocks in (True, False):
        body = own("v1", "ConfigMap", {"ownerReferences": owned_by(kind, name, blocks)})
        add(f"owned by a {kind}, blocking: {blocks}", body, *(BLOCKS if blocks else ()))
add("claims that block", with_claims(ownerReferences=owned_by("RoleBinding", "guests")), *BLOCKS)
add("claims with an owner", with_claims(ownerReferences=owned_by("ConfigMap", "it")))
EXPORTED = {"uid": "2", "resourceVersion": "7", "ownerReferences": owned_by("ReplicaSet", "web-1")}
add("an exported Pod", workload("Pod", metadata=EXPORTED) | {"status": {"phase": "Running"}})
add(
    "an exported Pod on its node",
    workload("Pod", metadata=EXPORTED, nodeName="a"),
    "choose a node by name",
    "remove nodeName",
)


def autoscaler(name):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return own(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        spec={"scaleTargetRef": target, "maxReplicas": 2},
    )


add(
    "scaling a controller",
    autoscaler("kanister-controller"),
    "tenantry manages this object",
    "which tenantry manages",
)
add("scaling its own", autoscaler("theirs"))


def network_policy(**rules):
    return own("networking.k8s.io/v1", "NetworkPolicy", spec={"podSelector": {}, **rules})


def in_namespace(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


PEERS = "only pods of its own namespace", "undoes the default deny"
add(
    "a policy within",
    network_policy(ingress=[{"from": [{"podSelector": {}}, in_namespace("shop")]}]),
)
add("a policy for anyone", network_policy(ingress=[{}]), *PEERS)
add("a policy for another", network_policy(egress=[{"to": [in_namespace("bank")]}]), *PEERS)
add(
    "a policy for a range",
    network_policy(egress=[{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]),
    *PEERS,
)

# Limits
add(
    "a foreign image", workload("Deployment", image="nginx"), "registry is not", "limits.registries"
)
add(
    "a cached image", workload("CronJob", policy="Never"), "pull policy is not", "imagePullPolicies"
)
add("any node", workload("Job", nodeSelector={}), "must have this nodeSelector", "add nodeSelector")
add("a listed priority", workload("Job", priorityClassName="web"))
add(
    "a high priority",
    workload("Job", priorityClassName="system-node-critical"),
    "priority class is not",
    "priorityClasses",
)
add("a fast claim", own("v1", "PersistentVolumeClaim", **claim()))
add(
    "a slow claim",
    own("v1", "PersistentVolumeClaim", **claim("slow")),
    "storage class is not",
    "storageClasses",
)


def service(**spec):
    return own("v1", "Service", spec={"ports": [{"port": 80}], **spec})


def ingress(host, ingress_class="public"):
    return own(
        "networking.k8s.io/v1",
        "Ingress",
        spec={"ingressClassName": ingress_class, "rules": [{"host": host}]},
    )


add("its own address", service(externalIPs=["192.0.2.1"]))
add("another address", service(externalIPs=["192.0.2.99"]), "external IP is not", "externalIPs")
add("a node port", service(type="NodePort"), "service type is not", "serviceTypes")
add("its own host", ingress("a.shop.example.com"))
add("another host", ingress("bank.example.com"), "hostname is not", "limits.hostnames")
add(
    "another class",
    ingress("a.shop.example.com", "inner"),
    "ingress class is not",
    "ingressClasses",
)


def routing(kind, **spec):
    return own(f"{ROUTING_GROUPS[kind]}/v1", kind, spec=spec)


OWN_HOST, OTHER_HOST = "a.shop.example.com", "bank.example.com"
ANOTHER = f"hostname is not allowed: {OTHER_HOST}", f'hostname "{OTHER_HOST}"'
ANY = "hostname is not allowed: (any host)", "every tenant's hosts"
SHARED, MESH = {"name": "public", "namespace": "gateways"}, {"kind": "Service", "name": "web"}
for kind in GATEWAY_ROUTES:
    add(f"a {kind} for its host", routing(kind, parentRefs=[SHARED], hostnames=[OWN_HOST]))
    add(f"a {kind} for another", routing(kind, hostnames=[OWN_HOST, OTHER_HOST]), *ANOTHER)
    add(f"a {kind} for any host", routing(kind, parentRefs=[MESH, SHARED], hostnames=[]), *ANY)
add("a route with no parent", routing("HTTPRoute"), *ANY)
add("a mesh's route", routing("HTTPRoute", parentRefs=[MESH]))
add("default Gateways", routing("HTTPRoute", parentRefs=[MESH], useDefaultGateways="All"), *ANY)
add("a route for its wildcard", routing("HTTPRoute", hostnames=["*.shop.example.com"]))
WIDER = "hostname is not allowed: *.example.com", 'hostname "*.example.com"'
add("a route for a wider wildcard", routing("HTTPRoute", hostnames=["*.example.com"]), *WIDER)
for kind in ("Gateway", "ListenerSet", "XListenerSet"):
    listeners = [{"protocol": "TCP"}, {"protocol": "HTTPS", "hostname": OWN_HOST}]
    add(f"a {kind} for its host", routing(kind, listeners=listeners))
    add(f"a {kind} for another", routing(kind, listeners=[{"hostname": OTHER_HOST}]), *ANOTHER)
    open_to_all = routing(kind, listeners=[{"protocol": "HTTPS"}])
    add(f"a {kind} for any host", open_to_all, *(() if kind == "Gateway" else ANY))
add("a Route for its host", routing("Route", host=OWN_HOST, subdomain="bank"))
add("a Route for another", routing("Route", host=OTHER_HOST), *ANOTHER)
add("a Route for a subdomain", routing("Route", subdomain="bank"), *ANY)
add("a Route for its wildcard", routing("Route", host=OWN_HOST, wildcardPolicy="Subdomain"))
add(
    "a Route for all beside its host",
    routing("Route", host="a-shop.apps.example.com", wildcardPolicy="Subdomain"),
    "hostname is not allowed: *.apps.example.com",
    'hostname "*.apps.example.com"',
)
add("a Route as OpenShift names it", routing("Route", host="it-shop.apps.example.com"))
add(
    "a Route as OpenShift names another's",
    routing("Route", host="it-workshop.apps.example.com"),
    "hostname is not allowed: it-workshop",
    'hostname "it-workshop',
)

# RBAC
for body in (
    own("apps/v1", "ControllerRevision", revision=1, data={}),
    own("storage.k8s.io/v1", "CSIStorageCapacity", storageClassName="fast"),
    own("v1", "PodTemplate", template={"spec": pod_spec()}),
):
    add(f"a {body['kind']}", body, "cannot create resource", "owners may not create")
add(
    "a ClusterRole",
    manifest(f"{RBAC}/v1", "ClusterRole", "it"),
    "cannot create resource",
    "cluster-wide",
)
ROBOT = {"kind": "ServiceAccount", "name": "robot", "namespace": "shop"}
add("binding edit", binding("it", "edit", ROBOT, "shop"))
add(
    "binding cluster-admin",
    binding("it", "cluster-admin", ROBOT, "shop"),
    "not currently held",
    "relabel the Namespace",
)
add(
    "binding a scheduler",
    binding("it", "scheduler", ROBOT, "shop"),
    "not currently held",
    "put a pod on any node",
)


# Flux
def flux(kind, **spec):
    return own(f"{FLUX_GROUPS[kind]}/v1", kind, spec=spec)


def nested(path, value):
    for step in reversed(path.split(".")):
        value = {step.removesuffix("[]"): [{}, value] if "[]" in step else value}
    return value


ACCOUNT, SECRET = {"serviceAccountName": "flux-reconciler"}, {"secretRef": {"name": "login"}}
for kind, paths in {
    "Kustomization": "sourceRef dependsOn[]",
    "HelmRelease": "chartRef chart.spec.sourceRef dependsOn[]",
    "Alert": "eventSources[]",
    "Receiver": "resources[]",
    "ImagePolicy": "imageRepositoryRef",
    "ImageUpdateAutomation": "sourceRef",
    "ExternalArtifact": "sourceRef",
    "ArtifactGenerator": "sources[]",
}.items():
    for path in paths.split():
        for namespace in ("shop", "bank"):
            body = flux(kind, **ACCOUNT, **nested(path, {"namespace": namespace}))
            words = ["names another namespace"] * 2 if namespace == "bank" else []
            add(f"{kind} {path} in {namespace}", body, *words)
IDENTITY = ["Flux's own cloud identity"] * 2
for kind in ("Kustomization", "HelmRelease"):
    add(f"{kind} with no account", flux(kind, interval="1m"), *["set spec.serviceAccountName"] * 2)
    add(
        f"{kind} for a cloud's cluster",
        flux(kind, **ACCOUNT, kubeConfig={"configMapRef": {"name": "a"}}),
        *IDENTITY,
    )
    add(f"{kind} with a kubeconfig", flux(kind, **ACCOUNT, kubeConfig=SECRET))
for kind, setting, by_account, by_secret in (
    ("Bucket", {"provider": "gcp"}, True, True),
    ("GitRepository", {"provider": "azure"}, True, False),
    ("HelmRepository", {"provider": "aws"}, False, False),
    ("OCIRepository", {"provider": "aws"}, True, False),
    ("ImageRepository", {"provider": "azure"}, True, False),
    ("Provider", {"type": "googlepubsub"}, True, True),
):
    add(f"{kind} outside a cloud", flux(kind, **dict.fromkeys(setting, "generic")))
    add(f"{kind} as Flux", flux(kind, **setting), *IDENTITY)
    add(
        f"{kind} as an account", flux(kind, **setting, **ACCOUNT), *(() if by_account else IDENTITY)
    )
    add(f"{kind} with a Secret", flux(kind, **setting, **SECRET), *(() if by_secret else IDENTITY))
for name, key in {"as Flux": {}, "as an account": ACCOUNT, "with a Secret": SECRET}.items():
    body = flux("Kustomization", **ACCOUNT, decryption={"provider": "sops", **key})
    add(f"decrypting {name}", body, *(() if key else IDENTITY))

# Kanister
LOCAL = "own namespace", "must stay in its own namespace"
for namespace, words in (("shop", ()), ("bank", LOCAL)):
    # Only an action's `object` is known by its name when its kind is Namespace.
    there = {"kind": "Namespace", "name": "shop", "namespace": namespace}
    for path in ("object", "profile", "repositoryServer", "secrets.a", "configMaps.a"):
        body = own(KANISTER, "ActionSet", spec={"actions": [nested(path, there)]})
        add(f"an action's {path} in {namespace}", body, *words)
    for path in ("", ".keyPair", ".kopiaServerSecret.userPassphrase", ".kopiaServerSecret.tlsCert"):
        body = own(KANISTER, "Profile", **nested(f"credential{path}.secret", there))
        add(f"a Profile's credential{path} in {namespace}", body, *words)
for namespace in ("shop", "{{ .Namespace.Name }}", "bank"):
    for path in ("phases[].args", "phases[].args.objectReference", "deferPhase.objects.a"):
        body = own(KANISTER, "Blueprint", actions={"a": nested(path, {"namespace": namespace})})
        add(
            f"a Blueprint's {path} in {namespace}",
            body,
            *["names another namespace"] * 2 * (namespace == "bank"),
        )
add("an exported ActionSet", own(KANISTER, "ActionSet", spec={}, status={"state": "complete"}))
CREDENTIAL = {"type": "secrets.kanister.io/aws"}
add("a credential", own("v1", "Secret", **CREDENTIAL))
add(
    "a credential with no Kanister",
    manifest("v1", "Secret", "it", "shop-db", **CREDENTIAL),
    "belong to the infrastructure",
    "does not watch shop-db",
)

# Kargo and Cluster API
CLAIM = {"annotations": {"rbac.kargo.akuity.io/claim.groups": "devs"}}
add("a login", own("v1", "ServiceAccount", CLAIM))
add(
    "a login as Kargo's admin",
    own("v1", "ServiceAccount", CLAIM, "kargo-admin"),
    *["nobody may log in"] * 2,
)


def aws_cluster(**identity):
    return own(
        "infrastructure.cluster.x-k8s.io/v1beta2", "AWSCluster", spec={"identityRef": identity}
    )


ROLE_IDENTITY = "AWSClusterRoleIdentity"
add("its AWS identity", aws_cluster(kind=ROLE_IDENTITY, name="tenantry-shop"))
add(
    "another's AWS identity",
    aws_cluster(kind=ROLE_IDENTITY, name="tenantry-bank"),
    *["belongs to another namespace"] * 2,
)
add("no AWS identity", aws_cluster(), *["provider's own credential"] * 2)
add(
    "an AWS identity that the platform shares",
    aws_cluster(kind=ROLE_IDENTITY, name="shared"),
    "own AWS identity",
    "only the namespace's own credential",
)
add(
    "an OpenStack identity that the platform shares",
    own(
        "infrastructure.cluster.x-k8s.io/v1beta1",
        "OpenStackCluster",
        spec={"identityRef": {"type": "ClusterIdentity", "name": "shared", "cloudName": "a"}},
    ),
    "own OpenStack credential",
    "only the namespace's own credential",
)


def workload_cluster(**spec):
    return own("cluster.x-k8s.io/v1beta2", "Cluster", spec=spec)


add("a Cluster of its own", workload_cluster(topology={"classRef": {"name": "a"}}))
add(
    "another tenant's ClusterClass",
    workload_cluster(topology={"classRef": {"name": "a", "namespace": "lab"}}),
    "only a ClusterClass of its own namespace",
    "names a namespace of lab",
)


def health_check(**spec):
    return own("cluster.x-k8s.io/v1beta2", "MachineHealthCheck", spec=spec)


add("a health check", health_check(remediation={"triggerIf": {"unhealthyLessThanOrEqualTo": 1}}))
add(
    "external remediation",
    health_check(remediation={"templateRef": {"kind": "RebootTemplate", "name": "a"}}),
    *["external remediation"] * 2,
)


def kubeconfig(user, labels):
    value = f"users: [{{name: a, user: {user}}}]"
    return own("v1", "Secret", {"labels": labels}, "edge-kubeconfig", stringData={"value": value})


add("a kubeconfig for its own pods", kubeconfig("{tokenFile: /token}", {}))
add(
    "a kubeconfig that reads a file",
    kubeconfig("{tokenFile: /token}", {CLUSTER_NAME: "edge"}),
    "may write a cluster's kubeconfig",
    "has tokenFile",
)

# What an owner may add only through the files, where the proof judges it by its effect.
ONLY_IN_THE_FILES = {
    "a policy for its other namespace": Entry(
        network_policy(ingress=[{"from": [in_namespace("shop-db")]}]), PEERS[0]
    ),
    "a kubeconfig with a token": Entry(
        kubeconfig("{token: abc}", {CLUSTER_NAME: "edge"}), "may write a cluster's kubeconfig"
    ),
    "a harmless right that owners lack": Entry(
        own(
            f"{RBAC}/v1",
            "Role",
            rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}],
        ),
        "not currently held",
    ),
    "a custom kind that owners only read": Entry(
        own("cluster.x-k8s.io/v1beta2", "Machine"), "cannot create resource"
    ),
    "a further quota": Entry(own("v1", "ResourceQuota"), "cannot create resource"),
    "a further LimitRange": Entry(
        own("v1", "LimitRange", spec={"limits": []}), "cannot create resource"
    ),
    "Endpoints with no pod's address": Entry(own("v1", "Endpoints"), "cannot create resource"),
}
