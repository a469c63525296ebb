"""Two fleets on disk, and `tenantry diff` between them."""

import contextlib
import io
import json
from typing import NamedTuple

import yaml

from tenantry.cli.main import main


class Run(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def tenantry(*args):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(list(map(str, args)))
    return Run(code, out.getvalue(), err.getvalue())


def write_fleet(folder, files):
    """`files` maps names without .yaml to text or data. There is one cluster unless they say."""
    for name, content in ({"clusters": "dev: {context: dev}"} | files).items():
        path = folder / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content), "utf-8")
    return folder


def diff(tmp_path, before, changes, *args):
    """A file that `changes` sets to None is removed."""
    after = {name: content for name, content in (before | changes).items() if content is not None}
    old, new = write_fleet(tmp_path / "old", before), write_fleet(tmp_path / "new", after)
    return tenantry("diff", "--base", old, "--stacks", new, *args)


def manifest(kind, name="it", api="v1", **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def addon(*objects):
    return {"base": {"addons": {"extra": {"namespace": "kube-system", "manifests": list(objects)}}}}
