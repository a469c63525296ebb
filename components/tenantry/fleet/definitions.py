"""Reads the operator definitions in `stacks/operators/`."""

from collections.abc import Mapping

from tenantry.errors import Problem
from tenantry.fleet.nodes import Node
from tenantry.spec.operator import OperatorSpec


def read_definitions(
    files: Mapping[str, Node], problems: list[Problem]
) -> dict[str, type[OperatorSpec]]:
    return {}
