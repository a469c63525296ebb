"""`tenantry check`, as its user sees it."""

import json
from pathlib import Path

import pytest

from tenantry.cli.main import main
from tests.support.isolation import binding, group, write_fleet

EXAMPLE = Path(__file__).parents[2] / "stacks"
TWO_CLUSTERS = "dev: {context: dev}\nprod: {context: prod}\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*args, clusters=TWO_CLUSTERS, **parts):
        (write_fleet(tmp_path, **parts) / "clusters.yaml").write_text(clusters)
        return main(["check", *args]), *capsys.readouterr()

    return run


def test_the_example_is_isolated(capsys):
    assert main(["check", "--stacks", str(EXAMPLE)]) == 0
    assert " isolated (" in capsys.readouterr().out


def test_a_finding_is_told_once_for_all_clusters(check):
    code, out, err = check(addon=binding("view", group("shop-admins"), "bank"))
    assert (code, err) == (1, "")
    lines = out.splitlines()
    assert lines[0] == "stacks/addons/tools.yaml:8: shop holds view in bank's namespace bank"
    assert (
        lines[1] == '  1. stacks/tenants/shop.yaml:1: group "shop-admins" is one of shop\'s owners'
    )
    assert lines[4].startswith("  fix: remove the grant, or declare it in bank's sharing")
    assert [line.split(" (")[0] for line in lines[5:]] == [
        "",
        "dev:  not isolated",
        "prod: not isolated",
    ]


def test_the_declaration_that_a_finding_offers_works(check):
    hole = {"addon": binding("view", group("shop-admins"), "bank")}
    offered = check(**hole)[1].split("sharing: ")[1].splitlines()[0]
    code, out, _ = check(bank=f"sharing: {{shop: {offered.replace('...', 'audit')}}}", **hole)
    assert code == 0
    assert "  stacks/tenants/bank.yaml:2: shop holds view in bank's namespace bank: audit\n" in out


def test_errors_and_findings_of_all_clusters_come_at_once(check):
    clusters = (
        "a: {context: a, tenants: {shop: {podSecurity: loose}}}\n"
        "b: {context: b, tenants: {shop: {podSecurity: privileged}}}\n"
        "c: {context: c, tenants: {shop: {qouta: {}}}}\n"
    )
    code, out, err = check(clusters=clusters)
    assert code == 2
    assert [line.split(": ")[0] for line in err.splitlines()] == [
        "stacks/clusters.yaml:1",
        "stacks/clusters.yaml:3",
    ]
    assert "every pod on them [b]" in out
    assert check("b", clusters=clusters)[0] == 1


def test_a_warning_is_told_once_for_all_tenants_and_clusters(check):
    code, _, err = check(base="tenantDefaults: {sharing: {a: {accept: endpoints, reason: old}}}")
    assert code == 0
    assert err.count("warning: stacks/base.yaml:2: ") == len(err.splitlines()) == 1


def test_json(check):
    code, out, err = check("dev", "--format", "json", shop="podSecurity: privileged")
    document = json.loads(out)
    assert (code, err, document["ok"], document["errors"]) == (1, "", False, [])
    (cluster,) = document["clusters"]
    (finding,) = cluster["findings"]
    assert (cluster["name"], cluster["status"], cluster["tenants"]) == ("dev", "not isolated", 2)
    assert (finding["kind"], finding["tenant"], finding["line"]) == ("privileged-pods", "shop", 2)
    assert finding["chain"][0]["path"] == "tenants.shop.owners.groups[0]"


def test_json_holds_errors_too(check):
    code, out, _ = check("nowhere", "--format", "json")
    assert code == 2
    assert "there is no cluster or profile" in json.loads(out)["errors"][0]["message"]
