"""Finds passwords by their names and inside URLs, and hides the latter in whatever is shown."""

import re
from collections.abc import Callable
from typing import Any

_MASK = "<secret>"
# What follows a scheme, up to the end of the word or to the next URL of a list.
_AFTER_SCHEME = re.compile(r'://(?:(?!://)[^\s"])+')
# Digits before a separator are a port, and a tag before `@sha256:` belongs to an image.
_LOGIN = re.compile(r"://[^/:\[]*:(?!\d+[,'?\\])(?P<secret>[^/]+)@(?!sha256:)")
# After `git@HOST:` comes a path.
_LOGIN_WITH_A_SLASH = re.compile(
    r"://(?!git@)[^/:\[]*:(?!\d+\W|[%{<]|\$[^a-z])(?P<secret>[^@]+)@(?!sha256:)"
)
# Git hosts and NATS take a token in place of the user's name.
_TOKEN = re.compile(r"://(?P<secret>[-\w.~%+=]{20,})(?::|:x-oauth-basic)?@")
_SECRET_WORDS = "pass(?:word|wd|phrase)|pwd|token|secret|(?:api|access|account|secret)[-_]?key"
_PARAMETER = re.compile(
    rf"[?&;](?:[-.\w]*(?:{_SECRET_WORDS})|pass|sig)=(?P<secret>[^&;#'\\]+)", re.I
)
# Stands for a value that a shell, Kubernetes or a template fills in.
_PLACEHOLDER = re.compile(r"\$\(\w+\)|\$\{[\w.]+\}|\$[A-Z_][A-Z_0-9]*|\{\{[\w.$]+\}\}|%[sv]")
_SCHEMA = "openAPIV3Schema"
_NAME = re.compile(
    r"(password|passwd|passphrase|token|(api|access|secret|private)[-_.]?key|client[-_.]?secret"
    r"|bindpw|otlp\w{0,100}_headers)$",
    re.IGNORECASE,
)
# A switch, a path, or a reference to another variable.
_NO_PASSWORD = re.compile(r"|true|false|/\S[^\s/]*/\S+|\$\(\w+\)", re.IGNORECASE)


def is_password(name: str, value: object) -> bool:
    """Whether the name suggests a secret, and the value is not empty, a boolean, path or $(VAR)."""
    return isinstance(value, str) and bool(_NAME.search(name)) and not _NO_PASSWORD.fullmatch(value)


def has_login(url: str) -> bool:
    """Whether a URL, or one in a list of them, has a user, a password or a token before its host.

    Such a setting may lack its scheme, as `user:password@host` does.
    """
    return "@" in url


def without_passwords(text: str) -> str:
    """Returns the text with a mask in place of the password or token of each URL in it."""
    return _AFTER_SCHEME.sub(_masked_url, text) if "://" in text else text


def replace_passwords(data: Any, replacement: Callable[[str], Any] = without_passwords) -> Any:
    """Copies JSON data, with `replacement(text)` for each value that has a password in a URL.

    A CRD's schema is passed over, since the URLs in its descriptions are examples.
    """
    if isinstance(data, str):
        return data if without_passwords(data) == data else replacement(data)
    if isinstance(data, dict):
        return {
            k: v if k == _SCHEMA else replace_passwords(v, replacement) for k, v in data.items()
        }
    if isinstance(data, list | tuple):
        return [replace_passwords(item, replacement) for item in data]
    return data


def _masked_url(found: re.Match[str]) -> str:
    """Masks the login and the parameters of what follows one URL's scheme."""
    url = found[0]
    if login := _TOKEN.match(url) or _LOGIN.match(url) or _LOGIN_WITH_A_SLASH.match(url):
        url = _masked(login) + url[login.end() :]
    return _PARAMETER.sub(_masked, url)


def _masked(found: re.Match[str]) -> str:
    """Returns a match with a mask in place of its group `secret`, unless that is a placeholder."""
    if _PLACEHOLDER.fullmatch(found["secret"]):
        return found[0]
    start, end = found.span("secret")
    return found.string[found.start() : start] + _MASK + found.string[end : found.end()]
