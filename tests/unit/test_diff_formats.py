import random
import re

from markdown_it import MarkdownIt

from tenantry.objects.model import Key
from tenantry.plan.model import (
    Action,
    Address,
    ClusterPlan,
    Danger,
    Event,
    FieldChange,
    Owner,
    OwnerType,
    Risk,
    Statement,
    Step,
)
from tenantry.report.fold import fold
from tenantry.report.markdown import as_markdown
from tenantry.report.text import as_text
from tests.support.fleet_diff import addon, diff, manifest

MARKUP = "<img src=x> **b** [l](//x) @all | ``` ` \x1b[31m \u202e \r\n# h\n```\n</details> END"
OUR_TAGS = {"h3", "h4", "p", "strong", "code", "pre", "ul", "li", "br", "blockquote"}
OUR_TAGS |= {"details", "summary"}


def assert_stays_text(markdown):
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert set(re.findall(r"</?(\w+)", html)) <= OUR_TAGS
    outside_code = re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert not re.search(r"END|@|img|`", outside_code), outside_code


def test_a_key_and_a_value_stay_text_in_every_format(tmp_path):
    config = manifest("ConfigMap", data={"script": MARKUP})
    config |= {"apiVersion": "example.com/v1", "kind": "Thing"}
    config["spec"] = {"note": MARKUP.replace("\n", ""), "<b>END": "x"}
    markdown = diff(tmp_path, {}, addon(config), "--format", "markdown").out
    assert_stays_text(markdown)
    text = diff(tmp_path, {}, addon(config), "--objects").out
    for output in (markdown, text):
        assert output.count("END") == 3 and output.replace("\n", "").isprintable()
    fields = diff(tmp_path, {}, addon(config), "--format", "json").json()["entries"][0]
    assert {"path": "data.script", "new": MARKUP} in fields["changes"][0]["fields"]


def test_no_part_of_a_report_reads_markup():
    rng = random.Random(7)
    pieces = [*MARKUP.split(" "), " ", "\\", "````", "\n\n", "    "]

    def junk():
        return "".join(rng.choices(pieces, k=rng.randint(1, 8))) + "END" + rng.choice(pieces)

    for _ in range(60):
        risk = Risk(Danger.RIGHTS, junk())
        edit = Step(Action.UPDATE, "", junk(), junk(), (FieldChange(junk(), "1", "2"),), (risk,))
        target = Address(Key("", edit.kind, junk(), edit.name), junk())
        changed = ClusterPlan(junk(), [(edit, target)], [risk], [junk()])
        owner = Owner(OwnerType.TENANT, junk())
        changed.summary = [Statement(owner, Event.NEW, 1, junk(), (junk(),))]
        changed.notes = [junk()]
        report = fold(junk(), [changed, ClusterPlan(junk(), failure=junk())])
        assert_stays_text(as_markdown(report))
        assert as_text(report, objects=True).replace("\n", "").isprintable()


def many(count, value, risks=()):
    result = ClusterPlan("dev")
    for n in range(count):
        fields = (FieldChange("data.key", None, f'"{value}"'),)
        edit = Step(Action.CREATE, "", "ConfigMap", f"c{n}", fields, risks)
        result.steps.append((edit, Address(Key("", "ConfigMap", f"shop-{n}", f"c{n}"))))
    return result


def test_markdown_fits_a_comment_and_counts_what_it_cut():
    result = many(500, "界" * 200)
    result.risks.append(Risk(Danger.DATA_LOSS, "the one risk"))
    markdown = as_markdown(fold("diff", [result]))
    left_out = int(re.search(r"(\d+) changes left out", markdown)[1])
    assert 50_000 < len(markdown.encode()) < 65_000 and "the one risk" in markdown
    assert markdown.count("+ ConfigMap") + left_out == 500
    assert_stays_text(markdown)


def test_too_many_risks_and_failures_are_cut_too():
    failed = [ClusterPlan(f"c{n}", failure=f"{n} {'x' * 500}") for n in range(200)]
    result = many(900, "v", (Risk(Danger.RIGHTS, "r" * 100),))
    markdown = as_markdown(fold("diff", [result, *failed]))
    assert len(markdown.encode()) < 65_000 and "200 of 201 clusters FAILED" in markdown
    assert (
        markdown.count("**New rights:**") + int(re.search(r"(\d+) risks left", markdown)[1]) == 900
    )
    assert "failures left out" in markdown


def test_only_a_report_that_was_cut_says_so():
    assert "Cut" not in as_markdown(fold("diff", [many(3, "v")]))
    assert "long values shortened" in as_markdown(fold("diff", [many(1, "v" * 100_000)]))


def test_the_summary_comes_first_and_cannot_crowd_out_a_risk():
    result = many(1, "v", (Risk(Danger.RIGHTS, "the one risk"),))
    owners = (Owner(OwnerType.TENANT, f"t{n}") for n in range(900))
    result.summary = [Statement(each, Event.NEW, 1, f"{each.name}x" * 20) for each in owners]
    markdown = as_markdown(fold("diff", [result]))
    assert len(markdown.encode()) < 65_000
    assert markdown.index("is new") < markdown.index("the one risk") < markdown.index("<details>")
    assert markdown.count("is new") + int(re.search(r"(\d+) statements left", markdown)[1]) == 900


def test_text_shortens_long_risks_unless_it_shows_the_objects():
    risks = (Risk(Danger.RIGHTS, f"{n} {'x' * 2000} END") for n in range(30))
    report = fold("diff", [many(1, "v", tuple(risks))])
    assert "and 10 more, which --objects shows" in as_text(report) and "END" not in as_text(report)
    assert as_text(report, objects=True).count("END") == 30
