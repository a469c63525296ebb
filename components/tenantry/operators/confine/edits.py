"""Carries a user's edits of a definition over to the definition of the next release.

It is a three-way merge of what `confine` wrote, what the file says now, and what `confine` writes
for the new release. Where the user and upstream changed one value, the user's stays.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from tenantry import kit
from tenantry.kit import Body, compact, dig, key_of
from tenantry.operators.bodies import kind_and_name
from tenantry.operators.confine.entries import Path, by_identity, spelled
from tenantry.operators.confine.manifest import is_untimely_hook
from tenantry.operators.confine.rules import describe_rule

DECLARATIONS = ("clusterReads", "apiServerPods", "waivers")
"""The keys of a definition that only its user decides on."""

_GENERATED = ("release", "confinedWith", "unconfined")
_ABSENT: Any = object()
_UNKNOWN: Any = object()
# An image's tag or digest, or a version of three numbers.
_VERSION = re.compile(r"(?<=/)([-\w.]+)[:@][-\w.:@]+|(?<![\d.])\d+\.\d+\.\d+(?![\d.])")

State = Literal["kept", "conflict", "unclear", "added", "homeless"]


class Edit(NamedTuple):
    """One difference between a definition and what `confine` writes, and what became of it.

    `kept` is an edit. So is `conflict`, where upstream changed that value too, and `homeless`,
    where it dropped that object or container. With no record of what `confine` wrote, `unclear`
    stays as it may be an edit, and `added` is taken from upstream though it may undo one.
    """

    path: str
    state: State
    upstream: Any = None
    """The new release's value, where the user's stays in place of it."""


class _Grant(NamedTuple):
    """One verb on one resource or URL. `group` is None for a URL."""

    group: str | None
    resource: str
    names: tuple[str, ...]
    verb: str


def with_edits(written: Body | None, edited: Body, new: Body) -> tuple[Body, list[Edit]]:
    """Returns the `new` definition with the changes from `written` to `edited`, and lists them.

    If `written` is unknown, all of `edited` stays but its CRDs, its versions and untimely hooks.
    """
    merge, fixed = _Merge(), (*_GENERATED, *DECLARATIONS)
    mine, theirs = ({k: v for k, v in each.items() if k not in fixed} for each in (edited, new))
    if written is None:
        mine = compact(**_without_untimely_hooks(mine))
        crds = by_identity(mine.get("crds", ()), "") | by_identity(theirs.get("crds", ()), "")
        mine |= compact(crds=list(crds.values()))
        if mine.get("podSecurity") == _level_needed(mine.get("objects", ())):
            mine["podSecurity"] = theirs["podSecurity"]
    base = _UNKNOWN if written is None else {k: v for k, v in written.items() if k not in fixed}
    result = merge.value(base, mine, theirs, ())
    result |= {key: new[key] for key in _GENERATED if key in new}
    return result | {key: edited[key] for key in DECLARATIONS if key in edited}, merge.edits


def without_additions(definition: Body, name: str) -> Body:
    """Takes out of a definition what `confine` adds to upstream's, or keeps only on a condition.

    A file without a record may lack any of that, and its user did not remove it.
    """
    roles = {key_of(role).name: role for role in definition.get("clusterRoles", ())}
    renamed = {}
    for old, role in roles.items():
        new = old if old.startswith(f"tenantry:{name}:") else f"tenantry:{name}:{old}"
        renamed[new] = role | {"metadata": role["metadata"] | {"name": new}}
    definition = definition | compact(clusterRoles=list(renamed.values()))
    conditional = ("namespaces", "endpoints", "endpointslices", "clusterroles")
    for body in (*definition.get("objects", ()), *renamed.values()):
        if key_of(body).group == kit.RBAC and "rules" in body:
            body["rules"] = _rules(
                g for g in _grants(body["rules"]) if g.resource not in conditional
            )
        pod = dig(kit.pod_template(key_of(body), body), "spec") or {}
        for holder in (pod, *pod.get("initContainers", ()), *pod.get("containers", ())):
            context = holder.get("securityContext", {})
            context.pop("seccompProfile" if holder is pod else "capabilities", None)
            if not context:
                holder.pop("securityContext", None)
    return definition


def _without_untimely_hooks(definition: Body) -> Body:
    """Takes the hooks that are not for an install out of a definition, wherever it lists them."""
    objects = definition.get("objects", ())
    hooks = {kind_and_name(body) for body in objects if is_untimely_hook(body)}
    secrets = definition.get("secrets", {})
    return definition | {
        "objects": [body for body in objects if kind_and_name(body) not in hooks],
        "clusterRoles": [b for b in definition.get("clusterRoles", ()) if not is_untimely_hook(b)],
        "editable": [name for name in definition.get("editable", ()) if name not in hooks],
        "secrets": {name: keys for name, keys in secrets.items() if f"Secret/{name}" not in hooks},
    }


class _Merge:
    """Merges three versions of a value, and collects the edits that it meets."""

    def __init__(self) -> None:
        self.edits: list[Edit] = []

    def value(self, base: Any, mine: Any, new: Any, path: Path) -> Any:
        """Returns the merged value. Any of the four may be `_ABSENT`, and `base` `_UNKNOWN`."""
        if mine in (base, new):
            return new
        if isinstance(mine, dict) and isinstance(new, dict) and path[-2:-1] != ("env",):
            return self._map(base, mine, new, path)
        lists: list[Any] = [[] if each is _ABSENT else each for each in (mine, new)]
        if all(isinstance(each, list) for each in lists):
            is_rules = path[-1] == "rules" and path[-2].startswith(("[Role/", "[ClusterRole/"))
            merge = self._rules if is_rules else self._list
            known = base if base is _UNKNOWN or isinstance(base, list) else []
            return merge(known, lists[0], lists[1], path) or (mine if mine == [] else _ABSENT)
        if path[-1] == "image" and isinstance(mine, str) and isinstance(new, str):
            return self._image(base, mine, new, path)
        return (
            self._guess(mine, new, path) if base is _UNKNOWN else self._own(base, mine, new, path)
        )

    def _note(self, path: Path, state: State, upstream: Any = None) -> None:
        self.edits.append(Edit(spelled(path), state, None if upstream is _ABSENT else upstream))

    def _own(self, base: Any, mine: Any, new: Any, path: Path) -> Any:
        """Keeps a value that the user changed, added or removed as a whole."""
        if new == base:
            self._note(path, "kept")
        elif new is _ABSENT and _is_object_or_container(path):
            self._note(path, "homeless")
        else:
            self._note(path, "conflict", None if _is_object_or_container(path) else new)
        return mine

    def _guess(self, mine: Any, new: Any, path: Path) -> Any:
        """Keeps what may be the user's value, unless it is missing or differs only in versions."""
        if mine is _ABSENT:
            self._note(path, "added")
            return new
        if new is not _ABSENT and _unversioned(mine) == _unversioned(new):
            return new
        # Were it renamed upstream, two controllers would run.
        runs = _is_object_or_container(path) and ("image" in mine or dig(mine, "spec", "template"))
        self._note(path, "homeless" if runs else "unclear", new)
        return mine

    def _map(self, base: Any, mine: Body, new: Body, path: Path) -> Body:
        merged = {}
        for key in new | mine:
            old = base.get(key, _ABSENT) if isinstance(base, dict) else _ABSENT
            old = _UNKNOWN if base is _UNKNOWN else old
            value = self.value(old, mine.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
            if value is not _ABSENT:
                merged[key] = value
        return merged

    def _list(self, base: Any, mine: list[Any], new: list[Any], path: Path) -> list[Any]:
        """Merges entry by entry, in the user's order unless upstream changed the order."""
        old = base if base is _UNKNOWN else by_identity(base, path[-1])
        own, theirs = by_identity(mine, path[-1]), by_identity(new, path[-1])
        merged = self._map(old, own, theirs, path)
        is_unchanged = old is not _UNKNOWN and list(old) == list(theirs)
        lead, other = (own, theirs) if is_unchanged else (theirs, own)
        # An entry that only the other list has stays behind the one that it followed there.
        following: dict[str, list[str]] = defaultdict(list)
        last = ""
        for step in other:
            if step in lead:
                last = step
            else:
                following[last].append(step)
        order = [each for step in ("", *lead) for each in (step, *following[step])]
        return [merged[step] for step in order if step in merged]

    def _rules(self, base: Any, mine: list[Body], new: list[Body], path: Path) -> list[Body]:
        """Merges a role's rules right by right, since each side may group them in its own way."""
        own, theirs = dict.fromkeys(_grants(mine)), dict.fromkeys(_grants(new))
        old = theirs if base is _UNKNOWN else dict.fromkeys(_grants(base))
        added = _rules(grant for grant in own if grant not in old and grant not in theirs)
        gone = dict.fromkeys(grant for grant in old if grant not in own and grant in theirs)
        for rule in added:
            self._note(
                (*path, f"[{describe_rule(rule)}]"), "unclear" if base is _UNKNOWN else "kept"
            )
        for rule in _rules(gone):
            self._note((*path, f"[{describe_rule(rule)}]"), "added" if base is _UNKNOWN else "kept")
        if base is _UNKNOWN:
            return [*new, *added]
        if old.keys() == theirs.keys():
            return mine
        result = []
        for rule in new:
            left = [grant for grant in _grants([rule]) if grant not in gone]
            result += [rule] if gone.keys().isdisjoint(_grants([rule])) else _rules(left)
        return [*result, *added]

    def _image(self, base: Any, mine: str, new: str, path: Path) -> str:
        """Merges an image's repository and its tag apart, so that a mirror follows the releases."""
        (repository, tag), (new_repository, new_tag) = _image_parts(mine), _image_parts(new)
        if base is _UNKNOWN:
            if repository != new_repository:
                self._note(path, "unclear", new)
            return repository + new_tag
        old_repository, old_tag = _image_parts(base if isinstance(base, str) else "")
        if tag == old_tag and new_repository == old_repository:
            self._note(path, "kept")
            return repository + new_tag
        return str(self._own(base, mine, new, path))


def _is_object_or_container(path: Path) -> bool:
    is_object = len(path) == 2 and path[0] in ("objects", "clusterRoles", "crds")
    return is_object or path[-2:-1] in (("containers",), ("initContainers",))


def _image_parts(image: str) -> tuple[str, str]:
    """Splits an image into its repository, and its tag and digest."""
    name = image.partition("@")[0]
    colon = name.find(":", name.rfind("/") + 1)
    end = colon if colon >= 0 else len(name)
    return image[:end], image[end:]


def _unversioned(value: Any) -> str:
    return _VERSION.sub(lambda match: match[1] or "", str(value).replace("\\n", " "))


def _level_needed(objects: Sequence[Body]) -> str:
    """Returns the strictest Pod Security level that admits the pods of all these objects."""
    templates = filter(None, (kit.pod_template(key_of(body), body) for body in objects))
    levels = [kit.level_needed(template["spec"])[0] for template in templates]
    return max(["restricted", *levels], key=list[str](kit.POD_SECURITY_LEVELS).index)


def _grants(rules: Iterable[Body]) -> Iterator[_Grant]:
    for rule in rules:
        names = tuple(rule.get("resourceNames") or ())
        targets: list[tuple[str | None, str]] = [
            (None, u) for u in rule.get("nonResourceURLs") or ()
        ]
        targets += [
            (g, r) for g in rule.get("apiGroups") or () for r in rule.get("resources") or ()
        ]
        for group, resource in targets:
            yield from (_Grant(group, resource, names, verb) for verb in rule["verbs"])


def _rules(grants: Iterable[_Grant]) -> list[Body]:
    """Writes grants as rules, one for each resource."""
    verbs: dict[tuple[str | None, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for grant in grants:
        verbs[grant[:3]].append(grant.verb)
    return [
        {"nonResourceURLs": [resource], "verbs": each}
        if group is None
        else kit.rbac.rule(group, resource, " ".join(each), names)
        for (group, resource, names), each in verbs.items()
    ]
