"""A deliberate exception to the isolation rule. It grants nothing: it lets a grant pass `check`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tenantry.spec.access import Subjects
from tenantry.spec.names import Name, ObjectName, Text

Risk = Literal[
    "privilegedPods",
    "endpoints",
    "externalRole",
    "deviceAdminAccess",
    "sharedVolume",
    "sharedIdentity",
]


class Sharing(Subjects):
    """One declared exception: a guest holds a role, an add-on lends one, or a risk is accepted."""

    tenant: Name | None = Field(
        None, description="Another tenant whose members and ServiceAccounts may hold `role` here."
    )
    addon: Name | None = Field(
        None,
        description="An add-on that may bind this tenant to `role`, cluster-wide or in a platform "
        "namespace.",
    )
    secret_store: ObjectName | None = Field(
        None,
        description="The name of a cluster-wide secret store or generator that this tenant "
        "shares. Each tenant that can use it needs the entry.",
    )
    accept: Risk | None = Field(
        None, description="A risk to other tenants that you accept for this one."
    )
    role: Text | None = Field(
        None,
        description="The one Role or ClusterRole that the entry permits. It is required with "
        "guests, `tenant`, `addon` and `accept: externalRole`.",
    )
    reason: Text = Field(description="Why the exception is made. `check` shows it.")

    def __bool__(self) -> bool:
        """Is always true, unlike `Subjects`, since an entry need not name a subject."""
        return True

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        """Requires exactly one kind of exception, and `role` if it applies."""
        guests = self.groups or self.users or self.service_accounts
        if sum(map(bool, (guests, self.tenant, self.addon, self.secret_store, self.accept))) != 1:
            raise ValueError(
                "give exactly one of tenant, addon, secretStore, accept and guests "
                "(groups, users or serviceAccounts)"
            )
        needs_role = self.accept in (None, "externalRole") and not self.secret_store
        if needs_role and not self.role:
            raise ValueError("name the role that this covers, as in role: view")
        if self.role and not needs_role:
            other = f"accept: {self.accept}" if self.accept else "secretStore"
            raise ValueError(f"role does not go with {other}; remove it")
        return self
