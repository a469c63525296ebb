"""`tenantry init`: writes a small working project, from the package's templates/ folder."""

import argparse
import contextlib
import json
import os
import re
import shlex
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from tenantry.errors import BadInput, Problem, Refusal
from tenantry.files import write_whole
from tenantry.report.output import print_lines

# Every file there is copied. A final ".tmpl" is dropped: it keeps git and Python tools off a file.
TEMPLATES = Path(__file__).parents[1] / "templates"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="where to write the project")


def run(args: argparse.Namespace) -> int:
    """Writes the project, and says how to try it."""
    if args.stacks != Path("stacks"):
        raise BadInput("a new project keeps its fleet in DIR/stacks; leave out --stacks")
    target: Path = args.directory
    files = _filled_templates(project_name(target))
    _refuse_to_overwrite(target, list(files))
    try:
        for relative, content in files.items():
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            write_whole(target / relative, content)
    except OSError as error:
        # Half a project would be in the way of the next attempt.
        for relative in files:
            with contextlib.suppress(OSError):
                (target / relative).unlink()
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None

    print_lines(f"Wrote a project in {target}:")
    for relative in sorted(files):
        print(f"  {relative}")
    print("\nFor a cluster of your own, name its context in stacks/clusters.yaml, and create")
    print("its stack with `pulumi stack init dev`.")
    print("\nTry it on a local cluster, with tenantry's Python environment active:")
    if not target.samefile(Path.cwd()):
        print_lines(f"  cd {shlex.quote(str(target))}")
    print('  tenantry check\n  tenantry sandbox up\n  eval "$(tenantry sandbox env)"\n  pulumi up')
    return 0


def project_name(target: Path) -> str:
    """The folder's name, in the characters that Pulumi allows."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", target.resolve().name).strip("-.")[:100]
    # Pulumi keeps "pulumi" for itself, and a provider would take its namesake's secrets as config.
    return name if name not in ("", "pulumi", "kubernetes") else "platform"


def requirement(direct_url: str | None, version: str) -> str:
    """The pip requirement that installs tenantry from where the running one was installed.

    `direct_url` is its PEP 610 record. With none, the requirement pins `version`.
    """
    if direct_url is None:
        return f"tenantry=={version}"
    origin = json.loads(direct_url)
    url = _without_credentials(origin["url"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"tenantry @ {url}"


def _without_credentials(url: str) -> str:
    """A URL without its password or token, so that it can be committed."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    # An SSH user name is part of the address. Over HTTP, a lone user name is usually a token.
    if login and parts.scheme == "ssh":
        host = f"{login.partition(':')[0]}@{host}"
    return urlunsplit((parts.scheme, host, parts.path, "", ""))


def _filled_templates(name: str) -> dict[Path, bytes]:
    """The content of each file of a new project, by its path there."""
    tenantry = metadata.distribution("tenantry")
    values = {
        "@PROJECT@": json.dumps(name),
        "@TENANTRY@": requirement(tenantry.read_text("direct_url.json"), tenantry.version),
        "@PULUMI_KUBERNETES@": metadata.version("pulumi-kubernetes"),
    }
    files = {}
    for template in TEMPLATES.rglob("*"):
        if template.is_file() and "__pycache__" not in template.relative_to(TEMPLATES).parts:
            content = template.read_bytes()
            for placeholder, value in values.items():
                content = content.replace(placeholder.encode(), value.encode())
            files[Path(str(template.relative_to(TEMPLATES)).removesuffix(".tmpl"))] = content
    return files


def _refuse_to_overwrite(target: Path, files: list[Path]) -> None:
    """Refuses if any of the files, or anything in the way of their folders, exists."""
    in_the_way = set()
    for relative in files:
        path = target / relative
        if os.path.lexists(path):
            in_the_way.add(path)
        in_the_way.update(p for p in path.parents if os.path.lexists(p) and not p.is_dir())
    if in_the_way:
        problems = [Problem(f"{path} already exists") for path in sorted(in_the_way)]
        remedy = Problem("Nothing was written. Choose a new folder, or move these aside.")
        raise Refusal([*problems, remedy])
