"""Counts the values that are read, and stops before they would fill the memory."""

from tenantry.errors import BadInput, Place, Problem

MAX_VALUES = 1_000_000
CHARACTERS_PER_VALUE = 128
"""A long text counts as many values."""
# Towards a cluster's limit, each thing counts for about the memory that it takes to judge it.
VALUES_PER_NAMESPACE = 20
VALUES_PER_SETTING = 2
VALUES_PER_OBJECT = 5


class TooLarge(BadInput):
    """Input past `MAX_VALUES`. Reading stops at it, and looks for no further faults."""


class ValueCount:
    """A running count of values. `fault` words passing the limit, and has `{}` in place of it."""

    def __init__(self, fault: str) -> None:
        self._fault = fault
        self._count = 0

    def add(self, values: int, place: Place) -> None:
        """Counts values that are written at `place`, or raises TooLarge if they do not fit."""
        self._count += values
        if self._count > MAX_VALUES:
            message = self._fault.replace("{}", f"more than {MAX_VALUES:,} values")
            raise TooLarge([Problem(message, place=place)])
