"""The examples in the docs: files of a fleet, and the commands that go with them."""

import re
import shutil
import textwrap
from typing import NamedTuple

from tests.support.pulumi import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
GUIDES = [
    REPO / "docs" / f"{name}.md"
    for name in (
        "tutorial",
        "how-to/onboard-a-team",
        "how-to/hand-a-team-its-stack",
        "how-to/upgrade-an-operator",
        "how-to/offboard-a-team",
    )
]
"""The pages that go on from one another in one project, in their order."""

_BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"# (stacks/\S+)\n")
_NEEDS_A_CLUSTER = re.compile(
    r"\b(pulumi|kubectl|tenantry (up|preview|verify|drift|sandbox|status|import|impact))\b|--live"
)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        match = _FILE.match(self.text) if self.language == "yaml" else None
        return match and match[1]

    @property
    def is_live(self):
        return self._is_run and bool(_NEEDS_A_CLUSTER.search(self.text))

    @property
    def is_offline(self):
        return self._is_run and not self.is_live

    @property
    def _is_run(self):
        """`make` targets are what runs the tests, so they are not run from one."""
        return self.language == "sh" and not self.text.startswith("make ")


def blocks(page):
    found = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [Block(language, textwrap.dedent(text)) for _, language, text in found]


def missing_lines(shown, output):
    """The lines of a page's output that were not printed. An ellipsis stands for any text."""
    patterns = {line: ".*".join(map(re.escape, line.split("…"))) for line in shown.splitlines()}
    return [line for line, each in patterns.items() if not re.search(f"^{each}$", output, re.M)]


def page_name(page):
    return str(page.relative_to(REPO))


def copy_example(root):
    for folder in ("stacks", "examples"):
        ignored = shutil.ignore_patterns("Pulumi.*.yaml", "__pycache__")
        shutil.copytree(REPO / folder, root / folder, ignore=ignored, dirs_exist_ok=True)
