"""An operator definition: a file in `stacks/operators/`, which `tenantry confine` writes."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from tenantry.spec.base import Map, Spec
from tenantry.spec.names import ObjectName, Text, check_label_key, check_label_value
from tenantry.spec.shapes import check_shape
from tenantry.spec.tenant import PodSecurity

NAMESPACE = "${namespace}"
"""In `objects`, stands for the namespace of each copy."""

Object = Annotated[dict[str, Any], PlainValidator(check_shape), WithJsonSchema({"type": "object"})]
Blocker = Literal["watch", "webhooks", "crds", "cluster-kinds", "check"]
"""The reasons for which `confine` may say that an operator will not work."""


def label_selector(text: str) -> dict[str, Any]:
    """Reads `key=value,other-key` as a label selector. Raises ValueError if it is none."""
    requirements = []
    for term in text.split(","):
        key, has_value, value = term.strip().partition("=")
        requirement: dict[str, Any] = {"key": check_label_key(key), "operator": "Exists"}
        if has_value:
            requirement |= {"operator": "In", "values": [check_label_value(value)]}
        requirements.append(requirement)
    return {"matchExpressions": requirements}


def _check_selector(text: str) -> str:
    label_selector(text)
    return text


class ClusterReads(Spec):
    """The one exception by which each copy may read some harmless cluster-scoped kinds."""

    resources: list[Text] = Field(
        description="The resources, as kubectl spells them, such as `nodes`."
    )
    reason: Text = Field(
        description="Why the operator needs these reads. `tenantry check` shows the reason."
    )


class ConfinedWith(Spec):
    """How `confine` tells the controller which namespace is its own."""

    watch_flag: Text | None = Field(
        None, description="The controller's flag for the namespace to watch."
    )
    watch_env: Text | None = Field(
        None, description="The controller's environment variable for the namespace to watch."
    )
    containers: list[Text] = Field(
        [],
        description=(
            "The containers that get the flag or variable. Default: each controller's "
            "main container."
        ),
    )


class Unconfined(Spec):
    """Something of upstream's that a tenant's copy lacks, or that needs a second look."""

    object: Text = Field(description="The object's kind and name in the install manifest.")
    reason: Text = Field(description="What `confine` did with the object, and why.")
    removed: Any = Field(None, description="The part that was taken out.")


class Definition(Spec):
    """An operator's upstream manifests, confined so that each namespace can have a copy."""

    release: str = Field(
        "",
        description=(
            "The operator's version, which its CRDs get as the annotation `tenantry/release`."
        ),
    )
    pod_security: PodSecurity = Field(
        "restricted",
        description=(
            "The Pod Security level that the operator's pods need. `tenantry check` warns "
            "if a namespace is stricter."
        ),
    )
    confined_with: ConfinedWith = Field(
        ConfinedWith(), description="The flags that `confine` uses again for the next release."
    )
    cluster_reads: ClusterReads | None = Field(
        None, description="The cluster-scoped kinds that the operator may read. Default: none."
    )
    api_server_pods: list[Annotated[str, AfterValidator(_check_selector)]] = Field(
        [],
        description=(
            "Selects other pods that may reach the API server. Each entry lists labels, "
            "as in `key=value,other-key`."
        ),
    )
    waivers: Map[Blocker, Text] = Field(
        {},
        description=(
            "The blockers in `confine`'s verdict that you have dealt with, each with a note of how."
        ),
    )
    unconfined: list[Unconfined] = Field(
        [], description="A record of what `confine` changed or left out. It is never applied."
    )
    secrets: Map[ObjectName, list[Text]] = Field(
        {}, description="The keys that each tenant must fill, by the Secret's name."
    )
    editable: list[Text] = Field(
        [],
        description=(
            "Objects that the operator, and so the tenant, may change in the cluster, "
            "each as `KIND/NAME`. `confine` lists the ConfigMaps, Secrets and custom "
            "resources that the operator's rules let it update."
        ),
    )
    objects: list[Object] = Field(
        [],
        description=(
            "The objects to create in each namespace. They have no `metadata.namespace`, "
            "and Secrets have no values."
        ),
    )
    cluster_roles: list[Object] = Field(
        [],
        description=(
            "The ClusterRoles that `objects` bind. A cluster has one set for all tenants."
        ),
    )
    crds: list[Object] = Field(
        [], description="The operator's CRDs. A cluster has one set for all tenants."
    )
