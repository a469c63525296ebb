"""Writes a stacks folder from text, and reads it as the commands do."""

from pathlib import Path

import pytest

from tenantry.cli.main import main
from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tests.support.tenant_files import read_and_render, write_files


class Stacks:
    """The folder `stacks` below the working directory, with one cluster `dev` to start with."""

    def __init__(self, capsys):
        self.root = Path("stacks")
        self.capsys = capsys
        self.write({"clusters": "dev: {context: dev}"})

    def write(self, files):
        """A name with no suffix is that of a .yaml file."""
        write_files(self.root, {n if "." in n else f"{n}.yaml": c for n, c in files.items()})
        return self

    def spec(self, cluster="dev"):
        return Fleet(self.root).cluster(cluster).spec

    def rendering(self, cluster="dev", check_secret=None):
        return read_and_render(self.root, cluster, check_secret=check_secret)[1]

    def objects(self, cluster="dev"):
        """Bodies by "Kind namespace/name"."""
        return {str(obj.key): obj.body for obj in self.rendering(cluster).objects}

    def errors(self, cluster="dev", check_secret=None):
        with pytest.raises(BadInput) as caught:
            self.rendering(cluster, check_secret)
        return [str(problem) for problem in caught.value.problems]

    def error(self, cluster="dev"):
        errors = self.errors(cluster)
        assert len(errors) == 1, errors
        return errors[0]

    def exit_code(self, *words):
        return main(list(words))

    def run(self, *words, code=0):
        """A command's stdout or, where it is meant to fail, its stderr."""
        self.capsys.readouterr()
        result = main(list(words))
        captured = self.capsys.readouterr()
        assert result == code, captured
        return captured.err if code else captured.out


@pytest.fixture
def stacks(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Stacks(capsys)
