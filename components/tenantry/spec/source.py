"""Where a tenant's file is, if its team keeps it in a repository of its own."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from tenantry.passwords import without_passwords
from tenantry.spec.base import Spec
from tenantry.spec.layer import TenantFile

PROTOCOLS = ("https", "http", "ssh", "git", "file")
"""Those of git's protocols that run no program of the URL's choosing."""

_URL = re.compile(r"(?P<scheme>[-+.\w]+)://(?:(?P<login>[^/]*)@)?")
_HELPER = re.compile(r"[-+.\w]*::")
_PASSWORD_WITHOUT_SCHEME = re.compile(r"[^/@:]*:[^/@]*@")


def _check_literal(text: str) -> str:
    """Refuses a variable, and what cannot be printed."""
    if "${" in text:
        raise ValueError("takes no variable, since every cluster has the same source; write it out")
    if not text.strip() or not text.isprintable():
        raise ValueError("expected one line of text")
    return text


def _check_repository(text: str) -> str:
    """Validates a repository's URL or path. No message repeats it, since it may hold a login."""
    if url := _URL.match(text):
        scheme, login = url["scheme"].replace("git+ssh", "ssh"), url["login"] or ""
        has_login = ":" in login if scheme == "ssh" else bool(login)
    else:
        scheme, has_login = "file", bool(_PASSWORD_WITHOUT_SCHEME.match(text))
    if scheme not in PROTOCOLS or text.startswith("-") or _HELPER.match(text):
        raise ValueError(
            f"write a URL ({', '.join(PROTOCOLS)}), USER@HOST:PATH, or a repository's folder"
        )
    if has_login or without_passwords(text) != text:
        raise ValueError(
            "holds a login; remove it, and let git take it from a credential helper or an SSH key"
        )
    return text


def _check_commit(text: str) -> str:
    """Returns a commit's full ID in lower case."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text.lower()):
        raise ValueError(
            "write a commit's full ID, as `git rev-parse HEAD` prints it, "
            "since a branch, a tag or a short ID can come to mean another"
        )
    return text.lower()


def _check_path(text: str) -> str:
    """Returns the path of a file from the top of its repository, with no `./`."""
    parts = [part for part in text.split("/") if part not in ("", ".")]
    is_odd = any(part.lower() in ("..", ".git") or "\\" in part for part in parts)
    if is_odd or text.startswith("/") or not text.lower().endswith((".yaml", ".yml")):
        raise ValueError(
            "name a YAML file from the top of the repository, as in deploy/tenant.yaml"
        )
    return "/".join(parts)


_Literal = Annotated[str, AfterValidator(_check_literal)]


class TeamSource(Spec):
    """A tenant's file at one commit of its team's repository."""

    git: Annotated[_Literal, AfterValidator(_check_repository)] = Field(
        description="The repository: an `https`, `http`, `ssh`, `git` or `file` URL, "
        "`USER@HOST:PATH`, or a local repository or bundle. A relative path starts at `stacks/`."
    )
    commit: Annotated[_Literal, AfterValidator(_check_commit)] = Field(
        description="The full ID of one commit."
    )
    path: Annotated[_Literal, AfterValidator(_check_path)] = Field(
        description="The path of the tenant's file, from the top of the repository."
    )
    secrets: list[_Literal] = Field(
        [],
        description="Secrets that the team may use, in addition to those whose names start with "
        "the tenant's.",
    )

    def __str__(self) -> str:
        return f"{self.path} at {self.commit[:12]} of {self.git}"


class OwnFile(TenantFile):
    """A file in `tenants/`, which alone may take its tenant from a team's repository."""

    source: TeamSource | None = Field(
        None,
        description="The file in the team's own repository that has the tenant's other keys. Only "
        "a file in `tenants/` may have this key.",
    )
