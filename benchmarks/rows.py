"""Each row measures one kind of work, and judges it against its targets."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import fleets, rig
from benchmarks.fleets import CLUSTER
from benchmarks.measure import Run, measure, median
from tenantry.objects.model import Body
from tenantry.sandbox.programs import conda_bin

TENANTRY = Path(sys.executable).with_name("tenantry")
DEPLOYS = {
    "tenantry up": rig.TENANTRY_UP,
    "kubectl apply": rig.KUBECTL_APPLY,
    "pulumi up, tenantry's program": rig.PULUMI_UP,
    "pulumi up, typed program": rig.PULUMI_UP,
    "pulumi up, typed program with guards": rig.PULUMI_UP_GUARDED,
}


@dataclass(frozen=True)
class Verdict:
    what: str
    figure: float
    limit: float
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.figure >= self.limit if self.at_least else self.figure <= self.limit


@dataclass
class Bench:
    folder: Path
    scale: float
    repeats: int
    slow_repeats: int
    runs: dict[str, list[Run]] = field(default_factory=dict)
    _fleets: dict[Path, list[Body]] = field(default_factory=dict)

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def series(self, label: str, once: Callable[[], Run], slow: bool = False) -> list[Run]:
        """Measured once, however many rows need it."""
        runs = self.runs.setdefault(label, [])
        while len(runs) < (self.slow_repeats if slow else self.repeats):
            runs.append(once())
            print(f"{label}: {runs[-1].seconds:.2f} s", file=sys.stderr)
        return runs

    def fleet(self, size: int, operators: bool = False) -> tuple[Path, list[Body]]:
        stacks = self.folder / f"fleet-{size}"
        if stacks not in self._fleets:
            self._fleets[stacks] = fleets.write_sized_fleet(stacks, self.sized(size), operators)
        return stacks, self._fleets[stacks]

    def first_deploy(self, way: str, size: int, operators: bool = False) -> list[Run]:
        stacks, objects = self.fleet(size, operators)

        def once() -> Run:
            with rig.fresh_rig(stacks, objects, typed="typed" in way) as fresh:
                return fresh.run(DEPLOYS[way])

        crds = sum(body["kind"] == "CustomResourceDefinition" for body in objects)
        label = f"{way}, {len(objects) - crds:,} objects" + (f" and {crds} CRDs" if crds else "")
        return self.series(label, once, slow=way.startswith("pulumi") or size > 1000)


def up(bench: Bench) -> Sequence[Verdict]:
    ours = median(bench.first_deploy("tenantry up", 1000))
    kubectl = median(bench.first_deploy("kubectl apply", 1000))
    typed = median(bench.first_deploy("pulumi up, typed program", 1000))
    return [
        Verdict("typed program / tenantry up", typed / ours, 8, at_least=True),
        Verdict("tenantry up / kubectl apply", ours / kubectl, 3),
    ]


def scale(bench: Bench) -> Sequence[Verdict]:
    small, large = (bench.first_deploy("tenantry up", size) for size in (1000, 10_000))
    return [
        Verdict("ten times the objects / tenantry up", median(large) / median(small), 12),
        Verdict("largest Python process, MiB", max(run.python_peak_mib for run in large), 512),
        Verdict("all processes, MiB", max(run.peak_mib for run in large), 3072),
    ]


def plain(bench: Bench) -> Sequence[Verdict]:
    ours = median(bench.first_deploy("pulumi up, tenantry's program", 1000))
    typed = median(bench.first_deploy("pulumi up, typed program", 1000))
    guarded = median(bench.first_deploy("pulumi up, typed program with guards", 1000))
    return [
        Verdict("typed program / tenantry's program", typed / ours, 1, at_least=True),
        Verdict("typed program with guards / tenantry's program", guarded / ours, 1, at_least=True),
    ]


def crds(bench: Bench) -> Sequence[Verdict]:
    ours = median(bench.first_deploy("pulumi up, tenantry's program", 300, operators=True))
    typed = median(bench.first_deploy("pulumi up, typed program", 300, operators=True))
    return [Verdict("typed program / tenantry's program", typed / ours, 3, at_least=True)]


def preview(bench: Bench) -> Sequence[Verdict]:
    stacks, objects = bench.fleet(1000)
    size = f"{len(objects):,} objects"
    with rig.fresh_rig(stacks, objects) as fresh:
        fresh.run(rig.TENANTRY_UP)
        ours = bench.series(f"pulumi preview, {size}", lambda: fresh.run(rig.PULUMI_PREVIEW))
    with rig.fresh_rig(stacks, objects) as fresh:
        fresh.run(rig.KUBECTL_APPLY)
        kubectl = bench.series(f"kubectl diff, {size}", lambda: fresh.run(rig.KUBECTL_DIFF))
    return [Verdict("pulumi preview / kubectl diff", median(ours) / median(kubectl), 2)]


def render(bench: Bench) -> Sequence[Verdict]:
    """kustomize is quadratic and would take a quarter of an hour, so it is stopped early."""
    folder, tenants = bench.folder / "render", bench.sized(1000)
    overlay = _fleet_and_overlay(folder, tenants)
    ours = bench.series(
        f"tenantry render, {tenants:,} tenants",
        lambda: measure([TENANTRY, "render", CLUSTER], folder),
    )
    (theirs, *_) = bench.series(
        f"kustomize build, {tenants:,} tenants",
        lambda: measure(_kustomize(), overlay, patience=10 * median(ours)),
        slow=True,
    )
    what = "kustomize" + (", stopped unfinished," if theirs.stopped else "") + " / render"
    return [Verdict(what, theirs.seconds / median(ours), 3, at_least=True)]


def diff(bench: Bench) -> Sequence[Verdict]:
    folder, count = bench.folder / "diff", bench.sized(100)
    fleets.write_fleet(folder / "before", count, clusters=count, cpu=8)
    overlay = _fleet_and_overlay(folder, count, clusters=count)
    ours = bench.series(
        f"tenantry diff, {count} clusters of {count} tenants",
        lambda: measure([TENANTRY, "diff", "--base", "before"], folder),
    )
    # Every cluster of either tree costs kustomize the same, and building them all takes too long.
    built, rendered = folder / "built.yaml", folder / "rendered.yaml"
    one = bench.series(
        f"kustomize build, {count} tenants", lambda: measure(_kustomize(), overlay, stdout=built)
    )
    bench.series(
        f"tenantry render, {count} tenants",
        lambda: measure([TENANTRY, "render", CLUSTER], folder, stdout=rendered),
    )
    if fleets.by_identity(built) != fleets.by_identity(rendered):
        raise RuntimeError("render and kustomize built different objects")
    ratio = median(one) * 2 * count / median(ours)
    return [
        Verdict("tenantry diff, seconds", median(ours), 10),
        Verdict(f"{2 * count} times one kustomize build / tenantry diff", ratio, 10, at_least=True),
    ]


def check(bench: Bench) -> Sequence[Verdict]:
    often = dataclasses.replace(bench, repeats=bench.repeats * 5)
    runs = often.series(
        "tenantry check, example fleet", lambda: measure([TENANTRY, "check"], rig.REPO)
    )
    one_model = "import pydantic, yaml; pydantic.create_model('Model', name=str)(name='')"
    often.series(
        "Python, PyYAML and one pydantic model",
        lambda: measure([sys.executable, "-c", one_model], rig.REPO),
    )
    return [Verdict("tenantry check, seconds", median(runs), 0.6)]


def proof(bench: Bench) -> Sequence[Verdict]:
    def seconds(tenants: int) -> float:
        folder = bench.folder / f"proof-{tenants}"
        fleets.write_fleet(folder / "stacks", tenants)
        label = f"tenantry check, {tenants:,} tenants"
        return median(bench.series(label, lambda: measure([TENANTRY, "check"], folder)))

    small, large = seconds(bench.sized(1000)), seconds(bench.sized(4000))
    return [
        Verdict("tenantry check of 1,000 tenants, seconds", small, 5),
        Verdict("four times the tenants / tenantry check", large / small, 4.8),
    ]


def verify(bench: Bench) -> Sequence[Verdict]:
    stacks, tenants = bench.folder / "verify", bench.sized(100)
    fleets.write_fleet(stacks, tenants)
    with rig.fresh_rig(stacks, fleets.rendered(stacks)) as fresh:
        fresh.run(rig.KUBECTL_APPLY)
        command = ("tenantry", "verify", CLUSTER)
        runs = bench.series(f"tenantry verify, {tenants} tenants", lambda: fresh.run(command))
    return [Verdict("tenantry verify, seconds", median(runs), 60)]


def _fleet_and_overlay(folder: Path, tenants: int, clusters: int = 1) -> Path:
    fleets.write_fleet(folder / "stacks", tenants, clusters, cpu=16)
    return fleets.write_kustomize_tree(folder / "tree", fleets.rendered(folder / "stacks"), cpu=16)


def _kustomize() -> list[str | Path]:
    return [conda_bin("kustomize") / "kustomize", "build"]


ROWS = {
    row.__name__: row
    for row in (check, proof, verify, diff, render, preview, up, scale, plain, crds)
}
