"""Helm's hooks. There is no release here, so they are ordinary objects or they are left out."""

from collections.abc import Sequence
from itertools import groupby

from tenantry.errors import Problem, SpecPath
from tenantry.objects.kinds import is_custom, is_workload
from tenantry.objects.model import Key, KubeObject

_HOOK = "helm.sh/hook"
_WEIGHT = "helm.sh/hook-weight"
_BEFORE = frozenset({"pre-install", "pre-upgrade", "crd-install"})
_AFTER = frozenset({"post-install", "post-upgrade"})


def with_hooks_settled(
    objects: Sequence[KubeObject], choice: str | None, path: SpecPath, problems: list[Problem]
) -> list[KubeObject]:
    """Test, rollback and delete hooks are always dropped: the last kind often erases data."""
    plain = [obj for obj in objects if not _events(obj)]
    hooks = [obj for obj in objects if _events(obj) & (_BEFORE | _AFTER)]
    if hooks and choice is None:
        message = (
            f"has Helm hooks, such as {hooks[-1].key}; write `hooks: apply` to deploy them as "
            "ordinary objects, or `hooks: skip`"
        )
        problems.append(Problem(message, path))
    if choice != "apply":
        return plain
    jobs = sorted((obj for obj in hooks if is_workload(obj.key)), key=_weight)
    result = [obj for obj in hooks if not is_workload(obj.key)]
    last = _in_turn([job for job in jobs if _events(job) & _BEFORE], (), result)
    result += [obj.but(needs=last) if is_workload(obj.key) else obj for obj in plain]
    # Custom objects already wait for all of an add-on's workloads, hooks included.
    installed = tuple(obj.key for obj in plain if not is_custom(obj.key))
    _in_turn([job for job in jobs if not _events(job) & _BEFORE], last + installed, result)
    return result


def _in_turn(
    jobs: Sequence[KubeObject], needs: tuple[Key, ...], result: list[KubeObject]
) -> tuple[Key, ...]:
    for _, same_weight in groupby(jobs, _weight):
        group = [job.but(needs=needs) for job in same_weight]
        result += group
        needs = tuple(job.key for job in group)
    return needs


def _events(obj: KubeObject) -> set[str]:
    return set((obj.annotations.get(_HOOK) or "").replace(",", " ").split())


def _weight(obj: KubeObject) -> int:
    try:
        return int(obj.annotations.get(_WEIGHT) or 0)
    except ValueError:
        return 0  # As Helm takes it.
