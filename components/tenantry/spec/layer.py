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
        None, description="The profiles or clusters that it runs on. Default: all."
    )
    stack: Name | None = Field(
        None,
        description="The Pulumi stack `<stack>-<cluster>` deploys it. Default: the cluster's own.",
    )
    extends: list[str] = Field([], description="The tiers whose values it takes, in this order.")
    overrides: Map[str, "TenantFile"] = Field(
        {}, description="In its own file or a tier: its values for a profile or a cluster."
    )
    each_namespace: Map[Name, list[Any]] = Field(
        {}, description="Manifests for every one of its namespaces, by a name of yours."
    )


class Layer(SharedSpec):
    """The keys that every layer may have."""

    vars: dict[str, Any] = Field({}, description="Values for ${vars.NAME}.")
    tenant_defaults: TenantFile = Field(
        TenantFile(), description="Settings that every tenant inherits."
    )
    tenants: Map[TenantName, TenantFile] = Field(
        {}, description="Settings that override the tenants' files."
    )
    addons: Map[Name, AddonFile] = Field({}, description="The platform's own objects.")
    locked: list[str] = Field([], description="Paths that nothing later may change or remove.")
    required: list[str] = Field([], description="Paths at which every tenant must have a value.")
    ceilings: Ceilings = Field(
        Ceilings(), description="The most that a tenant's own file may ask for."
    )
    api_server: ApiServer = Field(
        ApiServer(), description="Where controllers reach the API server."
    )


class BaseFile(Layer):
    """`base.yaml`: the first layer of every cluster."""

    format: Literal[1] = Field(1, description="The version of the file format.")


class ProfileFile(Layer):
    """A file in `profiles/`: a layer that clusters opt into."""

    extends: list[str] = Field([], description="Profiles that are applied before this one.")


class ClusterFile(Layer):
    """A file in `clusters/`: the last layer of one cluster."""

    context: Text | None = Field(None, description="The kubeconfig context that reaches it.")
    kubeconfig: SecretField = Field(None, description="A whole kubeconfig, in place of the user's.")


class ClusterEntry(ClusterFile):
    """One cluster's entry in `clusters.yaml`, which is also a layer."""

    profiles: list[str] = Field([], description="Its profiles, which are applied in this order.")
