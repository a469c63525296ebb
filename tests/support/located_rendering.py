"""Renders tenants' files with the real CRDs if asked, and keeps the warnings as users see them."""

import textwrap

import pytest

from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.objects.cluster import render_cluster


def render(folder, files=None, fetch=None, **tenants):
    """The rendering and its warnings. `files` are by their path below stacks/."""
    stacks = folder / "stacks"
    texts = {
        "clusters.yaml": "dev: {context: dev, apiServer: {cidrs: [10.0.0.0/24]}}",
        **{f"tenants/{name}.yaml": text for name, text in tenants.items()},
        **(files or {}),
    }
    for path, text in texts.items():
        (stacks / path).parent.mkdir(parents=True, exist_ok=True)
        (stacks / path).write_text(textwrap.dedent(text).lstrip("\n"))
    cluster = Fleet(stacks).cluster("dev")
    with cluster.locating():
        rendering = render_cluster(cluster.spec, fetch)
    return rendering, [str(warning) for warning in cluster.tree.locate(rendering.warnings)]


def refusal(folder, files=None, **tenants):
    with pytest.raises(BadInput) as caught:
        render(folder, files, **tenants)
    return str(caught.value)


def bodies(rendering, kind):
    """By NAMESPACE/NAME."""
    return {o.key.qualified_name: o.body for o in rendering.objects if o.key.kind == kind}
