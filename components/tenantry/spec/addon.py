"""The platform's own objects, such as monitoring or an ingress controller."""

from pydantic import Field

from tenantry.spec.base import Map, Spec
from tenantry.spec.manifest import Manifest
from tenantry.spec.names import Name, Text


class AddonSpec(Spec):
    manifests: list[Manifest] = Field([], description="Files or folders, relative to stacks/.")
    namespace: Name | None = Field(None, description="For the objects that name none.")
    adopt: bool = Field(False, description="Take over objects that someone else created.")
    waivers: Map[str, Text] = Field({}, description="CRD findings to accept, each with a reason.")
