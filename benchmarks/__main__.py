"""`python -m benchmarks [ROW...]`: prints the Markdown that docs/performance.md holds.

It exits 1 if a figure is out of its bounds, and names that figure on stderr.
"""

import argparse
import compileall
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

import tenantry
from benchmarks import commands, deploys, growth
from benchmarks.bench import Bench, Figure
from benchmarks.measure import Run, median_seconds
from tenantry.errors import TenantryError
from tenantry.text import did_you_mean

ROWS = {
    row.__name__: row
    for row in (
        *(commands.check, commands.proof, commands.verify, commands.diff, commands.render),
        growth.growth,
        *(deploys.deploy, deploys.fleet, deploys.split, deploys.plain, deploys.crds),
    )
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the chosen rows, prints their tables, and returns the exit code."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command (default: 3)")
    parser.add_argument(
        "--scale", type=float, default=1, help="shrinks every size, for a trial (default: 1)"
    )
    args = parser.parse_args(argv)
    for row in set(args.rows) - ROWS.keys():
        parser.error(f'there is no row "{row}"; {did_you_mean(row, ROWS)}')
    if min(args.repeats, args.scale) <= 0:
        parser.error("--repeats and --scale must be above 0")

    # Compile as `pip install` would, since a checkout may have no bytecode and write none.
    compileall.compile_dir(Path(tenantry.__file__).parent, quiet=1)
    memory = psutil.virtual_memory().total / 2**30
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"Python {platform.python_version()}. Load at the start: {os.getloadavg()[0]:.1f}.\n"
    )
    figures: list[tuple[str, Figure]] = []
    with tempfile.TemporaryDirectory(prefix="tenantry-bench-") as folder:
        bench = Bench(Path(folder), args.scale, args.repeats)
        try:
            for row in args.rows or ROWS:
                figures += ((row, figure) for figure in ROWS[row](bench))
        finally:
            _print_tables(figures, bench.runs)
    missed = [figure for _, figure in figures if not figure.holds]
    for each in missed:
        bound = f"above {each.at_most}" if each.value > each.at_most else f"below {each.at_least}"
        print(f"{each.what}: {_format_figure(each.value)} is {bound}", file=sys.stderr)
    return 1 if missed else 0


def _print_tables(figures: Iterable[tuple[str, Figure]], series: dict[str, list[Run]]) -> None:
    """Prints one Markdown table of the figures, and one of the measured commands."""
    print("| Row | Measure | Figure |\n|---|---|--:|")
    for row, figure in figures:
        print(f"| `{row}` | {figure.what} | {_format_figure(figure.value)} |")

    print("\n| Command | Runs | Median s | Range s | CPU s | Cluster CPU s | Peak MiB | Stolen |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for label, runs in series.items():
        if times := sorted(run.seconds for run in runs):
            cells = [
                str(len(runs)),
                ("> " if runs[0].stopped else "") + _format_figure(median_seconds(runs)),
                f"{_format_figure(times[0])} to {_format_figure(times[-1])}"
                if len(runs) > 1
                else "",
                _format_figure(statistics.median(run.cpu_seconds for run in runs)),
                _format_figure(statistics.median(run.server_cpu_seconds for run in runs)),
                f"{max(run.peak_mib for run in runs):,.0f}",
                f"{statistics.median(run.stolen for run in runs):.0%}",
            ]
            print(f"| {label} | {' | '.join(cells)} |")


def _format_figure(figure: float) -> str:
    """Formats a figure to about three digits, and zero as an empty cell."""
    digits = 0 if figure >= 100 else 1 if figure >= 10 else 2
    return f"{figure:,.{digits}f}" if figure else ""


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TenantryError as error:
        sys.exit(str(error))
