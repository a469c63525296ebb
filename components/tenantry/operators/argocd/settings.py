"""What a tenant may say about its Argo CD, and the values that follow from that."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tenantry import kit
from tenantry.kit import Map, Name, Problem, SecretField, Site, Text, WatchScope
from tenantry.operators.argocd import connections
from tenantry.operators.argocd.accounts import AccountName, ArgoCdAccount
from tenantry.operators.argocd.config_secrets import USE_A_REFERENCE, literal_secrets
from tenantry.operators.argocd.connections import ArgoCdRepository, HttpsUrl, Oidc, RemoteCluster
from tenantry.operators.argocd.ingress import ArgoCdIngress
from tenantry.operators.argocd.params import check_param
from tenantry.operators.argocd.parts import PARTS, ArgoCdImage, PartName

RELEASE = "v3.5.1"
# The keys of argocd-cm that we write, and what to use in their place.
_OUR_CONFIG = {
    "installationID": "use installationId",
    "application.resourceTrackingMethod": "tracking by label would ignore the installation id",
    "cluster.inClusterEnabled": "use inCluster",
    "admin.enabled": "use admin",
    "url": "use url",
    "oidc.config": "use oidc",
}


def _check_version(text: str) -> str:
    """Accepts a release of Argo CD 3, and spells it with a leading `v`."""
    if not re.fullmatch(r"v?3\.\d{1,4}\.\d{1,4}(-[\w.]+)?", text, re.ASCII):
        raise ValueError(f'"{text}" is not a release of Argo CD 3; write it as {RELEASE}')
    return f"v{text.removeprefix('v')}"


def _check_config_key(key: str) -> str:
    """Accepts a key of argocd-cm that tenantry does not set itself."""
    if key in _OUR_CONFIG:
        raise ValueError(f"is set by tenantry; {_OUR_CONFIG[key]}")
    if not re.fullmatch(r"[-\w.]{1,253}", key, re.ASCII):
        raise ValueError('is not a ConfigMap key; use letters, digits, "-", "_" and "."')
    return key


def _refuse_a_secret(value: Any) -> Any:
    """Refuses `{secret: NAME}` as a value of `config`, since a ConfigMap is not kept secret."""
    if isinstance(value, dict) and "secret" in value:
        raise ValueError(f"goes in a ConfigMap, so give it as text; {USE_A_REFERENCE}")
    return value


Setting = Annotated[
    str,
    BeforeValidator(
        lambda v: json.dumps(v) if isinstance(v, bool) else v,
        json_schema_input_type=str | bool | float,
    ),
]
"""A value for a ConfigMap. A boolean is taken as the text `true` or `false`."""
ConfigValue = Annotated[Setting, BeforeValidator(_refuse_a_secret)]


class ArgoCdSettings(kit.PodOperator):
    """The keys of `ArgoCdSpec`."""

    clusters: Map[Name, RemoteCluster] = Field(
        {}, description="The remote clusters that Argo CD deploys to, by name."
    )
    in_cluster: WatchScope | None = Field(
        None,
        description=(
            "The tenant's namespaces that Argo CD may deploy to: `own` for the one that it runs "
            'in, a list, or `"*"` for all. Default: none.'
        ),
    )
    in_cluster_role: Text = Field(
        "edit", description="The ClusterRole that Argo CD has in each namespace of `inCluster`."
    )
    repositories: Map[Name, ArgoCdRepository] = Field(
        {}, description="The repositories that Argo CD reads, by name."
    )
    source_repos: list[Text] | None = Field(
        None,
        description=(
            "Globs for the repositories that the project `apps` allows. Default: those in "
            "`repositories`, or any if there are none."
        ),
    )
    known_hosts: Text | None = Field(
        None,
        description=(
            "The SSH host keys of the Git hosts. No host is trusted until you set this key or add "
            "a host in Argo CD."
        ),
    )
    url: HttpsUrl | None = Field(
        None, description="The address at which users reach Argo CD. Default: from `ingress`."
    )
    ingress: ArgoCdIngress | None = Field(
        None, description="Creates an Ingress for Argo CD's UI and API."
    )
    oidc: Oidc | None = Field(
        None, description="Lets people sign in through an OpenID Connect provider."
    )
    admin: bool | None = Field(
        None, description="Enables the local user `admin`. Default: `true` without `oidc`."
    )
    accounts: Map[AccountName, ArgoCdAccount] = Field(
        {}, description="Local accounts other than `admin`, by name."
    )
    policy: list[Text] = Field([], description="More lines for Argo CD's `policy.csv`.")
    installation_id: Text | None = Field(
        None,
        description=(
            "The ID by which this instance recognizes the objects that it deployed. Default: "
            "`CLUSTER/NAMESPACE`."
        ),
    )
    application_sets: bool = Field(True, description="Runs the ApplicationSet controller.")
    notifications: bool = Field(
        False,
        description=(
            "Runs the notifications controller. The tenant fills in its ConfigMap and Secret."
        ),
    )
    config: Map[Annotated[str, AfterValidator(_check_config_key)], ConfigValue] = Field(
        {},
        description=(
            "More keys for the ConfigMap `argocd-cm`, which may hold no secret. Setting "
            "`dex.config` starts Dex."
        ),
    )
    params: Map[Annotated[str, AfterValidator(check_param)], Setting] = Field(
        {}, description="Keys for the ConfigMap `argocd-cmd-params-cm`, such as `server.log.level`."
    )
    otlp_headers: SecretField = Field(
        None, description="The value of the parameter `otlp.headers`, which is kept in a Secret."
    )
    version: Annotated[str, AfterValidator(_check_version)] = Field(
        RELEASE,
        description=(
            "Any 3.x release of Argo CD. For a newer minor release, also pin its CRDs in a layer's "
            "`operators.argocd.crds`."
        ),
    )
    images: Map[ArgoCdImage, Text] = Field(
        {},
        description="Images to use in place of the stock ones, under `argocd`, `redis` and `dex`.",
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        """Refuses settings that lack another, contradict one, or would show a secret."""
        problems = list(literal_secrets(self.config, ("config",)))
        for label, patch in self.patches.items():
            if patch.target.kind == "ConfigMap" and isinstance(
                data := patch.merge.get("data"), dict
            ):
                problems += literal_secrets(data, ("patches", label, "merge", "data"))
        if (self.oidc or "dex.config" in self.config) and not self._url():
            message = "is required, as sign-in returns there; set it, or ingress"
            problems.append(Problem(message, ("url",)))
        for name in self.accounts:
            if (key := f"accounts.{name}") in self.config:
                problems.append(Problem("is also under accounts; remove it here", ("config", key)))
        first: dict[str, str] = {}
        for name, cluster in self.clusters.items():
            if name == connections.LOCAL_NAME:
                message = "is Argo CD's name for its own cluster; choose another"
                problems.append(Problem(message, ("clusters", name)))
            elif (other := first.setdefault(cluster.server, name)) != name:
                message = f"is also that of {other}, and Argo CD would use only one; merge them"
                problems.append(Problem(message, ("clusters", name, "server")))
        if problems:
            raise kit.invalid(problems)
        return self

    def _params(self) -> dict[str, str]:
        """Returns the data of argocd-cmd-params-cm."""
        # With TLS of its own, the server would answer an ingress controller with endless redirects.
        return ({"server.insecure": "true"} if self.ingress else {}) | self.params

    def _url(self) -> str | None:
        """Returns where users reach Argo CD, if that is known."""
        return self.url or (self.ingress.url(self.params) if self.ingress else None)

    def _installation_id(self, site: Site) -> str:
        """Returns the ID that Argo CD puts on what it deploys: as set, or CLUSTER/NAMESPACE."""
        return self.installation_id or f"{site.cluster}/{site.namespace}"

    def _enabled_parts(self) -> list[PartName]:
        """Lists the Argo CD processes to run: all but the optional ones that are turned off."""
        optional = {
            "applicationset-controller": self.application_sets,
            "notifications-controller": self.notifications,
            "dex-server": "dex.config" in self.config,
        }
        return [name for name in PARTS if optional.get(name, True)]
