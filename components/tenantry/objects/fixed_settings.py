"""Finds the ways in which a patch could change an operator's fixed variables and flags."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from tenantry.objects.allowances import CONTAINER_LISTS
from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.lenient import maps, texts
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.pod_operator import PodOperator
from tenantry.text import some

# Kubernetes expands `$(NAME)`, so such a word may turn into any flag.
_UNKNOWN_FLAG = re.compile(r"[-\w.]*\$\(")
_WHOLE_FLAG = re.compile(r"--?\w[-\w.]*=")


def holds_namespace(variable: Body) -> bool:
    """Whether an entry of a container's `env` gives the pod's own namespace."""
    return bool(dig(variable, "valueFrom", "fieldRef", "fieldPath") == "metadata.namespace")


def changed_settings(before: KubeObject, after: KubeObject, operator: PodOperator) -> Iterator[str]:
    """Words each change to a workload that sets, or could set, a fixed variable or flag."""
    had, has = _containers(before), _containers(after)
    for name in {**had, **has}:
        old, new = had.get(name, {}), has.get(name, {})
        faults = [*_changed_variables(old, new, operator.fixed_env)]
        faults += islice(_changed_command(old, new, operator), 1)
        yield from (f"{what} in {before.key}, {remedy}" for what, remedy in faults)


def _changed_variables(old: Body, new: Body, fixed: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields what changes a container's fixed variables, each with its reason and remedy."""
    given = {each["name"] for each in maps(old, "env")}
    own = [each["name"] for each in maps(old, "env") if holds_namespace(each)]
    for name in dict.fromkeys([*own, *fixed]):
        if _entries(old, name) != _entries(new, name):
            yield f"changes {name}", "which tenantry sets; leave that alone"
    # A variable under `env` wins over any from `envFrom`.
    if names := [n for n in fixed if n not in given and _sources(old, n) != _sources(new, n)]:
        yield "changes envFrom", f"which could set {some(names)}; list each variable under env"


def _changed_command(old: Body, new: Body, operator: PodOperator) -> Iterator[tuple[str, str]]:
    """Yields what may change a container's fixed flags, each with its reason and remedy."""
    had, has, fixed = _words(old), _words(new), operator.fixed_args
    stock = json.dumps(old.get("args", []))
    repeat = f"a patch replaces all of args, so repeat these before yours: {stock}"
    if flags := [flag for flag in fixed if _uses(flag, had) != _uses(flag, has)]:
        is_added = not any(_uses(flag, had) for flag in flags)
        yield (
            f"changes {some(flags)}",
            f"which tenantry sets; {'remove it' if is_added else repeat}",
        )
    if old and new and (fixed or operator.fixed_env) and _program(old) != _program(new):
        yield "changes the program", f"which could undo its settings; leave command alone; {repeat}"
    if _loose_words(had, fixed) != _loose_words(has, fixed):
        yield "changes the words before a flag that tenantry sets", f"which may hide it; {repeat}"
    if fixed and any(map(_UNKNOWN_FLAG.match, set(has) - set(had))):
        yield "adds a $(VARIABLE)", "which could stand for any flag; write --FLAG=$(VARIABLE)"


def _containers(obj: KubeObject) -> dict[str, Body]:
    pod = dig(pod_template(obj.key, obj.body), "spec")
    return {each["name"]: each for name in CONTAINER_LISTS for each in maps(pod, name)}


def _entries(container: Body, variable: str) -> list[Body]:
    return [each for each in maps(container, "env") if each["name"] == variable]


def _sources(container: Body, variable: str) -> list[Body]:
    """Returns the entries of `envFrom` that could give a variable."""
    return [e for e in maps(container, "envFrom") if variable.startswith(e.get("prefix") or "")]


def _words(container: Body) -> list[str]:
    return [*texts(container, "command"), *texts(container, "args")]


def _program(container: Body) -> list[str]:
    """Returns a container's `command`, and its first argument unless that is a flag."""
    first = [word for word in [*texts(container, "args")][:1] if not word.startswith("-")]
    return [*texts(container, "command"), *first]


def _is_flag(word: str, flag: str) -> bool:
    return word.partition("=")[0].lstrip("-") == flag.lstrip("-")


def _uses(flag: str, words: Sequence[str]) -> list[Sequence[str]]:
    """Returns each use of a flag on a command line, with the next word if that may be its value."""
    return [
        words[index : index + (1 if "=" in word else 2)]
        for index, word in enumerate(words)
        if _is_flag(word, flag)
    ]


def _loose_words(words: Sequence[str], flags: Sequence[str]) -> list[str]:
    """Returns the words before the last of the flags, but for those of the form `--flag=value`.

    Any of them may end the flags, as `--` does, or take the next word for its value.
    """
    used = [index for index, word in enumerate(words) if any(_is_flag(word, f) for f in flags)]
    return [word for word in words[: max(used, default=0)] if not _WHOLE_FLAG.match(word)]
