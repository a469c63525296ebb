"""Groups, users and ServiceAccounts, as RBAC names them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from tenantry.spec.base import Spec
from tenantry.spec.names import Text, check_name


def _check_account(text: str) -> str:
    """Returns the text if it names a ServiceAccount as NAMESPACE/NAME, or raises ValueError."""
    namespace, slash, name = text.partition("/")
    if not slash or not name or "/" in name:
        raise ValueError(f'"{text}" does not name a ServiceAccount; write "NAMESPACE/NAME"')
    for part in (namespace, *name.split(".")):
        check_name(part)
    return text


class Subjects(Spec):
    """A set of groups, users and ServiceAccounts. It is false if it names nobody."""

    groups: list[Text] = Field(
        default=[], description="Groups, as your identity provider names them."
    )
    users: list[Text] = Field(
        default=[], description="Users, as your identity provider names them."
    )
    service_accounts: list[Annotated[str, AfterValidator(_check_account)]] = Field(
        default=[], description="ServiceAccounts, each written as `NAMESPACE/NAME`."
    )

    def __bool__(self) -> bool:
        return bool(self.groups or self.users or self.service_accounts)


class Members(Subjects):
    """The subjects who hold one role in a tenant: its owners, editors or viewers."""

    role: Text | None = Field(
        default=None,
        description="The ClusterRole that these members get in each namespace. Default: `admin` "
        "for owners, `edit` for editors and `view` for viewers.",
    )
