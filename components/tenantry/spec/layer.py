"""The keys of each kind of file in a stacks folder. A cluster's layers merge into a ClusterSpec."""

from typing import Any, Literal

from pydantic import Field

from tenantry.spec.addon import AddonFile
from tenantry.spec.base import Map
from tenantry.spec.ceilings import Ceilings
from tenantry.spec.cluster import SharedSpec
from tenantry.spec.names import Name, TenantName, Text
from tenantry.spec.network import ApiServer
from tenantry.spec.secret import SecretField
from tenantry.spec.tenant import TenantSpec


class TenantFile(TenantSpec):
    """A tenant, as its file or a layer writes it."""

    runs_on: list[str] | None = Field(
        None,
        description="The clusters or profiles that the tenant runs on. Default: every cluster.",
    )
    stack: Name | None = Field(
        None,
        description="The tenant is deployed by the Pulumi stack `<stack>-<cluster>`. Default: the "
        "cluster's own stack.",
    )
    extends: list[str] = Field(
        [], description="The tiers whose values the tenant takes. A later tier wins."
    )
    overrides: Map[str, "TenantFile"] = Field(
        {},
        description="Values that apply only on one profile or cluster, under its name. Only a "
        "tenant's own file or a tier may have this key.",
    )
    each_namespace: Map[Name, list[Any]] = Field(
        {},
        description="Lists of manifests that go to every namespace of the tenant, each under a "
        "name that you choose.",
    )


class Layer(SharedSpec):
    """The keys that every layer may have."""

    vars: dict[str, Any] = Field(
        {}, description="The values of variables, which other values use as `${vars.NAME}`."
    )
    tenant_defaults: TenantFile = Field(
        TenantFile(), description="Settings that every tenant inherits, unless it has its own."
    )
    tenants: Map[TenantName, TenantFile] = Field(
        {},
        description="Settings for single tenants, by name. Each tenant must have a file, and "
        "`null` takes the tenant off the cluster.",
    )
    addons: Map[Name, AddonFile] = Field(
        {},
        description="The platform's own objects, such as an ingress controller, by the name of "
        "each add-on.",
    )
    locked: list[str] = Field(
        [],
        description="The paths of values that no later layer and no tenant may change or remove.",
    )
    required: list[str] = Field([], description="Paths at which every tenant must have a value.")
    ceilings: Ceilings = Field(
        Ceilings(), description="The most that a tenant's own file may ask for."
    )
    api_server: ApiServer = Field(
        ApiServer(),
        description="The API server's addresses, which operators' controllers may reach and which "
        "`internet` leaves out.",
    )


class BaseFile(Layer):
    """`base.yaml`: the first layer of every cluster."""

    format: Literal[1] = Field(
        1, description="In `base.yaml` only: the version of the file format."
    )


class ProfileFile(Layer):
    """A file in `profiles/`: a layer that clusters opt into."""

    extends: list[str] = Field(
        [], description="In a profile only: the profiles that are applied before this one."
    )


class ClusterFile(Layer):
    """A file in `clusters/`: the last layer of one cluster."""

    context: Text | None = Field(
        None, description="For a cluster only: the kubeconfig context that reaches the cluster."
    )
    kubeconfig: SecretField = Field(
        None,
        description="For a cluster only: a whole kubeconfig, which is used in place of the user's.",
    )


class ClusterEntry(ClusterFile):
    """One cluster's entry in `clusters.yaml`, which is also a layer."""

    profiles: list[str] = Field(
        [],
        description="In `clusters.yaml` only: the cluster's profiles, which are applied in this "
        "order.",
    )
