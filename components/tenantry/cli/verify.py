"""`tenantry verify`: asks a cluster's API server whether its tenants are isolated."""

import argparse
import contextlib
import re
import sys
from functools import partial

from tenantry.checks.isolation.findings import REPEATS
from tenantry.cli import options
from tenantry.cli.signals import stopping_on_signals
from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.live.verify import verify
from tenantry.live.verify.evidence import Evidence
from tenantry.live.verify.traffic import OUTSIDE, SECONDS_TO_START, Probing, probe_traffic
from tenantry.live.verify.traffic.judge import TrafficReport
from tenantry.live.verify.traffic.run import Stopped
from tenantry.pipeline import load_cluster
from tenantry.report import verify as formats
from tenantry.report.warnings import print_warnings
from tenantry.rollout.connect import connect
from tenantry.text import visible

_FORMATS = {"table": formats.as_text, "json": formats.as_json, "junit": formats.as_junit}
_IMAGE = re.compile(r"[\w\[][-\w.:/@\[\]]{0,511}", re.ASCII)
_LONGEST_TIMEOUT = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    options.add_format(parser, _FORMATS)
    parser.add_argument(
        "--traffic",
        action="store_true",
        help="also start probe pods, to see whether NetworkPolicies are enforced",
    )
    parser.add_argument(
        "--probe-image",
        action="append",
        metavar="IMAGE",
        help="an image with busybox's sh and nc; repeat it if tenants allow different registries",
    )
    parser.add_argument(
        "--probe-namespace",
        metavar="NAME",
        help=f"where the probe pods of no tenant run (default: {', or else '.join(OUTSIDE)})",
    )
    parser.add_argument(
        "--probe-timeout",
        type=int,
        metavar="SECONDS",
        help=f"how long a probe pod may take to start (default: {SECONDS_TO_START})",
    )


def run(args: argparse.Namespace) -> int:
    """Verifies one cluster. Exits 1 if a check fails, or if something could not be probed."""
    probing = _probing(args)
    cluster = load_cluster(Fleet(args.stacks), args.cluster)
    probe = partial(_probe_until_signal, probing) if probing else None
    report = verify(cluster, connect(cluster.spec, args.stacks), probe)
    print_warnings(report.warnings, most=REPEATS)
    print(_FORMATS[args.format](report))
    return 0 if report.ok else 1


def _probing(args: argparse.Namespace) -> Probing | None:
    """Reads the options of `--traffic`."""
    images, namespace, timeout = args.probe_image, args.probe_namespace, args.probe_timeout
    if not args.traffic:
        if (images, namespace, timeout) != (None, None, None):
            raise BadInput("the --probe options go with --traffic; add it, or leave them out")
        return None
    if not images:
        raise BadInput(
            "--traffic needs --probe-image IMAGE: one that has busybox's sh, nc and sleep, and "
            "that the nodes can pull, such as busybox:1.37"
        )
    for image in images:
        if not _IMAGE.fullmatch(image):
            raise BadInput(f'--probe-image: "{image}" is not an image; write it as busybox:1.37')
    if timeout is not None and not 1 <= timeout <= _LONGEST_TIMEOUT:
        raise BadInput(f"--probe-timeout must be from 1 to {_LONGEST_TIMEOUT} seconds")
    outside = OUTSIDE if namespace is None else [namespace]
    return Probing(images, outside, timeout or SECONDS_TO_START, _say)


def _probe_until_signal(probing: Probing, evidence: Evidence) -> TrafficReport:
    """Probes the cluster. After a signal, it exits once the pods are deleted."""
    message = "Stopping: deleting the probe pods."
    with stopping_on_signals(probing.stop, message) as signals, contextlib.suppress(Stopped):
        report = probe_traffic(evidence, probing)
    if signals:
        raise SystemExit(128 + signals[0])
    return report


def _say(line: str) -> None:
    print(visible(line), file=sys.stderr, flush=True)
