"""A cluster, with every layer merged, and the arguments of the narrower components."""

from pydantic import Field, InstanceOf

from tenantry.spec.access import Members, Subjects
from tenantry.spec.addon import AddonSpec
from tenantry.spec.base import Map, Spec
from tenantry.spec.names import Name, NamespaceName, TenantName, Text
from tenantry.spec.network import ApiServer
from tenantry.spec.operator import OperatorSpec, SharedOperators
from tenantry.spec.secret import SecretField
from tenantry.spec.tenant import Decommission, TenantSpec


class SharedSpec(Spec):
    """What a cluster has once, for all of its tenants."""

    operators: SharedOperators = Field({}, description="Each operator's cluster-wide half.")
    platform_admins: Subjects = Field(
        Subjects(), description="Whom the admission policies let through."
    )
    decommission: Decommission | None = Field(
        None, description="Allows `pulumi destroy` of the shared half, which it deletes or keeps."
    )


class ClusterSpec(SharedSpec):
    name: str = Field("", description="The cluster's name. Default: the component's.")
    context: Text | None = Field(None, description="The kubeconfig context that reaches it.")
    kubeconfig: SecretField = Field(None, description="A whole kubeconfig, in place of the user's.")
    api_server: ApiServer = Field(ApiServer(), description="For the controllers' egress.")
    tenants: Map[TenantName, TenantSpec] = Field({}, description="The tenants that run here.")
    addons: Map[Name, AddonSpec] = Field({}, description="The platform's own objects.")
    staff: Subjects = Field(
        Subjects(),
        description="Members of every tenant on purpose. In files: those under tenantDefaults.",
    )
    # The secrets that tenantDefaults names, which the platform means every tenant to have.
    _common_secrets: frozenset[str] = frozenset()


class ControllerSpec(Spec):
    """One operator's controller, in a namespace that exists."""

    namespace: NamespaceName
    operator: InstanceOf[OperatorSpec] = Field(description="Such as KanisterSpec().")
    tenant: TenantName | None = Field(None, description="Default: named as the namespace.")
    owners: Members = Field(Members(), description="Get all rights on the operator's resources.")
    editors: Members = Field(Members(), description="Get an editor's rights on them.")
    viewers: Members = Field(Members(), description="May read them.")
