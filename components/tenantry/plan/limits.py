"""Describes the changes that widen a namespace's `limits`, which it carries as annotations."""

from collections.abc import Iterator

from tenantry.objects import allowances
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body


def wider_limits(old: Body | None, new: Body) -> Iterator[str]:
    """Describes how a Namespace's limits allow more than they did, or than the defaults if new."""
    for name, annotation in allowances.ANNOTATIONS.items():
        before, after = _limit_entries(old, annotation), _limit_entries(new, annotation)
        if before is None or before == after:
            continue
        if after is None:
            yield f"limits.{name} no longer applies"
        elif annotation == allowances.NODE_SELECTOR:
            if lost := _uncovered(annotation, before, after):
                yield f"limits.{name} no longer requires {', '.join(lost)}"
        elif gained := _uncovered(annotation, after, before):
            yield f"limits.{name} now allows {', '.join(gained)}"


def _uncovered(annotation: str, entries: list[str], others: list[str]) -> list[str]:
    """Picks the entries of a limit that none of the `others` is equal to, or wider than."""
    had = set(others)
    return [entry for entry in entries if had.isdisjoint([entry, *_wider(annotation, entry)])]


def _wider(annotation: str, entry: str) -> Iterator[str]:
    """Yields each entry that would cover this one: a registry's parent, or a host's wildcard."""
    for index, character in enumerate(entry):
        if annotation == allowances.REGISTRIES and character == "/":
            yield entry[:index]
        elif annotation == allowances.HOSTNAMES and character == ".":
            yield f"*{entry[index:]}"


def _limit_entries(namespace: Body | None, annotation: str) -> list[str] | None:
    """Returns one limit's entries from a Namespace's annotation, else its default, else None."""
    text = dig(namespace, "metadata", "annotations", annotation)
    if text is None:
        return allowances.DEFAULTS.get(annotation)
    return [entry for entry in str(text).split(",") if entry]
