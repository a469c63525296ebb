"""The tutorial and the how-to guides, typed into one shell, on a new cluster."""

import re
import shlex
import subprocess

import pytest

from tenantry.sandbox.toolchain import find_toolchain
from tests.support.docs import GUIDES, blocks, missing_lines, page_name
from tests.support.pulumi import forking

_END = "the block has ended"
_MUST_FAIL = re.compile(r"^(.*\S) +# exits with 1$", re.MULTILINE)


class Shell:
    """One bash, which keeps its folder and variables from block to block."""

    def __init__(self, user):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = ["bash", "-eo", "pipefail"]
        self.process = subprocess.Popen(command, cwd=user.root, env=user.env, text=True, **pipes)

    def type(self, text):
        """Returns what the commands print. One that is noted to exit with 1 must do so."""
        script = _MUST_FAIL.sub(r"code=0; \1 || code=$?; test $code = 1", text)
        self.process.stdin.write(f"{{\n{script}}} < /dev/null\necho {_END}\n")
        self.process.stdin.flush()
        output = ""
        for line in self.process.stdout:
            if line == f"{_END}\n":
                return output
            output += line
        pytest.fail(f"{text}\n{output}")

    def write(self, name, text):
        self.type(f'mkdir -p "$(dirname {name})"; printf %s {shlex.quote(text)} > {name}\n')


def test_an_output_that_differs_is_noticed():
    assert missing_lines("dev: … s\n2 tenants\n", "dev: 4 s\n12 tenants\n") == ["2 tenants"]


def test_the_guides_work_and_print_what_they_show(user, control_plane, upstream_cache):
    toolchain = find_toolchain()
    toolchain.prepare(user.home)
    user.env |= toolchain.variables(user.home) | forking()
    user.env["KUBECONFIG"] = str(control_plane.kubeconfig)
    for name in ("PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE", "PULUMI_STACK"):
        del user.env[name]
    user.sh("git config --global user.name ann; git config --global user.email ann@example.com")
    shell, output, stale = Shell(user), "", {}
    with shell.process:
        for page in GUIDES:
            for block in blocks(page):
                if block.file:
                    shell.write(block.file, block.text)
                elif block.language == "sh":
                    output = shell.type(block.text)
                    print(f"{block.text}\n{output}")
                elif block.language == "text" and (lines := missing_lines(block.text, output)):
                    stale.setdefault(page_name(page), []).extend(lines)
    assert stale == {}
    assert (user.home / ".pulumi/stacks/platform").is_dir()
    left = control_plane.get("namespaces")
    assert [
        ns
        for ns in left
        if "tenantry/tenant" in ns["metadata"]["labels"] and ns["status"]["phase"] == "Active"
    ] == []
