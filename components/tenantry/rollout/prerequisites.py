"""Gives a stack what it needs before it can run: its existence, and its new tenants' secrets."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

from tenantry.fleet.yaml_in import shown
from tenantry.rollout.stack import MissingStack
from tenantry.rollout.survey import FleetCluster, StackToRun
from tenantry.spec.secret import secret_names


class Prerequisites:
    """What one stack lacks. It is supplied only in a run that the cluster's own stack is part of.

    That stack shows that the backend is the right one, and it is the one that publishes a move.
    """

    def __init__(self, cluster: FleetCluster, target: StackToRun) -> None:
        self._cluster, self._target, self._stack = cluster, target, target.stack
        self._secrets_of = cache(lambda name: cluster.stack(name).secrets())

    @cached_property
    def is_missing(self) -> bool:
        """Whether it is a team stack that is yet to be created."""
        is_supplied = self._cluster.wanted.own and self._target.given.team
        return bool(is_supplied) and not self._stack.exists()

    def warnings(self) -> Iterator[str]:
        """Says what `supply` does, and which arriving secrets would change their values."""
        name, file = self._stack.name, shown(self._cluster.configs.of(self._stack.short_name).path)
        if self.is_missing:
            yield f"the stack {name} is new, and `tenantry up` creates it; commit {file}"
        for secret, old in self._brought.items():
            if secret in self._copies:
                yield (
                    f"the secret {secret} moves with its tenant: `tenantry up` copies it from the "
                    f"stack {old} to {name}; commit {file}, and remove it from {old} if unused"
                )
            elif self._own_secrets[secret] != self._secrets_of(old)[secret]:
                yield f"the secret {secret} has another value in {name} than in {old}, and changes"

    @contextmanager
    def trial_config(self) -> Iterator[Path | None]:
        """Yields a throwaway copy of the stack's file with the secrets that it lacks, if any."""
        if not self._copies:
            yield None
            return
        own = self._cluster.configs.of(self._stack.short_name).path
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, own.name)
            if own.exists():
                shutil.copyfile(own, path)
            self._copy_secrets(path)
            yield path

    def supply(self) -> None:
        """Creates the stack if it is missing, and copies the secrets."""
        cluster, given = self._cluster, self._target.given
        if self.is_missing:
            # It is encrypted as its own file says, or else as the cluster's own stack is.
            names = (self._stack.short_name, cluster.stack().short_name)
            providers = (cluster.configs.of(name).secrets_provider for name in names)
            settings = {"tenantry:cluster": given.cluster, "tenantry:stack": given.team or ""}
            is_renamed = self._stack.short_name != given.name
            self._stack.create(next(filter(None, providers), None), settings if is_renamed else {})
        self._copy_secrets(None)

    def _copy_secrets(self, config: Path | None) -> None:
        for secret, old in self._copies.items():
            self._stack.set_secret(secret, self._secrets_of(old)[secret], config)

    @cached_property
    def _copies(self) -> dict[str, str]:
        """For each secret that an arriving tenant needs and the stack lacks, the stack that has it.

        Only the tenant's former stack is asked, and never for the cluster's kubeconfig.
        """
        return {name: old for name, old in self._brought.items() if name not in self._own_secrets}

    @cached_property
    def _own_secrets(self) -> dict[str, str]:
        return {} if self.is_missing else self._stack.secrets()

    @cached_property
    def _brought(self) -> dict[str, str]:
        """The secrets of the arriving tenants, each with its former stack if that has a value."""
        cluster, found = self._cluster, dict[str, str]()
        kubeconfig = {*secret_names(cluster.rendering.spec.kubeconfig)}
        for tenant, old, _ in self._target.moves if cluster.wanted.own else ():
            objects = (obj for obj in cluster.rendering.objects if obj.tenant == tenant)
            names = {name for obj in objects for name in secret_names(obj.body)} - kubeconfig
            if names and self._is_of_this_cluster(old):
                found |= dict.fromkeys(sorted(names & self._secrets_of(old).keys()), old)
        return found

    def _is_of_this_cluster(self, stack: str) -> bool:
        """Whether a stack exists and deployed this cluster, and not one that a context mistook."""
        try:
            return self._cluster.stack(stack).state().cluster == self._cluster.name
        except MissingStack:
            return False
