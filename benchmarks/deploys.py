"""The rows that measure deploys and previews, each on clusters of its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchmarks import fleets
from benchmarks.bench import Bench, Figure
from benchmarks.measure import median_seconds
from benchmarks.rig import (
    KUBECTL_APPLY,
    KUBECTL_DIFF,
    PULUMI_UP,
    TENANTRY_PREVIEW,
    TENANTRY_UP,
    Rig,
    fresh_rig,
)

_CASES = ("first deploy", "no change", "one quota changed")


def deploy(bench: Bench) -> Sequence[Figure]:
    """Compares `tenantry up` and `tenantry preview` with kubectl, on 3,000 objects."""
    stacks = bench.folder / "deploy"
    objects = fleets.write_sized_fleet(stacks, bench.scaled(3000))
    size = f"{len(objects):,} objects"
    with fresh_rig(stacks, objects) as rig:
        theirs = _first_idle_and_changed(bench, rig, KUBECTL_APPLY, size)
        diff = bench.note(f"kubectl diff, {size}, no change", rig.run(KUBECTL_DIFF))
    with fresh_rig(stacks, objects) as rig:
        ours = _first_idle_and_changed(bench, rig, TENANTRY_UP, size)
        bench.note(f"tenantry up --full, {size}, no change", rig.run((*TENANTRY_UP, "--full")))
        previews = [
            bench.series(f"tenantry preview, {size}, {case}", partial(once, TENANTRY_PREVIEW))
            for case, once in (
                ("no change", rig.run),
                ("one quota changed", partial(rig.run_after_a_change, deploys=False)),
            )
        ]
        check = bench.series(f"tenantry check, {size}", partial(rig.run, ("tenantry", "check")))
        floor = _pulumi_alone(bench, rig, size)
    compared = zip(_CASES, ours, theirs, (3, 0.4, 0.8), strict=True)
    return [
        *(
            Figure(f"tenantry up / kubectl apply, {case}", seconds / kubectl, at_most=most)
            for case, seconds, kubectl, most in compared
        ),
        Figure("Pulumi alone, with an empty program / kubectl apply", floor / theirs[-1]),
        Figure(
            "the same, and one tenantry check / kubectl apply",
            (floor + median_seconds(check)) / theirs[-1],
        ),
        *(
            Figure(f"tenantry preview / kubectl diff, {case}", median_seconds(runs) / diff.seconds)
            for case, runs in zip(_CASES[1:], previews, strict=True)
        ),
    ]


def fleet(bench: Bench) -> Sequence[Figure]:
    """Deploys four clusters of 1,000 objects, and then changes one quota on one of them."""
    stacks, clusters = bench.folder / "fleet", 4
    objects = fleets.write_sized_fleet(stacks, bench.scaled(1000), clusters=clusters)
    size = f"{clusters} clusters of {len(objects):,} objects"
    with fresh_rig(stacks, objects) as rig:
        _, _, changed = _first_idle_and_changed(bench, rig, TENANTRY_UP, size)
        alone = bench.series(
            f"tenantry up, one of {size}, one quota changed",
            lambda: rig.run_after_a_change((*TENANTRY_UP, fleets.CLUSTER)),
        )
    each = (changed - median_seconds(alone)) / (clusters - 1)
    return [Figure("tenantry up, seconds more for each cluster that does not change", each)]


def split(bench: Bench) -> Sequence[Figure]:
    """Deploys 30,000 objects to one cluster, from ten team stacks of which two run at a time."""
    stacks, teams = bench.folder / "split", 10
    objects = fleets.write_sized_fleet(stacks, bench.scaled(30_000), teams=teams)
    size = f"{len(objects):,} objects in {teams} team stacks"
    command, one = (*TENANTRY_UP, "--parallel=2"), (*TENANTRY_UP, "--team=part-0")
    with fresh_rig(stacks, objects) as rig:
        first = bench.note(f"tenantry up, {size}, first deploy", rig.run(command))
        bench.note(f"tenantry up, {size}, one quota changed", rig.run_after_a_change(command))
        alone = bench.note(f"tenantry up --team --full, {size}", rig.run((*one, "--full")))
    return [
        Figure("Pulumi's processes for any one stack, MiB", first.child_peak_mib, at_most=2048),
        Figure("all processes of one team's deploy, MiB", alone.peak_mib, at_most=2048),
    ]


def plain(bench: Bench) -> Sequence[Figure]:
    """Compares plain `pulumi up` of tenantry's program with that of the typed program."""
    return _beside_the_typed_program(bench, 500, operators=False)


def crds(bench: Bench) -> Sequence[Figure]:
    """Compares the two programs on a fleet with every operator's upstream CRDs."""
    return _beside_the_typed_program(bench, 300, operators=True)


def _first_idle_and_changed(
    bench: Bench, rig: Rig, command: Sequence[str], size: str
) -> list[float]:
    """Times a command in each of `_CASES`."""
    first, idle, changed = (f"{' '.join(command[:2])}, {size}, {case}" for case in _CASES)
    return [
        bench.note(first, rig.run(command)).seconds,
        median_seconds(bench.series(idle, lambda: rig.run(command))),
        median_seconds(bench.series(changed, lambda: rig.run_after_a_change(command))),
    ]


def _pulumi_alone(bench: Bench, rig: Rig, size: str) -> float:
    """Times the two large Pulumi commands of a narrowed run, with nothing of tenantry in them.

    The program is empty and no resource is a target. No narrowed run can take less.
    """
    (rig.project / "__main__.py").write_text("", encoding="utf-8")
    tuned = replace(rig, env=rig.env | {"GOGC": "300", "PULUMI_SKIP_CHECKPOINTS": "true"})
    commands = {
        "pulumi stack export": ("pulumi", "stack", "export"),
        "pulumi up of an empty program": (*PULUMI_UP, "--json", "--target=**::nothing"),
    }
    return sum(
        median_seconds(bench.series(f"{label}, {size}", partial(tuned.run, command)))
        for label, command in commands.items()
    )


def _beside_the_typed_program(bench: Bench, count: int, operators: bool) -> list[Figure]:
    """Measures a first plain `pulumi up` of both programs, and the states that they leave."""
    stacks = bench.folder / f"plain-{count}"
    objects = fleets.write_sized_fleet(stacks, bench.scaled(count), operators)
    crds = sum(body["kind"] == "CustomResourceDefinition" for body in objects)
    size = f"{len(objects) - crds:,} objects" + (f" and {crds} CRDs" if crds else "")
    seconds, mib = [], []
    for program in ("tenantry's program", "typed program"):
        with fresh_rig(stacks, objects, typed=program == "typed program") as rig:
            seconds.append(bench.note(f"pulumi up, {program}, {size}", rig.run(PULUMI_UP)).seconds)
            mib.append(rig.state_mib())
    return [
        Figure(f"time of tenantry's program / typed program, {size}", seconds[0] / seconds[1]),
        Figure(f"state of tenantry's program / typed program, {size}", mib[0] / mib[1]),
    ]
