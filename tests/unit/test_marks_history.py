"""`withdrawn_marks`, on real git repositories."""

import os
import subprocess

import pytest

from tenantry import marks_history
from tenantry.marks_history import withdrawn_marks
from tenantry.objects.model import Key, namespace_key
from tests.support.fleet_diff import write_fleet
from tests.support.skeletons import completed

SHOP = namespace_key("shop")
VERSIONS = {
    "delete": "decommission: delete",
    "keep": "decommission: keep",
    "release": "decommission: release",
    "none": "",
    "typo": "qota: {}",
    "garbage": "{{",
    "gone": None,
}


class Repository:
    def __init__(self, root):
        self.root, self.stacks = root, root / "my [infra]" / "stacks"
        write_fleet(self.stacks, {})
        self.git("init", "-b", "main")
        self.commits = 0

    def git(self, *args):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.invalid")
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *who, *args], cwd=self.root, env=env, text=True)

    def commit(self, shop, **files):
        """Commits a version of the tenant shop, with a comment so that the fleet always changes."""
        self.commits += 1
        write_fleet(self.stacks, {"base": f"# {self.commits}", "tenants/shop": shop or ""} | files)
        if shop is None:
            (self.stacks / "tenants/shop.yaml").unlink()
        self.git("add", ".")
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "--short", "HEAD").strip()

    def withdrawn(self, *keys, cluster="dev"):
        return withdrawn_marks(self.stacks, cluster, keys or [SHOP])


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


@pytest.mark.parametrize(
    "history",
    [
        "delete *keep gone",
        "none *release gone",
        "delete *none gone",
        "delete *keep keep keep gone gone",
        "delete *none keep gone",
        "delete *keep",
        "none *keep keep gone",
        "delete *keep typo gone",
        "delete garbage *none gone",
        "none delete gone",
        "delete keep delete gone",
        # The deployed mark was never committed.
        "none none gone",
        "gone",
        "keep none gone",
        "delete gone none gone",
        # It may have come from a commit that cannot be read.
        "keep garbage gone",
        "delete garbage gone",
    ],
)
def test_only_the_starred_commit_withdrew_the_mark(repo, history):
    commits = [(word, repo.commit(VERSIONS[word.lstrip("*")])) for word in history.split()]
    starred = [(SHOP, name) for word, name in commits if word.startswith("*")]
    assert list(repo.withdrawn().items()) == starred


def test_a_withdrawal_counts_though_another_tenants_typo_kept_it_from_being_deployed(repo):
    repo.commit(VERSIONS["delete"])
    withdrawal = repo.commit(VERSIONS["keep"], **{"tenants/blog": "qota: {}"})
    repo.commit(None, **{"tenants/blog": ""})
    assert repo.withdrawn() == {SHOP: withdrawal}


def test_each_object_and_cluster_has_its_own_answer(repo):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    claim = f"manifests: [{completed(claim)}]"
    files = {"clusters": "dev: {context: dev}\nprod: {context: prod}"}
    shop = f"decommission: delete\n{claim}"
    repo.commit(shop, **files, **{"tenants/blog": VERSIONS["delete"]})
    layer = {"clusters/prod": "tenants: {shop: {decommission: keep}}"}
    withdrawal = repo.commit(shop, **files, **layer)
    keys = [SHOP, Key("", "PersistentVolumeClaim", "shop", "data"), namespace_key("blog")]
    assert repo.withdrawn(*keys, cluster="prod") == dict.fromkeys(keys[:2], withdrawal)
    assert repo.withdrawn(*keys) == repo.withdrawn(*keys, cluster="unknown") == {}


def test_a_merge_is_one_commit(repo):
    repo.commit(VERSIONS["delete"])
    repo.git("switch", "-qc", "topic")
    repo.commit(VERSIONS["keep"])
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    merge = repo.git("rev-parse", "--short", "HEAD").strip()
    repo.commit(None)
    assert repo.withdrawn() == {SHOP: merge}


def test_a_withdrawal_behind_a_link_is_found(repo):
    (repo.stacks / "tenants").mkdir()
    (repo.stacks / "tenants/shop.yaml").symlink_to("../../../shop.yaml")
    repo.commit(VERSIONS["delete"])
    (repo.root / "shop.yaml").write_text(VERSIONS["keep"])
    repo.git("commit", "-qam", "Keep")
    withdrawal = repo.git("rev-parse", "--short", "HEAD").strip()
    assert repo.withdrawn() == {SHOP: withdrawal}
    repo.commit(None)
    assert repo.withdrawn() == {SHOP: withdrawal}


def test_only_the_commits_that_matter_are_read(repo, monkeypatch):
    read, folder_at = [], marks_history.folder_at
    monkeypatch.setattr(
        marks_history, "folder_at", lambda name, at: read.append(name) or folder_at(name, at)
    )
    repo.commit("")
    assert (repo.withdrawn(), read) == ({}, [])
    repo.commit(VERSIONS["keep"])
    marked = repo.commit(VERSIONS["delete"])
    repo.git("commit", "-qm", "Elsewhere", "--allow-empty")
    removed = repo.commit(None)
    assert (repo.withdrawn(), read) == ({}, [removed, marked])
    monkeypatch.setattr(marks_history, "MOST_COMMITS", 2)
    repo.withdrawn(namespace_key("never-committed"))
    assert read == [removed, marked] * 2


def test_without_history_nothing_is_withdrawn(repo, tmp_path_factory, monkeypatch):
    assert repo.withdrawn() == {}
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    assert withdrawn_marks(write_fleet(elsewhere, {}), "dev", [SHOP]) == {}
    assert withdrawn_marks(elsewhere / "missing", "dev", [SHOP]) == {}
    repo.commit(VERSIONS["keep"])
    assert repo.withdrawn()
    monkeypatch.setenv("PATH", str(elsewhere))
    assert repo.withdrawn() == {}
