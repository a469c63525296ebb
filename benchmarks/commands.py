"""The rows that measure the commands which deploy nothing."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import fleets, rig
from benchmarks.bench import Bench, Figure
from benchmarks.fleets import CLUSTER
from benchmarks.measure import measure, median_seconds
from tenantry.sandbox.programs import conda_bin

TENANTRY = Path(sys.executable).with_name("tenantry")


def render(bench: Bench) -> Sequence[Figure]:
    """Compares `render` with kustomize, which is quadratic and so is stopped early."""
    folder, tenants = bench.folder / "render", bench.scaled(1000)
    overlay = _write_fleet_and_overlay(folder, tenants)
    ours = bench.series(
        f"tenantry render, {tenants:,} tenants",
        lambda: measure([TENANTRY, "render", CLUSTER], folder),
    )
    (theirs, *_) = bench.series(
        f"kustomize build, {tenants:,} tenants",
        lambda: measure(_kustomize_command(), overlay, timeout=10 * median_seconds(ours)),
        slow=True,
    )
    what = "kustomize" + (", stopped unfinished," if theirs.stopped else "") + " / render"
    return [Figure(what, theirs.seconds / median_seconds(ours), at_least=3)]


def diff(bench: Bench) -> Sequence[Figure]:
    """Compares `tenantry diff` of a large fleet with building each cluster twice in kustomize."""
    folder, count = bench.folder / "diff", bench.scaled(100)
    fleets.write_fleet(folder / "before", count, clusters=count, cpu=8)
    overlay = _write_fleet_and_overlay(folder, count, clusters=count)
    ours = bench.series(
        f"tenantry diff, {count} clusters of {count} tenants",
        lambda: measure([TENANTRY, "diff", "--base", "before"], folder),
    )
    # Every cluster of either tree costs kustomize the same, and building them all takes too long.
    built, rendered = folder / "built.yaml", folder / "rendered.yaml"
    one = bench.series(
        f"kustomize build, {count} tenants",
        lambda: measure(_kustomize_command(), overlay, stdout=built),
    )
    bench.series(
        f"tenantry render, {count} tenants",
        lambda: measure([TENANTRY, "render", CLUSTER], folder, stdout=rendered),
    )
    if fleets.read_objects(built) != fleets.read_objects(rendered):
        raise RuntimeError("render and kustomize built different objects")
    ratio = median_seconds(one) * 2 * count / median_seconds(ours)
    return [
        Figure("tenantry diff, seconds", median_seconds(ours), at_most=10),
        Figure(f"{2 * count} times one kustomize build / tenantry diff", ratio, at_least=10),
    ]


def check(bench: Bench) -> Sequence[Figure]:
    """Times `tenantry check` of the example fleet, beside the cost of starting Python."""
    often = dataclasses.replace(bench, repeats=bench.repeats * 5)
    runs = often.series(
        "tenantry check, example fleet", lambda: measure([TENANTRY, "check"], rig.REPO)
    )
    one_model = "import pydantic, yaml; pydantic.create_model('Model', name=str)(name='')"
    often.series(
        "Python, PyYAML and one pydantic model",
        lambda: measure([sys.executable, "-c", one_model], rig.REPO),
    )
    return [Figure("tenantry check, seconds", median_seconds(runs), at_most=0.6)]


def proof(bench: Bench) -> Sequence[Figure]:
    """Times `tenantry check`, with its isolation proof, on 1,000 and on 4,000 tenants."""

    def seconds(tenants: int) -> float:
        folder = bench.folder / f"proof-{tenants}"
        fleets.write_fleet(folder / "stacks", tenants)
        label = f"tenantry check, {tenants:,} tenants"
        return median_seconds(bench.series(label, lambda: measure([TENANTRY, "check"], folder)))

    small, large = seconds(bench.scaled(1000)), seconds(bench.scaled(4000))
    return [
        Figure("tenantry check of 1,000 tenants, seconds", small, at_most=5),
        Figure("four times the tenants / tenantry check", large / small, at_most=4.8),
    ]


def verify(bench: Bench) -> Sequence[Figure]:
    """Times `tenantry verify` on a cluster of 100 tenants."""
    stacks, tenants = bench.folder / "verify", bench.scaled(100)
    fleets.write_fleet(stacks, tenants)
    with rig.fresh_rig(stacks, fleets.rendered(stacks)) as fresh:
        fresh.run(rig.KUBECTL_APPLY)
        command = ("tenantry", "verify", CLUSTER)
        runs = bench.series(f"tenantry verify, {tenants} tenants", lambda: fresh.run(command))
    return [Figure("tenantry verify, seconds", median_seconds(runs), at_most=60)]


def _write_fleet_and_overlay(folder: Path, tenants: int, clusters: int = 1) -> Path:
    """Writes a fleet and a kustomize tree of the same objects, and returns the tree's overlay."""
    fleets.write_fleet(folder / "stacks", tenants, clusters, cpu=16)
    return fleets.write_kustomize_tree(folder / "tree", fleets.rendered(folder / "stacks"), cpu=16)


def _kustomize_command() -> list[str | Path]:
    return [conda_bin("kustomize") / "kustomize", "build"]
