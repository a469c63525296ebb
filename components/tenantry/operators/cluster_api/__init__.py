"""Cluster API for one namespace: many workload clusters, and one credential for each cloud."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self, cast

from pydantic import Field, model_validator

from tenantry import kit
from tenantry.kit import DECOMMISSION, Body, KubeObject, Map, Name, Problem, Site, compact, rbac
from tenantry.operators.cluster_api import clouds, identities, live, names, references, self_service
from tenantry.operators.cluster_api.cluster import ClusterBuilder, annotated
from tenantry.operators.cluster_api.crds import (
    BY_CLOUD,
    COMMON,
    CORE,
    CRDS,
    HEALTH_CHECK,
    INFRASTRUCTURE,
    RELEASE,
)
from tenantry.operators.cluster_api.kubeconfigs import unsafe_kubeconfigs
from tenantry.operators.cluster_api.managers import needed_managers
from tenantry.operators.cluster_api.policies import policies
from tenantry.operators.cluster_api.settings import (
    Cloud,
    CloudCredentials,
    ClusterApiSettings,
    WorkloadCluster,
)
from tenantry.operators.cluster_api.templates import ClusterTemplate, template_problems

_ENDPOINT = "spec.controlPlaneEndpoint"
# What another provider fills in is not known, and a repair must not take it away.
_ANY_FIELD = tuple("spec" + ".*" * depth for depth in range(1, 7))


class ClusterApiSpec(kit.Operator):
    """A tenant's workload clusters, built by the shared Cluster API."""

    operator = "clusterApi"
    reads_cluster_name = False
    release = RELEASE
    crds = CRDS
    lists_all_data_kinds = True
    shared_settings = ClusterApiSettings
    data_kinds = ((CORE, "Cluster"), (CORE, "MachineDeployment"))
    cluster_wide_kinds = tuple((crd.group, crd.kind) for crd in CRDS if not crd.namespaced)
    platform_keys = {
        "selfService": "lets its owners build clusters that nobody reviews",
        "templates": "chooses the credential and the settings of a shared provider",
    }
    controller_fields = {
        **{crd[:2]: () for crd in CRDS},
        (INFRASTRUCTURE, "*"): _ANY_FIELD,
        (CORE, "Cluster"): (_ENDPOINT,),
        (CORE, "MachineDeployment"): ("spec.replicas",),
        (INFRASTRUCTURE, "OpenStackCluster"): (_ENDPOINT,),
        (INFRASTRUCTURE, "AWSCluster"): (
            _ENDPOINT,
            "spec.partition",
            "spec.network.vpc.*",
            "spec.network.subnets",
        ),
    }
    controller_domains = (CORE,)

    credentials: CloudCredentials = Field(
        CloudCredentials(),
        description=(
            "The namespace's credential for each cloud, which all its clusters in that cloud use."
        ),
    )
    clusters: Map[Name, WorkloadCluster] = Field({}, description="The workload clusters, by name.")
    templates: Map[Name, ClusterTemplate] = Field(
        {},
        description=(
            "Templates for clusters on providers other than AWS and OpenStack, each under a name "
            "that you choose."
        ),
    )
    self_service: bool = Field(
        False,
        description=(
            "Lets the owners create clusters themselves, with this namespace's credentials only."
        ),
    )

    @model_validator(mode="after")
    def _check_pools_and_credentials(self) -> Self:
        """Refuses pools whose names collide or are too long, and what lacks its credential."""
        problems = list(names.pool_collisions(self.clusters))
        for name, cluster in self.clusters.items():
            problems += template_problems(("clusters", name), cluster, self.templates)
            if cluster.cloud and cluster.cloud not in self.credentials.by_cloud():
                message = f"needs credentials.{cluster.cloud}, to be built and to be deleted"
                problems.append(Problem(message, ("clusters", name, cluster.cloud)))
        if self.self_service:
            problems += self_service.credential_problems(self.credentials)
        if problems:
            raise kit.invalid(problems)
        return self

    @classmethod
    def shared_objects(cls, settings: kit.SharedSettings) -> Iterator[KubeObject]:
        yield from policies()
        yield from identities.policies()
        yield from references.policies()
        yield from self_service.policies()
        yield self_service.role()
        if cast(ClusterApiSettings, settings).is_for_sandbox:
            # No installer has made a home for AWS keys there.
            home = cast(ClusterApiSettings, settings).aws_namespace
            yield kit.kube_object("v1", "Namespace", home, annotations={DECOMMISSION: "keep"})

    @classmethod
    def member_rules(cls) -> Mapping[str, Sequence[Body]]:
        """Lets members read, editors also scale pools, and owners also change or delete Machines.

        Creating a Cluster takes `selfService`, which has a role of its own.
        """
        groups = dict.fromkeys(crd.group for crd in cls.crds)
        view = [rbac.rule(group, "*", rbac.READ) for group in groups]
        scale = rbac.rule(CORE, "machinedeployments/scale", "update patch")
        replace = rbac.rule(CORE, "machines", "update patch delete")
        return {"owners": [*view, scale, replace], "editors": [*view, scale], "viewers": view}

    @classmethod
    def why_platform_only(cls, group: str, kind: str) -> Iterator[str]:
        if f".{group}".endswith(f".{CORE}") and kind not in self_service.FOR_TEAMS:
            yield "could build with any credential of a shared provider"

    @classmethod
    def conflicts(cls, copies: Sequence[kit.OperatorCopy]) -> Iterator[Problem]:
        """Refuses a credential that two tenants use, and names that would collide in a cloud."""
        placed, logins = [], []
        holders: dict[object, str] = {}
        for operator, site, path in copies:
            if not isinstance(operator, ClusterApiSpec):
                continue
            credentials = operator.credentials.by_cloud()
            for name, cluster in operator.clusters.items():
                if cluster.cloud:
                    owner, at = credentials[cluster.cloud].owner, (*path, "clusters", name)
                    placed.append(names.PlacedCluster(site.namespace, name, cluster, owner, at))
            for cloud, credential in credentials.items():
                is_open = operator.self_service
                logins.append(
                    self_service.Login(site.namespace, cloud, credential.owner, is_open, path)
                )
                first = holders.setdefault(credential.principal, site.tenant)
                if first != site.tenant:
                    yield Problem(
                        f"{first} uses this credential too, so each could destroy the other's "
                        "clusters; give each tenant its own",
                        (*path, "credentials", cloud),
                    )
        yield from names.cloud_collisions(placed)
        yield from names.session_collisions(placed)
        yield from self_service.shared_accounts(logins)

    @classmethod
    def clashes(cls, objects: Sequence[KubeObject]) -> Iterator[Problem]:
        """Refuses reserved names, borrowed credentials, and AWS keys in a tenant's namespace."""
        yield from names.generated_collisions(objects)
        yield from identities.foreign_identities(objects)
        yield from references.foreign_namespaces(objects)
        yield from references.external_remediation(objects)
        yield from unsafe_kubeconfigs(objects)
        tenant_of = {obj.key.name: obj.tenant for obj in objects if obj.key.kind == "Namespace"}
        for obj in objects:
            data = obj.body.get("stringData", ())
            is_keys = obj.operator == cls.operator and "AccessKeyID" in data
            if is_keys and (reader := tenant_of.get(obj.key.namespace)):
                yield Problem(
                    f"these keys would go to {obj.key.namespace}, where the tenant {reader} could "
                    "read them; operators.clusterApi.awsNamespace must be no tenant's",
                    obj.origin,
                )

    def objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields each cloud's credential, the objects of each cluster, and the owners' rights."""
        self._refuse_keep_in_deleted_namespace(site)
        self._refuse_unkept_credentials(site)
        for cloud, credential in self.credentials.by_cloud().items():
            marks = self._marks(site, cloud)
            account = compact(**{clouds.ACCOUNT: credential.owner})
            kept = {DECOMMISSION: "keep"} if credential.keep or "keep" in marks.values() else {}
            keys = []
            for obj in clouds.credential_objects(site, credential):
                keys.append(obj.key)
                yield annotated(obj, account | kept).but(origin=("credentials", cloud))
            for name, mark in marks.items():
                spec = self.clusters[name]
                provider = clouds.provider(site.namespace, spec, self.credentials)
                builder = ClusterBuilder(site.namespace, name, spec, provider, mark)
                for obj in builder.objects(keys):
                    if obj.key.kind in ("AWSCluster", "OpenStackCluster"):
                        obj = annotated(obj, account)
                    yield obj.but(origin=("clusters", name, *obj.origin))
        for name, mark in self._marks(site, None).items():
            spec = self.clusters[name]
            template = self.templates[str(spec.template)]
            builder = ClusterBuilder(site.namespace, name, spec, template.for_cluster(spec), mark)
            for obj in builder.objects(template.secrets_in(site.namespace)):
                yield obj.but(origin=("clusters", name, *obj.origin))
        if self.self_service:
            yield from self_service.binding(site)

    def warnings(self, site: Site) -> Iterator[Problem]:
        """Warns of a health check whose share of the machines rounds down to none."""
        for name, cluster in self.clusters.items():
            for problem in cluster.idle_health_checks():
                yield problem._replace(path=("clusters", name, *problem.path))

    def namespace_annotations(self, site: Site) -> Mapping[str, str]:
        return identities.annotations(self.credentials, self.self_service)

    def outputs(self, site: Site) -> Mapping[str, str]:
        found = {f"{name}.kubeconfigSecret": f"{name}-kubeconfig" for name in self.clusters}
        if self.credentials.aws:
            found["awsIdentity"] = clouds.IDENTITY_PREFIX + site.namespace
        return found

    def needed_crds(self) -> Sequence[kit.Crd]:
        of_clouds = (crd for cloud in self.credentials.by_cloud() for crd in BY_CLOUD[cloud])
        has_checks = any(cluster.has_health_checks for cluster in self.clusters.values())
        return [*COMMON, *of_clouds, *([HEALTH_CHECK] if has_checks else ())]

    def shared_controllers(self) -> Sequence[kit.SharedController]:
        chosen = dict.fromkeys(each.template for each in self.clusters.values() if each.template)
        others = [self.templates[name].provider or name for name in chosen]
        return needed_managers([*self.credentials.by_cloud(), *others])

    def live_warnings(self, site: Site, read: kit.ReadObjects) -> Iterator[Problem]:
        yield from live.borrowed_identities(site.namespace, self.namespace_annotations(site), read)
        shared = cast(ClusterApiSettings, site.shared)
        if self.credentials.aws and not shared.is_for_sandbox:
            yield from live.unusable_aws_credential(
                site.namespace, self.credentials.aws, shared, read
            )

    @classmethod
    def users_of(cls, obj: KubeObject, read: kit.ReadObjects) -> Iterator[KubeObject]:
        return live.clusters_using(obj, read)

    def _marks(self, site: Site, cloud: Cloud | None) -> dict[str, str | None]:
        """Returns the `decommission` mark of each workload cluster on a cloud, by its name.

        A cluster with no mark takes its namespace's. A cluster from a template has the cloud None.
        """
        return {
            name: cluster.decommission or site.settings.decommission
            for name, cluster in self.clusters.items()
            if cluster.cloud == cloud
        }

    def _refuse_keep_in_deleted_namespace(self, site: Site) -> None:
        """Raises BadInput if a cluster or credential is to be kept while its namespace goes."""
        if site.settings.decommission != "delete":
            return
        paths = [
            ("clusters", name, "decommission")
            for name, cluster in self.clusters.items()
            if cluster.decommission == "keep"
        ]
        for cloud, credential in self.credentials.by_cloud().items():
            paths += [("credentials", cloud, "keep")] if credential.keep else []
        if paths:
            message = f"cannot be kept, as the namespace {site.namespace} is marked for deletion"
            raise kit.BadInput(Problem(f"{message}; keep both", path) for path in paths)

    def _refuse_unkept_credentials(self, site: Site) -> None:
        """Raises BadInput if a kept cluster could outlive its credential.

        Once the cluster has left the files, nothing else in them says that it still needs one.
        """
        if site.settings.decommission:
            return
        problems = []
        for cloud, credential in self.credentials.by_cloud().items():
            kept = [name for name, mark in self._marks(site, cloud).items() if mark == "keep"]
            if kept and not credential.keep:
                message = (
                    f"could be deleted while the kept cluster {kept[0]} still needs it; "
                    "set keep: true here"
                )
                problems.append(Problem(message, ("credentials", cloud)))
        if problems:
            raise kit.BadInput(problems)
