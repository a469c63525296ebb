"""The docs' commands that need a cluster, typed one after another into one sandbox."""

import sys

from tests.support.docs import GUIDES, PAGES, blocks

STOP = "tenantry sandbox down\n"
KANISTER = "operators: {kanister: {crds: open, defaults: {watch: '*'}}}\n"


def test_every_live_command_in_the_docs_works(user):
    user.sh("tenantry init .")
    (user.root / ".venv").symlink_to(sys.prefix)
    # The README's tenant relies on the example fleet's tier, and on its defaults for Kanister.
    (user.root / "stacks/clusters/").mkdir()
    (user.root / "stacks/clusters/dev.yaml").write_text(KANISTER)
    (user.root / "stacks/tiers/").mkdir()
    (user.root / "stacks/tiers/small.yaml").write_text("quota: {requests.cpu: 1}\n")
    user.commit()
    readme, *pages = (page for page in PAGES if page not in GUIDES)
    for block in blocks(readme):
        if block.file:
            (user.root / block.file).write_text(block.text)

    # The sandbox's page starts the cluster, and the README stops it.
    pages.sort(key=lambda page: page.name != "sandbox.md")
    scripts = [b.text for page in (*pages, readme) for b in blocks(page) if b.is_live]
    assert len(scripts) >= 4 and scripts[-1].endswith(STOP)
    output = user.sh("".join(script.removesuffix(STOP) for script in scripts) + STOP).stdout

    assert "search-db" in output.partition("NAMESPACE ")[2]
    assert user.processes() == []
