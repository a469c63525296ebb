"""`tenantry sandbox`: local clusters for the fleet, on which plain pulumi and kubectl work."""

import argparse
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tenantry.cli import options
from tenantry.errors import Refusal
from tenantry.fleet.reader import Fleet
from tenantry.fleet.stack_secrets import needed_secrets
from tenantry.pipeline import for_each_cluster
from tenantry.report.output import json_text, print_lines
from tenantry.report.table import as_table
from tenantry.rollout.runner import PulumiProject
from tenantry.sandbox.progress import say
from tenantry.sandbox.project import ClusterRequest, Member, Sandbox
from tenantry.sandbox.toolchain import OVERRIDING_VARIABLES
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.stacks import ClusterStack, stacks_of
from tenantry.text import some

NO_CONTAINERS = (
    "No containers run here: the API servers, RBAC, admission and quotas are real,\n"
    "but Pods stay Pending and nothing enforces NetworkPolicy."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    commands = {}
    for action, summary in {
        _up: "start clusters, each with a context, Pulumi stacks and throwaway secrets",
        _env: "print the exports that point pulumi and kubectl at the sandbox",
        _status: "list the sandbox's clusters",
        _down: "stop the clusters, and delete them and their stacks",
    }.items():
        command = actions.add_parser(action.__name__[1:], help=summary, description=summary)
        # So that the flag works after the action as well as before it.
        command.add_argument(
            "--stacks",
            type=Path,
            default=argparse.SUPPRESS,
            metavar="DIR",
            help="the fleet's folder (default: stacks)",
        )
        command.set_defaults(action=action)
        commands[action] = command
    options.add_clusters(commands[_up])
    options.add_format(commands[_status])


def run(args: argparse.Namespace) -> int:
    """Runs the chosen action: `up`, `env`, `status` or `down`."""
    code: int = args.action(Sandbox(args.stacks), args)
    return code


def start(sandbox: Sandbox, fleet: Fleet, names: Sequence[str]) -> list[Member]:
    """Starts the named clusters of a fleet in the sandbox."""

    requests = for_each_cluster(names, lambda name: _request(fleet, name))
    members = sandbox.up(requests, fleet.select([]))
    for member in members:
        for name, stack in member.stack_names.items():
            if stack != name:
                say(
                    f"{name} has a real stack, which is left alone. "
                    f"In the sandbox, its stack is {stack}."
                )
    return members


def with_sandbox_stacks(
    project: PulumiProject, stacks: Path, fleet: Fleet, specs: Iterable[ClusterSpec]
) -> PulumiProject:
    """In a shell that has entered the sandbox, adds the team stacks that it lacks to both.

    They are then throwaway too, and leave the files of real stacks of those names alone.
    """
    sandbox = Sandbox(stacks)
    if not sandbox.is_entered(project.env):
        return project
    known = sandbox.stack_names()
    lacking = [spec.name for spec in specs if any(s.name not in known for s in stacks_of(spec)[1:])]
    if lacking:
        sandbox.add_team_stacks([_request(fleet, name) for name in lacking], fleet.clusters)
    return replace(project, stack_names={**sandbox.stack_names(), **project.stack_names})


def _request(fleet: Fleet, name: str) -> ClusterRequest:
    """Reads from the fleet's files the context, stacks and secrets that one cluster needs."""
    cluster = fleet.cluster(name)
    spec = cluster.spec
    own, *teams = stacks_of(spec)

    def secrets_of(stack: ClusterStack) -> list[str]:
        return sorted(needed_secrets(cluster.secret_uses, stack.deploys))

    kubeconfig = spec.kubeconfig.name if spec.kubeconfig else None
    by_team = {stack.team or "": secrets_of(stack) for stack in teams}
    return ClusterRequest(name, spec.context or name, secrets_of(own), kubeconfig, by_team)


def command_line(action: str, stacks: Path) -> str:
    """Words `tenantry sandbox ACTION` as it must be typed in this shell to work."""
    program = Path(sys.executable).parent / "tenantry"
    on_path = shutil.which("tenantry")
    if not program.exists() or (on_path and program.samefile(on_path)):
        words = ["tenantry"]
    elif program.parent.parent.is_relative_to(Path.cwd()):
        words = [str(program.relative_to(Path.cwd()))]
    else:
        words = [str(program)]
    words += ["sandbox", action]
    if stacks != Path("stacks"):
        words += ["--stacks", str(stacks.absolute())]
    return shlex.join(words)


def entry_commands(sandbox: Sandbox, stacks: Path) -> list[str]:
    """The shell commands that point pulumi and kubectl at the sandbox, and enter the project."""
    commands = [f'eval "$({command_line("env", stacks)})"']
    if not sandbox.root.samefile(Path.cwd()):
        commands.append(shlex.join(["cd", str(sandbox.root)]))
    return commands


def _up(sandbox: Sandbox, args: argparse.Namespace) -> int:
    """Starts the selected clusters, and says how to use them."""
    fleet = Fleet(args.stacks)
    members = start(sandbox, fleet, fleet.select(args.clusters))
    _print_table(_status_rows(sandbox))
    say(f"\n{NO_CONTAINERS}\n\nNext:")
    deploy = "tenantry up" if any(member.teams for member in members) else "pulumi up"
    for command in [*entry_commands(sandbox, args.stacks), deploy]:
        say(f"  {command}")
    return 0


def _env(sandbox: Sandbox, args: argparse.Namespace) -> int:
    """Prints the shell commands that point pulumi and kubectl at the sandbox."""
    rows = _status_rows(sandbox)
    stopped = [str(row["cluster"]) for row in rows if not row["running"]]
    restart = command_line("up", args.stacks)
    if len(stopped) == len(rows):
        raise Refusal(f"no sandbox is running in {sandbox.root}; start one with `{restart}`")
    if stopped:
        say(f"Not running: {', '.join(stopped)}. Start again with `{restart} {' '.join(stopped)}`.")
    variables = sandbox.variables()
    # Each line ends in ";", so that it survives an `eval` without quotes.
    print(f"unset {' '.join(OVERRIDING_VARIABLES)};")
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)};")
    return 0


def _status(sandbox: Sandbox, args: argparse.Namespace) -> int:
    """Lists the sandbox's clusters. Exits 1 unless there are some and all are running."""
    rows = _status_rows(sandbox)
    if args.format == "json":
        print(json_text({"clusters": rows}))
    elif rows:
        _print_table(rows)
    else:
        print_lines(f"There is no sandbox in {sandbox.root}.")
    return 0 if rows and all(row["running"] for row in rows) else 1


def _down(sandbox: Sandbox, args: argparse.Namespace) -> int:
    """Stops and deletes the sandbox."""
    if members := sandbox.down():
        print(f"Stopped and deleted {', '.join(member.name for member in members)}.")
        say("A shell that ran `sandbox env` still points there. Open a new one for real clusters.")
    else:
        print_lines(f"There is no sandbox in {sandbox.root}.")
    return 0


def _status_rows(sandbox: Sandbox) -> list[dict[str, Any]]:
    """Describes each of the sandbox's clusters."""
    rows: list[dict[str, Any]] = []
    for member in sandbox.members():
        plane = sandbox.plane(member)
        running = plane.running
        rows.append(
            {
                "cluster": member.name,
                "context": member.context,
                "stack": member.stack,
                "teamStacks": sorted(member.teams.values()),
                "server": plane.url if running else None,
                "running": running,
            }
        )
    return rows


def _print_table(rows: list[dict[str, Any]]) -> None:
    columns = ("cluster", "context", "stack", "server")
    lines = [[column.upper() for column in columns]]
    lines += [[str(row[column] or "stopped") for column in columns] for row in rows]
    if any(row["teamStacks"] for row in rows):
        teams = ["TEAM STACKS", *(some(row["teamStacks"]) or "-" for row in rows)]
        lines = [[*line, cell] for line, cell in zip(lines, teams, strict=True)]
    print(as_table(lines), flush=True)
