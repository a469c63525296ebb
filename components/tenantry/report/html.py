"""One HTML page about a fleet, which loads nothing from elsewhere."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import NamedTuple

import jinja2

from tenantry.checks.isolation.findings import Edge
from tenantry.passwords import without_passwords
from tenantry.report import overview
from tenantry.report.overview import ClusterFacts
from tenantry.text import count, visible

_ROW = 38
_TOP = 44
_HUES = 8


class Picture(NamedTuple):
    """The layout of the picture of who reaches whom: each tenant's height on the left or right."""

    height: int
    sources: dict[str, int]
    targets: dict[str, int]


def as_html(title: str, clusters: Sequence[ClusterFacts]) -> str:
    """Renders the fleet's page."""
    files = resources.files(__package__) / "page"
    style, script = ((files / name).read_text("utf-8") for name in ("style.css", "filter.js"))
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": count, "visible": visible}
    tenants, edges = overview.tenant_names(clusters), overview.edges(clusters)
    connected = {name for edge in edges for name in (edge.source, edge.target)}
    audited = {name for cluster in clusters for name in cluster.verdict.audited}
    edges |= overview.platform_edges(clusters)
    profiles = overview.grouped((name, c.name) for c in clusters for name in c.profiles)
    copies = {(o, t) for c in clusters for t, cell in c.cells.items() for o in cell.operators}
    columns = overview.columns(clusters)
    operators = Counter(operator for operator, _ in sorted(copies))
    return environment.from_string((files / "page.html").read_text("utf-8")).render(
        title=title,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        clusters=clusters,
        tenants=tenants,
        operators=operators,
        hues={name: index % _HUES for index, name in enumerate(operators)},
        profile_of={" ".join(members): name for name, members in profiles.items()},
        columns=columns,
        rows=overview.rows(columns),
        variations=overview.variations(clusters),
        edges=edges,
        picture=_picture(edges),
        targets_of=overview.grouped((edge.source, edge.target) for edge in edges),
        sources_of=overview.grouped((edge.target, edge.source) for edge in edges),
        alone=[name for name in tenants if name not in connected and name not in audited],
        audited=audited,
        findings=overview.grouped((str(f), c.name) for c in clusters for f in c.verdict.findings),
        exceptions=overview.exceptions(clusters),
    )


def _shown(value: object) -> object:
    """Masks the passwords in each text that the page shows."""
    return without_passwords(value) if type(value) is str else value


def _picture(edges: Iterable[Edge]) -> Picture:
    """Lays out the diagram of who reaches whom, with sources on the left, targets on the right."""
    # In order of their targets, so that few lines cross.
    ordered = sorted(edges, key=lambda edge: (edge.target, edge.source))
    sources = list(dict.fromkeys(edge.source for edge in ordered))
    targets = list(dict.fromkeys(edge.target for edge in ordered))
    span = _ROW * max(len(sources), len(targets))

    def spread(names: list[str]) -> dict[str, int]:
        """Gives each name a y coordinate, evenly spaced down one side of the diagram."""
        return {name: _TOP + span * (2 * n + 1) // (2 * len(names)) for n, name in enumerate(names)}

    return Picture(_TOP + span + 8, spread(sources), spread(targets))
