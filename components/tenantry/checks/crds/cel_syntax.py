"""Parses the CEL of a CRD's validation rules into a tree."""

import functools
import re
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""
      //[^\n]*
    | [rRbB]{0,2}(?:\"\"\".*?\"\"\"|'''.*?''')
    | [bB]?[rR](?:"[^"]*"|'[^']*')
    | [bB]?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | \d+\.\d+(?:[eE][+-]?\d+)? | \d+[eE][+-]?\d+
    | \w+ | && | \|\| | [<>=!]= | ["'].* | \S
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RAW_TEXT = re.compile(r"""[rR](?:"[^"]*"|'[^']*')""")
_PLAIN_TEXT = re.compile(r""""(?:\\[\\'"]|[^"\\])*"|'(?:\\[\\'"]|[^'\\])*'""")
# The binary operators, from the loosest to the tightest.
_LEVELS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))


class Expression(NamedTuple):
    """A node of a rule. `value` is a literal's value, or the name of what is read or called.

    `kind` is an operator, or `literal`, `name`, `list`, `select`, `optional`, `index`, `call` or
    `opaque`. A method's first operand is its receiver.
    """

    kind: str
    value: Any = None
    operands: tuple["Expression", ...] = ()


OPAQUE = Expression("opaque")
"""Stands for a part of a rule that is not understood, such as a map or a float."""


@functools.cache
def parse_rule(text: str) -> Expression:
    """Parses a rule. It is OPAQUE as a whole if it cannot be parsed."""
    parser = _RuleParser(text)
    try:
        tree = parser.expression()
        parser.expect("")
    except (ValueError, RecursionError):
        return OPAQUE
    return tree


class _RuleParser:
    """A recursive descent parser, which raises ValueError at a token that it does not expect."""

    def __init__(self, text: str) -> None:
        tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
        self.rest: list[str] = ["", *reversed(tokens)]

    def take(self, *wanted: str) -> str | None:
        """Consumes and returns the next token if it is one of `wanted`."""
        return self.next() if self.rest[-1] in wanted else None

    def next(self) -> str:
        if not self.rest[-1]:
            raise ValueError("the rule ends early")
        return self.rest.pop()

    def expect(self, token: str) -> None:
        if self.rest.pop() != token:
            raise ValueError(f"expected {token}")

    def expression(self) -> Expression:
        condition = self.binary(0)
        if not self.take("?"):
            return condition
        then = self.binary(0)
        self.expect(":")
        return Expression("?", None, (condition, then, self.expression()))

    def binary(self, level: int) -> Expression:
        if level == len(_LEVELS):
            return self.unary()
        left = self.binary(level + 1)
        while operator := self.take(*_LEVELS[level]):
            left = Expression(operator, None, (left, self.binary(level + 1)))
        return left

    def unary(self) -> Expression:
        if self.take("!"):
            return Expression("!", None, (self.unary(),))
        if self.take("-"):
            return Expression("-", None, (Expression("literal", 0), self.unary()))
        return self.member()

    def member(self) -> Expression:
        """Parses a value with the fields, methods and indexes that follow it."""
        node = self.primary()
        while token := self.take(".", "["):
            kind = "optional" if self.take("?") else "select"
            if token == "[":
                operands = node, *self.listed("]")
                node = Expression("index", None, operands) if kind == "select" else OPAQUE
            elif not _NAME.fullmatch(name := self.next()):
                raise ValueError("expected a name")
            elif self.take("("):
                node = Expression("call", name, (node, *self.listed(")")))
            else:
                node = Expression(kind, name, (node,))
        return node

    def primary(self) -> Expression:
        token = self.next()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "[":
            return Expression("list", None, self.listed("]"))
        if token == "{":
            while not self.take("}"):
                self.expression()
                self.take(":", ",")
            return OPAQUE
        if token in ("true", "false"):
            return Expression("literal", token == "true")
        if not _NAME.fullmatch(token):
            return _literal(token)
        if self.take("("):
            return Expression("call", token, self.listed(")"))
        return Expression("name", token)

    def listed(self, end: str) -> tuple[Expression, ...]:
        """Parses expressions with commas between them, up to the token `end`."""
        items = []
        while not self.take(end):
            items.append(self.expression())
            if self.rest[-1] != end:
                self.expect(",")
        return tuple(items)


def _literal(token: str) -> Expression:
    """Reads a whole number or simple text. Any other literal is OPAQUE."""
    if token.isascii() and token.isdigit():
        return Expression("literal", int(token))
    if _RAW_TEXT.fullmatch(token):
        return Expression("literal", token[2:-1])
    if _PLAIN_TEXT.fullmatch(token):
        return Expression("literal", re.sub(r"\\(.)", r"\1", token[1:-1]))
    if token[0].isdigit() or (len(token) > 1 and token[-1] in "'\""):
        return OPAQUE
    raise ValueError("expected a value")
