"""The pages about everyday questions show what the commands print."""

import shutil

import pytest

from tests.support.docs import blocks
from tests.support.pulumi import REPO
from tests.support.questions import ask
from tests.support.tenant_files import write_files


@pytest.mark.parametrize("page", ["questions.md", "how-to/debug-a-connection.md"])
def test_each_output_is_the_commands_own(page, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"stacks/clusters.yaml": "dev: {context: dev}"}))
    shutil.copy(REPO / "Pulumi.yaml", tmp_path)
    shown = 0
    for block in blocks(REPO / "docs" / page):
        first, _, rest = block.text.partition("\n")
        if block.file:
            # Line numbers are those of the file without the comment that names it.
            write_files(tmp_path, {block.file: rest})
        elif block.language == "console":
            assert ask("stacks", first.removeprefix("$ tenantry ")).out == rest
            shown += 1
    assert shown
