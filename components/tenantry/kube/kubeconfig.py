"""Reads one context out of a kubeconfig, by kubectl's rules.

The official library's loader is not used. It drops `as`, lets the last file name the current
context, fails on an empty file, and goes on with no credentials when a plugin fails.
"""

import base64
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar
from urllib.parse import unquote, urlsplit, urlunsplit

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from tenantry.errors import Refusal, format_path

_HOW_TO_LIST = (
    "list its contexts with `kubectl config get-contexts`, or, for a local cluster, "
    'run `tenantry sandbox up` and `eval "$(tenantry sandbox env)"`'
)


def _beside_the_file(path: str | Path, info: ValidationInfo) -> Path:
    """Resolves a path against the folder of the kubeconfig that holds it."""
    return Path(info.context or "", path)


def _resolved_command(command: str, info: ValidationInfo) -> str:
    """Resolves a command that is a path. A bare name is left to be found on $PATH."""
    return str(_beside_the_file(command, info)) if os.sep in command else command


def _decoded(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("it is not base64")
    return base64.b64decode(text)


_File = Annotated[Path, AfterValidator(_beside_the_file)]
_Base64 = Annotated[bytes, BeforeValidator(_decoded)]


class _Entry(BaseModel):
    """A part of a kubeconfig. Unknown keys are ignored, and an empty value is no value."""

    model_config = ConfigDict(
        frozen=True,
        coerce_numbers_to_str=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )

    @model_validator(mode="before")
    @classmethod
    def _without_empty_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Shows no value, since any may be a credential."""
        return ()


class _Variable(_Entry):
    name: str
    value: str = ""


class ExecEntry(_Entry):
    """A user's `exec`: how to run its credential plugin."""

    api_version: str = Field(alias="apiVersion")
    command: Annotated[str, AfterValidator(_resolved_command)]
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        "IfAvailable", alias="interactiveMode"
    )


class UserEntry(_Entry):
    """One of a kubeconfig's `users`."""

    token: str = ""
    token_file: _File | None = Field(None, alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: _File | None = None
    client_certificate_data: _Base64 = b""
    client_key: _File | None = None
    client_key_data: _Base64 = b""
    exec: ExecEntry | None = None
    auth_provider: dict[str, Any] | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.as_uid or self.as_groups or self.as_user_extra) and not self.as_user:
            raise ValueError("`as-uid`, `as-groups` and `as-user-extra` need `as`")
        if self.has_certificate and not (self.client_key or self.client_key_data):
            raise ValueError("a client certificate needs `client-key` or `client-key-data`")
        return self

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)


class ServerEntry(_Entry):
    """One of a kubeconfig's `clusters`."""

    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: _File | None = None
    certificate_authority_data: _Base64 = b""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if self.insecure_skip_tls_verify and self.has_authority:
            raise ValueError("`insecure-skip-tls-verify` cannot go with a certificate authority")
        return self

    @property
    def has_authority(self) -> bool:
        return bool(self.certificate_authority or self.certificate_authority_data)

    def authority(self) -> bytes:
        """The PEM certificates that vouch for the server. With none, the system's do."""
        return data_or_file(self.certificate_authority_data, self.certificate_authority)


class _ContextEntry(_Entry):
    cluster: str
    user: str = ""


class KubeContext(NamedTuple):
    """A cluster, and the user who reaches it."""

    server: str
    """The cluster's URL, with a scheme, and with no password or trailing slash."""
    cluster: ServerEntry
    user: UserEntry


class UnusableKubeconfig(Exception):
    """Says what is wrong with a kubeconfig, or with a file that it names, and quotes no value."""


def data_or_file(data: bytes, file: Path | None) -> bytes:
    """The content that a kubeconfig gives inline, or else that of the file that it names."""
    try:
        return data or (file.read_bytes() if file else b"")
    except OSError as error:
        raise UnusableKubeconfig(f"cannot read {file}: {error.strerror}") from None


def read_context(name: str | None, text: str | None, paths: str | None) -> KubeContext:
    """Reads a context, by default the current one.

    It reads the kubeconfig `text`, or else the files in `paths`, $KUBECONFIG or ~/.kube/config.
    """
    try:
        documents = [_parse(text, "it", Path.cwd())] if text else [*_files(paths)]
        return _select(documents, name)
    except UnusableKubeconfig as error:
        source = "the kubeconfig secret" if text else "your kubeconfig"
        wanted = f'the context "{name}"' if name else "the current context"
        raise Refusal(f"cannot use {wanted} of {source}: {error}") from None


class _Document(NamedTuple):
    content: dict[str, Any]
    folder: Path


def _files(paths: str | None) -> Iterator[_Document]:
    """Parses each of the listed files that exists."""
    listed = paths or os.environ.get("KUBECONFIG") or "~/.kube/config"
    for name in filter(None, listed.split(os.pathsep)):
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 - Path's may raise
        if os.path.exists(path):  # noqa: PTH110 - Path's may raise
            yield _parse(data_or_file(b"", path), str(path), path.parent)


def _parse(text: str | bytes, name: str, folder: Path) -> _Document:
    """Parses JSON, which PyYAML refuses if it is indented with tabs, or else YAML."""
    try:
        content = json.loads(text)
    except ValueError:
        try:
            content = yaml.safe_load(text) or {}
        except (yaml.YAMLError, ValueError):
            # The parser's message quotes the line, which may hold a credential.
            raise UnusableKubeconfig(f"{name} is not YAML") from None
    if not isinstance(content, dict):
        raise UnusableKubeconfig(f"{name} is not a mapping")
    return _Document(content, folder)


def _select(documents: list[_Document], name: str | None) -> KubeContext:
    """Looks up a context, its cluster and its user, each in the first file that defines it."""
    current = (each.content.get("current-context") for each in documents)
    name = name or str(next(filter(None, current), ""))
    if not name:
        raise UnusableKubeconfig(f"it has no current context; {_HOW_TO_LIST}")
    context = _find(documents, "context", name, _ContextEntry)
    cluster = _find(documents, "cluster", context.cluster, ServerEntry)
    user = _find(documents, "user", context.user, UserEntry) if context.user else UserEntry()

    has_tls = cluster.has_authority or cluster.insecure_skip_tls_verify or user.has_certificate
    scheme = "" if "://" in cluster.server else "https://" if has_tls else "http://"
    try:
        url = urlsplit(scheme + cluster.server)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UnusableKubeconfig(f'the `server` of the cluster "{context.cluster}" is not a URL')
    if url.username and not (user.username or user.exec or user.auth_provider):
        login = {"username": unquote(url.username), "password": unquote(url.password or "")}
        user = user.model_copy(update=login)
    host = url.netloc.rpartition("@")[2]
    return KubeContext(urlunsplit((url.scheme, host, url.path.rstrip("/"), "", "")), cluster, user)


_E = TypeVar("_E", bound=_Entry)


def _find(documents: list[_Document], kind: str, name: str, model: type[_E]) -> _E:
    """Validates the first context, cluster or user of this name. The others may be broken."""
    for content, folder in documents:
        entries = content.get(f"{kind}s")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and str(entry.get("name")) == name:
                try:
                    return model.model_validate(entry.get(kind) or {}, context=folder)
                except ValidationError as error:
                    raise UnusableKubeconfig(f'the {kind} "{name}": {_fault(error)}') from None
    raise UnusableKubeconfig(f'it has no {kind} "{name}"; {_HOW_TO_LIST}')


def _fault(error: ValidationError) -> str:
    """Words the first fault, without the value."""
    first = error.errors()[0]
    parts = format_path(first["loc"]), first["msg"].removeprefix("Value error, ")
    return ": ".join(filter(None, parts))
