"""Every YAML example in the docs is valid, every offline command runs, and every link leads on."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import tenantry
from scripts import generate_keys
from tenantry import args, kit
from tenantry.cli.main import main
from tests.support.docs import GUIDES, PAGES, blocks, copy_example, page_name
from tests.support.pulumi import REPO

PUBLIC = {
    "tenantry": {*tenantry.__all__, "kit"},
    "tenantry.args": {name for name in vars(args) if name.endswith("Dict")},
    "tenantry.kit": set(kit.__all__),
}

each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


def shell(text, root):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["bash", "-euo", "pipefail", "-c", text]
    done = subprocess.run(
        command, cwd=root, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"


def commit(root):
    """So that `origin/main` is the fleet as it stands."""
    author = "-c user.name=test -c user.email=test@example.com"
    shell(f"git init -q; git add -A; git {author} commit -qm Fleet --allow-empty", root)
    shell("git update-ref refs/remotes/origin/main HEAD", root)


def rounds(files):
    """A later block for the same file starts a new state of the fleet."""
    state = {}
    for block in files:
        if block.file in state:
            yield dict(state)
        state[block.file] = block.text
    yield state


@pytest.mark.parametrize("page", [page for page in PAGES if page not in GUIDES], ids=page_name)
def test_the_examples_work(page, tmp_path, capsys):
    found = blocks(page)
    for block in found:
        if block.language == "yaml":
            assert list(yaml.compose_all(block.text))
        elif block.language == "python":
            compile(block.text, page_name(page), "exec")
    files = [block for block in found if block.file]
    commands = [block.text for block in found if block.is_offline]
    if files and page.name != "README.md":
        shutil.copytree(REPO / "examples", tmp_path / "examples")
    else:
        copy_example(tmp_path)
    for index, state in enumerate(rounds(files)):
        if not (tmp_path / "stacks" / "clusters.yaml").exists():
            state = {"stacks/clusters.yaml": "dev: {context: dev}\n"} | state
        for name, text in state.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        if index == 0 and commands:
            commit(tmp_path)
            for text in commands:
                shell(text, tmp_path)
        assert main(["check", "--stacks", str(tmp_path / "stacks")]) == 0, capsys.readouterr()


@each_page
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{file}#{anchor}"


@each_page
def test_python_examples_import_only_the_public_names(page):
    for block in blocks(page):
        for module, names in re.findall(r"^from (tenantry\S*) import (.*)", block.text, re.M):
            assert set(names.split(", ")) <= PUBLIC[module]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [name for name in map(page_name, PAGES[1:]) if f"({name})" not in readme] == []


def test_the_tables_of_keys_are_those_of_the_models():
    pages = generate_keys.read_pages()
    assert generate_keys.generated(pages) == pages, "run scripts/generate_keys.py"


def test_a_stale_table_of_keys_is_written_anew():
    page = Path("limits.md")
    stale = "# Limits\n\n<!-- keys: Limits -->\n| `gone` | text | | |\n<!-- end -->\n\nMore.\n"
    fresh = generate_keys.generated({page: stale})[page]
    assert "gone" not in fresh and fresh.endswith("<!-- end -->\n\nMore.\n")
    assert "| `storageClasses` | list | any |" in fresh


def test_every_key_of_the_files_is_in_a_table():
    documented = generate_keys.sections(generate_keys.read_pages())
    missing = [
        f"{model.__name__}.{name}"
        for model in generate_keys.file_models()
        for name in model.model_fields
        if not any(name in each.model_fields for each in documented if _are_kin(each, model))
    ]
    assert missing == []


def _are_kin(one, other):
    return issubclass(one, other) or issubclass(other, one)
