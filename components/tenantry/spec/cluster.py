"""The specs of a whole cluster, of its shared half and of a lone controller."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from pydantic import Field, InstanceOf

from tenantry.errors import Problem, SpecPath
from tenantry.spec.access import Members, Subjects
from tenantry.spec.addon import AddonSpec
from tenantry.spec.base import Map, Spec
from tenantry.spec.hosting import HostingSpec
from tenantry.spec.names import Name, NamespaceName, TenantName, Text, is_reserved
from tenantry.spec.network import ApiServer
from tenantry.spec.operator import OperatorSpec, SharedOperators
from tenantry.spec.published import PlatformRules
from tenantry.spec.secret import SecretField
from tenantry.spec.sharing import Sharing
from tenantry.spec.tenant import Decommission, NamespaceSpec, TenantSpec


class SharedSpec(HostingSpec):
    """The shared half: what a cluster has once, for all of its tenants."""

    operators: SharedOperators = Field(
        {},
        description="Each operator's cluster-wide settings, such as its CRDs, by the operator's "
        "name. In a layer, an entry may also have `defaults` for the tenants that turn it on.",
    )
    platform_admins: Subjects = Field(
        Subjects(),
        description="The identities that tenantry's admission policies do not restrict, such as "
        "the account that deploys.",
    )
    decommission: Decommission | None = Field(
        None,
        description="Allows `pulumi destroy` of the cluster's CRDs, ClusterRoles and admission "
        "policies, and says whether to delete or keep them. Default: it is refused.",
    )


class ClusterSpec(SharedSpec):
    """One cluster with its shared half, tenants and add-ons. Its layers merge into this."""

    name: str = Field("", description="The cluster's name. Default: the component's.")
    context: Text | None = Field(None, description="The kubeconfig context that reaches it.")
    kubeconfig: SecretField = Field(None, description="A whole kubeconfig, in place of the user's.")
    api_server: ApiServer = Field(
        ApiServer(), description="Where controllers reach the API server."
    )
    tenants: Map[TenantName, TenantSpec] = Field({}, description="The tenants that run here.")
    addons: Map[Name, AddonSpec] = Field({}, description="The platform's own objects.")
    staff: Subjects = Field(
        Subjects(),
        description="Members of many tenants on purpose. In files: those of defaults and tiers.",
    )
    # The secrets that the platform means several tenants to have.
    _common_secrets: frozenset[str] = frozenset()
    # Its `sharing` entries for add-ons and stores, which hold for the tenants of programs too.
    _common_sharing: Mapping[str, Sharing] = {}
    # What the files demand of those tenants. None for a spec that was written in Python.
    _rules: PlatformRules | None = None

    def with_namespaces(self, added: Mapping[str, Mapping[str, NamespaceSpec]]) -> Self:
        """Returns a copy with more namespaces, given by tenant with all that holds in each."""
        tenants = dict(self.tenants)
        for name, namespaces in added.items():
            own = tenants.get(name)
            joined = {ns: own.settings_of(ns) for ns in own.namespace_names(name)} if own else {}
            for namespace, settings in namespaces.items():
                sharing = {**self._common_sharing, **settings.sharing}
                joined[namespace] = settings.model_copy(update={"sharing": sharing})
            tenants[name] = _tenant_of(joined)
        return self.model_copy(update={"tenants": tenants})

    def operators_in_use(self) -> dict[str, type[OperatorSpec]]:
        """Returns the class of each operator that a tenant or a namespace names, by its key."""
        return {
            name: type(operator)
            for tenant in self.tenants.values()
            for holder in (tenant, *tenant.namespaces.values())
            for name, operator in holder.operators.items()
        }


class ControllerSpec(Spec):
    """One operator's controller, in a namespace that exists."""

    namespace: NamespaceName = Field(description="The namespace that the controller runs in.")
    operator: InstanceOf[OperatorSpec] = Field(
        description="The operator to run, with its settings, such as `KanisterSpec()`."
    )
    tenant: TenantName | None = Field(
        None,
        description="The tenant that the controller belongs to. Default: named as the namespace.",
    )
    owners: Members = Field(
        Members(), description="Who gets all rights on the operator's resources."
    )
    editors: Members = Field(
        Members(), description="Who gets an editor's rights on the operator's resources."
    )
    viewers: Members = Field(Members(), description="Who may read the operator's resources.")


def _tenant_of(namespaces: Mapping[str, NamespaceSpec]) -> TenantSpec:
    """Returns a tenant in whose namespaces exactly these settings hold.

    A `sharing` entry that several have stands once, on the tenant: the proof asks how far it holds.
    """
    common = {key: entry for own in namespaces.values() for key, entry in own.sharing.items()}
    entries = {}
    for name, own in namespaces.items():
        differing = {key: entry for key, entry in own.sharing.items() if entry != common[key]}
        entries[name] = own.model_copy(update={"sharing": differing})
        entries[name]._nulls = frozenset(("sharing", k) for k in common if k not in own.sharing)
    return TenantSpec.model_construct(namespaces=entries, sharing=common)


def bad_claims(listed: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    """Finds namespaces that two tenants claim, and tenants whose default namespace is reserved.

    `listed` has each tenant's `namespaces`. A tenant that lists none claims its own name.
    """
    claims: dict[str, list[tuple[str, SpecPath]]] = {}
    for tenant, namespaces in listed.items():
        for namespace in namespaces:
            path = ("tenants", tenant, "namespaces", namespace)
            claims.setdefault(namespace, []).append((tenant, path))
        if not namespaces:
            claims.setdefault(tenant, []).append((tenant, ("tenants", tenant)))
            if is_reserved(tenant):
                message = f'the namespace "{tenant}" is reserved for Kubernetes; list namespaces'
                yield Problem(message, ("tenants", tenant))
    for namespace, claimants in claims.items():
        for index, (_, where) in enumerate(claimants if len(claimants) > 1 else ()):
            other = claimants[0 if index else 1][0]
            message = f'the tenant {other} also claims the namespace "{namespace}"; rename one'
            yield Problem(message, where)
