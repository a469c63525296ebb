"""Work grows in step with the input, counted in lines run and never in time."""

import json
import re
from pathlib import Path

import pytest

from tenantry.live.drift.blame import blamed
from tenantry.live.drift.fields import field_drifts
from tenantry.objects import order
from tenantry.plan.ownership import overridden
from tests.support import in_use
from tests.support.growing import SHAPES, crd, named, names, shop
from tests.support.importing import Imported
from tests.support.stacks import Stacks
from tests.support.steps import superlinear


@pytest.mark.parametrize("shape", SHAPES)
def test_no_line_runs_more_often_than_the_input_grows(shape, tmp_path, monkeypatch, capsys):
    files, words, code, says, small = SHAPES[shape]
    # So that these small inputs get the gates that large ones do.
    monkeypatch.setattr(order, "_MANY", 3)

    def prepare(size):
        (folder := tmp_path / str(size)).mkdir()
        monkeypatch.chdir(folder)
        stacks = Stacks(capsys).write(files(size))

        def run():
            found, printed = stacks.exit_code(*words), "".join(capsys.readouterr())
            assert (found, says in printed) == (code, True), printed[:2000]

        return run

    lines = superlinear(prepare, small)
    assert not lines, "\n".join(lines[:8])


@pytest.mark.parametrize(("size", "code"), [(100, 0), (101, 2)])
def test_only_so_many_files_may_lock_something(size, code, tmp_path, monkeypatch, capsys):
    def profile(i):
        return {"vars": {f"v{i}": "a"}, "locked": [f"vars.v{i}"]}

    monkeypatch.chdir(tmp_path)
    clusters = {"dev": {"context": "dev", "profiles": names("p{}", size)}}
    files = named("profiles/p", size, profile) | {"clusters": clusters} | shop()
    assert Stacks(capsys).write(files).exit_code("check") == code
    refusal = r"p100.yaml:\d+: locked: more than 100 of the files for dev lock something"
    assert bool(re.search(refusal, "".join(capsys.readouterr()))) == bool(code)


@pytest.mark.parametrize(("size", "code"), [(100, 0), (101, 2)])
def test_only_so_many_schemas_of_a_crd_may_change(size, code, tmp_path, monkeypatch, capsys):
    def versions(**fields):
        schemas = ({"properties": fields, "maxProperties": 9 + i} for i in range(size))
        return crd("K", versions={f"v{i}": each for i, each in enumerate(schemas, 1)})

    monkeypatch.chdir(tmp_path)
    files = {"apps/old": versions(), "apps/new": versions(a={"type": "string"})}
    stacks = Stacks(capsys).write(files)
    assert stacks.exit_code("crd-check", "stacks/apps/old.yaml", "stacks/apps/new.yaml") == code
    refusal = r"new.yaml:\d+: CRD ks.example.com: more than 100 served versions"
    assert bool(re.search(refusal, "".join(capsys.readouterr()))) == bool(code)


def _refused_labels(size):
    labels = {f"l{n}": "a" for n in range(size)} | {f"bad key {n}": "a" for n in range(size)}
    return [in_use.namespace("shop", labels)], {}, "unexpressed"


def _quotas_past_a_ceiling(size):
    keys = names("requests.example.com/d{}", size)
    objects = [in_use.namespace("shop"), in_use.quota("shop/all", dict.fromkeys(keys, "2"))]
    base = json.dumps({"ceilings": {"quota": dict.fromkeys(keys, 1)}})
    return objects, {"base.yaml": base}, "granted"


@pytest.mark.parametrize("shape", [_refused_labels, _quotas_past_a_ceiling])
def test_an_import_of_many_settings_that_are_refused(shape, tmp_path):
    def prepare(size):
        objects, files, fate = shape(size)

        def run():
            result = Imported(tmp_path / str(size), objects, files).result
            (tenant,) = result.tenants.values()
            found = {"granted": tenant.granted, "unexpressed": result.notes.unexpressed}
            assert len(found[fate]) >= size

        return run

    lines = superlinear(prepare)
    assert not lines, "\n".join(lines[:8])


def test_drift_in_a_long_list_and_a_wide_map():
    def prepare(size):
        def body(value):
            entries = [{"name": f"v{n}", "value": value} for n in range(size)]
            return {"env": entries, "data": {f"k{n}": value for n in range(size)}}

        claims = {json.dumps({"name": f"v{n}"}): {"f:value": {}} for n in range(size)}
        fields = {"f:env": {f"k:{key}": claim for key, claim in claims.items()}}
        managers = [{"manager": "kubectl", "operation": "Update", "fieldsV1": fields}]
        live = body("live") | {"metadata": {"managedFields": managers}}

        def run():
            edits = list(field_drifts(body("files"), body("state")))
            found = list(blamed(list(field_drifts(body("files"), body("live"))), live, edits))
            assert [each.managers for each in found].count(("kubectl",)) == size
            assert sum(each.pending for each in found) == size
            ceded = {("data", key): "live" for key in live["data"]}
            assert overridden(body("files"), ceded)["data"] == live["data"]

        return run

    assert not superlinear(prepare)


def test_a_nested_scan_is_found_and_a_lookup_is_not():
    def scan(size):
        return lambda: [a for a in range(size) if any(a == b for b in range(size))]

    def look_up(size):
        return lambda: [a for a in range(size) if a in set(range(size))]

    assert superlinear(scan, counted=str(Path(__file__)))
    assert not superlinear(look_up, counted=str(Path(__file__)))
