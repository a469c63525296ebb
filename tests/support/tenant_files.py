"""Renders tenant files as the commands do, for the tests of Kargo and Cluster API."""

import textwrap

import pytest

from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.objects.cluster import render_cluster

CLUSTERS = "dev: {context: dev, apiServer: {cidrs: [127.0.0.1/32]}}"


def render(stacks, files=None, **tenants):
    """`files` are by their path under `stacks`. Files of earlier calls stay."""
    named = {f"tenants/{name}.yaml": text for name, text in tenants.items()}
    for name, text in {"clusters.yaml": CLUSTERS, **named, **(files or {})}.items():
        (stacks / name).parent.mkdir(parents=True, exist_ok=True)
        (stacks / name).write_text(textwrap.dedent(text).lstrip("\n"))
    cluster = Fleet(stacks).cluster("dev")
    with cluster.locating():
        return render_cluster(cluster.spec)


def refusal(stacks, files=None, **tenants):
    with pytest.raises(BadInput) as caught:
        render(stacks, files, **tenants)
    return str(caught.value)


def by_name(rendering):
    """As in `objects["Cluster edge/web"]`."""
    return {str(obj.key): obj for obj in rendering.objects}
