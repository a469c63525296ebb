"""What tenantry does with one Pulumi stack from outside its program."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tenantry.components.support.recorder import REQUEST_VARIABLE, RunRequest
from tenantry.errors import Refusal
from tenantry.objects.cluster import Rendering
from tenantry.objects.model import Body, Key
from tenantry.objects.selection import WITH_OTHERS_VARIABLE
from tenantry.objects.vetting import PULUMI_SIGNATURE
from tenantry.plan.holds import HOLD_VARIABLE
from tenantry.plan.model import ClusterPlan
from tenantry.rollout.damage import BackendFiles, DamagedState
from tenantry.rollout.decryption import read_decrypted
from tenantry.rollout.events import Tally
from tenantry.rollout.preview import read_preview
from tenantry.rollout.runner import PulumiProject, project_name
from tenantry.rollout.state import State, is_resource, read_state
from tenantry.text import relayed

_SKIP_CHECKPOINTS = "PULUMI_SKIP_CHECKPOINTS"
_HOLDING = {HOLD_VARIABLE: "true"}
_WITH_OTHERS = {WITH_OTHERS_VARIABLE: "true"}
_NO_RESOURCE = "urn:pulumi:none::none::tenantry:index:None::none"
_SERVICE = ("https://", "http://")
_GIVE_PASSPHRASE = (
    "export PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE with the one that the "
    "stack was created with"
)
_LOCKED = ("the stack is currently locked", "Another update is currently in progress")
_CUT_SHORT = re.compile(r"unexpected end of JSON input|invalid character|\bEOF\b")


class MissingStack(Refusal):
    """The backend has no stack of that name."""


class Setting(NamedTuple):
    """One value of a stack's configuration."""

    value: str
    is_secret: bool


class PulumiStack:
    """One of a cluster's stacks, by default its own. It is never selected, so runs may overlap."""

    def __init__(self, project: PulumiProject, cluster: str, name: str | None = None) -> None:
        self._project, self._cluster = project, cluster
        self.name = project.stack_name(cluster, name or cluster)
        self.short_name = self.name.rpartition("/")[2]
        """Its name without organization and project."""
        self._flag = f"--stack={self.name}"

    @property
    def stamp(self) -> str:
        """The `tenantry/stack` annotation of this stack's objects."""
        return f"{project_name(self._project.root)}/{self.short_name}"

    def exists(self) -> bool:
        """Whether the backend has the stack. Unlike `state`, it is quick for a large one."""
        try:
            self._output("config", "--json")
        except MissingStack:
            return False
        return True

    def state(self, *, with_content: bool = False) -> State:
        """Reads the state, with its secrets left encrypted. See `read_state` for `with_content`."""
        state = read_state(self._output("stack", "export"), with_content)
        if not state.root_urn:
            self.require_whole_state()
        return state

    def decrypted_deployment(self, objects: int) -> Body:
        """Reads a state of about this many objects as its program would see it, secrets and all."""
        exported = self._output("stack", "export", objects=objects)
        return read_decrypted(exported, self._listed_config)

    def deployed_secrets(self) -> dict[Key, Body]:
        """The Secrets in the state, as they were applied and with their values decrypted."""

        def decrypted(found: Body) -> Any:
            """Unwraps secrets as JSON is parsed, and blanks any resource that is not a Secret."""
            if PULUMI_SIGNATURE in found and "plaintext" in found:
                return json.loads(found["plaintext"], object_hook=decrypted)
            if is_resource(found) and found.get("type") != "kubernetes:core/v1:Secret":
                return {"urn": "", "type": ""}
            return found

        document = json.loads(
            self._output("stack", "export", "--show-secrets"), object_hook=decrypted
        )
        state = read_state(json.dumps(document), with_content=True)
        return {key: each.inputs.body for key, each in state.objects.items()}

    def secrets(self) -> dict[str, str]:
        """Decrypts the project's own values in the stack's configuration, all in one call."""
        prefix = f"{project_name(self._project.root)}:"
        own = (each for each in self.config().items() if each[0].startswith(prefix))
        return {key.removeprefix(prefix): setting.value for key, setting in own}

    def _listed_config(self, file: Path | None = None) -> Body:
        """Decrypts the stack's configuration, or a file in its place, as Pulumi lists it."""
        listed = self._output("config", "--show-secrets", "--json", *_config_flag(file))
        return dict(json.loads(listed))

    def config(self) -> dict[str, Setting]:
        """Decrypts the stack's whole configuration."""
        listed = self._listed_config()
        return {
            key: Setting(entry["value"], bool(entry.get("secret")))
            for key, entry in listed.items()
            if "value" in entry
        }

    def seems_locked(self) -> bool:
        """Whether another run holds the stack, or the backend cannot show that none does."""
        if self._files or not self._backend_url:
            return not self._files or self._files.is_locked()
        if not self._backend_url.startswith(_SERVICE):
            # No command lists the locks of a bucket or a database. This one takes the lock, and
            # its preview then fails and names the target, which no stack has. So nothing is saved.
            probe = self._project.run("refresh", "--yes", f"--target={_NO_RESOURCE}", self._flag)
            return _NO_RESOURCE not in probe.stdout + probe.stderr
        listed = self._project.run("stack", "ls", "--json")
        stacks = json.loads(listed.stdout) if listed.returncode == 0 else ()
        named = [each for each in stacks if each["name"].rpartition("/")[2] == self.short_name]
        return not named or any(each.get("updateInProgress") for each in named)

    def require_whole_state(self) -> None:
        """Raises DamagedState if the state's file in a folder backend is cut short or lost."""
        if self._files:
            self._files.require_whole_state()

    def lock_damage(self) -> str | None:
        """Says which lock of a folder backend is cut short, and how to clear it, if one is."""
        if not self._files or not (lock := self._files.damaged_lock()):
            return None
        fault = f"the lock of the stack {self.name} is damaged, as by a full disk"
        return f"{fault}: {lock} is cut short, and stops every deploy. {self._how_to_unlock}"

    def secret(self, name: str) -> str:
        """Decrypts one value of the stack's configuration."""
        try:
            return str(json.loads(self._output("config", "get", "--json", name))["value"])
        except Refusal as error:
            message = f"cannot read the secret {name} of the stack {self.name}: {error}"
            raise Refusal(message) from None

    def create(self, secrets_provider: str | None, settings: Mapping[str, str]) -> None:
        """Creates the stack, with these values in its configuration."""
        provider = [f"--secrets-provider={secrets_provider}"] if secrets_provider else []
        self._output("stack", "init", "--no-select", *provider)
        if pairs := [f"--plaintext={key}={value}" for key, value in settings.items()]:
            self._output("config", "set-all", *pairs)

    def set_secret(self, name: str, value: str, config: Path | None = None) -> None:
        """Encrypts a value into the stack's configuration, or into a copy of that file.

        The value is on no command line.
        """
        # Pulumi takes one line break off the end.
        self._output("config", "set", "--secret", *_config_flag(config), name, stdin=f"{value}\n")

    def preview(
        self,
        rendering: Rendering,
        *,
        objects: int = 0,
        holding: bool = False,
        refresh: Sequence[str] | None = None,
        with_others: bool = False,
        config: Path | None = None,
        request: RunRequest | None = None,
        targets: Sequence[str] = (),
    ) -> ClusterPlan:
        """Runs `pulumi preview`. A failure is part of the plan, and does not raise.

        `holding` previews what `tenantry up` does with a fault of the files. With `refresh`, it
        first refreshes all but the resources that have these URNs. `with_others` tells the program
        that the cluster's other stacks are deployed with this one. `config` is a file to use in
        place of the stack's configuration. See `up` for `objects`, `request` and `targets`.
        """
        env = (_HOLDING if holding else {}) | (_WITH_OTHERS if with_others else {})
        project = self._project_for(objects)
        project = replace(project, env={**project.env, **env, **_asking(request)})
        flags = _targeting(targets) if refresh is None else ["--refresh", *_excluding(refresh)]
        done = project.run("preview", "--json", *flags, *_config_flag(config), self._flag)
        plan = read_preview(self._cluster, rendering, done.returncode, done.stdout, done.stderr)
        if plan.failure or plan.is_new:
            try:
                self._require_usable_state(plan.failure or "")
            except DamagedState as error:
                plan = ClusterPlan(self._cluster, failure=str(error))
        plan.warnings += filter(None, [self.lock_damage()])
        return plan

    def up(
        self,
        tally: Tally,
        *,
        objects: int,
        checkpoints: bool,
        with_others: bool,
        request: RunRequest | None,
        targets: Sequence[str],
    ) -> None:
        """Runs `pulumi up`, tuned for this many objects, and reports its events to `tally`.

        With `checkpoints`, state is saved at each step whatever the environment says. `request` is
        for the program. If that names tenants, `targets` must be the URNs of their resources.
        """
        env = _HOLDING | ({_SKIP_CHECKPOINTS: "false"} if checkpoints else {})
        env |= _asking(request) | (_WITH_OTHERS if with_others else {})
        self._update(["up", *_targeting(targets)], tally, objects, env)

    def refresh(self, *, objects: int, skipped: Sequence[str]) -> None:
        """Reads the cluster into the state, and clears the steps that a killed run had begun.

        It runs no program, since Pulumi 3.277 crashes on an alias under `--run-program`. So it
        reaches the cluster as the last deploy did. The resources with `skipped` URNs stay as is.
        """
        args = ["refresh", "--clear-pending-creates", *_excluding(skipped)]
        self._update(args, Tally(), objects, {})

    def _update(self, args: list[str], tally: Tally, objects: int, env: dict[str, str]) -> None:
        """Runs a command that changes the state. `env` overrides the user's environment."""
        # Most steps only wait for the API server, so far more run at a time than by default.
        defaults = {_SKIP_CHECKPOINTS: "true", "PULUMI_PARALLEL": "32"}
        project = self._project_for(objects)
        project = replace(project, env={**defaults, **project.env, **env})
        flags = ["--yes", "--skip-preview", "--json", "--color=never", self._flag]
        done = project.run(*args, *flags, on_line=tally.read)
        if done.returncode and not tally.has_only_holds:
            raise self._explained("\n".join(dict.fromkeys(tally.causes())) or done.stderr)

    def _project_for(self, objects: int) -> PulumiProject:
        """The project, tuned for a command that loads this many objects.

        Collecting garbage is a quarter of Pulumi's work, and a small stack has room to spare.
        """
        collecting = {"GOGC": "300" if objects < 5000 else "100"}
        return replace(self._project, env={**collecting, **self._project.env})

    def _output(self, *args: str, stdin: str = "", objects: int = 0) -> str:
        """Runs a command on this stack and returns its stdout, or raises Refusal if it fails."""
        project = self._project_for(objects) if objects else self._project
        done = project.run(*args, self._flag, stdin=stdin)
        if done.returncode:
            raise self._explained(done.stderr)
        return done.stdout

    @cached_property
    def _backend_url(self) -> str:
        return self._project.backend_url()

    @cached_property
    def _files(self) -> BackendFiles | None:
        """The stack's files in a `file://` backend, or None with any other backend."""
        project, _, stack = self.stamp.rpartition("/")
        return BackendFiles.at(self._backend_url, self._project.root, project, stack)

    @property
    def _how_to_unlock(self) -> str:
        command = f"pulumi cancel --yes --stack {shlex.quote(self.name)}"
        return f"If no other run is under way, clear the lock with `{command}`"

    def _require_usable_state(self, said: str) -> None:
        """Raises DamagedState if the state's file, or Pulumi's error text `said`, shows damage."""
        self.require_whole_state()
        if "failed to load checkpoint" in said and _CUT_SHORT.search(said):
            raise DamagedState(
                f"the state of the stack {self.name} is damaged: {said.strip()}",
                "In the backend, "
                f"restore .pulumi/stacks/{self.stamp}.json from the newest whole copy in "
                f".pulumi/backups/{self.stamp}/, and then run `tenantry up`.",
            )

    def _explained(self, said: str) -> Refusal:
        """Turns Pulumi's error into a refusal, with a remedy where the cause is a known one."""
        said, stack = said.strip().removeprefix("error: "), shlex.quote(self.name)
        try:
            self._require_usable_state(said)
        except DamagedState as error:
            return error
        if _CUT_SHORT.search(said) and (damage := self.lock_damage()):
            return Refusal(damage)
        if any(phrase in said for phrase in _LOCKED):
            holders = [line.partition(": created by ")[2] for line in said.splitlines()]
            by = "".join(f", by {holder}" for holder in holders if holder)
            return Refusal(f"the stack {self.name} is locked{by}. {self._how_to_unlock}")
        if "no stack named" in said:
            return MissingStack(f"there is no stack {self.name}; run `pulumi stack init {stack}`")
        if "passphrase must be set" in said:
            return Refusal(f"the stack {self.name} needs its passphrase; {_GIVE_PASSPHRASE}")
        if "incorrect passphrase" in said:
            return Refusal(f"incorrect passphrase for the stack {self.name}; {_GIVE_PASSPHRASE}")
        return Refusal(*relayed(said or "pulumi was stopped before it finished"))


def _config_flag(path: Path | None) -> list[str]:
    return [f"--config-file={path}"] if path else []


def _asking(request: RunRequest | None) -> dict[str, str]:
    """The variable that gives the program a request. It replaces any in the user's environment."""
    return {REQUEST_VARIABLE: json.dumps(request._asdict()) if request else ""}


def _targeting(urns: Sequence[str]) -> list[str]:
    """The flags that limit a command to these resources, or none."""
    return [f"--target={urn}" for urn in urns]


def _excluding(urns: Sequence[str]) -> list[str]:
    """The flags that leave these resources out of a command."""
    return [f"--exclude={urn}" for urn in urns]
