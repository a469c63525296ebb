"""How imported tenants fit into a fleet that has tenants, defaults, locks and ceilings already."""

import json
import os
from pathlib import Path

import pytest

from tenantry.cli import import_
from tenantry.cli.main import main
from tenantry.errors import Refusal
from tenantry.files import write_together
from tenantry.fleet.insertion import CannotInsert, with_entries
from tenantry.fleet.reader import Fleet
from tenantry.live.hosting import LiveHosting
from tenantry.live.importing import fitting
from tenantry.live.importing.contents import ObjectsToImport
from tenantry.objects.live import LiveObject
from tests.support.importing import Imported
from tests.support.in_use import binding, capsule_tenant, level, namespace, owned_by, quota

ALIKE = [
    each
    for name in "ab"
    for each in (namespace(name, {"env": "prod"}), binding(f"{name}/sre", "view", "sre"))
]


def test_what_all_share_goes_to_the_defaults_but_nothing_that_weakens_a_later_tenant(tmp_path):
    done = Imported(tmp_path, [namespace(n, {"env": "prod", **level("privileged")}) for n in "ab"])
    assert done.text("clusters/dev.yaml") == "tenantDefaults:\n  labels: {env: prod}\n"
    assert "env" not in done.text("tenants/a.yaml")


def test_capsules_open_service_types_are_not_for_later_tenants(tmp_path):
    objects = [
        *map(capsule_tenant, "ab"),
        *(namespace(n, ownerReferences=owned_by(n)) for n in "ab"),
    ]
    done = Imported(tmp_path, objects)
    assert "NodePort" in done.settings("b").limits.service_types
    assert done.result.draft.common == {}


@pytest.mark.parametrize(
    "base", ["", "ceilings: {tiers: []}", "tenantDefaults: {extends: [small]}"], ids=str
)
def test_an_existing_tenant_never_changes(tmp_path, base):
    files = {"base.yaml": base, "tiers/small.yaml": "labels: {size: s}", "tenants/old.yaml": ""}
    done = Imported(tmp_path, ALIKE, files)
    assert done.changed_objects() == []
    assert "sre" in done.text("tiers/imported-dev.yaml")
    assert done.settings("a").viewers.groups == ["sre"]
    assert done.settings("a").labels == {"env": "prod", **done.settings("old").labels}


@pytest.mark.parametrize(
    "skip, base", [(["bank"], ""), ([], "required: [labels.env]")], ids=["skipped", "refused"]
)
def test_a_namespace_that_is_imported_later_gains_nothing_from_the_first(tmp_path, skip, base):
    objects = [*ALIKE, namespace("bank")]
    assert list(Imported(tmp_path, objects, {"base.yaml": base}, skip=skip).tenants) == ["a", "b"]
    done = Imported(tmp_path, objects, {"base.yaml": ""})
    assert done.settings("a").viewers.groups == ["sre"]
    assert not done.settings("bank").viewers
    assert not done.settings("bank").labels


def test_the_team_of_a_few_new_namespaces_does_not_become_staff(tmp_path):
    files = {f"tenants/{name}.yaml": "" for name in ("one", "two")}
    done = Imported(tmp_path, [*ALIKE, namespace("one"), namespace("two")], files)
    assert done.cluster.spec.staff.groups == []
    assert done.settings("a").viewers.groups == done.settings("b").viewers.groups == ["sre"]


def test_a_member_of_an_existing_tenant_is_a_guest_and_not_staff(tmp_path):
    objects = [*ALIKE, binding("a/boss", "admin", "sre")]
    done = Imported(tmp_path, objects, {"tenants/old.yaml": "viewers: {groups: [sre]}"})
    assert done.cluster.spec.staff.groups == []
    assert done.settings("a").owners.groups == done.settings("b").viewers.groups == ["sre"]


def test_other_clusters_get_nothing(tmp_path):
    files = {
        "clusters.yaml": "dev: {context: dev}\nprod: {context: prod}\n",
        "tenants/a.yaml": "runsOn: [prod]",
    }
    done = Imported(tmp_path, ALIKE, files)
    assert done.tenants == {"a-2": ["a"], "b": ["b"]}
    prod = Fleet(done.root).cluster("prod").spec
    assert list(prod.tenants) == ["a"]
    assert not prod.tenants["a"].viewers


def test_a_lock_on_another_cluster_stops_it(tmp_path):
    files = {
        "clusters.yaml": "dev: {context: dev}\nprod: {context: prod}\n",
        "clusters/prod.yaml": "tenantDefaults: {runsOn: [prod]}\nlocked: [tenantDefaults.runsOn]",
    }
    with pytest.raises(Refusal, match=r"tenantDefaults\.runsOn is locked"):
        Imported(tmp_path, ALIKE, files)


def test_defaults_give_nothing_in_silence(tmp_path):
    base = """
        tenantDefaults:
          viewers: {groups: [on-call], role: edit}
          owners: {role: edit}
          labels: {istio-injection: enabled}
          decommission: delete
          namespaces: {"${tenant.name}-dev": {}}
        """
    objects = [namespace("a"), binding("a/v", "view", "readers"), binding("a/o", "admin", "boss")]
    done = Imported(tmp_path, objects, {"base.yaml": base})
    settings = done.settings("a")
    assert list(done.cluster.spec.tenants["a"].namespaces) == ["a"]
    assert (settings.viewers.groups, settings.decommission) == (["on-call"], None)
    assert (settings.owners.groups, settings.owners.role) == (["boss"], "admin")
    assert "RoleBinding a/v" in done.told("unexpressed")
    assert "gains on-call among its viewers" in done.told("review")
    assert "gains labels.istio-injection" in done.told("review")


def test_default_manifests_overwrite_nothing(tmp_path):
    made = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
    base = f"tenantDefaults: {{eachNamespace: {{settings: [{made}]}}}}"
    done = Imported(tmp_path, [namespace("a")], {"base.yaml": base})
    assert "ConfigMap" not in {obj.key.kind for obj in done.cluster.rendering.objects}
    assert "does without the default eachNamespace" in done.told("review")


def test_members_never_get_another_role_than_they_had(tmp_path):
    base = "tenantDefaults: {viewers: {role: edit}}\nlocked: [tenantDefaults.viewers.role]"
    done = Imported(tmp_path, [namespace("a"), binding("a/v", "view", "v")], {"base.yaml": base})
    assert not done.settings("a").viewers
    assert "viewers.groups v" in done.told("unexpressed")


def test_what_a_ceiling_forbids_goes_to_the_clusters_file(tmp_path):
    base = """
        ceilings:
          podSecurity: baseline
          quota: {requests.cpu: 8}
          limits: {maxNamespaces: 1, budget: {requests.cpu: 10}}
        """
    objects = [
        namespace("a", {"team": "t", **level("privileged")}),
        namespace("b", {"team": "t"}),
        quota("a/q", {"cpu": "20"}),
        quota("b/q", {"cpu": "2"}),
    ]
    done = Imported(tmp_path, objects, {"base.yaml": base}, group_by="team")
    assert done.text("clusters/dev.yaml") == (
        "tenants:\n"
        "  t:\n"
        "    enforcement: audit\n"
        "    limits: {maxNamespaces: 2, budget: {requests.cpu: 22}}\n"
        "    namespaces:\n"
        "      a: {podSecurity: privileged, quota: {requests.cpu: 20}}\n"
    )
    assert "b: {quota: {requests.cpu: 2}}" in done.text("tenants/t.yaml")
    assert not done.cluster.warnings


def test_a_locked_value_stays_and_the_clusters_is_listed(tmp_path):
    base = """
        tenantDefaults: {podSecurity: restricted, sharing: {}}
        locked: [tenantDefaults.podSecurity, tenantDefaults.sharing]
        """
    objects = [
        namespace("a", level("baseline")),
        *map(namespace, "bc"),
        *(binding(f"{name}/devs", "edit", "devs") for name in "ab"),
    ]
    done = Imported(tmp_path, objects, {"base.yaml": base})
    assert (done.settings("a").pod_security, done.settings("a").enforcement) == (
        "restricted",
        "audit",
    )
    assert "tenantDefaults.podSecurity is locked" in done.told("unexpressed")
    assert "tenant b, editors.groups devs: would fail `check`" in done.told("unexpressed")
    assert done.settings("a").editors.groups == ["devs"]


@pytest.mark.parametrize(
    "base, kept, why",
    [
        ("required: [labels.env]", ["a", "b"], "labels.env: has no value"),
        ("tenantDefaults: {adopt: false}\nlocked: [tenantDefaults.adopt]", [], "is locked"),
        (
            "tenantDefaults: {enforcement: enforce}\nlocked: [tenantDefaults.enforcement]",
            [],
            "is locked",
        ),
        (
            "addons: {x: {manifests: [%s]}}" % json.dumps(binding("root", "cluster-admin", "c/ci")),  # noqa: UP031
            ["a", "b"],
            "cluster-wide",
        ),
    ],
)
def test_a_tenant_that_cannot_pass_is_left_out(tmp_path, base, kept, why):
    done = Imported(tmp_path, [*ALIKE, namespace("c")], {"base.yaml": base})
    assert list(done.tenants) == kept
    assert why in done.told("refused")


def test_a_namespace_that_a_tenant_lets_in_needs_that_tenants_reason(tmp_path):
    files = {"tenants/old.yaml": "network: {ingress: {scrape: {namespace: a, ports: [9090]}}}"}
    done = Imported(tmp_path, ALIKE, files)
    assert list(done.tenants) == ["b"]
    assert "tenants/old.yaml:1: a can connect to old's pods" in done.told("refused")


def test_files_that_fail_check_are_not_added_to(tmp_path):
    files = {f"tenants/{name}.yaml": "owners: {groups: [both]}" for name in ("one", "two")}
    with pytest.raises(Refusal, match="mend its findings first"):
        Imported(tmp_path, ALIKE, files)


def test_a_member_whom_an_addon_gives_the_cluster_is_left_out(tmp_path):
    base = json.dumps({"addons": {"x": {"manifests": [binding("root", "cluster-admin", "ops")]}}})
    objects = [namespace("a"), binding("a/a", "admin", "devs", "ops")]
    done = Imported(tmp_path, objects, {"base.yaml": base})
    assert done.settings("a").owners.groups == ["devs"]
    assert "owners.groups ops" in done.told("unexpressed")


def test_the_fleet_is_read_as_often_for_many_namespaces_as_for_few(tmp_path, monkeypatch):
    def readings(size):
        made = []
        monkeypatch.setattr(fitting, "Fleet", lambda *a, **k: made.append(1) or Fleet(*a, **k))
        objects = [namespace("other")]
        for index in range(size):
            name = f"n{index}"
            objects += [
                namespace(name, {"team": f"t{index % (size // 2)}"}),
                binding(f"{name}/devs", "edit", "devs"),
                quota(f"{name}/q", {"cpu": str(index + 9)}),
            ]
        files = {"base.yaml": "ceilings: {quota: {requests.cpu: 8}}"}
        Imported(tmp_path / str(size), objects, files, group_by="team")
        return len(made)

    assert readings(40) == readings(4)


ADDED = {"tenants": {"new": {"adopt": True}}}


@pytest.mark.parametrize(
    "before, after",
    [
        ("", "tenants:\n  new: {adopt: true}\n"),
        ("# só", "# só\ntenants:\n  new: {adopt: true}\n"),
        ("---\n# a\n", "---\n# a\ntenants:\n  new: {adopt: true}\n"),
        ("vars: {} # a\n# b\n...\n", "vars: {} # a\n# b\ntenants:\n  new: {adopt: true}\n...\n"),
        ("tenants: # a\nvars: {}\n", "tenants: # a\n  new: {adopt: true}\nvars: {}\n"),
        ("tenants: {}\n", "tenants: {new: {adopt: true}}\n"),
        ("{tenants: {a: {}}}", "{tenants: {new: {adopt: true}, a: {}}}"),
        ("tenants: { # a\n  a: {}\n}\n", "tenants: { # a\n  new: {adopt: true},\n  a: {}\n}\n"),
        (
            "\ufefftenants:\r\n    a: &a {}\r\n    b: *a\r\n    # b\r\n\r\n# c\r\nvars: {}",
            "\ufefftenants:\r\n    a: &a {}\r\n    b: *a\r\n    # b\r\n    new: {adopt: true}\r\n"
            "\r\n# c\r\nvars: {}",
        ),
        (
            "tenants:\n  a:\n    x: |\n      # text\nvars: {}\n",
            "tenants:\n  a:\n    x: |\n      # text\n  new: {adopt: true}\nvars: {}\n",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_file_only_gains_text(before, after, encoding):
    mark = "\ufeff" if encoding != "utf-8" and not before.startswith("\ufeff") else ""
    assert with_entries((mark + before).encode(encoding), ADDED).decode(encoding) == mark + after


@pytest.mark.parametrize(
    "text",
    ["tenants: &t {a: {}}\nvars: *t\n", "vars: &t {a: {}}\ntenants: *t\n", "tenants: {new: x}"],
)
def test_an_entry_that_would_change_another_is_not_added(text):
    with pytest.raises(CannotInsert):
        with_entries(text.encode(), ADDED)


def test_a_default_that_the_clusters_file_has_is_not_replaced(tmp_path):
    text = "tenantDefaults:\n  labels: {env: dev} # mine\n"
    done = Imported(tmp_path, ALIKE, {"clusters/dev.yml": text})
    assert done.text("clusters/dev.yml") == text
    assert done.settings("a").labels == {"env": "prod"}


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_files_are_written_all_or_not_at_all(tmp_path, monkeypatch, step):
    (tmp_path / "old").write_text("mine")
    real, calls = getattr(os, step), []

    def third_fails(*args):
        calls.append(args)
        if len(calls) == 3:
            raise OSError(28, "No space left on device")
        return real(*args)

    monkeypatch.setattr(os, step, third_fails)
    with pytest.raises(OSError, match="b/last"):
        write_together({tmp_path / name: b"new" for name in ("old", "a/new", "b/last")})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "mine"}


def test_the_command_straight_after_init(tmp_path, monkeypatch, capsys):
    objects = [*ALIKE, capsule_tenant("oil"), namespace("c", ownerReferences=owned_by("oil"))]
    monkeypatch.setattr(import_, "connect", lambda *_: None)
    monkeypatch.setattr(
        import_, "read_contents", lambda _: ObjectsToImport(map(LiveObject, objects))
    )
    monkeypatch.setattr(import_, "read_hosting", lambda _: LiveHosting("openshift", None, []))
    monkeypatch.chdir(tmp_path)
    assert main(["init", "."]) == 0
    capsys.readouterr()

    assert main(["import", "dev", "--dry-run", "--format", "json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [tenant["name"] for tenant in report["tenants"]] == ["a", "b", "oil"]
    assert not report["written"]
    assert not any(Path(file).exists() for file in report["files"])

    assert main(["import", "dev"]) == 0
    steps = " ".join(capsys.readouterr().out.split()).partition("Next steps:")[2]
    assert "Remove `enforcement: audit` from stacks/clusters/dev.yaml" in steps
    assert "1. Set `distribution: openshift` in stacks/clusters/dev.yaml" in steps
    assert "--cascade=orphan" in steps
    assert main(["check"]) == 0

    objects.append(namespace("d"))
    Path("stacks/base.yaml").write_text("required: [viewers]")
    for name in ("shop", "oil"):
        with Path(f"stacks/tenants/{name}.yaml").open("a") as file:
            file.write(f"viewers: {{groups: [{name}]}}\n")
    assert main(["import", "dev"]) == 1
    assert "the namespace d: viewers: has no value" in capsys.readouterr().out
    assert main(["import", "prod"]) == 2


def test_the_distribution_is_written_where_it_changes_no_tenant(tmp_path):
    done = Imported(tmp_path, [namespace("a")], hosting={"distribution": "openshift"})
    assert done.text("clusters/dev.yaml") == "distribution: openshift\n"
