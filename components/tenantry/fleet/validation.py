"""Validates trees against the specs, and keeps false and repeated errors out of the result."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from tenantry.errors import Place, Problem, SpecPath
from tenantry.fleet.nodes import Contents, Node
from tenantry.fleet.sizes import MAX_VALUES
from tenantry.spec.base import FileContext, Spec, problems_of, under

S = TypeVar("S", bound=Spec)


class Validated(NamedTuple, Generic[S]):
    """A spec, or None with its problems, and the name and path of each secret that it uses."""

    spec: S | None
    problems: list[Problem]
    secrets: list[tuple[str, SpecPath]]


def validate(
    model: type[S], node: Node, prefix: SpecPath, operators: Mapping[str, Any] | None = None
) -> Validated[S]:
    """Validates a node as `model`. The paths in the result start with `prefix`."""
    used: set[str] = set()
    spec, problems = None, []
    try:
        spec = model.model_validate(node.settings(), context=FileContext(operators or {}, used.add))
    except ValidationError as error:
        problems = under(prefix, problems_of(error))
    secrets = list(_secret_paths(node, used, prefix)) if used else []
    return Validated(spec, problems, secrets)


class Validator:
    """Validates a tree once for all the clusters and tenants for which it says the same.

    They then share one spec, which `TenantMemo` relies on.
    """

    def __init__(self, operators: Mapping[str, Any]) -> None:
        self._operators = operators
        self._contents = Contents()
        self._results: dict[tuple[type[Spec], SpecPath, int], Validated[Any]] = {}

    def make_room(self) -> None:
        """Forgets all results once they are many, so that clusters do not add up in memory."""
        if len(self._contents) > MAX_VALUES // 2:
            self._contents, self._results = Contents(), {}

    def validate(self, model: type[S], node: Node, prefix: SpecPath) -> Validated[S]:
        """As `validate`. Its problems have no lines, which may differ for the same content."""
        key = model, prefix, self._contents.number(node)
        if key not in self._results:
            self._results[key] = validate(model, node, prefix, self._operators)
        return self._results[key]


def _secret_paths(node: Node, names: set[str], path: SpecPath) -> Iterator[tuple[str, SpecPath]]:
    """Yields the name and path of each `{secret: NAME}` that has one of these names."""
    name = node.child("secret")
    if name and isinstance(name.value, str) and name.value in names and len(node.value) == 1:
        yield str(name.value), path
    children: list[tuple[str | int, Node]] = [*node.entries.items(), *enumerate(node.items)]
    for step, child in children:
        yield from _secret_paths(child, names, (*path, step))


def about_a_variable(problem: Problem, tree: Node) -> bool:
    """Whether a problem only echoes a variable that could not be substituted."""
    node = tree.at(problem.path)
    in_value = node is not None and isinstance(node.value, str) and node.templated
    return in_value or any("${" in str(step) for step in problem.path)


def needs_every_layer(problem: Problem, tree: Node) -> bool:
    """Whether a problem may be false if a layer is unread, since that could set what is missing."""
    node = tree.at(problem.path)
    about_the_key = problem.message.startswith("unknown") or problem.path[-2:-1] == ("namespaces",)
    return node is None or (isinstance(node.value, dict) and not about_the_key)


def once_each(problems: Iterable[Problem]) -> list[Problem]:
    """Sorts problems by file and line, and keeps one of a fault that many tenants share."""
    unique: dict[object, Problem] = {}
    for problem in problems:
        unique.setdefault((problem.place, problem.message, problem.path[-1:]), problem)
    return sorted(unique.values(), key=lambda problem: problem.place or Place(""))
