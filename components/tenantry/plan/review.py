"""Makes a cluster's plan ready for a reviewer. `diff` and the previews both end here."""

from tenantry.objects.cluster import Rendering
from tenantry.plan.changes import Changes
from tenantry.plan.model import ClusterPlan
from tenantry.plan.ordinary import OrdinarySetup
from tenantry.plan.summary import summarize
from tenantry.plan.summary.settings import exception_risks
from tenantry.plan.summary.waivers import waiver_risks
from tenantry.spec.cluster import ClusterSpec


def review(plan: ClusterPlan, rendering: Rendering, before: ClusterSpec | None = None) -> None:
    """Gives a plan its summary, and takes the risks off its ordinary steps.

    `rendering` is the cluster after the change. Only a diff knows the spec from `before` it.
    """
    changes = Changes(plan, rendering)
    ordinary = OrdinarySetup(changes)
    plan.summary = summarize(changes, before)
    plan.steps = [
        (each.step._replace(risks=ordinary.risks_of(each)), each.address) for each in changes.all
    ]
    if before:
        plan.risks += exception_risks(before, rendering.spec)
        plan.risks += waiver_risks(before, rendering.spec)
    plan.bodies = {}  # A fleet's plans are held together, and nothing reads these again.
