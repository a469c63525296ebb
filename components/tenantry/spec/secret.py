"""Stand-ins for secret values. Only the Pulumi layer ever sees what they stand for."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from tenantry.passwords import has_login
from tenantry.spec.base import file_context

# In a project named tenantry, these share their configuration keys with secrets.
_SETTINGS = ("cluster", "scope", "platform", "clusterId", "takeOverFrom")


class Secret:
    """A value that must not be shown. Its `str` is a mask."""

    def __str__(self) -> str:
        return "<secret>"


@dataclass(frozen=True)
class SecretRef(Secret):
    """A key of the stack's encrypted configuration."""

    name: str

    def __str__(self) -> str:
        return f"<secret {self.name}>"


@dataclass(frozen=True, eq=False)
class SecretInput(Secret):
    """A string, or a Pulumi Input of one."""

    value: Any = field(repr=False)


@dataclass(frozen=True, eq=False)
class SecretText(Secret):
    """Text that holds secrets, such as a config file: `build` gets the value of each part."""

    build: Callable[..., str]
    parts: tuple[Secret, ...]

    def __str__(self) -> str:
        return self.build(*map(str, self.parts))


def secret_names(value: Any) -> Iterator[str]:
    """Yields the configuration keys behind a secret, or behind the secrets in a map."""
    if isinstance(value, SecretRef):
        yield value.name
    elif isinstance(value, SecretText | dict):
        for part in value.values() if isinstance(value, dict) else value.parts:
            yield from secret_names(part)


def set_command(stack: str, name: str, *flags: str) -> str:
    """Returns the command that asks for a secret's value, and stores it in a stack."""
    return shlex.join(["pulumi", "config", "set", "--secret", *flags, "--stack", stack, name])


def to_secret(value: Any, info: ValidationInfo) -> Secret:
    """Turns `{secret: NAME}` or, in Python, a string or Input into a `Secret`."""
    files = file_context(info)
    if isinstance(value, Secret):
        return value
    if isinstance(value, dict) and list(value) == ["secret"]:
        name = value["secret"]
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][-\w.]*", name, re.ASCII):
            raise ValueError('name the secret with letters, digits, "-", "_" and "."')
        if name in _SETTINGS:
            raise ValueError(f'"{name}" is a setting of the stack; name the secret otherwise')
        if files:
            files.on_secret(str(name))
        return SecretRef(str(name))
    if files or isinstance(value, dict | list | int | float | bytes):
        raise ValueError(
            "takes a secret: write {secret: NAME}, and store its value with "
            "`pulumi config set --secret NAME`"
        )
    return SecretInput(value)


def _to_url_or_secret(value: Any, info: ValidationInfo) -> str | Secret:
    """Keeps a URL that has no login as text, and takes anything else for a secret."""
    if isinstance(value, str) and not has_login(value):
        if not value.strip():
            raise ValueError("must not be empty")
        return value
    if isinstance(value, str) and file_context(info):
        raise ValueError(
            "holds a login; write {secret: NAME}, and store the whole URL with "
            "`pulumi config set --secret NAME`"
        )
    return to_secret(value, info)


REFERENCE_SCHEMA = {
    "type": "object",
    "properties": {"secret": {"type": "string"}},
    "required": ["secret"],
    "additionalProperties": False,
}
UrlOrSecret = Annotated[
    Any,
    PlainValidator(_to_url_or_secret),
    WithJsonSchema({"anyOf": [{"type": "string"}, REFERENCE_SCHEMA]}),
]
"""A field that takes a URL as text or, if it has a login, as a secret."""

SecretField = Annotated[Any, PlainValidator(to_secret), WithJsonSchema(REFERENCE_SCHEMA)]
"""A field that takes `{secret: NAME}` or, in Python, a string or Input. It holds a `Secret`."""
