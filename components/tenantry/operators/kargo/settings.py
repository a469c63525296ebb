"""The settings for Kargo's shared half, and for a controller of a remote control plane."""

from pydantic import Field

from tenantry.kit import Name, SecretField, SharedSettings, Spec, Text
from tenantry.operators.kargo.crds import RELEASE


class KargoSettings(SharedSettings):
    """How the shared control plane's OIDC tokens name the people that Kubernetes knows."""

    groups_claim: Text = Field("groups", description="The OIDC claim that lists a user's groups.")
    users_claim: Text = Field("email", description="The OIDC claim that names a user.")
    subject_prefix: str = Field(
        "",
        description=(
            "The prefix that the API server adds to groups and users, such as `oidc:`. Kargo gets "
            "the names without it."
        ),
    )


class KargoController(Spec):
    """A controller here that works for a control plane in another cluster."""

    kubeconfig: SecretField = Field(
        description=(
            "A kubeconfig for the cluster that the control plane runs in. A new value restarts the "
            "controller."
        )
    )
    argocd_namespace: Name | None = Field(
        None,
        description=(
            "The tenant's namespace whose Argo CD the controller drives. Default: the controller's "
            "own."
        ),
    )
    shard: Name | None = Field(
        None, description="The shard whose work the controller takes. Default: work with no shard."
    )
    kargo_namespace: Name = Field("kargo", description="Kargo's namespace in the other cluster.")
    url: str | None = Field(
        None,
        pattern=r"^https?://\S+$",
        description="The address of the control plane's UI, which is used in links.",
    )
    rollouts: bool = Field(
        True, description="Verifies Stages with Argo Rollouts in the other cluster."
    )
    git_name: Text = Field("Kargo", description="The author's name in the controller's commits.")
    git_email: Text = Field(
        "no-reply@kargo.io", description="The author's email address in the controller's commits."
    )
    version: str = Field(
        RELEASE,
        pattern=r"^v\d+\.\d+\.\d+(-[\w.]+)?$",
        description="The controller's release, which should match the control plane's.",
    )
    image: Text | None = Field(None, description="An image to use in place of the stock one.")
