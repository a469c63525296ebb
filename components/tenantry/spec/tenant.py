"""A tenant and its namespaces."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from tenantry.errors import Problem
from tenantry.lookups import built_once
from tenantry.spec.access import Members
from tenantry.spec.base import REMOVED, Map, Spec, invalid
from tenantry.spec.limits import Limits
from tenantry.spec.manifest import Manifest
from tenantry.spec.merge import Merger
from tenantry.spec.names import LabelValue, Name, NamespaceName, OwnKey, Text
from tenantry.spec.network import Network, Peer
from tenantry.spec.operator import Operators
from tenantry.spec.quantity import Quantity
from tenantry.spec.quota import COMPUTE as COMPUTE
from tenantry.spec.quota import QuotaKey, check_quota_amount
from tenantry.spec.sharing import Sharing
from tenantry.text import did_you_mean

ONLY_NAMESPACES = "only a tenant or one of its namespaces can be released"


def _check_not_release(mark: object) -> object:
    if mark == "release":
        raise ValueError(f"{ONLY_NAMESPACES}; use 'delete' or 'keep' here")
    return mark


Decommission = Annotated[Literal["delete", "keep"], BeforeValidator(_check_not_release)]
NamespaceDecommission = Literal["delete", "keep", "release"]
Enforcement = Literal["enforce", "audit"]
PodSecurity = Literal["restricted", "baseline", "privileged"]
S = TypeVar("S", bound=Spec)

POD_SECURITY_LEVELS: tuple[PodSecurity, ...] = get_args(PodSecurity)
"""The Pod Security levels, strictest first."""

NOT_MERGED = ("operators", "manifests")
"""The keys of a namespace that do not merge with its tenant's."""


def _check_container_resource(key: str) -> str:
    """Accepts a compute resource, huge pages and any name with a slash."""
    if key not in COMPUTE and "/" not in key and "hugepages-" not in key:
        raise ValueError(f"unknown resource; {did_you_mean(key, COMPUTE)}")
    return key


def _check_break_name(name: str) -> str:
    """Accepts what may be the name of a break, or a pattern for some."""
    namespace, _, rest = name.partition("/")
    if not (namespace and rest):
        raise ValueError(
            "is not the name of a break; copy one from `tenantry impact`, such as "
            "shop/Deployment/web/podSecurity"
        )
    return name


ComputeAmounts = dict[Annotated[str, AfterValidator(_check_container_resource)], Quantity | None]


class LimitRange(Spec):
    """The defaults and bounds of each container's resources, in Kubernetes' own words."""

    default_request: ComputeAmounts = Field(
        {},
        description="The requests of a container that sets none. Default: `100m` CPU, `128Mi` of "
        "memory and `64Mi` of ephemeral storage.",
    )
    default: ComputeAmounts = Field(
        {},
        description="The limits of a container that sets none. Default: `500m` CPU, `512Mi` of "
        "memory and `1Gi` of ephemeral storage where the quota caps that limit, and otherwise "
        "`max`.",
    )
    min: ComputeAmounts = Field({}, description="The least that a container may request.")
    max: ComputeAmounts = Field({}, description="The highest limits that a container may have.")


class NamespaceSpec(Spec):
    """The settings of one namespace. What it leaves out comes from its tenant."""

    owners: Members = Field(
        Members(), description="Who administers the namespace. Default: nobody."
    )
    editors: Members = Field(
        Members(), description="Who may change the namespace's workloads. Default: nobody."
    )
    viewers: Members = Field(
        Members(),
        description="Who may read the namespace's objects, except Secrets. Default: nobody.",
    )
    labels: Map[OwnKey, LabelValue] = Field(
        {},
        description="Labels of the Namespace. Keys that tenantry, Pod Security or Pulumi set are "
        "refused.",
    )
    annotations: Map[OwnKey, str] = Field(
        {}, description="Annotations of the Namespace. The same keys are refused as for labels."
    )
    pod_security: PodSecurity = Field(
        "restricted", description="The Pod Security level, for the modes enforce, warn and audit."
    )
    quota: dict[QuotaKey, Quantity | None] = Field(
        {},
        description="ResourceQuota entries for each namespace. They merge over the built-in "
        "entries, and `null` removes an entry.",
    )
    limit_range: LimitRange = Field(
        LimitRange(), description="The default requests and limits of containers, and their bounds."
    )
    network: Network = Field(
        Network(),
        description="The traffic that pods may send and receive. Default: the tenant's own "
        "namespaces and DNS.",
    )
    limits: Limits = Field(
        Limits(),
        description="What the tenant's objects may use, such as registries, storage classes and "
        "hostnames.",
    )
    sharing: Map[Name, Sharing] = Field(
        {}, description="Access that others get on purpose, each under a name that you choose."
    )
    operators: Operators = Field(
        {}, description="The operators to run for the tenant, by name, each with its settings."
    )
    manifests: list[Manifest] = Field(
        [],
        description="Objects to deploy. In a file, an entry may also be the path of a file or "
        "folder, relative to `stacks/`.",
    )
    adopt: bool = Field(
        False, description="Lets tenantry take over a namespace that already exists."
    )
    enforcement: Enforcement = Field(
        "enforce",
        description="With `audit`, members and labels apply, Pod Security and `limits` only warn, "
        "and no quota, LimitRange or network policy is deployed.",
    )
    accepted_breaks: Map[Annotated[str, AfterValidator(_check_break_name)], Text] = Field(
        {},
        description="What you accept will break when enforcement starts. Each key is a name that "
        "`tenantry impact` prints, and its value is your reason.",
    )
    decommission: NamespaceDecommission | None = Field(
        None,
        description="What becomes of the namespace when it leaves the files. `delete` deletes it, "
        "`keep` leaves it as it is, and `release` leaves its workloads but removes tenantry's "
        "policies, quota, bindings and labels. Default: removal is refused.",
    )

    @field_validator("quota")
    @classmethod
    def _check_amounts(cls, quota: dict[str, str | None]) -> dict[str, str | None]:
        """Refuses a fraction of something that is counted."""
        problems = []
        for key, quantity in quota.items():
            try:
                check_quota_amount(key, quantity or "0")
            except ValueError as error:
                problems.append(Problem(str(error), (key,)))
        if problems:
            raise invalid(problems)
        return quota

    def turns_off(self, operator: str) -> bool:
        """Whether it sets that operator, or all of `operators`, to null."""
        return not self._nulls.isdisjoint({("operators",), ("operators", operator)})


class TenantSpec(NamespaceSpec):
    """A team. Its settings hold for each of its namespaces."""

    namespaces: Map[NamespaceName, NamespaceSpec] = Field(
        {},
        description="The tenant's namespaces, by their full names, each with its own settings. "
        "Default: one, named as the tenant.",
    )
    home: NamespaceName | None = Field(
        None,
        description="The namespace for manifests that name none, for an operator with `watch: "
        "own`, and for Flux's sync under `watch: '*'`. Default: the only namespace, or the first "
        "if it is named as the tenant.",
    )

    @field_validator("network")
    @classmethod
    def _check_peers(cls, network: Network) -> Network:
        """Refuses the tenant's `network` entries that are incomplete or contradict themselves."""
        if faults := network.faults():
            raise invalid(Problem(message, path) for path, message in faults.items())
        return network

    @field_validator("namespaces")
    @classmethod
    def _check_merged_peers(
        cls, namespaces: dict[str, NamespaceSpec], info: ValidationInfo
    ) -> dict[str, NamespaceSpec]:
        """Checks each namespace's network entries as they are once merged with the tenant's."""
        inherited, problems = info.data.get("network"), []
        for name, own in namespaces.items() if inherited else ():
            for path, message in _MERGER.merge(inherited, own.network).faults().items():
                if path[1] in getattr(inherited, path[0]):
                    message += "; this merges with the tenant's entry, so write null to drop a key"
                problems.append(Problem(message, (name, "network", *path)))
        if problems:
            raise invalid(problems)
        return namespaces

    def namespace_names(self, tenant: str) -> list[str]:
        """Returns the names of its namespaces, or just its own name `tenant` if it lists none."""
        return list(self.namespaces) or [tenant]

    def home_of(self, tenant: str) -> str | None:
        """Returns the namespace for what names none, if `home` or its default gives one."""
        first = next(iter(self.namespaces), tenant)
        return self.home or (first if first == tenant or len(self.namespaces) < 2 else None)

    def settings_of(self, namespace: str) -> NamespaceSpec:
        """Returns what holds in one namespace: its own settings, merged over the tenant's.

        `manifests` are those that go to this namespace, and each names it. `operators` stay the
        tenant's, since only rendering finds where each one runs.
        """
        own = self.namespaces.get(namespace)
        changes = {}
        for name, value in own._as_written().items() if own else ():
            if name not in NOT_MERGED:
                changes[name] = _MERGER.merge(getattr(self, name), value, name)
        if self.manifests or (own and own.manifests):
            changes["manifests"] = list(self._manifests_in(namespace))
        return _with_fields(self, changes) if changes else self

    def _manifests_in(self, namespace: str) -> Iterator[dict[str, Any]]:
        """Yields the manifests that go to this namespace, each with `metadata.namespace` set.

        A manifest of the tenant's that names no namespace goes to its home. Without `home`,
        that is the first one, or else rendering refuses the manifest.
        """
        own = self.namespaces.get(namespace)
        home = self.home or next(iter(self.namespaces), namespace)
        by_namespace = _by_namespace(self.manifests)
        named = by_namespace.get(namespace, []) + (
            by_namespace.get("", []) if namespace == home else []
        )
        shared = [self.manifests[position] for position in sorted(named)]
        for bodies, default in ((shared, home), (own.manifests if own else [], namespace)):
            for body in bodies:
                if (body["metadata"].get("namespace") or default) == namespace:
                    yield body | {"metadata": body["metadata"] | {"namespace": namespace}}


@built_once
def _by_namespace(manifests: list[dict[str, Any]]) -> dict[str, list[int]]:
    """Returns the positions of manifests by the namespace that each names, or by ""."""
    found: dict[str, list[int]] = {}
    for position, body in enumerate(manifests):
        found.setdefault(body["metadata"].get("namespace") or "", []).append(position)
    return found


class _SpecMerger(Merger[Any]):
    """Merges a namespace's validated settings over its tenant's."""

    def merge(self, base: Any, over: Any, key: str = "", subjects_add: bool = True) -> Any:
        """Merges as `Merger` does, except that a `sharing` entry replaces the inherited one whole.

        A `network` entry that names another peer does not inherit the `reason`.
        """
        # An exception to isolation never stretches to someone for whom it was not written.
        if isinstance(over, Sharing):
            return over
        if isinstance(base, Peer) and isinstance(over, Peer):
            for end in over.model_fields_set & {"tenant", "namespace", "cidrs", "internet"}:
                if getattr(over, end) != getattr(base, end):
                    base = base.model_copy(update={"reason": None})
        return super().merge(base, over, key, subjects_add)

    def content(self, tree: Any) -> Any:
        return tree._as_written() if isinstance(tree, Spec) else tree

    def build(self, base: Any, over: Any, content: Any) -> Any:
        return _with_fields(base, content) if isinstance(base, Spec) else content


_MERGER = _SpecMerger()


def _with_fields(spec: S, fields: dict[str, Any]) -> S:
    """Returns a copy with these fields, where one that is REMOVED gets its default."""
    known = type(spec).model_fields
    update = {
        name: known[name].get_default() if value is REMOVED else _without_removed(value)
        for name, value in fields.items()
    }
    return spec.model_copy(update=update)


def _without_removed(value: Any) -> Any:
    """Drops the REMOVED entries of a map. Anything else stays as it is."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if item is not REMOVED}
    return value
