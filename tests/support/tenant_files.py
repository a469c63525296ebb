"""Writes a fleet's files, and renders its cluster `dev` as the commands do."""

import json
import textwrap

import pytest

from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.objects.cluster import render_cluster
from tenantry.pipeline import from_spec

CLUSTERS = "dev: {context: dev, apiServer: {cidrs: [127.0.0.1/32]}}"


def write_files(root, files):
    """Text is dedented, data is JSON, and bytes stay as they are. Files of earlier calls stay."""
    for name, content in files.items():
        if isinstance(content, dict):
            content = json.dumps(content)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def render_spec(spec):
    return from_spec(spec).rendering


def read_and_render(root, name="dev", fetch=None, check_secret=None):
    fleet = Fleet(root)
    cluster = fleet.cluster(name, check_secret)
    with cluster.locating():
        return cluster, render_cluster(cluster.spec, fleet.catalog, fetch)


def render_and_warn(folder, files=None, fetch=None, **tenants):
    """The rendering, and its warnings as users see them. `files` go below stacks/."""
    named = {f"tenants/{name}.yaml": text for name, text in tenants.items()}
    root = write_files(folder / "stacks", {"clusters.yaml": CLUSTERS, **named, **(files or {})})
    cluster, rendering = read_and_render(root, fetch=fetch)
    return rendering, [str(warning) for warning in cluster.tree.locate(rendering.warnings)]


def render(folder, files=None, fetch=None, **tenants):
    return render_and_warn(folder, files, fetch, **tenants)[0]


def refusal(folder, files=None, **tenants):
    with pytest.raises(BadInput) as caught:
        render(folder, files, **tenants)
    return str(caught.value)


def by_name(rendering):
    """As in `objects["Cluster edge/web"]`."""
    return {str(obj.key): obj for obj in rendering.objects}


def bodies(rendering, kind):
    """By NAMESPACE/NAME."""
    return {o.key.qualified_name: o.body for o in rendering.objects if o.key.kind == kind}
