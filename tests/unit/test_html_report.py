"""`tenantry report`, as Chromium shows it."""

import pytest

from tests.support.browser import REPO, chromium
from tests.support.fleet_diff import tenantry, write_fleet

MARKUP = "<img src=x onerror=\"document.title='ran'\"></td></svg><script>x()</script> **b** &amp;"
FLEET = {
    "clusters": {
        "dev": {"context": MARKUP},
        **{name: {"context": name, "profiles": ["prod"]} for name in ("eu", "us")},
    },
    "profiles/prod": {"tenantDefaults": {"quota": {"pods": 7}, "annotations": {"note": MARKUP}}},
    "tenants/shop": "network: {egress: {pay: {tenant: pay, ports: [443]}}}",
    "tenants/pay": {
        "network": {"ingress": {"shop": {"tenant": "shop", "ports": [443], "reason": MARKUP}}}
    },
    "tenants/fn": """
runsOn: [prod]
podSecurity: baseline
operators: {kubeless: {}}
manifests: [{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}]
""",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a fleet's report. It must load nothing else, and raise no error."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    output = tmp_path / "fleet.html"

    def show(fleet):
        stacks = write_fleet(tmp_path / "stacks", fleet) if isinstance(fleet, dict) else fleet
        run = tenantry("report", "--stacks", stacks, "--output", output)
        assert run.code == 0, run.err
        page.goto(output.as_uri())
        return page

    yield show
    page.close()
    assert (requests, errors) == ([output.as_uri()], [])


def rows(page, section):
    texts = page.locator(f"{section} tbody tr:visible").all_inner_texts()
    return [" ".join(text.split()) for text in texts]


def test_the_page_shows_tenants_differences_and_reach(show):
    page = show(FLEET)
    assert page.locator("#tenants thead th").all_inner_texts()[2] == "eu, us\nprod"
    assert rows(page, "#tenants")[0] == "fn \N{EN DASH} fn kubeless baseline"
    assert "quota.pods pay, shop 100 dev 7 eu, us" in rows(page, "#differences")
    between, beyond = rows(page, "#reach .split")
    assert between == f"shop → pay network {MARKUP} every cluster"
    assert beyond.startswith("fn → the platform rights Kubeless") and beyond.endswith("eu, us")
    assert page.locator("svg .node text").all_text_contents() == [
        "shop",
        "fn",
        "pay",
        "the platform",
    ]
    assert page.locator("svg .edge.network:not(.undeclared)").count() == 1
    assert page.locator(".islands").inner_text() == "fn"
    assert page.locator(".verdict b").inner_text() == "Isolated"

    for section in ("#reach", "#differences", "#exceptions", "#clusters"):
        assert MARKUP in page.locator(section).inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "hunter2" not in page.content()


def test_a_breach_is_shown_as_one(show):
    page = show({"tenants/a": "", "tenants/b": "editors: {serviceAccounts: [a/default]}"})
    assert page.locator(".verdict b").inner_text() == "Not isolated"
    assert page.locator("svg .edge.access.undeclared").count() == 1
    assert rows(page, "#findings")


def test_a_large_fleet_folds_filters_and_fits(show):
    clusters = {f"c{n}": {"context": f"c{n}", "profiles": [f"p{n % 3}"]} for n in range(24)}
    fleet = {"clusters": clusters} | {f"tenants/t{n:03}": f"runsOn: [p{n % 3}]" for n in range(200)}
    page = show(fleet | {f"profiles/p{n}": "" for n in range(3)})
    assert (page.locator("#tenants thead th").count(), len(rows(page, "#tenants"))) == (4, 200)
    page.get_by_label("Filter").fill("T19")
    assert len(rows(page, "#tenants")) == page.locator(".islands span:visible").count() == 10
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_example_fleet(show):
    assert show(REPO / "stacks").locator(".verdict b").inner_text() == "Isolated"


def test_bad_input_writes_nothing(tmp_path):
    stacks, output = write_fleet(tmp_path / "stacks", {}), tmp_path / "report.html"
    run = tenantry("report", "--stacks", stacks, "--output", tmp_path / "missing" / "report.html")
    assert run.code == 2 and "cannot write" in run.err
    assert tenantry("report", "--stacks", stacks, "--output", "-").out.startswith("<!doctype")
    write_fleet(stacks, {"tenants/shop": "qota: {}"})
    assert tenantry("report", "--stacks", stacks, "--output", output).code == 2
    assert not output.exists()
