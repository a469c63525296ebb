"""Replaces the name of a change's own place, so that like changes in many places are equal."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tenantry.plan.model import FieldChange, Risk, Step


class Placeholders:
    """Replaces names with their placeholders, wherever they stand as whole words."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names

    @cached_property
    def _word(self) -> re.Pattern[str]:
        words = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        return re.compile(rf"(?<![\w<])(?:{words})(?![\w>])")

    def step(self, step: Step) -> Step:
        """The step with placeholders in its name, its fields and its risks."""
        fields = []
        for path, old, new in step.fields:
            head, bracket, rest = path.partition("[name=")
            path = head + bracket + self.text(rest)
            fields.append(FieldChange(path, self._json(old), self._json(new)))
        risks = tuple(Risk(danger, self.text(message)) for danger, message in step.risks)
        return step._replace(name=self.text(step.name), fields=tuple(fields), risks=risks)

    def text(self, text: str) -> str:
        """The text with a placeholder for each name that stands in it as a whole word."""
        if not any(name in text for name in self._names):
            return text
        return self._word.sub(lambda match: self._names[match[0]], text)

    def _json(self, text: str | None) -> str | None:
        """JSON text with placeholders in its string values. None stays None."""
        if text is None or not any(name in text for name in self._names):
            return text
        return json.dumps(self._value(json.loads(text)), ensure_ascii=False)

    def _value(self, value: Any) -> Any:
        """Parsed JSON with placeholders in its string values, but not in its keys."""
        if isinstance(value, dict):
            return {name: self._value(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
