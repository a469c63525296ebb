"""A choice among a tenant's namespaces."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Discriminator, Tag

from tenantry.spec.names import Name

Selection = Annotated[
    Annotated[Literal["own", "*"], Tag("<word>")] | Annotated[list[Name], Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<word>"),
]


def selected(choice: Selection, own: str, namespaces: Sequence[str]) -> list[str]:
    if isinstance(choice, list):
        return list(dict.fromkeys(choice))
    return [own] if choice == "own" else list(namespaces)
