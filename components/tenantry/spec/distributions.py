"""The one table of how distributions of Kubernetes, and network plugins, differ from kubeadm's.

Other modules read its columns, and name no distribution.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tenantry.spec.names import POD_SECURITY

DistributionName = Literal["eks", "eks-auto", "gke", "gke-autopilot", "aks", "openshift"]
PluginName = Literal["calico", "cilium", "dataplane-v2", "other"]

DNS_PORT = 53
"""The port of every address in a pod's resolv.conf."""
USER_RANGE = "openshift.io/sa.scc.uid-range"
"""The annotation of a Namespace with the user IDs that its pods may have, as `FIRST/COUNT`."""


class Sign(NamedTuple):
    """Something by which a live cluster shows what it runs."""

    where: Literal["version", "group", "kind", "node", "daemonset"]
    """Part of the server's version, an API group, a `Kind.group`, a selector for Nodes, or the name
    of a DaemonSet in kube-system."""
    value: str


class Writer(NamedTuple):
    """One of a distribution's controllers, and all that it changes in the objects of one kind."""

    account: str
    """Its ServiceAccount, as `namespace/name`."""
    resource: str
    fields: tuple[str, ...] = ()
    """Fields at the top of the object."""
    annotations: tuple[str, ...] = ()
    labels: Mapping[str, str] = {}
    """Each with the one value that it gives."""
    audit_labels: tuple[str, ...] = ()
    """Those that it may also set, to any value, in a namespace under audit."""


class Distribution(NamedTuple):
    """One row of the table. The defaults describe a cluster that kubeadm made."""

    title: str = "Kubernetes"
    signs: tuple[Sign, ...] = ()
    """Any one of them shows it."""

    dns_namespace: str = "kube-system"
    dns_service: str = "kube-dns"
    dns_port: int = DNS_PORT
    dns_cidrs: tuple[str, ...] = ()
    """The addresses, other than pods', at which it may serve DNS."""
    node_dns: tuple[str, ...] = ()
    """Those of them at which the nodes are sure to, if the cluster shows `node_dns_sign`."""
    node_dns_sign: Sign | None = None
    nodes_answer_for_service: bool = False
    """Whether each node answers at the address that a DNS Service would have."""
    dns_without_pods: tuple[str, ...] = ()
    """Where pods ask if the DNS Service has no endpoint."""
    network_plugin: PluginName = "other"

    reserved_namespaces: tuple[str, ...] = ()
    """Globs for the namespaces that are its own."""
    writers: tuple[Writer, ...] = ()
    pull_secrets: str = ""
    """A regular expression for the end of the pull secret's name that each ServiceAccount gets."""
    namespace_mirror: tuple[str, str] | None = None
    """The group and resource that show each Namespace again, and whose deletion deletes it."""
    mirror_account: str = ""
    """The ServiceAccount that then deletes the Namespace, whoever asked."""
    assigns_users: bool = False
    """Whether admission gives each pod its user and groups, and refuses others."""
    pod_refusals: tuple[str, ...] = ()
    """Parts of the messages with which it refuses a pod before Pod Security can."""
    adjusts_requests: bool = False
    """Whether admission fills in and raises workloads' requests."""
    workload_notes: str = ""
    """How the annotations start that it puts on workloads."""
    webhook_exemptions: Mapping[str, str] = {}
    """The labels of the namespaces that it takes out of every webhook's selector."""
    webhook_opt_out: str = ""
    """The label or annotation with which a webhook's configuration asks it not to."""
    common_rights: Mapping[str, tuple[str, ...]] = {}
    """By API group, what it lets everyone do who has signed in, as `verbs: resource[=name] …`."""


class NetworkPlugin(NamedTuple):
    """How a network plugin reads NetworkPolicies."""

    title: str = "another network plugin"
    signs: tuple[Sign, ...] = ()
    ranges_match_pods: bool = True
    needs_entities: bool = False
    """Whether no `ipBlock` matches a node, so that it takes a CiliumNetworkPolicy to reach one."""
    sees_only_endpoints: bool = False
    """Whether it is sure to match a Service's endpoints, and never the Service's own address."""


_NODE_LOCAL_DNS = "169.254.20.10/32"
_CLOUD_DNS = "169.254.169.254/32"
_AKS_LOCAL_DNS = ("169.254.10.10/32", "169.254.10.11/32")
_READ = "get list watch"

_GKE = Distribution(
    "GKE",
    signs=(Sign("version", "-gke."), Sign("node", "cloud.google.com/gke-nodepool")),
    # The last is the DNS Service's address in the range that GKE manages.
    dns_cidrs=(_CLOUD_DNS, _NODE_LOCAL_DNS, "34.118.224.10/32"),
    dns_without_pods=(_CLOUD_DNS,),
)

# A cluster is the first of these whose sign it shows.
DISTRIBUTIONS: Mapping[DistributionName, Distribution] = {
    "openshift": Distribution(
        "OpenShift",
        signs=(Sign("group", "config.openshift.io"),),
        dns_namespace="openshift-dns",
        dns_service="dns-default",
        dns_port=5353,
        reserved_namespaces=("openshift", "openshift-*"),
        writers=(
            Writer(
                "openshift-infra/namespace-security-allocation-controller",
                "namespaces",
                annotations=(
                    USER_RANGE,
                    "openshift.io/sa.scc.supplemental-groups",
                    "openshift.io/sa.scc.mcs",
                ),
            ),
            Writer(
                "openshift-infra/podsecurity-admission-label-syncer-controller",
                "namespaces",
                annotations=("security.openshift.io/MinimallySufficientPodSecurityStandard",),
                labels={
                    f"{POD_SECURITY}{mode}-version": "latest"
                    for mode in ("enforce", "warn", "audit")
                },
                audit_labels=(f"{POD_SECURITY}enforce",),
            ),
            Writer("openshift-infra/origin-namespace-controller", "namespaces", fields=("spec",)),
            Writer(
                "openshift-infra/serviceaccount-pull-secrets-controller",
                "serviceaccounts",
                fields=("imagePullSecrets", "secrets"),
                annotations=("openshift.io/internal-registry-pull-secret-ref",),
            ),
        ),
        pull_secrets="-dockercfg-[a-z0-9]{5}",
        namespace_mirror=("project.openshift.io", "projects"),
        mirror_account="openshift-apiserver/openshift-apiserver-sa",
        assigns_users=True,
        pod_refusals=("unable to validate against any security context constraint",),
        common_rights={
            "authorization.openshift.io": (
                "create: selfsubjectrulesreviews",
                f"{_READ}: clusterroles",
            ),
            "authentication.k8s.io": ("impersonate: userextras/scopes.authorization.openshift.io",),
            "build.openshift.io": (
                "create: builds/docker builds/optimizeddocker builds/source builds/jenkinspipeline",
                "get create: buildconfigs/webhooks",
            ),
            "console.openshift.io": (f"{_READ}: *",),
            "helm.openshift.io": (f"{_READ}: helmchartrepositories",),
            "oauth.openshift.io": (
                "delete: oauthaccesstokens oauthauthorizetokens",
                f"{_READ} delete: useroauthaccesstokens",
            ),
            "project.openshift.io": ("list watch: projects", "list: projectrequests"),
            "rbac.authorization.k8s.io": (f"{_READ}: clusterroles",),
            "security.openshift.io": (
                "use: securitycontextconstraints=restricted-v2",
                "use: securitycontextconstraints=restricted-v3",
            ),
            "snapshot.storage.k8s.io": (f"{_READ}: volumesnapshotclasses",),
            "storage.k8s.io": (f"{_READ}: storageclasses",),
            "user.openshift.io": ("get: users=~",),
        },
    ),
    "eks-auto": Distribution(
        "EKS Auto Mode",
        signs=(Sign("kind", "NodeClass.eks.amazonaws.com"),),
        # The tenth address of each range that EKS chooses for Services.
        dns_cidrs=("10.100.0.10/32", "172.20.0.10/32"),
        nodes_answer_for_service=True,
    ),
    "eks": Distribution(
        "EKS", signs=(Sign("version", "-eks-"), Sign("node", "eks.amazonaws.com/nodegroup"))
    ),
    "gke-autopilot": _GKE._replace(
        title="GKE Autopilot",
        signs=(Sign("kind", "AllowlistedWorkload.auto.gke.io"),),
        node_dns=(_NODE_LOCAL_DNS,),
        network_plugin="dataplane-v2",
        adjusts_requests=True,
        workload_notes="autopilot.gke.io/",
    ),
    "gke": _GKE,
    "aks": Distribution(
        "AKS",
        signs=(Sign("node", "kubernetes.azure.com/cluster"),),
        dns_cidrs=_AKS_LOCAL_DNS,
        node_dns=_AKS_LOCAL_DNS,
        node_dns_sign=Sign("node", "kubernetes.azure.com/localdns-state=enabled"),
        webhook_exemptions={"control-plane": "true", "kubernetes.azure.com/managedby": "aks"},
        webhook_opt_out="admissions.enforcer/disabled",
    ),
}

# A cluster runs the first of these whose sign it shows. GKE's is built on Cilium and has some of
# its CRDs, but takes no CiliumNetworkPolicy. GKE can also run Cilium itself.
NETWORK_PLUGINS: Mapping[PluginName, NetworkPlugin] = {
    "dataplane-v2": NetworkPlugin(
        "GKE Dataplane V2",
        signs=(Sign("daemonset", "anetd"),),
        ranges_match_pods=False,
        sees_only_endpoints=True,
    ),
    "cilium": NetworkPlugin(
        "Cilium",
        signs=(Sign("kind", "CiliumNetworkPolicy.cilium.io"),),
        ranges_match_pods=False,
        needs_entities=True,
        sees_only_endpoints=True,
    ),
    "calico": NetworkPlugin(
        "Calico", signs=(Sign("group", "crd.projectcalico.org"),), sees_only_endpoints=True
    ),
    "other": NetworkPlugin(),
}

MIRROR_KINDS = frozenset(
    {("project.openshift.io", kind) for kind in ("Project", "ProjectRequest")}
    | {
        ("authorization.openshift.io", kind)
        for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
    }
)
"""The kinds that show objects of another kind again, with the same metadata and UID."""
