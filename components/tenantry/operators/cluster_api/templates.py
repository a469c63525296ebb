"""The user's own templates, from which clusters are built with any other provider."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from tenantry import kit
from tenantry.kit import Body, Key, Map, Name, Problem, Spec, SpecPath, dig, leaves
from tenantry.operators.cluster_api.crds import API_VERSIONS, INFRASTRUCTURE
from tenantry.operators.cluster_api.provider import ProviderParts, UnnamedObject, kubeadm_specs
from tenantry.operators.cluster_api.settings import Machine, WorkloadCluster, matching

_NO_SECRET = "cannot be a secret; put that in a Secret under `manifests`, and give its name here"


def _cleaned(data: Any, path: SpecPath = ()) -> Any:
    """Returns a provider's settings without the keys that a later layer has set to null."""
    if isinstance(data, list | tuple):
        return [_cleaned(item, (*path, index)) for index, item in enumerate(data)]
    if isinstance(data, dict):
        if data.keys() == {"secret"} and isinstance(data["secret"], str):
            raise kit.invalid([Problem(_NO_SECRET, path)])
        return {str(k): _cleaned(v, (*path, k)) for k, v in data.items() if v is not None}
    if not isinstance(data, str | int | float):
        raise kit.invalid([Problem("expected text, a number, a list or a map", path)])
    return data


def _check_kubeadm(spec: Body) -> Body:
    """Refuses an empty spec, and the wrong shape where a pool's node labels are to go."""
    if not spec:
        raise ValueError("is empty, which Cluster API refuses; remove it, or give a setting")
    path = ("joinConfiguration", "nodeRegistration", "kubeletExtraArgs")
    shapes = {dict: "a map, written as key: value", list: "a list of {name: ..., value: ...}"}
    for end, shape in enumerate((dict, dict, list), 1):
        if not isinstance(dig(spec, *path[:end]), (shape, type(None))):
            raise kit.invalid([Problem(f"expected {shapes[shape]}", path[:end])])
    return spec


Content = Annotated[dict[str, Any], AfterValidator(lambda data: _cleaned(data))]
KubeadmSpec = Annotated[Content, AfterValidator(_check_kubeadm)]
ApiVersion = Annotated[
    str,
    matching(
        rf"{re.escape(INFRASTRUCTURE)}/v\d+((alpha|beta)\d+)?",
        "the apiVersion of an infrastructure provider",
        f"{INFRASTRUCTURE}/v1beta1",
    ),
]


class ProviderObject(Spec):
    """One of an infrastructure provider's objects, without its metadata."""

    kind: Annotated[str, matching(r"[A-Z][A-Za-z0-9]*", "a kind", "VSphereCluster")] = Field(
        description="The kind of the provider's object."
    )
    spec: Content = Field(
        {},
        description=(
            "The object's `spec`. For a machine template, give only what is below "
            "`spec.template.spec`."
        ),
    )


class Kubeadm(Spec):
    """How machines become nodes. By default they expect an external cloud controller manager."""

    control_plane: KubeadmSpec | None = Field(
        None,
        description=(
            "A whole KubeadmConfig `spec` for the control plane. Default: one that sets "
            "`cloud-provider: external`."
        ),
    )
    workers: KubeadmSpec | None = Field(
        None,
        description=(
            "A whole KubeadmConfig `spec` for workers, to which a pool's `nodeLabels` are added. "
            "Default: one that sets `cloud-provider: external`."
        ),
    )


class ClusterTemplate(Spec):
    """What an infrastructure provider needs for a cluster, and for each type of machine."""

    provider: Name | None = Field(
        None,
        description=(
            "The provider's name in `clusterctl`. A deploy checks that its manager is installed. "
            "Default: the template's name."
        ),
    )
    api_version: ApiVersion = Field(
        description="The API group and version of the provider's kinds."
    )
    cluster: ProviderObject = Field(
        description=(
            "The provider's cluster object. Clusters that differ in it, as in their address, each "
            "need a template."
        )
    )
    machines: Map[Name, ProviderObject] = Field(
        description=(
            "The machine templates, by name. `machineType` picks one, and may be left out if there "
            "is only one."
        )
    )
    kubeadm: Kubeadm = Field(
        Kubeadm(), description="The kubeadm settings with which machines become nodes."
    )

    @model_validator(mode="after")
    def _check_kinds(self) -> Self:
        """Refuses a kind in the wrong place, and the providers that have keys of their own."""
        problems = [] if self.machines else [Problem("is empty; add a machine", ("machines",))]
        parts: dict[SpecPath, ProviderObject] = {("cluster",): self.cluster}
        parts |= {("machines", name): each for name, each in self.machines.items()}
        for path, part in parts.items():
            suffix = "Cluster" if path == ("cluster",) else "MachineTemplate"
            if not part.kind.endswith(suffix):
                message = f'"{part.kind}" does not belong here; use the kind that ends in {suffix}'
                problems.append(Problem(message, (*path, "kind")))
            elif part.kind in API_VERSIONS:
                message = "needs no template; give the cluster `aws` or `openstack`"
                problems.append(Problem(message, (*path, "kind")))
            elif suffix != "Cluster" and dig(part.spec, "template", "spec") is not None:
                message = "is too deep; give only what is below template.spec"
                problems.append(Problem(message, (*path, "spec", "template")))
        if problems:
            raise kit.invalid(problems)
        return self

    def for_cluster(self, cluster: WorkloadCluster) -> ProviderParts:
        """Returns the parts of a cluster that is built from this template."""

        def machines(pool: Machine, _is_control_plane: bool) -> UnnamedObject:
            chosen = pool.with_defaults(cluster).machine_type or next(iter(self.machines))
            return UnnamedObject(
                self.api_version, self.machines[chosen].kind, self.machines[chosen].spec
            )

        control_plane, worker = kubeadm_specs("", {})
        return ProviderParts(
            UnnamedObject(self.api_version, self.cluster.kind, self.cluster.spec),
            machines,
            self.kubeadm.control_plane or control_plane,
            self.kubeadm.workers or worker,
        )

    def secrets_in(self, namespace: str) -> list[Key]:
        """Returns each Secret that it may name. Those among the manifests outlast its clusters."""
        specs = [part.spec for part in (self.cluster, *self.machines.values())]
        texts = {str(value) for _, value in leaves(specs) if isinstance(value, str)}
        return [Key("", "Secret", namespace, text) for text in sorted(texts)]


def template_problems(
    at: SpecPath, cluster: WorkloadCluster, templates: Mapping[str, ClusterTemplate]
) -> Iterator[Problem]:
    """Finds what a cluster asks of its template, and the template does not have."""
    if cluster.template is None:
        return
    if cluster.template not in templates:
        remedy = kit.choices_in(templates).remedy(cluster.template) if templates else "add it there"
        yield Problem(f"is not among `templates`; {remedy}", (*at, "template"))
        return
    types = templates[cluster.template].machines
    for path, own in {(): cluster, **cluster.pools}.items():
        for field in ("image", "disk_size", "ssh_key"):
            if getattr(own, field):
                message = "has no effect with a template; set it in one of the template's machines"
                yield Problem(message, (*at, *path, to_camel(field)))
        if own.machine_type and own.machine_type not in types:
            remedy = kit.choices_in(types).remedy(own.machine_type)
            yield Problem(
                f"is not among the template's machines; {remedy}", (*at, *path, "machineType")
            )
        elif path and len(types) > 1 and not (own.machine_type or cluster.machine_type):
            message = f"needs a machineType, here or on the cluster; choose from {', '.join(types)}"
            yield Problem(message, (*at, *path))
