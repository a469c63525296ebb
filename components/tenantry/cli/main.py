"""Parses the command line and runs one command's module, which is imported only then."""

import argparse
import atexit
import contextlib
import errno
import gc
import importlib
import io
import keyword
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tenantry.errors import Refusal, TenantryError
from tenantry.text import did_you_mean, visible

# Each is a module here with `add_arguments(parser)` and `run(args) -> exit code`.
COMMANDS = {
    "init": "write a new project",
    "import": "write tenant files for the namespaces of a cluster that is in use",
    "check": "validate the files and prove that the tenants are isolated",
    "render": "print a cluster's objects as YAML, with secrets masked",
    "explain": "show a value, and each file and line that set it",
    "can-reach": "say whether one namespace or address can connect to another, and why",
    "who-can": "list everyone who may do something, such as read a Secret, and why",
    "secrets": "list the secrets that each stack needs, lacks or no longer uses",
    "status": "show each tenant's controllers, the pods that do not start, and its quota",
    "clusters": "list the clusters",
    "schema": "print JSON Schemas for the files in stacks/",
    "diff": "show what changes since a git ref or against a folder, from the files alone",
    "report": "write an HTML page about the fleet",
    "crd-check": "say whether a CRD upgrade is safe",
    "confine": "turn an operator's install manifest into a per-namespace operator",
    "vendor": "copy teams' files, pinned URLs, Helm charts and Kustomize folders into stacks/",
    "preview": "show what a deploy would do now, by asking Pulumi and the clusters",
    "up": "deploy the clusters with Pulumi, in waves",
    "verify": "ask a cluster's API server whether its tenants are isolated",
    "drift": "compare a live cluster with its files",
    "impact": "say what runs in a cluster now and would break under the files",
    "sandbox": "start and stop local clusters",
    "demo": "deploy the fleet to local clusters and show the result",
}

_STACKS_HELP = "the folder that has clusters.yaml and tenants/ (default: stacks)"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Parser(argparse.ArgumentParser):
    """A parser whose errors, which quote the arguments, stay on one line."""

    def error(self, message: str) -> NoReturn:
        super().error(visible(message))


class _Version(argparse.Action):
    """Prints the installed version, which is slow to look up and so is read only when asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(parser.prog, importlib.import_module("importlib.metadata").version("tenantry"))
        parser.exit()


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Builds the parser. Only the chosen command gets its arguments, and so is imported."""
    parser = _Parser(
        prog="tenantry",
        description="Many teams on shared Kubernetes clusters.",
        epilog="Start with `tenantry init DIR`, and run the other commands in that folder. "
        "Exit codes: 0 fine or yes, 1 findings, a refusal or no, 2 bad input or usage.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            stem = f"{name}_" if keyword.iskeyword(name) else name.replace("-", "_")
            module = importlib.import_module(f"tenantry.cli.{stem}")
            command.add_argument(
                "--stacks",
                type=Path,
                default=Path("stacks"),
                metavar="DIR",
                help=argparse.SUPPRESS if name == "init" else _STACKS_HELP,
            )
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """Parses a command line. With no command it shows the help, and it names a misspelled one."""
    parser = _parser(words[0] if words else None)
    if not words:
        parser.exit(2, parser.format_help())
    if words[0] not in COMMANDS and not words[0].startswith("-"):
        parser.error(f'there is no command "{words[0]}"; {did_you_mean(words[0], COMMANDS)}')
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, prints any refusal or bad input, and returns the exit code."""
    # Nearly all that a command builds lives to its end, so frequent collections find nothing.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Pydantic would read every installed package's metadata to look for them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # A CI image often has the locale C. A path in a shell command must keep its bytes.
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        try:
            args = _parse(words)
            code: int = args.run(args)
        finally:
            sys.stdout.flush()
    except TenantryError as error:
        return _fail(error.exit_code, str(error))
    except MemoryError as error:
        error.__traceback__ = None  # Its frames hold on to all that was read.
        return _fail(Refusal.exit_code, "out of memory; name fewer clusters, or allow more memory")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return _fail(128 + signal.SIGPIPE)  # The reader left, as `head` does.
    except OSError as error:
        verb = "cannot write" if error.errno in _NO_ROOM else "cannot use"
        subject = error.filename or ("the output" if error.errno in _NO_ROOM else None)
        reason = error.strerror or str(error)
        message = f"{verb} {subject}: {reason}" if subject else reason
        return _fail(Refusal.exit_code, visible(message))
    return code


def _fail(code: int, message: str = "") -> int:
    """Prints a message if stderr can take it, and returns the exit code."""
    if message:
        with contextlib.suppress(OSError):
            print(message, file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Python would try to write the rest at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return code
