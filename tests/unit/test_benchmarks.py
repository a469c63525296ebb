"""The benchmarks compare like with like, and notice a command that fails."""

import sys

import pytest

from benchmarks import fleets
from benchmarks.bench import Bench, Figure
from benchmarks.commands import diff
from benchmarks.measure import measure


def test_a_fleet_has_the_objects_that_its_row_claims(tmp_path):
    assert abs(len(fleets.write_sized_fleet(tmp_path, 200)) - 200) <= 5


def test_kustomize_builds_the_same_objects_or_the_row_fails(tmp_path, monkeypatch):
    assert len(diff(Bench(tmp_path / "same", 0.02, 1))) == 2
    write = fleets.write_kustomize_tree
    monkeypatch.setattr(fleets, "write_kustomize_tree", lambda *args, cpu: write(*args, cpu + 1))
    with pytest.raises(RuntimeError, match="different objects"):
        diff(Bench(tmp_path / "other", 0.02, 1))


def test_a_failed_command_gives_no_figure_and_a_stopped_one_says_so(tmp_path):
    with pytest.raises(RuntimeError, match="no luck"):
        measure([sys.executable, "-c", "raise SystemExit('no luck')"], tmp_path)
    assert measure(["sleep", "60"], tmp_path, timeout=0.1).stopped


def test_a_target_is_a_floor_or_a_ceiling():
    assert [Figure("", figure, at_most=3).holds for figure in (2, 4)] == [True, False]
    assert [Figure("", figure, at_least=3).holds for figure in (2, 4)] == [False, True]
