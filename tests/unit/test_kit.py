"""An operator in a package of its own is known to each command, and a broken one stops no other."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import grimp
import pytest
import yaml
from jsonschema import Draft7Validator

from tenantry import ClusterSpec, TenantSpec
from tenantry.cli.main import main
from tenantry.errors import BadInput
from tenantry.live.verify.refused_rules import usable_rights
from tenantry.operators import catalog
from tenantry.pipeline import from_spec
from tests.support.packages import SETTINGS, SOURCE, install

PACKAGE = "the package tenantry-queues 1.0"
USE = "stacks/tenants/shop.yaml:3: tenants.shop.operators.queues: "
OBJECTS = "    def objects(self, site: kit.Site) -> Iterator[kit.KubeObject]:\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder for packages, beside a fleet whose tenant uses `queues`."""
    (tmp_path / "site").mkdir()
    monkeypatch.chdir(tmp_path)
    write("clusters.yaml", "dev: {context: dev, apiServer: {cidrs: [192.0.2.1/32]}}")
    write("tenants/shop.yaml", SETTINGS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr("tenantry.spec.operator._defined", {})
    catalog.installed.cache_clear()
    yield tmp_path / "site"
    catalog.installed.cache_clear()
    for module in ("tenantry_queues", "rival"):
        sys.modules.pop(module, None)


@pytest.fixture
def run(capsys):
    def command(*words):
        code, (out, err) = main(words), capsys.readouterr()
        return code, out, err

    return command


def write(name, text):
    path = Path("stacks", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def changed(old, new):
    assert SOURCE.count(old) == 1
    return SOURCE.replace(old, new)


def adding(members):
    return changed(OBJECTS, f"    {members}\n\n{OBJECTS}")


def test_the_built_in_operators_import_only_the_kit():
    graph = grimp.build_graph("tenantry", cache_dir=None)
    for operator in catalog.BUILT_IN.values():
        own = {m for m in graph.modules if f"{m}.".startswith(f"{operator.__module__}.")}
        imported = set().union(*map(graph.find_modules_directly_imported_by, own))
        assert imported - own == {"tenantry.kit"}, operator


def test_the_commands_know_the_package_of_the_docs(site, run):
    install(site)
    assert run("check") == (0, "dev: isolated (1 tenant, 30 objects)\n", "")

    rendered = list(yaml.safe_load_all(run("render", "dev")[1]))
    named = {body["kind"]: body for body in rendered if body["metadata"]["name"] == "queues"}
    [manager] = named["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "WORKERS", "value": "4"} in manager["env"]
    assert named["Secret"]["stringData"] == {"license": "<secret queuesLicense>"}
    assert "queues.example.com" in [body["metadata"]["name"] for body in rendered]
    assert "watch: own" in run("explain", "dev", "tenants.shop.operators.queues")[1]

    schema = Draft7Validator(json.loads(run("schema", "tenant")[1]))
    assert schema.is_valid(yaml.safe_load(SETTINGS))
    assert not schema.is_valid({"operators": {"queues": {"workers": 4}}})

    shutil.copytree("stacks", "before")
    write("tenants/shop.yaml", SETTINGS.replace("4", "5"))
    assert "WORKERS" in run("diff", "--base", "before")[1]
    write("tenants/shop.yaml", SETTINGS.replace("maxWorkers", "maxWorker"))
    assert (
        "shop.yaml:4: tenants.shop.operators.queues.maxWorker: unknown key; did" in run("check")[2]
    )


def test_a_spec_in_python_names_it_by_its_key_alone(site):
    install(site)
    shop = TenantSpec(operators={"queues": {"max_workers": 3}})
    objects = from_spec(ClusterSpec(name="dev", tenants={"shop": shop})).rendering.objects
    assert "Deployment shop/queues" in [str(obj.key) for obj in objects]


def test_a_program_may_import_the_package_before_tenantry(site):
    install(site, changed("import kit\n", "import Operator, kit\n"))
    program = (
        "import sys; sys.path.insert(0, 'site'); from tenantry_queues import Queues\n"
        "from tenantry import TenantSpec\n"
        "print(TenantSpec(operators={'queues': Queues(max_workers=3)}).operators['queues'])\n"
        "print('pulumi' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said == "watch='own' max_workers=3 license_key=None\nFalse\n"


def test_the_key_is_the_class_s_and_one_class_may_be_registered_twice(site, run):
    install(site, entries=["a = tenantry_queues:Queues", "b = tenantry_queues:Queues"])
    assert run("check")[::2] == (0, "")


def test_its_data_kinds_count_though_no_tenant_uses_it(site):
    install(site)
    assert ("example.com", "Queue") in catalog.known_operators().data_kinds


def test_what_it_prints_on_import_stays_out_of_the_output(site, run):
    install(site, SOURCE + "print('loaded')\n")
    _, out, err = run("render", "dev", "--format", "json")
    assert json.loads(out)["items"] and err == "loaded\n"


def test_the_schema_takes_any_fields_that_it_has(site, run):
    fields = "quota: int = 1; default_request: int = 1; hook: Callable[[], int] | None = None"
    install(site, "from collections.abc import Callable\n" + adding(fields))
    schema = Draft7Validator(json.loads(run("schema", "tenant")[1]))
    assert schema.is_valid({"operators": {"queues": {"quota": 2, "defaultRequest": 2}}})
    assert not schema.is_valid({"operators": {"queues": {"quota": {"pods": 2}}}})


SHARED = "class Shared(kit.SharedSettings):\n    zone: str\n\n\nclass Queues"
BROKEN = {
    "No module named 'absent' at ": "import absent\n",
    "RuntimeError: late at ": SOURCE + "raise RuntimeError('late')\n",
    "SystemExit: 3": "raise SystemExit(3)\n",
    "SyntaxError": "class Queues\n",
    "has no attribute 'Queues'": "",
    "is not a subclass of tenantry.Operator": "Queues = 3\n",
    'has no key; add the line: operator = "queues"': changed('operator = "queues"', "pass"),
    "has no key": changed("operator = ", "operator: str = "),
    'its key "a.b" is no valid name': changed('operator = "queues"', 'operator = "a.b"'),
    'its key "cluster-api" is a built-in': changed('= "queues"  #', '= "cluster-api"  #'),
    "makes no objects": changed("def objects", "def object"),
    "its crds is not a tuple[Crd, ...]": changed('"v1"),)', '"v1"))'),
    "its data_kinds is not a tuple[tuple[str, str], ...]": changed('"Queue"),)', '"Queue"))'),
    "its shared_settings is not a type[SharedSettings]": adding("shared_settings = dict"),
    "name 'Nothing' is not defined": changed("max_workers: int", "max_workers: 'Nothing'"),
    "lack a default (zone: is required)": adding("shared_settings = Shared").replace(
        "class Queues", SHARED
    ),
}


def assert_stops_only_its_users(run, *fragments):
    code, _, err = run("check")
    assert code == 2 and err.startswith(USE) and all(each in err for each in fragments), err
    with pytest.raises(ValueError, match="tenantry-queues"):
        TenantSpec(operators={"queues": {}})

    write("tenants/shop.yaml", "operators: {kanister: {}}")
    code, _, err = run("check")
    assert code == 0 and err.startswith("warning: ") and all(each in err for each in fragments), err
    code, out, _ = run("schema")
    assert code == 0 and '"queues"' not in out


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_entry_point_stops_only_its_users(site, run, reason):
    install(site, BROKEN[reason])
    assert_stops_only_its_users(run, f'{PACKAGE} registers "queues = tenantry_queues:Q', reason)


@pytest.mark.parametrize("source", ["import absent", SOURCE + "import absent"], ids=["top", "end"])
def test_a_broken_entry_point_of_another_name_is_still_blamed(site, run, source):
    install(site, source, entries=["other = tenantry_queues:Queues"])
    assert_stops_only_its_users(run, PACKAGE, "No module named 'absent'")


def test_two_packages_with_one_key_are_both_refused(site, run):
    install(site)
    install(site, name="rival", entries=["mine = rival:Queues"])
    assert_stops_only_its_users(run, "the package rival 1.0", PACKAGE, 'the same key, "queues"')
    assert ("example.com", "Queue") in catalog.known_operators().data_kinds


def test_a_broken_package_does_not_hide_a_working_one(site, run):
    install(site)
    install(site, "import absent", name="rival", entries=["queues = rival:Queues"])
    code, _, err = run("check")
    assert code == 0 and err.startswith("warning: the package rival 1.0")


def test_a_built_in_key_stays_the_built_in_operator_s(site, run):
    install(site, changed('= "queues"  #', '= "flux"  #'))
    write("base.yaml", "operators: {flux: {crds: open}}")
    write("tenants/shop.yaml", "operators: {flux: {}}")
    assert "source-controller" in run("render", "dev")[1]
    assert 'its key "flux" is a built-in' in run("check")[2]


def test_a_definition_with_a_package_s_key_stops_only_its_users(site, run):
    install(site)
    write("operators/queues.yaml", "objects: []")
    clash = f'defines "queues", and so does {PACKAGE}; rename the file, or uninstall the package'
    assert run("check")[::2] == (2, f"{USE}stacks/operators/queues.yaml {clash}\n")
    write("tenants/shop.yaml", "{}")
    assert run("check")[::2] == (0, f"warning: stacks/operators/queues.yaml:1: {clash}\n")


def test_unreadable_entry_points_stop_no_fleet(site, run):
    install(site, entries=["no equals sign"])
    write("tenants/shop.yaml", "{}")
    code, _, err = run("check")
    assert code == 0 and "entry_points.txt cannot be read" in err


VALIDATOR = "@field_validator('max_workers')\n    def _check(cls, value): return {}[value]"
FAILING = {
    "objects() with KeyError: 'x' at {site}/tenantry_queues.py:": changed(
        "str(self.max_workers)", "{}['x']"
    ),
    "shared_objects() with TypeError": changed("    @classmethod\n", ""),
    "placements() with TypeError: it returned str": changed(
        "kit.watched(self.watch, ", "str(own) #"
    ),
    "outputs() with TypeError: it gave int": adding("def outputs(self, site): return {'A': 1}"),
    "warnings() with ZeroDivisionError": adding("def warnings(self, site): yield 1 / 0"),
    "member_rules() with TypeError: it returned list": adding("member_rules = staticmethod(list)"),
    "it gave dict in place of KubeObject": changed("user=65532)", "user=65532).body"),
    "containers[0].env[1].value: expected text": changed("str(self.max_workers)", "4"),
    "Secret queues: metadata.namespace: is required": changed("secret(site.namespace", "secret(''"),
    "data.license: is a secret": changed("workloads.secret(", "workloads.config_map("),
    "to read these settings, with KeyError: 4": "from pydantic import field_validator\n"
    + adding(VALIDATOR),
}


@pytest.mark.parametrize("reason", FAILING)
def test_a_failure_names_the_package(site, run, reason):
    install(site, FAILING[reason])
    code, _, err = run("check")
    assert code == 2 and f"{PACKAGE} failed " in err and reason.format(site=site) in err, err


def test_verify_asks_nothing_of_an_operator_that_is_not_deployed(site):
    install(site, FAILING["shared_objects() with TypeError"])
    operators = catalog.known_operators().operators.values()
    evidence = SimpleNamespace(operators=operators, objects=[], live={}, homes=[])
    assert usable_rights(evidence) == ([], [])
    evidence.objects.append(SimpleNamespace(operator="queues"))
    with pytest.raises(BadInput, match=PACKAGE):
        usable_rights(evidence)


def test_its_own_refusal_is_located_and_blames_no_package(site, run):
    refusal = '        raise kit.BadInput([kit.Problem("too many", ("maxWorkers",))])\n'
    install(site, changed(OBJECTS, OBJECTS + refusal))
    said = "stacks/tenants/shop.yaml:4: tenants.shop.operators.queues.maxWorkers: too many\n"
    assert run("check")[::2] == (2, said)


def test_the_proof_judges_its_objects(site, run):
    grant = "rbac.bind_cluster_wide('q', 'admin', [rbac.account(site.namespace, 'queues')], '')"
    install(site, changed(OBJECTS, f"{OBJECTS}        yield {grant}\n"))
    code, out, _ = run("check")
    assert code == 1 and "ClusterRoleBinding q gives ServiceAccount shop/queues" in out
