"""Argo CD's local accounts, for people outside the identity provider and for automation."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tenantry.kit import SecretField, SecretText, Spec, check_name

_LONGEST_NAME = 32
_BCRYPT_INPUT_BYTES = 72
_BCRYPT_ALPHABET = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
)
# For each role, the resources and actions that it allows.
_RIGHTS = {
    "owner": ["*, *"],
    "editor": ["*, get", "applications, *", "applicationsets, *"],
    "viewer": ["*, get"],
}


def _check_account_name(name: str) -> str:
    if name == "admin":
        raise ValueError("is Argo CD's own account; use the key admin, or choose another name")
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"is too long to sign in with; use at most {_LONGEST_NAME} characters")
    return check_name(name)


AccountName = Annotated[str, AfterValidator(_check_account_name)]


class ArgoCdAccount(Spec):
    """A local account of Argo CD, which signs in with a password, with API tokens, or both."""

    role: Literal["owner", "editor", "viewer"] | None = Field(
        None,
        description=(
            "Gives the account the rights that such a member of the tenant has in Argo CD. Without "
            "a role, it has only what `policy` gives it."
        ),
    )
    password: SecretField = Field(
        None, description="The password to sign in with. Only its bcrypt hash reaches the cluster."
    )
    api_key: bool = Field(
        False, description="Lets `argocd account generate-token` make tokens for the account."
    )

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if not (self.password or self.api_key):
            raise ValueError("cannot sign in; give password: {secret: NAME}, or apiKey: true")
        return self


class _PasswordHash(SecretText):
    """The hash of a password, which is worked out only when the password is known."""

    def __str__(self) -> str:
        return f"<bcrypt hash of {self.parts[0]}>"


def config_entries(accounts: Mapping[str, ArgoCdAccount]) -> dict[str, str]:
    """Returns the entries of argocd-cm that declare the accounts.

    They are spelled as Argo CD writes them, with no space and no `enabled`. It would otherwise
    rewrite the ConfigMap when it makes a token, and admission would refuse that.
    """
    entries = {}
    for name, account in accounts.items():
        ways = {"apiKey": account.api_key, "login": account.password}
        entries[f"accounts.{name}"] = ",".join(way for way, is_open in ways.items() if is_open)
    return entries


def secret_entries(accounts: Mapping[str, ArgoCdAccount], instance: str) -> dict[str, SecretText]:
    """Returns the entries of argocd-secret that hold the passwords' hashes."""
    return {
        f"accounts.{name}.password": _PasswordHash(
            partial(_hashed, f"{instance}/{name}"), (account.password,)
        )
        for name, account in accounts.items()
        if account.password
    }


def policy_lines(accounts: Mapping[str, ArgoCdAccount]) -> Iterator[str]:
    """Yields the lines of policy.csv that give the accounts their rights.

    They name no role, since a line `g, NAME, ROLE` also holds for a provider's group of that name.
    """
    for name, account in sorted(accounts.items()):
        for right in _RIGHTS[account.role] if account.role else ():
            yield f"p, {name}, {right}, *, allow"


def _hashed(account: str, password: str) -> str:
    """Hashes a password as Argo CD does, but with a salt that comes from the account's full name.

    A random salt would change the Secret at every deploy.
    """
    import bcrypt  # Only a deploy and `drift` need it.

    digest = hashlib.sha256(account.encode()).digest()[:16]
    salt = base64.b64encode(digest).rstrip(b"=").translate(_BCRYPT_ALPHABET)
    # A password that was piped into the configuration ends in a newline, which nobody can type.
    typed = password.rstrip("\r\n").encode()[:_BCRYPT_INPUT_BYTES]
    return bcrypt.hashpw(typed, b"$2a$10$" + salt).decode()
