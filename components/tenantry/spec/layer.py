"""The keys of each kind of file in a stacks folder. A cluster's layers merge into a ClusterSpec."""

from typing import Any, Literal

from pydantic import Field

from tenantry.spec.addon import AddonFile
from tenantry.spec.base import Map
from tenantry.spec.cluster import SharedSpec
from tenantry.spec.names import Name, TenantName, Text
from tenantry.spec.network import ApiServer
from tenantry.spec.secret import SecretField
from tenantry.spec.tenant import TenantSpec


class TenantFile(TenantSpec):
    runs_on: list[str] | None = Field(None, description="Profiles or clusters. Default: all.")


class Layer(SharedSpec):
    vars: dict[str, Any] = Field({}, description="Values for ${vars.NAME}.")
    tenant_defaults: TenantFile = Field(TenantFile(), description="Below every tenant's own.")
    tenants: Map[TenantName, TenantFile] = Field({}, description="Over the tenants' files.")
    addons: Map[Name, AddonFile] = Field({}, description="The platform's own objects.")
    locked: list[str] = Field([], description="Paths that nothing later may change or remove.")
    api_server: ApiServer = Field(ApiServer(), description="For the controllers' egress.")


class BaseFile(Layer):
    format: Literal[1] = Field(1, description="The version of the file format.")


class ProfileFile(Layer):
    extends: list[str] = Field([], description="Profiles that are applied before this one.")


class ClusterFile(Layer):
    context: Text | None = Field(None, description="The kubeconfig context that reaches it.")
    kubeconfig: SecretField = Field(None, description="A whole kubeconfig, in place of the user's.")


class ClusterEntry(ClusterFile):
    profiles: list[str] = Field([], description="Applied in this order.")
