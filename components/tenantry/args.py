"""What the specs' constructors take. Written by scripts/generate_args.py: do not edit.

Each `...Dict` is the type of a spec written as a dict. The specs here are the models themselves at
run time. A type checker sees a subclass of each, whose constructor takes Inputs and dicts.
"""

# mypy: disable-error-code="assignment"
# ruff: noqa: E501

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, Required, TypedDict, TypeVar, Unpack

from tenantry.operators.argocd import ArgoCdSpec as _ArgoCdSpec
from tenantry.operators.argocd.accounts import ArgoCdAccount as _ArgoCdAccount
from tenantry.operators.argocd.connections import ArgoCdRepository as _ArgoCdRepository
from tenantry.operators.argocd.connections import AwsLogin as _AwsLogin
from tenantry.operators.argocd.connections import Oidc as _Oidc
from tenantry.operators.argocd.connections import RemoteCluster as _RemoteCluster
from tenantry.operators.argocd.ingress import ArgoCdIngress as _ArgoCdIngress
from tenantry.operators.cluster_api import ClusterApiSpec as _ClusterApiSpec
from tenantry.operators.cluster_api.health import HealthCheck as _HealthCheck
from tenantry.operators.cluster_api.settings import Autoscale as _Autoscale
from tenantry.operators.cluster_api.settings import Aws as _Aws
from tenantry.operators.cluster_api.settings import AwsCredential as _AwsCredential
from tenantry.operators.cluster_api.settings import CloudCredentials as _CloudCredentials
from tenantry.operators.cluster_api.settings import ControlPlanePool as _ControlPlanePool
from tenantry.operators.cluster_api.settings import OpenStack as _OpenStack
from tenantry.operators.cluster_api.settings import OpenStackCredential as _OpenStackCredential
from tenantry.operators.cluster_api.settings import Pool as _Pool
from tenantry.operators.cluster_api.settings import WorkloadCluster as _WorkloadCluster
from tenantry.operators.cluster_api.templates import ClusterTemplate as _ClusterTemplate
from tenantry.operators.cluster_api.templates import Kubeadm as _Kubeadm
from tenantry.operators.cluster_api.templates import ProviderObject as _ProviderObject
from tenantry.operators.flux import FluxSpec as _FluxSpec
from tenantry.operators.flux.repository import Decryption as _Decryption
from tenantry.operators.flux.repository import GitRepository as _GitRepository
from tenantry.operators.kanister import KanisterSpec as _KanisterSpec
from tenantry.operators.kanister import Personas as _Personas
from tenantry.operators.kanister.profiles import BucketCredentials as _BucketCredentials
from tenantry.operators.kanister.profiles import KanisterProfile as _KanisterProfile
from tenantry.operators.kargo import KargoSpec as _KargoSpec
from tenantry.operators.kargo.settings import KargoController as _KargoController
from tenantry.operators.kubeless import ImageRegistry as _ImageRegistry
from tenantry.operators.kubeless import Kafka as _Kafka
from tenantry.operators.kubeless import KubelessSpec as _KubelessSpec
from tenantry.operators.kubeless import Nats as _Nats
from tenantry.operators.kubeless import Runtime as _Runtime
from tenantry.operators.kubeless import RuntimeVersion as _RuntimeVersion
from tenantry.spec.access import Members as _Members
from tenantry.spec.access import Subjects as _Subjects
from tenantry.spec.addon import AddonSpec as _AddonSpec
from tenantry.spec.addon import Patch as _Patch
from tenantry.spec.addon import Target as _Target
from tenantry.spec.app import ManifestsSpec as _ManifestsSpec
from tenantry.spec.cluster import ClusterSpec as _ClusterSpec
from tenantry.spec.cluster import ControllerSpec as _ControllerSpec
from tenantry.spec.cluster import SharedSpec as _SharedSpec
from tenantry.spec.hosting import Dns as _Dns
from tenantry.spec.limits import Limits as _Limits
from tenantry.spec.network import ApiServer as _ApiServer
from tenantry.spec.network import EgressPeer as _EgressPeer
from tenantry.spec.network import Network as _Network
from tenantry.spec.network import Peer as _Peer
from tenantry.spec.operator import OperatorSpec as _OperatorSpec
from tenantry.spec.operator import SharedSettings as _SharedSettings
from tenantry.spec.pod_settings import PartResources as _PartResources
from tenantry.spec.pod_settings import Toleration as _Toleration
from tenantry.spec.sharing import Sharing as _Sharing
from tenantry.spec.tenant import LimitRange as _LimitRange
from tenantry.spec.tenant import NamespaceSpec as _NamespaceSpec
from tenantry.spec.tenant import TenantSpec as _TenantSpec

if TYPE_CHECKING:
    from pulumi import Input

_T_co = TypeVar("_T_co", covariant=True)


class _List(Protocol[_T_co]):
    """A list or a tuple. Unlike with `Sequence[str]`, one string does not pass for it."""

    def __iter__(self) -> Iterator[_T_co]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def __getitem__(self, index: int, /) -> _T_co: ...


class SecretDict(TypedDict):
    """A key of the stack's encrypted configuration."""

    secret: str


class ApiServerDict(TypedDict, total=False):
    """Where controllers reach the API server: its endpoints, not the `kubernetes` Service."""

    cidrs: Input[_List[Input[str]] | None]
    port: Input[int | None]


class SubjectsDict(TypedDict, total=False):
    """A set of groups, users and ServiceAccounts. It is false if it names nobody."""

    groups: Input[_List[Input[str]] | None]
    users: Input[_List[Input[str]] | None]
    service_accounts: Input[_List[Input[str]] | None]
    serviceAccounts: Input[_List[Input[str]] | None]


class MembersDict(SubjectsDict, total=False):
    """The subjects who hold one role in a tenant: its owners, editors or viewers."""

    role: Input[str | None]


class ControllerSpecDict(TypedDict, total=False):
    """One operator's controller, in a namespace that exists."""

    namespace: Required[Input[str]]
    operator: Required[_OperatorSpec]
    tenant: Input[str | None]
    owners: _Members | MembersDict | None
    editors: _Members | MembersDict | None
    viewers: _Members | MembersDict | None


class ManifestsSpecDict(TypedDict, total=False):
    """An app's objects, in a namespace that the platform made."""

    namespace: Required[Input[str]]
    objects: Input[_List[Input[Mapping[str, Any]]] | None]
    adopt: Input[bool | None]


class LimitRangeDict(TypedDict, total=False):
    """The defaults and bounds of each container's resources, in Kubernetes' own words."""

    default_request: Input[Mapping[str, Input[str | float | None]] | None]
    defaultRequest: Input[Mapping[str, Input[str | float | None]] | None]
    default: Input[Mapping[str, Input[str | float | None]] | None]
    min: Input[Mapping[str, Input[str | float | None]] | None]
    max: Input[Mapping[str, Input[str | float | None]] | None]


class PeerDict(TypedDict, total=False):
    """The other end of a connection: a tenant, a namespace, or address ranges."""

    tenant: Input[str | None]
    namespace: Input[str | None]
    cidrs: Input[_List[Input[str]] | None]
    pod_labels: Input[Mapping[str, Input[str | None]] | None]
    podLabels: Input[Mapping[str, Input[str | None]] | None]
    ports: Input[_List[Input[str | int]] | None]
    all_ports: Input[bool | None]
    allPorts: Input[bool | None]
    reason: Input[str | None]


_EgressPeerDictKeywords = TypedDict(
    "_EgressPeerDictKeywords", {"except": "Input[_List[Input[str]] | None]"}, total=False
)


class EgressPeerDict(_EgressPeerDictKeywords, PeerDict, total=False):
    """What pods may connect to: a tenant, a namespace, address ranges, or the internet."""

    internet: Input[bool | None]
    except_: Input[_List[Input[str]] | None]
    from_pods: Input[Mapping[str, Input[str | None]] | None]
    fromPods: Input[Mapping[str, Input[str | None]] | None]


class NetworkDict(TypedDict, total=False):
    """The connections that are allowed beside those to DNS."""

    internal: Input[bool | None]
    ingress: Mapping[str, _Peer | PeerDict | None] | None
    egress: Mapping[str, _EgressPeer | EgressPeerDict | None] | None


class LimitsDict(TypedDict, total=False):
    """What a tenant's objects may use: registries, classes, hostnames, nodes and the like."""

    registries: Input[_List[Input[str]] | None]
    image_pull_policies: Input[_List[Input[Literal["Always", "IfNotPresent", "Never"]]] | None]
    imagePullPolicies: Input[_List[Input[Literal["Always", "IfNotPresent", "Never"]]] | None]
    storage_classes: Input[_List[Input[str]] | None]
    storageClasses: Input[_List[Input[str]] | None]
    ingress_classes: Input[_List[Input[str]] | None]
    ingressClasses: Input[_List[Input[str]] | None]
    priority_classes: Input[_List[Input[str]] | None]
    priorityClasses: Input[_List[Input[str]] | None]
    hostnames: Input[_List[Input[str]] | None]
    service_types: Input[
        _List[Input[Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]]] | None
    ]
    serviceTypes: Input[
        _List[Input[Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]]] | None
    ]
    external_ips: Input[_List[Input[str]] | None]
    externalIPs: Input[_List[Input[str]] | None]
    node_selector: Input[Mapping[str, Input[str | None]] | None]
    nodeSelector: Input[Mapping[str, Input[str | None]] | None]
    max_namespaces: Input[int | None]
    maxNamespaces: Input[int | None]
    budget: Input[Mapping[str, Input[str | float | None]] | None]


class SharingDict(SubjectsDict, total=False):
    """One declared exception: a guest holds a role, an add-on lends one, or a risk is accepted."""

    tenant: Input[str | None]
    addon: Input[str | None]
    secret_store: Input[str | None]
    secretStore: Input[str | None]
    accept: Input[
        Literal[
            "privilegedPods",
            "endpoints",
            "externalRole",
            "deviceAdminAccess",
            "sharedVolume",
            "sharedIdentity",
        ]
        | None
    ]
    role: Input[str | None]
    reason: Required[Input[str]]


class NamespaceSpecDict(TypedDict, total=False):
    """The settings of one namespace. What it leaves out comes from its tenant."""

    owners: _Members | MembersDict | None
    editors: _Members | MembersDict | None
    viewers: _Members | MembersDict | None
    labels: Input[Mapping[str, Input[str | None]] | None]
    annotations: Input[Mapping[str, Input[str | None]] | None]
    pod_security: Input[Literal["restricted", "baseline", "privileged"] | None]
    podSecurity: Input[Literal["restricted", "baseline", "privileged"] | None]
    quota: Input[Mapping[str, Input[str | float | None]] | None]
    limit_range: _LimitRange | LimitRangeDict | None
    limitRange: _LimitRange | LimitRangeDict | None
    network: _Network | NetworkDict | None
    limits: _Limits | LimitsDict | None
    sharing: Mapping[str, _Sharing | SharingDict | None] | None
    operators: Mapping[str, _OperatorSpec | Mapping[str, Any] | None] | None
    manifests: Input[_List[Input[Mapping[str, Any]]] | None]
    adopt: Input[bool | None]
    enforcement: Input[Literal["enforce", "audit"] | None]
    accepted_breaks: Input[Mapping[str, Input[str | None]] | None]
    acceptedBreaks: Input[Mapping[str, Input[str | None]] | None]
    decommission: Input[Literal["delete", "keep", "release"] | None]


class DnsDict(TypedDict, total=False):
    """Where pods reach the cluster's DNS. A key that is left out has the distribution's value."""

    namespace: Input[str | None]
    pod_labels: Input[Mapping[str, Input[str | None]] | None]
    podLabels: Input[Mapping[str, Input[str | None]] | None]
    port: Input[int | None]
    cidrs: Input[_List[Input[str]] | None]


class HostingSpecDict(TypedDict, total=False):
    """What a cluster runs on."""

    distribution: Input[
        Literal["eks", "eks-auto", "gke", "gke-autopilot", "aks", "openshift"] | None
    ]
    dns: _Dns | DnsDict | None
    network_plugin: Input[Literal["calico", "cilium", "dataplane-v2", "other"] | None]
    networkPlugin: Input[Literal["calico", "cilium", "dataplane-v2", "other"] | None]
    pod_cidrs: Input[_List[Input[str]] | None]
    podCidrs: Input[_List[Input[str]] | None]


class SharedSpecDict(HostingSpecDict, total=False):
    """The shared half: what a cluster has once, for all of its tenants."""

    operators: Mapping[str, _SharedSettings | Mapping[str, Any] | None] | None
    platform_admins: _Subjects | SubjectsDict | None
    platformAdmins: _Subjects | SubjectsDict | None
    decommission: Input[Literal["delete", "keep"] | None]


class TenantSpecDict(NamespaceSpecDict, total=False):
    """A team. Its settings hold for each of its namespaces."""

    namespaces: Mapping[str, _NamespaceSpec | NamespaceSpecDict | None] | None
    home: Input[str | None]


class AwsCredentialDict(TypedDict, total=False):
    """An AWS login: keys, a role that the provider assumes, or a role that the keys assume."""

    access_key_id: Input[str | SecretDict | None]
    accessKeyId: Input[str | SecretDict | None]
    secret_access_key: Input[str | SecretDict | None]
    secretAccessKey: Input[str | SecretDict | None]
    role_arn: Input[str | None]
    roleArn: Input[str | None]
    account: Input[str | None]
    keep: Input[bool | None]


class OpenStackCredentialDict(TypedDict, total=False):
    """An OpenStack login, from a clouds.yaml."""

    clouds_yaml: Input[str | SecretDict]
    cloudsYaml: Input[str | SecretDict]
    cloud: Input[str | None]
    ca_cert: Input[str | None]
    caCert: Input[str | None]
    project: Input[str | None]
    keep: Input[bool | None]


class CloudCredentialsDict(TypedDict, total=False):
    """A namespace's login for each cloud, which all its clusters there share."""

    aws: _AwsCredential | AwsCredentialDict | None
    openstack: _OpenStackCredential | OpenStackCredentialDict | None


class MachineDict(TypedDict, total=False):
    """What machines are made from. A pool inherits its cluster's; a change replaces them."""

    machine_type: Input[str | None]
    machineType: Input[str | None]
    image: Input[str | None]
    disk_size: Input[int | None]
    diskSize: Input[int | None]
    ssh_key: Input[str | None]
    sshKey: Input[str | None]


class AwsDict(TypedDict, total=False):
    """Where and how a workload cluster is built on AWS."""

    region: Required[Input[str]]
    internal: Input[bool | None]


class OpenStackDict(TypedDict, total=False):
    """The network of a workload cluster on OpenStack."""

    subnet: Input[str | None]
    dns_servers: Input[_List[Input[str]] | None]
    dnsServers: Input[_List[Input[str]] | None]
    external_network: Input[str | None]
    externalNetwork: Input[str | None]
    load_balancer: Input[bool | None]
    loadBalancer: Input[bool | None]


class HealthCheckDict(TypedDict, total=False):
    """When a machine counts as failed, so that it is deleted and another takes its place."""

    enabled: Input[bool | None]
    not_ready_seconds: Input[int | None]
    notReadySeconds: Input[int | None]
    startup_seconds: Input[int | None]
    startupSeconds: Input[int | None]
    max_unhealthy: Input[int | str | None]
    maxUnhealthy: Input[int | str | None]


class ControlPlanePoolDict(MachineDict, total=False):
    """The machines that run a workload cluster's control plane."""

    replicas: Input[int | None]
    health_check: _HealthCheck | HealthCheckDict | None
    healthCheck: _HealthCheck | HealthCheckDict | None


class AutoscaleDict(TypedDict, total=False):
    """The range in which the cluster autoscaler may size a pool."""

    min: Required[Input[int]]
    max: Required[Input[int]]


class PoolDict(MachineDict, total=False):
    """A pool of like worker machines, which becomes a MachineDeployment."""

    replicas: Input[int | None]
    autoscale: _Autoscale | AutoscaleDict | None
    version: Input[str | None]
    zone: Input[str | None]
    node_labels: Input[Mapping[str, Input[str | None]] | None]
    nodeLabels: Input[Mapping[str, Input[str | None]] | None]
    health_check: _HealthCheck | HealthCheckDict | None
    healthCheck: _HealthCheck | HealthCheckDict | None
    decommission: Input[Literal["delete", "keep"] | None]


class WorkloadClusterDict(MachineDict, total=False):
    """A Kubernetes cluster that Cluster API builds: on AWS, on OpenStack or from a template."""

    version: Required[Input[str]]
    aws: _Aws | AwsDict | None
    openstack: _OpenStack | OpenStackDict | None
    template: Input[str | None]
    control_plane: _ControlPlanePool | ControlPlanePoolDict | None
    controlPlane: _ControlPlanePool | ControlPlanePoolDict | None
    workers: Mapping[str, _Pool | PoolDict | None] | None
    health_check: _HealthCheck | HealthCheckDict | None
    healthCheck: _HealthCheck | HealthCheckDict | None
    pod_cidr: Input[str | None]
    podCidr: Input[str | None]
    labels: Input[Mapping[str, Input[str | None]] | None]
    remote_copies: Input[bool | None]
    remoteCopies: Input[bool | None]
    decommission: Input[Literal["delete", "keep"] | None]


class ProviderObjectDict(TypedDict, total=False):
    """One of an infrastructure provider's objects, without its metadata."""

    kind: Required[Input[str]]
    spec: Input[Mapping[str, Any] | None]


class KubeadmDict(TypedDict, total=False):
    """How machines become nodes. By default they expect an external cloud controller manager."""

    control_plane: Input[Mapping[str, Any] | None]
    controlPlane: Input[Mapping[str, Any] | None]
    workers: Input[Mapping[str, Any] | None]


class ClusterTemplateDict(TypedDict, total=False):
    """What an infrastructure provider needs for a cluster, and for each type of machine."""

    provider: Input[str | None]
    api_version: Input[str]
    apiVersion: Input[str]
    cluster: Required[_ProviderObject | ProviderObjectDict]
    machines: Required[Mapping[str, _ProviderObject | ProviderObjectDict | None]]
    kubeadm: _Kubeadm | KubeadmDict | None


class ClusterApiSpecDict(TypedDict, total=False):
    """A tenant's workload clusters, built by the shared Cluster API."""

    credentials: _CloudCredentials | CloudCredentialsDict | None
    clusters: Mapping[str, _WorkloadCluster | WorkloadClusterDict | None] | None
    templates: Mapping[str, _ClusterTemplate | ClusterTemplateDict | None] | None
    self_service: Input[bool | None]
    selfService: Input[bool | None]


class TargetDict(TypedDict, total=False):
    """Which objects a patch changes: all that have these properties."""

    kind: Required[Input[str]]
    name: Input[str | None]
    namespace: Input[str | None]
    labels: Input[Mapping[str, Input[str | None]] | None]


class PatchDict(TypedDict, total=False):
    """A change to some of an add-on's or an operator's objects: a merge, or their removal."""

    target: Required[_Target | TargetDict]
    merge: Input[Mapping[str, Any] | None]
    remove: Input[bool | None]


class AddonSpecDict(TypedDict, total=False):
    """An add-on: objects that the platform deploys and that belong to no tenant."""

    manifests: Input[_List[Input[Mapping[str, Any]]] | None]
    namespace: Input[str | None]
    create_namespace: Input[bool | None]
    createNamespace: Input[bool | None]
    after: Input[_List[Input[str]] | None]
    patches: Mapping[str, _Patch | PatchDict | None] | None
    hooks: Input[Literal["apply", "skip"] | None]
    adopt: Input[bool | None]
    waivers: Input[Mapping[str, Input[str | None]] | None]


class ClusterSpecDict(SharedSpecDict, total=False):
    """One cluster with its shared half, tenants and add-ons. Its layers merge into this."""

    name: Input[str | None]
    context: Input[str | None]
    kubeconfig: Input[str | SecretDict | None]
    api_server: _ApiServer | ApiServerDict | None
    apiServer: _ApiServer | ApiServerDict | None
    tenants: Mapping[str, _TenantSpec | TenantSpecDict | None] | None
    addons: Mapping[str, _AddonSpec | AddonSpecDict | None] | None
    staff: _Subjects | SubjectsDict | None


class PartResourcesDict(TypedDict, total=False):
    """The CPU and memory of one of an operator's processes."""

    requests: Input[Mapping[str, Input[str | float | None]] | None]
    limits: Input[Mapping[str, Input[str | float | None]] | None]


class TolerationDict(TypedDict, total=False):
    """A taint of nodes that does not keep these pods away, in Kubernetes' own words."""

    key: Input[str | None]
    operator: Input[Literal["Equal", "Exists"] | None]
    value: Input[str | None]
    effect: Input[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None]
    toleration_seconds: Input[int | None]
    tolerationSeconds: Input[int | None]


class PodOperatorDict(TypedDict, total=False):
    """An operator that runs pods. tenantry applies these keys to what its `objects` returns."""

    resources: (
        Mapping[
            str, _PartResources | PartResourcesDict | Mapping[str, Input[str | float | None]] | None
        ]
        | None
    )
    env: Input[Mapping[str, Input[str | float | bool | SecretDict | None]] | None]
    node_selector: Input[Mapping[str, Input[str | None]] | None]
    nodeSelector: Input[Mapping[str, Input[str | None]] | None]
    tolerations: Input[_List[_Toleration | TolerationDict] | None]
    service_account_annotations: Input[Mapping[str, Input[str | None]] | None]
    serviceAccountAnnotations: Input[Mapping[str, Input[str | None]] | None]
    patches: Mapping[str, _Patch | PatchDict | None] | None


class PersonasDict(TypedDict, total=False):
    """Who writes each of Kanister's kinds, in place of the tenant's members. `{}` means nobody."""

    infrastructure: _Subjects | SubjectsDict | None
    app_owners: _Subjects | SubjectsDict | None
    appOwners: _Subjects | SubjectsDict | None
    operators: _Subjects | SubjectsDict | None


class BucketCredentialsDict(TypedDict, total=False):
    """The login for a bucket."""

    id: Required[Input[str | SecretDict]]
    key: Required[Input[str | SecretDict]]


class KanisterProfileDict(TypedDict, total=False):
    """A bucket that backups go to, which becomes a Profile and its Secret."""

    type: Input[Literal["s3Compliant", "gcs", "azure"] | None]
    bucket: Required[Input[str]]
    region: Input[str | None]
    endpoint: Input[str | None]
    prefix: Input[str | None]
    tls_verify: Input[bool | None]
    tlsVerify: Input[bool | None]
    credentials: _BucketCredentials | BucketCredentialsDict | None
    assume_role: Input[str | None]
    assumeRole: Input[str | None]


class KanisterSpecDict(PodOperatorDict, total=False):
    """A tenant's Kanister, which backs up and restores the apps in each watched namespace."""

    watch: Input[Literal["own", "*"] | _List[Input[str]] | None]
    version: Input[str | None]
    personas: _Personas | PersonasDict | None
    profiles: Mapping[str, _KanisterProfile | KanisterProfileDict | None] | None
    images: Input[Mapping[Literal["controller", "tools"], Input[str | None]] | None]


class KargoControllerDict(TypedDict, total=False):
    """A controller here that works for a control plane in another cluster."""

    kubeconfig: Required[Input[str | SecretDict]]
    argocd_namespace: Input[str | None]
    argocdNamespace: Input[str | None]
    shard: Input[str | None]
    kargo_namespace: Input[str | None]
    kargoNamespace: Input[str | None]
    url: Input[str | None]
    rollouts: Input[bool | None]
    git_name: Input[str | None]
    gitName: Input[str | None]
    git_email: Input[str | None]
    gitEmail: Input[str | None]
    version: Input[str | None]
    image: Input[str | None]


class KargoSpecDict(PodOperatorDict, total=False):
    """A tenant's Kargo: a Project on the shared control plane, or controllers for remote ones."""

    promoters: _Subjects | SubjectsDict | None
    auto_promote: Input[_List[Input[str]] | None]
    autoPromote: Input[_List[Input[str]] | None]
    controllers: Mapping[str, _KargoController | KargoControllerDict | None] | None


class ImageRegistryDict(TypedDict, total=False):
    """The registry that functions are pushed to, once they are built into images."""

    url: Required[Input[str]]
    username: Required[Input[str]]
    password: Required[Input[str | SecretDict]]
    tls_verify: Input[bool | None]
    tlsVerify: Input[bool | None]


class RuntimeVersionDict(TypedDict, total=False):
    """The images that run functions in one version of a language."""

    image: Required[Input[str]]
    install_image: Input[str | None]
    installImage: Input[str | None]
    install_command: Input[str | None]
    installCommand: Input[str | None]
    env: Input[Mapping[str, Input[str | None]] | None]
    pull_secrets: Input[_List[Input[str]] | None]
    pullSecrets: Input[_List[Input[str]] | None]


class RuntimeDict(TypedDict, total=False):
    """A language that functions can be written in."""

    dependencies_file: Input[str]
    dependenciesFile: Input[str]
    suffix: Required[Input[str]]
    versions: Required[Mapping[str, _RuntimeVersion | RuntimeVersionDict | None]]


class KafkaDict(TypedDict, total=False):
    """The Kafka brokers whose topics trigger functions."""

    brokers: Required[Input[_List[Input[str]]]]
    tls: Input[bool | None]
    username: Input[str | None]
    password: Input[str | SecretDict | None]


class NatsDict(TypedDict, total=False):
    """The NATS server whose topics trigger functions."""

    url: Required[Input[str | SecretDict]]


class KubelessSpecDict(PodOperatorDict, total=False):
    """A tenant's Kubeless: controllers that run the Functions of each watched namespace."""

    watch: Input[Literal["own", "*"] | _List[Input[str]] | None]
    registry: _ImageRegistry | ImageRegistryDict | None
    runtimes: Mapping[str, _Runtime | RuntimeDict | None] | None
    function_deployment: Input[Mapping[str, Any] | None]
    functionDeployment: Input[Mapping[str, Any] | None]
    kafka: _Kafka | KafkaDict | None
    nats: _Nats | NatsDict | None
    images: Input[
        Mapping[
            Literal["function", "http", "cronjob", "kafka", "nats", "builder", "provision"],
            Input[str | None],
        ]
        | None
    ]


class AwsLoginDict(TypedDict, total=False):
    """How Argo CD signs in to an EKS cluster."""

    cluster_name: Input[str]
    clusterName: Input[str]
    role_arn: Input[str | None]
    roleArn: Input[str | None]


class RemoteClusterDict(TypedDict, total=False):
    """Another cluster that Argo CD deploys to, with exactly one way to sign in."""

    server: Required[Input[str]]
    ca: Input[str | None]
    token: Input[str | SecretDict | None]
    client_cert: Input[str | None]
    clientCert: Input[str | None]
    client_key: Input[str | SecretDict | None]
    clientKey: Input[str | SecretDict | None]
    aws: _AwsLogin | AwsLoginDict | None
    namespaces: Input[_List[Input[str]] | None]


class ArgoCdRepositoryDict(TypedDict, total=False):
    """A Git, Helm or OCI repository that Argo CD reads, with its login if it needs one."""

    url: Required[Input[str]]
    type: Input[Literal["git", "helm", "oci"] | None]
    username: Input[str | None]
    password: Input[str | SecretDict | None]
    ssh_key: Input[str | SecretDict | None]
    sshKey: Input[str | SecretDict | None]


class ArgoCdIngressDict(TypedDict, total=False):
    """An Ingress for Argo CD's UI and API. The ingress controller terminates TLS."""

    host: Required[Input[str]]
    class_name: Input[str | None]
    className: Input[str | None]
    tls_secret: Input[str | None]
    tlsSecret: Input[str | None]
    annotations: Input[Mapping[str, Input[str | None]] | None]


class OidcDict(TypedDict, total=False):
    """The OpenID Connect provider with which people sign in to Argo CD."""

    issuer: Required[Input[str]]
    client_id: Input[str]
    clientId: Input[str]
    client_secret: Input[str | SecretDict | None]
    clientSecret: Input[str | SecretDict | None]
    scopes: Input[_List[Input[str]] | None]
    groups_prefix: Input[str | None]
    groupsPrefix: Input[str | None]


class ArgoCdAccountDict(TypedDict, total=False):
    """A local account of Argo CD, which signs in with a password, with API tokens, or both."""

    role: Input[Literal["owner", "editor", "viewer"] | None]
    password: Input[str | SecretDict | None]
    api_key: Input[bool | None]
    apiKey: Input[bool | None]


class ArgoCdSettingsDict(PodOperatorDict, total=False):
    """The keys of `ArgoCdSpec`."""

    clusters: Mapping[str, _RemoteCluster | RemoteClusterDict | None] | None
    in_cluster: Input[Literal["own", "*"] | _List[Input[str]] | None]
    inCluster: Input[Literal["own", "*"] | _List[Input[str]] | None]
    in_cluster_role: Input[str | None]
    inClusterRole: Input[str | None]
    repositories: Mapping[str, _ArgoCdRepository | ArgoCdRepositoryDict | None] | None
    source_repos: Input[_List[Input[str]] | None]
    sourceRepos: Input[_List[Input[str]] | None]
    known_hosts: Input[str | None]
    knownHosts: Input[str | None]
    url: Input[str | None]
    ingress: _ArgoCdIngress | ArgoCdIngressDict | None
    oidc: _Oidc | OidcDict | None
    admin: Input[bool | None]
    accounts: Mapping[str, _ArgoCdAccount | ArgoCdAccountDict | None] | None
    policy: Input[_List[Input[str]] | None]
    installation_id: Input[str | None]
    installationId: Input[str | None]
    application_sets: Input[bool | None]
    applicationSets: Input[bool | None]
    notifications: Input[bool | None]
    config: Input[Mapping[str, Input[str | bool | float | None]] | None]
    params: Input[Mapping[str, Input[str | bool | float | None]] | None]
    otlp_headers: Input[str | SecretDict | None]
    otlpHeaders: Input[str | SecretDict | None]
    version: Input[str | None]
    images: Input[Mapping[Literal["argocd", "redis", "dex"], Input[str | None]] | None]


class ArgoCdSpecDict(ArgoCdSettingsDict, total=False):
    """A tenant's own Argo CD, which runs in one namespace and holds no cluster-wide right."""


class GitRepositoryDict(TypedDict, total=False):
    """The Git repository that Flux syncs, the revision to check out, and the login."""

    url: Required[Input[str]]
    branch: Input[str | None]
    tag: Input[str | None]
    semver: Input[str | None]
    commit: Input[str | None]
    deploy_key: Input[str | SecretDict | None]
    deployKey: Input[str | SecretDict | None]
    known_hosts: Input[str | None]
    knownHosts: Input[str | None]
    username: Input[str | None]
    password: Input[str | SecretDict | None]
    provider: Input[Literal["aws", "azure"] | None]


class DecryptionDict(TypedDict, total=False):
    """The keys to what SOPS encrypted. With none, Flux asks a cloud's KMS by workload identity."""

    age_key: Input[str | SecretDict | None]
    ageKey: Input[str | SecretDict | None]
    pgp_key: Input[str | SecretDict | None]
    pgpKey: Input[str | SecretDict | None]
    vault_token: Input[str | SecretDict | None]
    vaultToken: Input[str | SecretDict | None]


class FluxKeysDict(PodOperatorDict, total=False):
    """The keys of a tenant's Flux, and the rules among them."""

    controllers: Input[Literal["own", "shared"] | None]
    watch: Input[Literal["own", "*"] | _List[Input[str]] | None]
    helm: Input[bool | None]
    notifications: Input[bool | None]
    version: Input[str | None]
    images: Input[
        Mapping[Literal["source", "kustomize", "helm", "notification"], Input[str | None]] | None
    ]
    role: Input[str | None]
    repository: _GitRepository | GitRepositoryDict | None
    path: Input[str | None]
    interval: Input[str | None]
    prune: Input[bool | None]
    deletion_policy: Input[Literal["Orphan", "Delete"] | None]
    deletionPolicy: Input[Literal["Orphan", "Delete"] | None]
    variables: Input[Mapping[str, Input[str | None]] | None]
    secret_variables: Input[Mapping[str, Input[str | SecretDict | None]] | None]
    secretVariables: Input[Mapping[str, Input[str | SecretDict | None]] | None]
    decryption: _Decryption | DecryptionDict | None


class FluxSpecDict(FluxKeysDict, total=False):
    """A tenant's Flux, which syncs a folder of a Git repository into the tenant's namespaces."""


if TYPE_CHECKING:

    class ApiServer(_ApiServer):
        """Where controllers reach the API server: its endpoints, not the `kubernetes` Service."""

        def __init__(self, **fields: Unpack[ApiServerDict]) -> None: ...

    class ControllerSpec(_ControllerSpec):
        """One operator's controller, in a namespace that exists."""

        owners: Members = ...
        editors: Members = ...
        viewers: Members = ...

        def __init__(self, **fields: Unpack[ControllerSpecDict]) -> None: ...

    class ManifestsSpec(_ManifestsSpec):
        """An app's objects, in a namespace that the platform made."""

        def __init__(self, **fields: Unpack[ManifestsSpecDict]) -> None: ...

    class NamespaceSpec(_NamespaceSpec):
        """The settings of one namespace. What it leaves out comes from its tenant."""

        owners: Members = ...
        editors: Members = ...
        viewers: Members = ...

        def __init__(self, **fields: Unpack[NamespaceSpecDict]) -> None: ...

    class Subjects(_Subjects):
        """A set of groups, users and ServiceAccounts. It is false if it names nobody."""

        def __init__(self, **fields: Unpack[SubjectsDict]) -> None: ...

    class Members(_Members, Subjects):
        """The subjects who hold one role in a tenant: its owners, editors or viewers."""

        def __init__(self, **fields: Unpack[MembersDict]) -> None: ...

    class SharedSpec(_SharedSpec):
        """The shared half: what a cluster has once, for all of its tenants."""

        platform_admins: Subjects = ...

        def __init__(self, **fields: Unpack[SharedSpecDict]) -> None: ...

    class TenantSpec(_TenantSpec, NamespaceSpec):
        """A team. Its settings hold for each of its namespaces."""

        owners: Members = ...
        editors: Members = ...
        viewers: Members = ...
        namespaces: dict[str, NamespaceSpec] = ...

        def __init__(self, **fields: Unpack[TenantSpecDict]) -> None: ...

    class ClusterApiSpec(_ClusterApiSpec):
        """A tenant's workload clusters, built by the shared Cluster API."""

        def __init__(self, **fields: Unpack[ClusterApiSpecDict]) -> None: ...

    class ClusterSpec(_ClusterSpec, SharedSpec):
        """One cluster with its shared half, tenants and add-ons. Its layers merge into this."""

        platform_admins: Subjects = ...
        api_server: ApiServer = ...
        tenants: dict[str, TenantSpec] = ...
        staff: Subjects = ...

        def __init__(self, **fields: Unpack[ClusterSpecDict]) -> None: ...

    class KanisterSpec(_KanisterSpec):
        """A tenant's Kanister, which backs up and restores the apps in each watched namespace."""

        def __init__(self, **fields: Unpack[KanisterSpecDict]) -> None: ...

    class KargoSpec(_KargoSpec):
        """A tenant's Kargo: a Project on the shared control plane, or controllers for remote ones."""

        promoters: Subjects = ...

        def __init__(self, **fields: Unpack[KargoSpecDict]) -> None: ...

    class KubelessSpec(_KubelessSpec):
        """A tenant's Kubeless: controllers that run the Functions of each watched namespace."""

        def __init__(self, **fields: Unpack[KubelessSpecDict]) -> None: ...

    class ArgoCdSpec(_ArgoCdSpec):
        """A tenant's own Argo CD, which runs in one namespace and holds no cluster-wide right."""

        def __init__(self, **fields: Unpack[ArgoCdSpecDict]) -> None: ...

    class FluxSpec(_FluxSpec):
        """A tenant's Flux, which syncs a folder of a Git repository into the tenant's namespaces."""

        def __init__(self, **fields: Unpack[FluxSpecDict]) -> None: ...
else:
    ApiServer = _ApiServer
    ControllerSpec = _ControllerSpec
    ManifestsSpec = _ManifestsSpec
    NamespaceSpec = _NamespaceSpec
    Subjects = _Subjects
    Members = _Members
    SharedSpec = _SharedSpec
    TenantSpec = _TenantSpec
    ClusterApiSpec = _ClusterApiSpec
    ClusterSpec = _ClusterSpec
    KanisterSpec = _KanisterSpec
    KargoSpec = _KargoSpec
    KubelessSpec = _KubelessSpec
    ArgoCdSpec = _ArgoCdSpec
    FluxSpec = _FluxSpec
