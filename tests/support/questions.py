"""Asks the commands that answer questions, and follows their advice as a user would."""

import contextlib
import io
import json
import shlex
from pathlib import Path
from typing import NamedTuple

import yaml

from tenantry.cli.main import main


class Said(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def ask(stacks, line):
    """Runs one command line, such as `can-reach dev a b --port 80`, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([*shlex.split(line), "--stacks", str(stacks)])
    return Said(code, out.getvalue(), err.getvalue())


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def paste(answer):
    """Puts what a `can-reach` in JSON offers into the files that it names."""
    for addition in answer["add"]:
        path = Path(addition["file"])
        if addition["tenant"]:
            content = merged(yaml.safe_load(path.read_text()), yaml.safe_load(addition["yaml"]))
            path.write_text(yaml.safe_dump(content, sort_keys=False))
        else:
            path.write_text(f"{path.read_text()}\n{addition['yaml']}")
