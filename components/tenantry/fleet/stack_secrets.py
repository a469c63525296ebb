"""Compares the secrets that each stack needs with its configuration file. It decrypts nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from tenantry.errors import BadInput, Place, Problem, SpecPath
from tenantry.fleet.reader import Fleet, ResolvedCluster
from tenantry.fleet.stack_configs import StackConfig, StackConfigs
from tenantry.fleet.stacks import team_stack_named
from tenantry.fleet.yaml_in import shown
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import text, texts
from tenantry.spec.names import SHARED
from tenantry.spec.stacks import ClusterStack, readings, stacks_of

SecretState = Literal["set", "missing", "plaintext", "environment"]


class NeededSecret(NamedTuple):
    """A secret that a stack needs."""

    name: str
    state: SecretState
    """`environment` says that no file has it, and that the stack imports one of Pulumi ESC."""
    uses: Sequence[Problem]
    """Where the files name it. The message of each is the tenant, if it is a tenant's."""
    stored_in: Path | None = None

    @property
    def stops_a_deploy(self) -> bool:
        return self.state in ("missing", "plaintext")


@dataclass(frozen=True)
class StackSecrets:
    """What one stack needs, and what it has to spare."""

    stack: ClusterStack
    name: str
    """As Pulumi's `--stack` takes it."""
    config: StackConfig
    environments: Sequence[str]
    needed: Sequence[NeededSecret]
    unused: Sequence[str]


def needed_secrets(
    uses: Sequence[tuple[str, SpecPath]], deploys: Callable[[str | None], bool]
) -> dict[str, list[SpecPath]]:
    """Returns the secrets of a stack that `deploys` some tenants, each with the paths that name it.

    `uses` may be the whole cluster's. Every stack needs the cluster's kubeconfig.
    """
    needed = defaultdict(list)
    for name, path in uses:
        if path[0] == "kubeconfig" or deploys(_tenant_at(path)):
            needed[name].append(path)
    return dict(sorted(needed.items()))


def _tenant_at(path: SpecPath) -> str | None:
    return str(path[1]) if path[0] == "tenants" else None


class ProjectSecrets:
    """The secrets in the files of the Pulumi project at `root`.

    :param stack_name: Given a cluster and one of its stacks, says what Pulumi calls that stack.
    """

    def __init__(self, fleet: Fleet, root: Path, stack_name: Callable[[str, str], str]) -> None:
        self._fleet, self._stack_name, self._configs = fleet, stack_name, StackConfigs(root)
        files = (root / "Pulumi.yaml", root / "Pulumi.yml")
        self.project_file = next(filter(Path.is_file, files), None)
        project = _read(self.project_file) if self.project_file else None
        self._project = text(project, "name")
        self._defaults = {
            name for name, entry in self._own_values(project).items() if _gives_a_value(entry)
        }
        self._with_files: dict[str | None, list[StackConfig]] = defaultdict(list)
        """The stacks' files, by the cluster that each names, or that its own name ends in."""
        for config in map(self._configs.of, self._configs.names()):
            words = config.name.split("-")
            endings = ("-".join(words[start:]) for start in range(1, len(words)))
            longest = next((each for each in endings if each in fleet.clusters), None)
            self._with_files[config.cluster or longest].append(config)

    def of_cluster(self, cluster: ResolvedCluster) -> list[StackSecrets]:
        """Returns the secrets of each of a cluster's stacks, its own first."""
        positions: dict[str | None, list[int]] = defaultdict(list)
        for position, (_, path) in enumerate(cluster.secret_uses):
            positions["" if path[0] == "kubeconfig" else _tenant_at(path)].append(position)

        def uses_in(stack: ClusterStack) -> list[tuple[str, SpecPath]]:
            """Returns the uses by the kubeconfig, the stack's tenants and the platform, if its."""
            users = ("", *stack.tenants, *([] if stack.team else [None]))
            found = sorted(position for user in users for position in positions[user])
            return [cluster.secret_uses[position] for position in found]

        return [
            self._of_stack(cluster, name, stack, uses_in(stack))
            for name, stack in self._stacks(cluster)
        ]

    def _stacks(self, cluster: ResolvedCluster) -> Iterator[tuple[str, ClusterStack]]:
        """Yields each stack by Pulumi's name, also those known only by a configuration file."""
        name = cluster.spec.name
        given = {stack.team: stack for stack in stacks_of(cluster.spec)}
        usual = {team: self._stack_name(name, stack.name) for team, stack in given.items()}
        by_file = {each.rpartition("/")[2]: team for team, each in usual.items()}
        others: dict[str | None, list[str]] = defaultdict(list)
        for config in self._with_files[name]:
            if config.name in by_file:
                continue
            if config.cluster == name:
                others[config.team].append(self._stack_name(name, config.name))
            elif left := self._left_over(config, name):
                others[left.team].append(self._stack_name(name, config.name))
        for team in dict.fromkeys([*given, *others]):
            stack, names = given.get(team, ClusterStack(name, team)), others[team]
            if team in usual:
                config = self._configs.of(usual[team].rpartition("/")[2])
                if not names or (config.path.exists() and config.cluster in (None, name)):
                    yield usual[team], stack
            yield from ((each, stack) for each in names)

    def _left_over(self, config: StackConfig, cluster: str) -> ClusterStack | None:
        """Returns the team stack of this cluster that a file is of, if no tenant names it now."""
        fleet = self._fleet
        if config.cluster or config.name in fleet.clusters:
            return None
        if team_stack_named(fleet, config.name, fleet.clusters):
            return None
        return next(readings(config.name, [cluster]), None)

    def _of_stack(
        self,
        cluster: ResolvedCluster,
        name: str,
        stack: ClusterStack,
        named: Sequence[tuple[str, SpecPath]],
    ) -> StackSecrets:
        config = self._configs.of(name.rpartition("/")[2])
        content = _read(config.path) if self.project_file and config.path.exists() else None
        values, environments = self._own_values(content), _environments(content)
        scope = None if config.scope is None else set(config.scope)
        needed = []
        wanted = needed_secrets(named, lambda tenant: scope is None or (tenant or SHARED) in scope)
        for secret, paths in wanted.items():
            uses = cluster.tree.locate(Problem(_tenant_at(path) or "", path) for path in paths)
            if secret in values:
                state: SecretState = "set" if _is_encrypted(values[secret]) else "plaintext"
                needed.append(NeededSecret(secret, state, uses, config.path))
            elif environments:  # An environment's value comes before the project's.
                needed.append(NeededSecret(secret, "environment", uses))
            elif secret in self._defaults:
                needed.append(NeededSecret(secret, "plaintext", uses, self.project_file))
            else:
                needed.append(NeededSecret(secret, "missing", uses))
        unused = sorted(key for key in values.keys() - wanted.keys() if _is_encrypted(values[key]))
        return StackSecrets(stack, name, config, environments, needed, unused)

    def _own_values(self, content: Any) -> Mapping[str, Any]:
        """Returns the project's own values in a file's `config`, by their bare keys."""
        config, found = dig(content, "config"), {}
        for key, value in config.items() if isinstance(config, dict) else ():
            *namespace, name = key.split(":")
            if namespace in ([], [self._project], [self._project, "config"]):
                found[name] = value
        return found


def _is_encrypted(value: Any) -> bool:
    """Whether a value is `{secure: …}`, or has one inside it."""
    if isinstance(value, dict):
        is_secure = list(value) == ["secure"] and isinstance(value["secure"], str)
        return is_secure or any(map(_is_encrypted, value.values()))
    return isinstance(value, list) and any(map(_is_encrypted, value))


def _gives_a_value(entry: Any) -> bool:
    """Whether an entry of a project's `config` has a value, and does not just declare its key."""
    return not isinstance(entry, dict) or "value" in entry or "default" in entry


def _environments(content: Any) -> list[str]:
    """Returns the ESC environments that a stack's file imports, or defines in place."""
    found = dig(content, "environment")
    if isinstance(found, dict):
        imports = dig(found, "imports") or ()
        names = [str(next(iter(each), "") if isinstance(each, dict) else each) for each in imports]
        return [*names, *(["(in the stack's file)"] if found.get("values") else [])]
    return list(texts(content, "environment"))


def _read(path: Path) -> Any:
    """Reads one of Pulumi's files. No error quotes it, as it may have a secret in the clear."""
    try:
        return yaml.load(path.read_bytes(), yaml.CBaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = Place(shown(path), mark.line + 1 if mark else 1)
        raise BadInput(
            [Problem("is not valid YAML; mend it, or restore it from git", place=place)]
        ) from None
