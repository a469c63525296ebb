"""Reads tenantry's settings from the `Pulumi.<stack>.yaml` files of a project, with no Pulumi."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from tenantry.objects.kinds import dig
from tenantry.objects.lenient import text
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.stacks import stacks_of

_SUFFIXES = (".yaml", ".yml")


class StackConfig(NamedTuple):
    """What one stack's configuration file says."""

    name: str
    path: Path
    cluster: str | None = None
    """Its `tenantry:cluster`."""
    scope: list[str] | None = None
    """Its `tenantry:scope`."""
    secrets_provider: str | None = None
    """What encrypts its secrets, unless that is the backend."""
    team: str | None = None
    """Its `tenantry:stack`."""
    has_environment: bool = False
    """Whether it imports an ESC environment, which may set values and environment variables."""


class StackConfigs:
    """The configuration files of the Pulumi project at `root`."""

    def __init__(self, root: Path) -> None:
        project = _read(root / "Pulumi.yaml") or _read(root / "Pulumi.yml")
        self._folder = root / str(dig(project, "stackConfigDir") or "")

    def names(self) -> list[str]:
        """Lists the stacks that have a file."""
        paths = (path for path in self._folder.glob("Pulumi.*.*") if path.suffix in _SUFFIXES)
        return sorted({path.stem.removeprefix("Pulumi.") for path in paths})

    def of(self, stack: str) -> StackConfig:
        """Reads a stack's file. One that is missing or not valid says nothing."""
        paths = [self._folder / f"Pulumi.{stack}{suffix}" for suffix in _SUFFIXES]
        path = next(filter(Path.exists, paths), paths[0])
        content = _read(path)
        cluster, scope = (dig(content, "config", f"tenantry:{key}") for key in ("cluster", "scope"))
        passphrase = "passphrase" if dig(content, "encryptionsalt") else None
        return StackConfig(
            stack,
            path,
            None if cluster is None else str(cluster),
            None if scope is None else parse_scope(str(scope)),
            dig(content, "secretsprovider") or passphrase,
            text(content, "config", "tenantry:stack") or None,
            bool(dig(content, "environment")),
        )

    def unclaimed(self, spec: ClusterSpec, stack: str, scope: Iterable[str]) -> list[str]:
        """Lists the tenants that have no `stack`, and are in no scope of the cluster's stacks.

        The stack `stack` has the scope `scope`, whatever its file says.
        """
        claimed = set(scope)
        for config in map(self.of, self.names()):
            if config.name != stack and (config.cluster or config.name) == spec.name:
                claimed.update(config.scope or ())
        return [tenant for tenant in stacks_of(spec)[0].tenants if tenant not in claimed]


def parse_scope(text: str) -> list[str]:
    """Reads `tenantry:scope`, which may be a list, or typed as `a,b` or `[a, b]`."""
    return re.findall(r"""[^\s,\[\]"']+""", text)


def _read(path: Path) -> Any:
    """A YAML file's content with every scalar as text, or None if it cannot be read."""
    try:
        return yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError):
        return None
