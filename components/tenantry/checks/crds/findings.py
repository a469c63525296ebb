"""The results of comparing two CRDs, and the waivers that accept them."""

import enum
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tenantry.checks.crds.model import FieldPath, show_path
from tenantry.checks.crds.moves import CrdMove, is_move
from tenantry.errors import BadInput, Problem
from tenantry.text import Choices


@dataclass(frozen=True)
class CrdFinding:
    """One unsafe change.

    `version` is the version that changes. If `source` is set too, the finding is about objects of
    the version `source` when they are read or stored as `version`. An `only_if_hit` finding
    breaks no promise of the old schema, and matters only if a live object is harmed.
    """

    crd: str
    check: str
    message: str
    version: str = ""
    path: FieldPath = ()
    source: str = ""
    waivable: bool = True
    only_if_hit: bool = False
    detail: str = ""
    """Tells apart the findings of one check that are not about a field."""
    rules: tuple[str, ...] = ()
    """The CEL rules that a `cel` finding is about."""
    old_default: str | None = None
    """The default that a `default` finding takes away, as canonical JSON."""

    @property
    def id(self) -> str:
        """The name by which a waiver refers to the finding."""
        versions = f"{self.source}..{self.version}" if self.source else self.version
        parts = (self.crd, versions, self.check, show_path(self.path), self.detail)
        return "/".join(part for part in parts if part)


class Effect(enum.Enum):
    """What a schema does to an object. UNKNOWN is for a rule that tenantry does not evaluate."""

    INVALID = "invalid"
    PRUNED = "pruned"
    UNKNOWN = "unknown"
    DEFAULTED = "defaulted"


class Harm(NamedTuple):
    """What a schema does to one field of an object. It holds no value, so it is safe to print."""

    effect: Effect
    check: str
    path: FieldPath
    rule: str = ""
    """The CEL rule, if the check is `cel`."""


class Waivers:
    """What a user accepts: a reason for each finding's id, or for each move between releases.

    `moves` has the move that each CRD makes, by the CRD's name.
    """

    def __init__(
        self, reasons: Mapping[str, str], moves: Mapping[str, CrdMove] | None = None
    ) -> None:
        blank = [name for name, reason in reasons.items() if not reason.strip()]
        if blank:
            raise BadInput(Problem(f"the waiver for {name} needs a reason") for name in blank)
        self.reasons = reasons
        self._moves = moves or {}

    def reason(self, finding: CrdFinding) -> str | None:
        """Returns the reason of the waiver that names this very finding, if it can be waived."""
        return self.reasons.get(finding.id) if finding.waivable else None

    def move(self, finding: CrdFinding) -> str | None:
        """Names the move whose waiver covers a finding while no live object is hit, if one can.

        That is the name which the user gave, or else the one to give. `reasons` tells which.
        """
        move = self._moves.get(finding.crd)
        if move is None or not finding.waivable:
            return None
        return move.own_id if move.own_id in self.reasons else move.id

    def unused(self, findings: Iterable[CrdFinding]) -> dict[str, str]:
        """Returns a notice for each waiver that names none of the findings, by the waiver's id."""
        found: set[str] = set()
        unwaived: set[str] = set()
        for finding in findings:
            move = self._moves.get(finding.crd)
            names = {finding.id, move.id, move.own_id} if move else {finding.id}
            found |= names
            if names.isdisjoint(self.reasons):
                unwaived.add(finding.id)
        notices, by_crd = {}, dict[str, list[str]]()
        for other in unwaived:
            by_crd.setdefault(other.partition("/")[0], []).append(other)
        choices = {crd: Choices(ids) for crd, ids in by_crd.items()}
        for name in sorted(self.reasons.keys() - found):
            near = choices.get(name.partition("/")[0])
            remedy = "remove it once no cluster needs it"
            if is_move(name):
                remedy = f"it covers only that move, in that direction, so {remedy}"
            elif near:
                remedy = near.remedy(name)
            notices[name] = f"the waiver for {name} matches no finding; {remedy}"
        return notices


def tally(findings: Sequence[CrdFinding]) -> str:
    """Counts findings by their check, as in `12 existingFieldRemoval, 3 required`."""
    counts = Counter(finding.check for finding in findings)
    return ", ".join(f"{count} {check}" for check, count in counts.most_common())
