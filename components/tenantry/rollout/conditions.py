"""What a run of a stack depends on beside its files, its state and its cluster."""

import ast
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from tenantry.components.support.record import code_digest, digest_of
from tenantry.fleet.stack_configs import StackConfig
from tenantry.objects.kinds import dig
from tenantry.rollout.runner import PulumiProject, project_settings
from tenantry.rollout.stack import Setting

_PROJECT_KEYS = frozenset(
    {"name", "description", "author", "website", "license", "template"}
    | {"runtime", "requiredPulumiVersion", "stackConfigDir", "backend", "config"}
)
_STEERING_VARIABLES = (
    "PULUMI_OPTION_",
    "PULUMI_CONFIG",
    "PULUMI_PYTHON_CMD",
    "PULUMI_DEBUG_PROV",
    # The program then runs to its end after a failed step, and would record that step as done.
    "PULUMI_CONTINUE_ON_ERROR",
)
_LOCK_FILES = ("uv.lock", "poetry.lock")
"""Pulumi uses the environment of such a file, unless Pulumi.yaml names a toolchain."""
_PROVIDER_VARIABLES = "PULUMI_K8S_"
_OF_OTHER_STACKS = ("tenantry:scope", "tenantry:platform")


def why_unforeseeable(project: PulumiProject, stacks: Path, config: StackConfig) -> str | None:
    """Says why only Pulumi can tell what a stack's program would do, or None if tenantry can."""
    root, settings = project.root, project_settings(project.root)
    if unknown := sorted(map(str, settings.keys() - _PROJECT_KEYS)):
        return f"Pulumi.yaml has `{unknown[0]}`"
    if not _only_deploys(root / "__main__.py", stacks):
        return "__main__.py does more than call deploy_stack() on these files"
    if not _is_this_python(root, dig(settings, "runtime", "options") or {}):
        return "the program runs in another Python environment than this command"
    if module := _shadowed_module(root):
        return f"the program would import the project's own {module}"
    if config.has_environment:
        return "the stack's configuration imports an ESC environment"
    if not config.path.exists():
        return "the stack has no configuration file"
    for name in sorted(project.env):
        if name.startswith(_STEERING_VARIABLES) and "_PASSPHRASE" not in name:
            return f"${name} is set"
    if shutil.which("pulumi-resource-kubernetes", path=project.env.get("PATH")):
        return "Pulumi uses the Kubernetes provider that is on PATH"
    return None


def why_not_alone(config: Mapping[str, Setting]) -> str | None:
    """Says which setting makes the program read other stacks, if one does."""
    return next((f"the stack has {key}" for key in _OF_OTHER_STACKS if key in config), None)


def conditions(project: PulumiProject, config: Mapping[str, Setting]) -> dict[str, str]:
    """A digest of each thing whose change calls for a full run, by its name in messages."""
    variables = {k: v for k, v in project.env.items() if k.startswith(_PROVIDER_VARIABLES)}
    return {
        "tenantry or another Python package": code_digest(),
        "Pulumi's version": digest_of(project.version),
        "Pulumi.yaml": digest_of(repr(project_settings(project.root))),
        "the stack's configuration": digest_of(config),
        f"a variable {_PROVIDER_VARIABLES}*": digest_of(variables),
    }


def _only_deploys(program: Path, stacks: Path) -> bool:
    """Whether a program is nothing but `deploy_stack()` of this folder, with its import."""
    try:
        module = ast.parse(program.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return False
    statements = module.body[ast.get_docstring(module) is not None :]
    if len(statements) != 2 or not isinstance(call := getattr(statements[1], "value", 0), ast.Call):
        return False
    forms = (
        ("from tenantry import deploy_stack", "deploy_stack"),
        ("import tenantry", "tenantry.deploy_stack"),
    )
    if (ast.unparse(statements[0]), ast.unparse(call.func)) not in forms:
        return False
    match [*call.args, *(each.value if each.arg == "stacks" else each for each in call.keywords)]:
        case []:
            folder = "stacks"
        case [ast.Constant(value=str(folder))]:
            pass
        case _:
            return False
    return (
        isinstance(statements[1], ast.Expr)
        and (program.parent / folder).resolve() == stacks.resolve()
    )


def _is_this_python(root: Path, options: Mapping[str, str]) -> bool:
    """Whether Pulumi runs the program with the packages that this process has."""
    locks = (folder / name for folder in (root, *root.parents) for name in _LOCK_FILES)
    toolchain = options.get("toolchain") or ("other" if any(map(Path.exists, locks)) else "pip")
    if toolchain == "pip" and not options.get("virtualenv"):
        return True  # It takes the first Python on PATH, and the runner has put this one there.
    return (root / (options.get("virtualenv") or ".venv")).resolve() == Path(sys.prefix).resolve()


def _shadowed_module(root: Path) -> str | None:
    """A module that this process has imported, and that the program would find in the project."""
    for path in sorted([*root.glob("*.py"), *root.glob("*/__init__.py")]):
        name = path.relative_to(root).parts[0].removesuffix(".py")
        if name != "__main__" and name in sys.modules:
            return str(path.relative_to(root))
    return None
