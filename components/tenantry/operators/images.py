"""Replaces a definition's images: in its containers, and wherever else it names them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tenantry.kit import Body, Problem, SpecPath, format_path
from tenantry.operators.bodies import containers_of, kind_and_name, map_text, texts_of


class ImageOverrides:
    """A tenant's `images`, by container name, for the `objects` of one definition.

    Operators often start helpers from their own image, which a variable or a flag then names.
    """

    def __init__(self, objects: Sequence[Body], images: Mapping[str, str]) -> None:
        self._objects = objects
        self._images = images
        self._names: dict[str, list[str]] = {}
        for body in objects if images else ():
            for container in containers_of(body):
                if container["name"] in images and container.get("image"):
                    self._names.setdefault(container["image"], []).append(container["name"])
        self._replacements = {
            old: images[names[0]]
            for old, names in self._names.items()
            if len({images[name] for name in names}) == 1
        }
        self._pinned = _pattern([old for old in self._names if _is_pinned(old)])

    def applied(self, body: Body) -> Body:
        """Returns an object with the new images. In a container, its own override comes first."""
        if not self._images:
            return body
        result = self._replaced(body, {})
        for old, new in zip(containers_of(body), containers_of(result), strict=True):
            image = old.get("image") or ""
            if own := self._images.get(old["name"]) or self._replacements.get(image):
                new.update(self._replaced(old, {image: own}), image=own)
        return result

    def left_over(self, file: str) -> Iterator[Problem]:
        """Warns where a replaced image is still named, as it was not clear what to put there."""
        # A bare word such as `redis` is as likely a host's name.
        new = set(self._images.values())
        unclear = [
            old
            for old in self._names
            if (old not in self._replacements if _is_pinned(old) else "/" in old) and old not in new
        ]
        pattern = _pattern(unclear)
        for body in self._objects if unclear else ():
            for path, text in texts_of(self.applied(body)):
                for old in pattern.findall(text):
                    why = "has several replacements" if _is_pinned(old) else "has no tag"
                    yield Problem(
                        f"{kind_and_name(body)} still names {old} in {_where(body, path)}, as "
                        f"that image {why}; change it in {file}",
                        ("images", self._names[old][0]),
                    )

    def _replaced(self, data: Body, own: Mapping[str, str]) -> Body:
        """Returns a copy in whose text each pinned image is replaced, as `own` says if it does."""

        def replacement(match: re.Match[str]) -> str:
            return own.get(match[1]) or self._replacements.get(match[1], match[1])

        copy: Body = map_text(data, lambda text, _: self._pinned.sub(replacement, text))
        return copy


def _is_pinned(image: str) -> bool:
    """Whether it has a tag or a digest. Without one, the same text may mean something else."""
    return ":" in image.rpartition("/")[2]


def _pattern(images: Collection[str]) -> re.Pattern[str]:
    """Matches each of these images in text, but not as a part of a longer one."""
    names = "|".join(map(re.escape, images)) or "(?!)"
    return re.compile(rf"(?:(?<![-\w./@])|(?<=://))({names})(?![-\w/:@]|\.\w)")


def _where(body: Body, path: SpecPath) -> str:
    """Words a path in an object. A container's variable goes by its name."""
    holder: Any = body
    for step in path[:-1]:
        holder = holder[step]
    is_variable = path[-3:-2] == ("env",) and "name" in holder
    return f"the variable {holder['name']}" if is_variable else format_path(path)
