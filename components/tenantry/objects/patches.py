"""Applies patches to objects, and traces an add-on's faults to its patches."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby

from tenantry.errors import Problem, SpecPath, format_path
from tenantry.objects.custom import CustomSchemas
from tenantry.objects.manifests import in_namespace
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.strategic_merge import MergeResult, StrategicMerge
from tenantry.spec.addon import AddonSpec, Patch, Target
from tenantry.spec.base import problems_of, under
from tenantry.spec.built_in import schema_of
from tenantry.spec.manifest import check_manifest
from tenantry.spec.openapi import ANY_OBJECT, Schema
from tenantry.text import Choices

_SHORT_RUN = 6
_Name = tuple[str, ...]


class Patchable:
    """Objects that patches change and remove in turn, kept so that a target's are quickly found."""

    def __init__(self, objects: Iterable[KubeObject]) -> None:
        self.objects: dict[int, KubeObject] = {}
        """Those that are left, by the position that each had at the start."""
        self._positions: dict[_Name, set[int]] = defaultdict(set)
        for position, obj in enumerate(objects):
            self.put(position, obj)

    def put(self, position: int, obj: KubeObject) -> None:
        """Stores an object, which may have another name or other labels than the one before."""
        self.objects[position] = obj
        for name in _names(obj):
            self._positions[name].add(position)

    def matching(self, target: Target) -> dict[int, KubeObject]:
        """Returns the objects that a target matches, in order and by position."""
        fewest = min((self._positions[name] for name in _wanted_names(target)), key=len)
        left = ((at, self.objects[at]) for at in sorted(fewest) if at in self.objects)
        return {at: obj for at, obj in left if matches(target, obj)}


def patched(
    objects: Sequence[KubeObject],
    patches: Mapping[str, Patch],
    path: SpecPath,
    schemas: CustomSchemas,
    problems: list[Problem],
    warnings: list[Problem],
) -> list[KubeObject]:
    """Returns the objects with the patches applied in order. `path` leads to the patches."""
    patchable = Patchable(objects)
    result = patchable.objects
    missed: dict[str, Target] = {}

    def apply(labels: Sequence[str]) -> bool:
        run, at = [patches[label] for label in labels], (*path, labels[0], "merge")
        found = patchable.matching(run[0].target)
        missed.update(dict.fromkeys(() if found else labels, run[0].target))
        if run[0].remove:
            for index in found:
                del result[index]
            return True
        merges = _merge_run(patchable, run, schemas)
        for merge in merges.values() if merges else ():
            problems.extend(under(at, merge.problems))
            warnings.extend(under(at, merge.warnings))
        return merges is not None

    apply_in_runs(patches, apply)
    misses = Misses(result.values() if missed else (), "the add-on")
    problems += (
        Problem(misses.why(each), (*path, label, "target")) for label, each in missed.items()
    )
    return list(result.values())


def _merge_run(
    patchable: Patchable, run: Sequence[Patch], schemas: CustomSchemas
) -> dict[int, StrategicMerge] | None:
    """Applies patches that share a target to each object that the target matches.

    It returns each object's `StrategicMerge`, with its problems and warnings, by position. If there
    are several patches and any problem or warning, it changes nothing and returns None, so that
    the caller can find the patch at fault.
    """
    found, parts = patchable.matching(run[0].target), [patch.merge for patch in run]
    merges = {index: StrategicMerge() for index in found}
    bodies = {i: merged_object(found[i], parts, schemas, merge) for i, merge in merges.items()}
    if run[1:] and any(merge.problems or merge.warnings for merge in merges.values()):
        return None
    for index, body in bodies.items():
        patchable.put(index, found[index].but(body=body))
    return merges


def apply_in_runs(patches: Mapping[str, Patch], apply: Callable[[Sequence[str]], bool]) -> None:
    """Calls `apply` with the patches' labels in order: one at a time, or a long run for one target.

    An object is checked whole after each call, which for each of many patches would take the square
    of the time. If there is anything to say of a run, `apply` must change nothing and return False.
    It then gets each half, until the patch that is to blame stands alone.
    """

    def attempt(labels: Sequence[str]) -> None:
        if len(labels) <= _SHORT_RUN:
            for label in labels:
                apply([label])
        elif not apply(labels):
            attempt(labels[: len(labels) // 2])
            attempt(labels[len(labels) // 2 :])

    def run_of(label: str) -> object:
        """Returns a patch's target, or its label if it may change which objects that matches."""
        patch, metadata = patches[label], patches[label].merge.get("metadata", {})
        renames = not isinstance(metadata, dict) or metadata.keys() - {"labels", "annotations"}
        retypes = any(key in ("apiVersion", "kind") or key.startswith("$") for key in patch.merge)
        return label if patch.remove or patch.target.labels or renames or retypes else patch.target

    for _, labels in groupby(patches, run_of):
        attempt(list(labels))


def _names(obj: KubeObject) -> list[_Name]:
    """Returns each thing that a target can ask of an object, beside its kind."""
    kind, labels = obj.key.kind, obj.labels
    own = [("name", obj.key.name), ("namespace", obj.key.namespace)]
    return [
        (kind,),
        *((kind, *pair) for pair in own),
        *((kind, "label", *pair) for pair in labels.items()),
    ]


def _wanted_names(target: Target) -> list[_Name]:
    """Returns those of an object's `_names` that a target asks for."""
    kind, own = target.kind, [("name", target.name), ("namespace", target.namespace)]
    name, namespace = ([(kind, field, value)] if value else [] for field, value in own)
    return [*name, *((kind, "label", *pair) for pair in target.labels.items()), *namespace, (kind,)]


def blame_patches(
    problems: Iterable[Problem], addons: Mapping[str, AddonSpec], schemas: CustomSchemas
) -> list[Problem]:
    """Moves each fault of an add-on's manifest to the patch that wrote that part, if one did."""
    histories = cache(lambda name: _histories(addons[name], schemas))

    def blamed(problem: Problem) -> Problem:
        match problem.path:
            case ("addons", str(name), "manifests", int(index), *steps) if steps:
                (original, applied, result), path = histories(name)[index], tuple(steps)
            case _:
                return problem
        in_original = result.source_in(original.body, path) if applied else path
        for label in reversed(applied):
            found = result.source_in(addons[name].patches[label].merge, path)
            if len(found) == len(path) or len(found) > len(in_original):
                message = f"in {original.key}, {format_path(path)}: {problem.message}"
                return Problem(message, ("addons", name, "patches", label, "merge", *found))
        # A patch that deletes an entry of a list moves the later ones.
        moved = (*problem.path[:4], *in_original, *path[len(in_original) :])
        return problem._replace(path=moved)

    return [blamed(problem) for problem in problems]


def _histories(
    addon: AddonSpec, schemas: CustomSchemas
) -> list[tuple[KubeObject, list[str], MergeResult]]:
    """Returns each manifest as written, the labels of the patches it got, and the result."""
    written = [KubeObject(in_namespace(each, addon.namespace, ())) for each in addon.manifests]
    merging = {label: patch for label, patch in addon.patches.items() if not patch.remove}
    patchable, applied = Patchable(written), [list[str]() for _ in written]

    def apply(labels: Sequence[str]) -> bool:
        merges = _merge_run(patchable, [merging[label] for label in labels], schemas)
        for index in merges or ():
            applied[index] += labels
        return merges is not None

    apply_in_runs(merging, apply)
    results = (MergeResult(o.body, schema_for(o, schemas)) for o in patchable.objects.values())
    return list(zip(written, applied, results, strict=True))


def schema_for(obj: KubeObject, schemas: CustomSchemas) -> Schema:
    """Returns the schema that says how the lists of an object merge."""
    return schema_of(obj.body["apiVersion"], obj.key.kind) or schemas.schema_of(obj) or ANY_OBJECT


def matches(target: Target, obj: KubeObject) -> bool:
    """Whether an object has the target's kind, and any name, namespace and labels that it gives."""
    return (
        target.kind == obj.key.kind
        and target.name in (None, obj.key.name)
        and target.namespace in (None, obj.key.namespace)
        and target.labels.items() <= obj.labels.items()
    )


class Misses:
    """Words why patches match none of some objects, which are `whose`."""

    def __init__(self, objects: Collection[KubeObject], whose: str) -> None:
        self._whose = whose
        self._names: dict[str, set[str]] = {}
        for obj in objects:
            self._names.setdefault(obj.key.kind, set()).add(obj.key.name)
        self._kinds = Choices(self._names)
        self._choices = {kind: Choices(names) for kind, names in self._names.items()}

    def names_of(self, kind: str) -> Collection[str]:
        """Returns the names of the objects of one kind."""
        return self._names.get(kind, ())

    def why(self, target: Target) -> str:
        """Says which part of a target no object has, with the remedy."""
        kind, name = target.kind, target.name
        if kind not in self._names:
            why = f"{self._whose} has no {kind}; {self._kinds.remedy(kind)}"
        elif name and name not in self._names[kind]:
            why = f'no {kind} is named "{name}"; {self._choices[kind].remedy(name)}'
        else:
            why = f"no such {kind} has this namespace and these labels; fix them"
        return f"the patch matches nothing: {why}"


def merged_object(
    obj: KubeObject, patches: Iterable[Body], schemas: CustomSchemas, merge: StrategicMerge
) -> Body:
    """Merges patches into one object. A Secret's key may move between its two data fields."""
    body = obj.body
    is_secret = obj.key[:2] == ("", "Secret")
    for patch in patches:
        # A key is one value, whichever of the two fields holds it.
        for field, other in (("data", "stringData"), ("stringData", "data")) if is_secret else ():
            if isinstance(body.get(field), dict) and (replaced := patch.get(other)):
                body = {**body, field: {k: v for k, v in body[field].items() if k not in replaced}}
        body = merge.merged(body, patch, schema_for(obj, schemas))
    try:
        # A patch's scalars get their types here, where the kind is known.
        body = check_manifest(body)
    except ValueError as error:
        merge.problems += problems_of(error)
    if merge.problems:
        return obj.body
    return {k: v for k, v in body.items() if v != {} or k not in ("data", "stringData")}
