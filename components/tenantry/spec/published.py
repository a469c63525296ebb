"""What one deploy leaves in a cluster, for the deploys and commands that lack its source."""

import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from tenantry.errors import SpecPath, format_path
from tenantry.spec.distributions import DistributionName, PluginName
from tenantry.spec.hosting import Dns
from tenantry.spec.names import Cidr
from tenantry.spec.network import Peer
from tenantry.spec.sharing import Sharing

ANY_TENANT, ANY_NAMESPACE = "<<tenant.name>>", "<<tenant.namespace>>"
"""What stands for `${tenant.name}` and `${tenant.namespace}`, which may also be a user's text."""


def filled(data: Any, placeholder: str, text: str) -> Any:
    """Returns a copy of plain data with the text in place of a placeholder, also in keys."""
    return json.loads(json.dumps(data).replace(placeholder, text))


def below_tenant(locked: SpecPath) -> SpecPath:
    """Returns the path in a tenant of what a lock on tenants, or on values for them, holds."""
    if locked[0] == "operators":
        return (*locked[:2], *locked[3:])
    return locked[1 if locked[0] == "tenantDefaults" else 2 :]


def is_held(key: object, globs: Iterable[str]) -> bool:
    """Whether a lock on a part of a map, which `globs` describe, holds this key of it."""
    return any(fnmatchcase(str(key), glob) for glob in globs)


class Published(BaseModel):
    """Data that another release may read, which ignores the keys that it does not know."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class PublishedLock(Published):
    """A lock that concerns tenants, with the value that it has on one cluster."""

    path: SpecPath
    file: str
    value: Any = None
    """The data as the files spell it, less the values of Secrets."""
    files_only: bool = False
    """Whether only a tenant in those files can meet it, as when `tenants` itself is locked."""
    only: tuple[str, ...] = ()
    """Globs for the keys that are locked in the map at `path`. With none, all of it is locked."""

    def __str__(self) -> str:
        return f"{format_path(self.path)} is locked in the platform's {self.file}"


class PublishedCeilings(Published):
    """The `ceilings` of one cluster, as the files spell them."""

    file: str
    value: dict[str, Any]


class PublishedRequirement(Published):
    """An entry of `required`."""

    path: SpecPath
    file: str


class PlatformRules(Published):
    """What a platform's files demand of every tenant, also of one that a program deploys."""

    locks: list[PublishedLock] = []
    ceilings: PublishedCeilings | None = None
    required: list[PublishedRequirement] = []

    def __bool__(self) -> bool:
        return bool(self.locks or self.ceilings or self.required)


class PublishedHosting(Published):
    """What the platform's settings say that its cluster runs on."""

    model_config = ConfigDict(alias_generator=to_camel)

    distribution: DistributionName | None = None
    dns: Dns = Dns()
    network_plugin: PluginName | None = None
    pod_cidrs: list[Cidr] = []


class Declarations(Published):
    """The exceptions to isolation that a program has declared for one namespace."""

    sharing: dict[str, Sharing] = {}
    ingress: dict[str, Peer] = {}
    """The entries of `network.ingress` that have a reason."""
    exceptions: dict[str, str] = {}
    """The reason that an operator gives for an object, by the path of the object's key."""
