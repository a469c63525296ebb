"""The settings for Cluster API: credentials, workload clusters and their pools of machines."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tenantry import kit
from tenantry.kit import (
    Cidr,
    LabelKey,
    LabelValue,
    Map,
    Name,
    Problem,
    SecretField,
    Spec,
    Text,
    check_both_or_neither,
)
from tenantry.operators.cluster_api.health import HealthCheck, idle_share, in_force

Cloud = Literal["aws", "openstack"]


def matching(pattern: str, what: str, example: str) -> AfterValidator:
    """Makes a validator that refuses text unlike `pattern`, saying `what` it should be."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f'"{text}" is not {what}; write it as "{example}"')
        return text

    return AfterValidator(check)


def _check_odd(replicas: int) -> int:
    if replicas < 1 or replicas % 2 == 0:
        raise ValueError("must be odd, so that etcd can keep a majority; use 1, 3 or 5")
    return replicas


KubernetesVersion = Annotated[
    str,
    matching(r"v?\d+\.\d+\.\d+", "a Kubernetes release", "v1.34.1"),
    AfterValidator(lambda version: "v" + version.removeprefix("v")),
]
AccountId = Annotated[str, matching(r"\d{12}", "an AWS account ID", "111122223333")]
RoleArn = Annotated[
    str,
    matching(
        r"arn:aws[-a-z]*:iam::\d{12}:role/[-\w+=,.@/]+",
        "the ARN of a role",
        "arn:aws:iam::111122223333:role/clusters",
    ),
]
Region = Annotated[str, matching(r"[a-z]+(-[a-z]+)+-\d+", "an AWS region", "eu-west-1")]
Uuid = Annotated[
    str,
    matching(
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "a network's ID",
        "0f8fad5b-d9cb-469f-a165-70867728950e",
    ),
]


class ClusterApiSettings(kit.SharedSettings):
    """The settings for Cluster API's shared half."""

    aws_namespace: Name = Field(
        "capa-system",
        description="The namespace that the AWS provider runs in, where it looks for access keys.",
    )

    @property
    def is_for_sandbox(self) -> bool:
        """Whether tenantry installs bare schemas, so that no provider runs."""
        return self.crds in ("open", "upstream")


class AwsCredential(Spec):
    """An AWS login: keys, a role that the provider assumes, or a role that the keys assume."""

    access_key_id: SecretField = Field(None, description="The ID of an access key.")
    secret_access_key: SecretField = Field(None, description="The secret of that access key.")
    role_arn: RoleArn | None = Field(
        None,
        description=(
            "A role to assume, with the access key if there is one, or else with the provider's "
            "own credential."
        ),
    )
    account: AccountId | None = Field(
        None, description="The ID of the access key's account. It is not needed with `roleArn`."
    )
    keep: bool = Field(
        False, description="Leaves the credential in the cluster when it is removed from the files."
    )

    @model_validator(mode="after")
    def _check_keys_or_role(self) -> Self:
        check_both_or_neither(self, "access_key_id", "secret_access_key")
        if not self.access_key_id and not self.role_arn:
            raise ValueError("give roleArn, or accessKeyId and secretAccessKey")
        if self.account not in (None, self.owner):
            raise kit.invalid([Problem(f"roleArn is in {self.owner}; remove this", ("account",))])
        return self

    @property
    def owner(self) -> str | None:
        """The ID of the account that the clusters are built in, if the settings give it."""
        return self.role_arn.split(":")[4] if self.role_arn else self.account

    @property
    def principal(self) -> object:
        """What identifies the login, so that two tenants that share it can be found."""
        return self.role_arn or self.access_key_id


class OpenStackCredential(Spec):
    """An OpenStack login, from a clouds.yaml."""

    clouds_yaml: SecretField = Field(description="A whole `clouds.yaml` file.")
    cloud: Text = Field("openstack", description="The entry of that file to use.")
    ca_cert: Text | None = Field(
        None, description="The cloud's CA certificate, as PEM. Default: public CAs."
    )
    project: Text | None = Field(
        None, description="The ID of the project that the credential signs in to."
    )
    keep: bool = Field(
        False, description="Leaves the credential in the cluster when it is removed from the files."
    )

    @property
    def owner(self) -> str | None:
        """The ID of the project that the clusters are built in, if the settings give it."""
        return self.project

    @property
    def principal(self) -> object:
        """What identifies the login: the whole file, since a tenant can read all its entries."""
        return self.clouds_yaml


Credential = AwsCredential | OpenStackCredential


class CloudCredentials(Spec):
    """A namespace's login for each cloud, which all its clusters there share."""

    aws: AwsCredential | None = Field(None, description="The credential for clusters on AWS.")
    openstack: OpenStackCredential | None = Field(
        None, description="The credential for clusters on OpenStack."
    )

    def by_cloud(self) -> dict[Cloud, Credential]:
        """Returns the credentials that are set."""
        both: dict[Cloud, Credential | None] = {"aws": self.aws, "openstack": self.openstack}
        return {cloud: credential for cloud, credential in both.items() if credential}


class Aws(Spec):
    """Where and how a workload cluster is built on AWS."""

    region: Region = Field(
        description="The region, such as `eu-west-1`. It cannot be changed later."
    )
    internal: bool = Field(
        False,
        description="Keeps the API server's address inside the VPC. It cannot be changed later.",
    )


class OpenStack(Spec):
    """The network of a workload cluster on OpenStack."""

    subnet: Cidr = Field(
        "10.6.0.0/24",
        description="The range of the machines' addresses. It cannot be changed later.",
    )
    dns_servers: list[Text] = Field(
        [], description="The subnet's DNS servers. Default: the cloud's."
    )
    external_network: Uuid | None = Field(
        None,
        description=(
            "The ID of the external network. It cannot be changed later. Default: the only one."
        ),
    )
    load_balancer: bool = Field(
        True,
        description=(
            "Puts an Octavia load balancer in front of the API server. It cannot be changed later."
        ),
    )


class Machine(Spec):
    """What machines are made from. A pool inherits its cluster's; a change replaces them."""

    machine_type: Text | None = Field(
        None,
        description=(
            "An AWS instance type, an OpenStack flavor, or an entry of the template's `machines`. "
            "OpenStack requires it. Default: `t3.large` on AWS."
        ),
    )
    image: Text | None = Field(
        None,
        description=(
            "The ID of an AMI, or the name of an OpenStack image. OpenStack requires it, and there "
            "it must change with `version`. Default: on AWS, found by `version`."
        ),
    )
    disk_size: int | None = Field(
        None,
        ge=8,
        description=(
            "The size of the root volume, in GiB. Default: the provider's, which on OpenStack is "
            "the flavor's disk."
        ),
    )
    ssh_key: Text | None = Field(
        None, description="The name of a key pair in the cloud. Default: no SSH."
    )

    def with_defaults(self, base: "Machine") -> "Machine":
        """Returns these machine settings, with unset ones taken from `base`, the cluster's."""
        values = {name: getattr(self, name) or getattr(base, name) for name in Machine.model_fields}
        return Machine.model_construct(**values)


class ControlPlanePool(Machine):
    """The machines that run a workload cluster's control plane."""

    replicas: Annotated[int, AfterValidator(_check_odd)] = Field(
        3, description="The number of control plane machines, which must be odd."
    )
    health_check: HealthCheck | None = Field(
        None,
        description="Changes the health check for the control plane alone. Default: the cluster's.",
    )


class Autoscale(Spec):
    """The range in which the cluster autoscaler may size a pool."""

    min: int = Field(ge=0, description="The fewest machines that the pool may have.")
    max: int = Field(ge=1, description="The most machines that the pool may have.")

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min > self.max:
            raise ValueError("min must not be above max")
        return self


class Pool(Machine):
    """A pool of like worker machines, which becomes a MachineDeployment."""

    replicas: int | None = Field(
        None, ge=0, description="A fixed number of machines. Default: `1`."
    )
    autoscale: Autoscale | None = Field(
        None,
        description=(
            "Leaves the pool's size to the cluster autoscaler, which you run yourself. tenantry "
            "then never writes `replicas`."
        ),
    )
    version: KubernetesVersion | None = Field(
        None,
        description=(
            "The pool's Kubernetes release. Set it to upgrade the pool after the control plane. "
            "Default: the cluster's."
        ),
    )
    zone: Text | None = Field(
        None, description="The availability zone. Default: the cloud's choice."
    )
    node_labels: Map[LabelKey, LabelValue] = Field(
        {},
        description=(
            "Labels for the pool's nodes. The kubelet sets them, and refuses most `kubernetes.io` "
            "labels."
        ),
    )
    health_check: HealthCheck | None = Field(
        None, description="Changes the health check for this pool alone. Default: the cluster's."
    )
    decommission: kit.Decommission | None = Field(
        None,
        description=(
            "Allows the pool to be removed from the files, and says whether its machines are then "
            "deleted or kept. Default: the cluster's."
        ),
    )

    @model_validator(mode="after")
    def _check_replicas_or_autoscale(self) -> Self:
        if self.autoscale and self.replicas is not None:
            raise ValueError("give replicas or autoscale; `replicas: null` drops an inherited one")
        return self

    @property
    def fewest(self) -> int:
        """The fewest machines that it is meant to have."""
        if self.autoscale:
            return self.autoscale.min
        return 1 if self.replicas is None else self.replicas


class WorkloadCluster(Machine):
    """A Kubernetes cluster that Cluster API builds: on AWS, on OpenStack or from a template."""

    version: KubernetesVersion = Field(
        description="The Kubernetes release. Raise it one minor release at a time."
    )
    aws: Aws | None = Field(None, description="Builds the cluster on AWS.")
    openstack: OpenStack | None = Field(None, description="Builds the cluster on OpenStack.")
    template: Name | None = Field(
        None, description="Builds the cluster from this entry of `templates`."
    )
    control_plane: ControlPlanePool = Field(
        ControlPlanePool(), description="The machines of the control plane."
    )
    workers: Map[Name, Pool] = Field({}, description="The pools of worker machines, by name.")
    health_check: HealthCheck | None = Field(
        None,
        description=(
            "Replaces machines whose nodes fail, in the control plane and every pool. Default: off."
        ),
    )
    pod_cidr: Cidr = Field("192.168.0.0/16", description="The range of the pods' addresses.")
    labels: Map[kit.OwnKey, LabelValue] = Field(
        {},
        description="Labels for the Cluster object, by which a ClusterResourceSet can select it.",
    )
    remote_copies: bool = Field(
        False,
        description=(
            "Delivers paused copies of the Cluster and its MachineDeployments to the workload "
            "cluster."
        ),
    )
    decommission: kit.Decommission | None = Field(
        None,
        description=(
            "Allows the cluster to be removed from the files, and says whether it is then deleted "
            "or kept. Default: the namespace's."
        ),
    )

    @property
    def cloud(self) -> Cloud | None:
        """The cloud that it is built on, or None if it comes from a template."""
        return "aws" if self.aws else "openstack" if self.openstack else None

    @property
    def has_health_checks(self) -> bool:
        """Whether any of its pools has a health check."""
        own = [self.control_plane.health_check, *(p.health_check for p in self.workers.values())]
        return any(in_force(self.health_check, each) for each in own)

    def idle_health_checks(self) -> Iterator[Problem]:
        """Finds the health checks that would replace no machine while their pool is smallest."""
        check, plane = self.health_check, self.control_plane
        yield from idle_share(check, plane.health_check, ("controlPlane",), plane.replicas)
        for name, pool in self.workers.items():
            fewest = max(pool.fewest, 1) if pool.autoscale else pool.fewest
            yield from idle_share(check, pool.health_check, ("workers", name), fewest)

    @property
    def pools(self) -> dict[tuple[str, ...], Machine]:
        """The control plane and each pool of workers, by the path of its settings."""
        pools: dict[tuple[str, ...], Machine] = {("controlPlane",): self.control_plane}
        return pools | {("workers", name): pool for name, pool in self.workers.items()}

    @model_validator(mode="after")
    def _check_cloud_and_pools(self) -> Self:
        """Requires exactly one cloud, and checks each pool's version, mark and machines."""
        if sum(map(bool, (self.aws, self.openstack, self.template))) != 1:
            raise ValueError(
                "give exactly one of aws: {region: ...}, openstack: {} and template: NAME"
            )
        problems = []
        for name, pool in self.workers.items():
            if pool.version and _major_minor(pool.version) > _major_minor(self.version):
                message = f"must not be newer than the control plane's {self.version}"
                problems.append(Problem(message, ("workers", name, "version")))
            if (self.decommission, pool.decommission) == ("delete", "keep"):
                message = "cannot be kept, as its cluster is marked for deletion; keep both"
                problems.append(Problem(message, ("workers", name, "decommission")))
        for path, own in self.pools.items():
            machine = own.with_defaults(self)
            if self.openstack and not (machine.machine_type and machine.image):
                message = "OpenStack needs machineType and image; set them here or on the cluster"
                problems.append(Problem(message, path))
            if self.aws and machine.image and not machine.image.startswith("ami-"):
                message = 'is not the ID of an AMI; write it as "ami-0123456789abcdef0"'
                problems.append(Problem(message, (*(path if own.image else ()), "image")))
        if problems:
            raise kit.invalid(dict.fromkeys(problems))
        return self


def _major_minor(version: str) -> list[int]:
    return [int(part) for part in version[1:].split(".")[:2]]
