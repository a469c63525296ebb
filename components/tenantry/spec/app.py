"""What an app team deploys with an owner's rights."""

from pydantic import Field

from tenantry.spec.base import Spec
from tenantry.spec.manifest import Manifest
from tenantry.spec.names import NamespaceName


class ManifestsSpec(Spec):
    """An app's objects, in a namespace that the platform made."""

    namespace: NamespaceName = Field(
        description="The namespace that the objects go to. It must exist."
    )
    objects: list[Manifest] = Field(
        [],
        description="Objects of any namespaced kind, as dicts. Any value may be a Pulumi Input, "
        "but a preview must know each kind and name.",
    )
    adopt: bool = Field(
        False,
        description="Takes over objects that already exist, if they belong to no stack or their "
        "stack has marked them `keep`. Otherwise such objects are refused.",
    )
