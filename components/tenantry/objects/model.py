"""A rendered Kubernetes object, and the labels by which tenantry knows its own."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.spec.secret import Secret

Body = dict[str, Any]

MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "tenantry"
WRITTEN_MANAGER = "tenantry/written-manager"
TENANT = "tenantry/tenant"
OPERATOR = "tenantry/operator"
ADDON = "tenantry/addon"
EDITABLE = "tenantry/editable"
CONTROLLER = "tenantry/controller"
CLOSED = "tenantry/closed"
"""The label of an operator's pods that only its other pods may connect to."""
APP = "tenantry/app"
"""The label of what an app team deploys itself, with `Manifests`."""
STACK = "tenantry/stack"
APPLIED_AS = "tenantry/applied-as"
DIGEST = "tenantry/digest"
REAPPLIED = "tenantry/reapplied"
DECOMMISSION = "tenantry/decommission"
BEFORE_ADOPTION = "tenantry/before-adoption"
HOME = "tenantry/home"
"""Around a release, names the namespace that an object belongs to and is not in."""
RELEASE = "tenantry/release"
ENFORCE = "pod-security.kubernetes.io/enforce"
WARN = "pod-security.kubernetes.io/warn"
ENFORCEMENT = "tenantry/enforcement"
AUDIT = "audit"
"""The value of the label `tenantry/enforcement`, which only a Namespace under audit has."""
SANDBOX = "tenantry/sandbox"
SANDBOX_COMMENT = f"# {SANDBOX}\n"
"""Precedes a sandbox's CA certificate, of which Kubernetes puts a copy in every namespace."""

DEPLOY_NOTES = (APPLIED_AS, DIGEST, REAPPLIED, BEFORE_ADOPTION, "pulumi.com/")
"""How the annotations start that a deploy adds beside the stamp, for itself and for Pulumi."""
MISSING = "missing"
"""In the annotation `tenantry/reapplied`, says that the object was gone and was created again."""
HELM_POLICY = "helm.sh/resource-policy"

UNKNOWN_VALUE = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""What Pulumi's engine writes for a text that a preview does not know yet."""
PULUMI_NOTES = {
    # One fixed manager, so that a run that lost its state leaves no co-owner behind.
    "pulumi.com/patchFieldManager": MANAGER,
    # Preflight has settled whose object it is, so a hand edit must not block a deploy.
    "pulumi.com/patchForce": "true",
}


class Key(NamedTuple):
    """An object's identity, whichever API version shows it. The core group is ""."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def qualified_name(self) -> str:
        """NAMESPACE/NAME, or the name alone for a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def path(self) -> str:
        """All four parts as one text, as in `apps/Deployment/shop/web`."""
        return "/".join(self)

    def __str__(self) -> str:
        return f"{self.kind} {self.qualified_name}"


def key_of(body: Body) -> Key:
    """Returns the identity of a manifest."""
    metadata = body["metadata"]
    group = body["apiVersion"].rpartition("/")[0]
    return Key(group, body["kind"], metadata.get("namespace") or "", metadata["name"])


def namespace_key(name: str) -> Key:
    """Returns the identity of the Namespace with this name."""
    return Key("", "Namespace", "", name)


@dataclass(frozen=True, slots=True)
class KubeObject:
    """A Kubernetes manifest, with what tenantry needs to know to deploy and judge it.

    The body is plain data, except that a `Secret` may stand for a value in a Secret's `stringData`.
    """

    body: Body
    """The manifest, with `apiVersion`, `kind` and `metadata.name`."""
    origin: SpecPath = ()
    """The value in the ClusterSpec that made it. An operator gives a path below its own spec."""
    needs: tuple[Key, ...] = ()
    """The objects that are created before it and deleted after it, beyond the usual order."""
    restarts_on: tuple[Key, ...] = ()
    """For a workload: ConfigMaps and Secrets that it reads but its pods do not mount."""
    editable: bool = False
    """Whether its tenant, or a controller, may change it in the cluster."""
    exception: str | None = None
    """For a binding that must reach beyond its tenant: why. `check` shows it."""
    home: str = ""
    """The tenant's namespace that it belongs to, even if it lives elsewhere. Set when rendered."""
    is_tuned: bool = False
    """Whether an operator's `patches` or `serviceAccountAnnotations` changed it."""
    read_by_key: bool = False
    """For a ConfigMap: a change restarts only the workloads whose pods take the changed key."""
    within_owners: bool = False
    """For a binding to a role that the tenant chose: it may give only `edit` and owners' rights."""
    key: Key = field(init=False)
    """Its group, kind, namespace and name, taken from the body."""
    written_manager: str | None = field(default=None, init=False, compare=False)
    """What its label `managed-by` said before tenantry set it, as `but` notes."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", key_of(self.body))

    @property
    def labels(self) -> dict[str, str]:
        """Its `metadata.labels`, which may be empty."""
        return self.body["metadata"].get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        """Its `metadata.annotations`, which may be empty."""
        return self.body["metadata"].get("annotations") or {}

    @property
    def tenant(self) -> str | None:
        """The tenant that it belongs to. None for the shared half and for add-ons."""
        return self.labels.get(TENANT)

    @property
    def operator(self) -> str | None:
        """The key of the operator that made it, if one did."""
        return self.labels.get(OPERATOR)

    @property
    def addon(self) -> str | None:
        """The add-on that it belongs to, if any."""
        return self.labels.get(ADDON)

    @property
    def stack(self) -> str | None:
        """The `project/stack` that applied it. Only an object that was deployed has one."""
        return self.annotations.get(STACK)

    @property
    def mark(self) -> str | None:
        """Its decommission mark: `delete`, `keep`, for a Namespace `release`, or none."""
        return self.annotations.get(DECOMMISSION) or None

    @property
    def finalizers(self) -> list[str]:
        """What its deletion waits for, apart from the garbage collector."""
        names = self.body["metadata"].get("finalizers") or ()
        return [name for name in names if name not in ("foregroundDeletion", "orphan")]

    @property
    def has_helms_keep(self) -> bool:
        """Whether it has the annotation `helm.sh/resource-policy: keep`."""
        return str(self.annotations.get(HELM_POLICY)).strip().lower() == "keep"

    def but(self, **changes: Any) -> "KubeObject":
        """Returns a copy with these fields changed, as in `obj.but(editable=True)`."""
        changed = replace(self, **changes)
        if changed._manager == MANAGER:
            written = self.written_manager if self._manager == MANAGER else self._manager
            object.__setattr__(changed, "written_manager", written)
        return changed

    @property
    def _manager(self) -> str | None:
        """Its label `managed-by`. Labels that a patch has just changed may be of any type."""
        return self.labels.get(MANAGED_BY) if isinstance(self.labels, dict) else None


def kube_object(
    api_version: str,
    kind: str,
    name: str,
    namespace: str = "",
    *,
    labels: dict[str, str] | None = None,
    annotations: dict[str, str] | None = None,
    **fields: Any,
) -> KubeObject:
    """Builds an object with these top-level fields, less those that are None."""
    metadata = compact(name=name, namespace=namespace, labels=labels, annotations=annotations)
    content = {name: value for name, value in fields.items() if value is not None}
    return KubeObject({"apiVersion": api_version, "kind": kind, "metadata": metadata, **content})


def compact(**fields: Any) -> Body:
    """Returns the fields that are not empty, since the API server would drop the others."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {}, ())}


def with_metadata(
    body: Body, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
) -> Body:
    """Returns a copy of a manifest with these labels and annotations added."""
    metadata = dict(body["metadata"])
    for name, added in (("labels", labels), ("annotations", annotations)):
        if added:
            metadata[name] = {**(metadata.get(name) or {}), **added}
    return {**body, "metadata": metadata}


def masked(data: Any) -> Any:
    """Returns a copy that is safe to show, with a mask in place of each `Secret`."""
    if isinstance(data, dict):
        return {key: masked(value) for key, value in data.items()}
    if isinstance(data, list):
        return [masked(item) for item in data]
    return str(data) if isinstance(data, Secret) else data
