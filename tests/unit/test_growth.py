"""Work grows in step with the input, counted in lines run and never in time."""

import json
from pathlib import Path

import pytest

from tests.support.growing import SHAPES
from tests.support.stacks import Stacks
from tests.support.steps import superlinear


@pytest.mark.parametrize("shape", SHAPES)
def test_no_line_runs_more_often_than_the_input_grows(shape, tmp_path, monkeypatch, capsys):
    files, words, code, says, small = SHAPES[shape]

    def prepare(size):
        (folder := tmp_path / str(size)).mkdir()
        monkeypatch.chdir(folder)
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in files(size).items()}
        stacks = Stacks(capsys).write(texts)

        def run():
            found, printed = stacks.exit_code(*words), "".join(capsys.readouterr())
            assert (found, says in printed) == (code, True), printed[:2000]

        return run

    lines = superlinear(prepare, small)
    assert not lines, "\n".join(lines[:8])


def test_a_nested_scan_is_found_and_a_lookup_is_not():
    def scan(size):
        return lambda: [a for a in range(size) if any(a == b for b in range(size))]

    def look_up(size):
        return lambda: [a for a in range(size) if a in set(range(size))]

    assert superlinear(scan, counted=str(Path(__file__)))
    assert not superlinear(look_up, counted=str(Path(__file__)))
