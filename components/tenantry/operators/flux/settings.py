"""What the files may say of a tenant's Flux, and of its shared half."""

import posixpath
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from tenantry import kit
from tenantry.kit import Map, Problem, Text, WatchScope
from tenantry.operators.flux import releases
from tenantry.operators.flux.controllers import ControllerName
from tenantry.operators.flux.repository import Decryption, GitRepository

# What Flux reads from an account that it signs in as, when that is not its own.
_IDENTITY_ANNOTATIONS = {
    "aws": ("eks.amazonaws.com/role-arn",),
    "azure": ("azure.workload.identity/client-id", "azure.workload.identity/tenant-id"),
}


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[_A-Za-z][_A-Za-z0-9]*", name):
        raise ValueError('Flux variables take letters, digits and "_", and no digit first')
    return name


VariableName = Annotated[str, AfterValidator(_check_variable_name)]


class FluxSettings(kit.SharedSettings):
    """The settings for Flux's shared half."""

    cluster_domain: kit.ObjectName = Field("cluster.local", description="The cluster's DNS suffix.")
    helm: bool = Field(
        False,
        description=(
            "Installs the HelmRelease CRD even if no tenant here sets `helm`, for tenants that "
            "another program deploys."
        ),
    )
    notifications: bool = Field(
        False,
        description=(
            "Installs the notification CRDs even if no tenant here sets `notifications`, for "
            "tenants that another program deploys."
        ),
    )


class FluxKeys(kit.PodOperator):
    """The keys of a tenant's Flux, and the rules among them."""

    optional_objects = {
        **dict.fromkeys(
            ("Deployment", "ServiceAccount"),
            tuple(f"{part}-controller" for part in get_args(ControllerName)),
        ),
        "Service": ("source-controller", "notification-controller", "webhook-receiver"),
        **dict.fromkeys(("GitRepository", "Kustomization"), ("flux-sync",)),
        "Secret": ("flux-sync-login", "flux-sync-variables", "flux-sync-decryption"),
    }

    controllers: Literal["own", "shared"] = Field(
        "own",
        description=(
            "`own` runs the source and kustomize controllers in each watched namespace. `shared` "
            "runs none, and uses the cluster's Flux."
        ),
    )
    watch: WatchScope = Field(
        "own",
        description=(
            "The tenant's namespaces that Flux deploys to: `own` for the one that these settings "
            'are for, a list, or `"*"` for all.'
        ),
    )
    helm: bool = Field(False, description="Adds the helm controller, for HelmReleases.")
    notifications: bool = Field(
        False, description="Adds the notification controller, for Alerts, Providers and Receivers."
    )
    version: str = Field(
        releases.RELEASE,
        description=(
            "The release of Flux as a whole. With a shared Flux, give the release that is "
            "installed."
        ),
    )
    images: Map[ControllerName, Text] = Field(
        {},
        description=(
            "Images to use in place of the stock ones, under `source`, `kustomize`, `helm` and "
            "`notification`."
        ),
    )
    role: Text = Field(
        "edit",
        description=(
            "The ClusterRole that Flux applies manifests with. `admin` also allows Roles and "
            "RoleBindings. `cluster-admin` is refused."
        ),
    )
    repository: GitRepository | None = Field(
        None,
        description=(
            "The Git repository to sync. Without one, the tenant writes its own sources and "
            "Kustomizations."
        ),
    )
    path: Text = Field("./", description="The folder of the repository to apply.")
    interval: Text = Field(
        "5m0s", description="How often Flux fetches the repository and applies the folder."
    )
    prune: bool = Field(False, description="Deletes an object when its manifest leaves the folder.")
    deletion_policy: Literal["Orphan", "Delete"] = Field(
        "Orphan",
        description=(
            "Whether the applied objects stay or are deleted when the sync itself is removed."
        ),
    )
    variables: Map[VariableName, str] = Field(
        {}, description="Values for `${NAME}` in the repository's manifests."
    )
    secret_variables: Map[VariableName, kit.SecretField] = Field(
        {}, description="More such values, each given as `{secret: NAME}`."
    )
    decryption: Decryption | None = Field(
        None,
        description=(
            "Decrypts the files that SOPS encrypted. `{}` uses a cloud's KMS by workload identity."
        ),
    )

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: str) -> str:
        """Accepts a supported release of Flux, and spells it with a leading `v`."""
        version = f"v{version}" if version[:1].isdigit() else version
        releases.series(version)
        return version

    @field_validator("role")
    @classmethod
    def _is_not_cluster_admin(cls, role: str) -> str:
        if role == "cluster-admin":
            raise ValueError("would let Git change the namespace's quota and policies; use admin")
        return role

    @field_validator("path")
    @classmethod
    def _normalize_path(cls, path: str) -> str:
        """Spells a folder as `./apps/shop`, and refuses one outside the repository."""
        folder = posixpath.normpath(path.strip().lstrip("/"))
        if folder.split("/")[0] == ".." or "\\" in folder:
            raise ValueError(f'"{path}" is not a folder of the repository; write it as ./apps/shop')
        return "./" if folder == "." else f"./{folder}"

    @field_validator("interval")
    @classmethod
    def _normalize_interval(cls, text: str) -> str:
        """Spells a duration as Go does, as `5m0s` for `5m`, and refuses a zero or invalid one."""
        match = re.fullmatch(r"(?:(\d{1,4})h)?(?:(\d{1,4})m)?(?:(\d{1,6})s)?", text, re.ASCII)
        hours, minutes, seconds = map(int, match.groups("0")) if match else (0, 0, 0)
        if not hours + minutes + seconds:
            raise ValueError(f'"{text}" is not a duration; write it as 30s, 5m or 1h30m')
        # As Go prints it, so that a controller's write of the object changes nothing.
        minutes, seconds = divmod(hours * 3600 + minutes * 60 + seconds, 60)
        hours, minutes = divmod(minutes, 60)
        return f"{hours}h" * bool(hours) + f"{minutes}m" * bool(hours or minutes) + f"{seconds}s"

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        """Refuses settings that are valid alone, but not with the others or with this release."""
        if problems := list(self._combination_problems()):
            raise kit.invalid(problems)
        return self

    def _combination_problems(self) -> Iterator[Problem]:
        """Finds settings that are valid alone, but not with the others or with this release."""
        if self.controllers == "shared":
            if self.images:
                yield Problem("a shared Flux runs its own images; remove this", ("images",))
        elif self.version not in releases.TAGS and not self.images.keys() >= {*self._running}:
            keys = " and ".join(f"images.{part}" for part in self._running)
            yield Problem(
                f"the controllers of {self.version} are not known; set {keys}, or choose from "
                f"{', '.join(releases.TAGS)}",
                ("version",),
            )
        for path, since in self._newer_features():
            if not self._is_since(since):
                message = f"needs Flux v{since[0]}.{since[1]} or later; raise version, or remove it"
                yield Problem(message, path)
        for name in sorted(self.variables.keys() & self.secret_variables.keys()):
            yield Problem("is also under variables; keep one", ("secretVariables", name))
        if self._is_since(releases.DELETION_POLICY_SINCE):
            return
        if self.prune != (self.deletion_policy == "Delete"):
            yield Problem(
                f"in Flux {self.version}, removing a sync deletes its workloads exactly when prune "
                "is on; set both prune: true and deletionPolicy: Delete, or neither, or use v2.5.0 "
                "or later",
                ("prune" if self.prune else "deletionPolicy",),
            )

    def _newer_features(self) -> Iterator[tuple[kit.SpecPath, tuple[int, int]]]:
        """Yields the path of each newer setting in use, and the first release that has it."""
        for key in ("helm", "notifications"):
            if getattr(self, key):
                yield (key,), releases.OPTIONAL_CONTROLLERS_SINCE
        if self.repository and self.repository.provider:
            since = releases.GIT_PROVIDERS_SINCE[self.repository.provider]
            if self.controllers == "shared":
                since = max(since, releases.GIT_IDENTITY_SINCE)
            yield ("repository", "provider"), since
        if self._decrypts_as_reconciler:
            yield ("decryption",), releases.OBJECT_IDENTITY_SINCE

    def _is_since(self, series: tuple[int, int]) -> bool:
        """Whether `version` is of this series or a later one."""
        return releases.series(self.version) >= series

    @property
    def _running(self) -> list[ControllerName]:
        """The controllers that serve it, whether they are its own or shared."""
        return ["source", "kustomize", *optional_parts(self)]

    @property
    def _has_identity(self) -> bool:
        """Whether its accounts may stand for a role in a cloud."""
        return bool(self.service_account_annotations)

    def _missing_annotations(self) -> list[str]:
        """Lists the annotations that the repository's `provider` needs, and that have no value."""
        provider = self.repository.provider if self.repository else None
        needed = _IDENTITY_ANNOTATIONS[provider] if provider else ()
        if self.controllers == "own":
            # EKS Pod Identity needs none, and Azure's webhook has a default for the tenant's ID.
            needed = needed[:1] if provider == "azure" and "AZURE_CLIENT_ID" not in self.env else ()
        return [key for key in needed if not self.service_account_annotations.get(key, "").strip()]

    @property
    def _decrypts_as_reconciler(self) -> bool:
        """Whether a shared controller is to ask a cloud's KMS as the tenant, and not as itself."""
        if self.controllers == "own" or self.decryption is None:
            return False
        return self._has_identity or not self.decryption.keys


def optional_parts(settings: FluxKeys | FluxSettings) -> list[ControllerName]:
    """Lists the controllers that the settings turn on, beyond the two that always run."""
    asked: dict[ControllerName, bool] = {
        "helm": settings.helm,
        "notification": settings.notifications,
    }
    return [part for part, is_on in asked.items() if is_on]
