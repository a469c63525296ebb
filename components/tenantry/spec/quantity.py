"""Kubernetes quantities, spelled as the API server stores them so that no diff is left."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
}
_QUANTITY = re.compile(
    r"\+?(\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE]([-+]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?",
    re.ASCII,
)


@lru_cache(maxsize=4096)
def amount(text: str) -> Fraction:
    """Returns the exact value of a quantity, or raises ValueError."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f'"{text}" is not a quantity; {_remedy(text)}')
    number, exponent, suffix = match.groups(default="")
    scale = Fraction(10) ** int(exponent) if exponent else _BINARY.get(suffix) or _DECIMAL[suffix]
    return Fraction(number) * scale


@lru_cache(maxsize=4096)
def canonical(text: str) -> str:
    """Spells a quantity as the API server would: `0.5` is `500m`, and `1024Mi` is `1Gi`."""
    value = amount(text)
    if (value * 1000).denominator != 1:
        raise ValueError(f'"{text}" is finer than Kubernetes keeps; use a whole number of "m"')
    if value >= 2**63:
        raise ValueError(f'"{text}" is more than Kubernetes can count; use less than "8Ei"')
    if not value:
        return "0"
    scales = [*_DECIMAL.items(), *(_BINARY.items() if text.endswith("i") else ())]
    return next(f"{value / scale}{unit}" for unit, scale in reversed(scales) if not value % scale)


def spelled(value: Fraction, like: str) -> str:
    """Spells an amount as a quantity, in binary units if `like` has them and they fit."""
    if math.ceil(value) >= 2**63:
        return "8Ei"
    if like.endswith("i") and value % 1024 == 0:
        return canonical(f"{value // 1024}Ki")
    return canonical(f"{math.ceil(value * 1000)}m")


def _remedy(text: str) -> str:
    """Suggests how to write text that is not a quantity."""
    if match := re.fullmatch(r"([\d.]+) ?([kmgtp])i?b?", text, re.IGNORECASE):
        number, letter = match[1], match[2].upper()
        return f'use "{number}{"k" if letter == "K" else letter}" or "{number}{letter}i"'
    return 'write it as "2", "500m" or "4Gi"'


Quantity = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value),
    AfterValidator(canonical),
    WithJsonSchema({"type": ["string", "number"]}),
]
