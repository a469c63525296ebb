"""Runs the `impact` check before a deploy starts to enforce a namespace, or tightens its rules.

A certain break holds back the start of enforcement. A tightening gets only a warning.
Whoever uses a namespace can make a break there, so a break holds back only its own namespace.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from tenantry.checks.impact import Breakage
from tenantry.checks.impact.model import Break
from tenantry.checks.isolation.network import DIRECTIONS, POLICY, peers_in
from tenantry.errors import Problem
from tenantry.kube.client import ApiError
from tenantry.live.impact import ClusterContents, read_contents
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.objects.audit import is_audited, is_restriction
from tenantry.objects.kinds import gives_access
from tenantry.objects.lenient import maps
from tenantry.objects.model import DIGEST, Key, KubeObject, namespace_key
from tenantry.objects.network import DEFAULT_DENY
from tenantry.objects.tenant import path_for_setting
from tenantry.objects.yaml_out import flow_line
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.limits import wider_limits
from tenantry.plan.policies import weakenings
from tenantry.spec.unknown import has_stand_in
from tenantry.text import some

_MOST_SHOWN = 10


def check(proposal: Proposal, result: Preflight) -> Sequence[Problem]:
    """Runs the impact check on each namespace that the deploy starts enforcing, or tightens.

    It returns the problems of the faults that it records. If there is no such namespace, it asks
    the cluster nothing.
    """
    enforced = _enforced(proposal, result)
    starting = {name for name in enforced if _starts(name, result)}
    judged = starting | (set(_tightened(proposal, result)) & enforced.keys())
    objects = proposal.selection.objects
    # What a preview does not know yet is judged by `up`.
    if not judged or any(has_stand_in(obj.body) for obj in objects if obj.home in judged):
        return []
    gate = _Gate(proposal, result, enforced, starting)
    try:
        contents = read_contents(result.snapshot.client, proposal.selection.rendering.spec, judged)
    except ApiError as error:
        gate.give_up(judged, error)
    else:
        gate.judge(contents, judged)
    return gate.problems


def settle(proposal: Proposal, result: Preflight, stopped: Sequence[Problem]) -> None:
    """Refuses a deploy that has nothing to do but what was held back, so that its preview fails."""
    if not stopped or proposal.holds_any_fault:
        return
    # The shared half of a first deploy is no tenant's change.
    others = any(
        o.key in result.edited for o in proposal.selection.objects if o.tenant or proposal.stored
    )
    is_all = all(each.obj.key in proposal.selection.keys for each in proposal.stored)
    if is_all and not (others or result.deleted_first):
        result.refusals += stopped


def _enforced(proposal: Proposal, result: Preflight) -> dict[str, KubeObject]:
    """Returns, by name, the existing tenant Namespaces that this deploy does not audit."""
    at_fault = result.at_fault
    return {
        obj.key.name: obj
        for obj in proposal.selection.objects
        if obj.tenant and is_namespace(obj.key) and not is_audited(obj)
        if result.snapshot.get(obj.key)
        and obj.key not in at_fault
        and obj.key not in result.postponed
    }


def _starts(namespace: str, result: Preflight) -> bool:
    """Whether a namespace is not enforced so far, or a deploy that started on it was cut short."""
    live, deny = (
        result.snapshot.get(namespace_key(namespace)),
        Key(*POLICY, namespace, DEFAULT_DENY),
    )
    policy = result.snapshot.get(deny)
    is_closed = deny in result.stored or (policy is not None and DIGEST in policy.annotations)
    return not (live and live.tenant and is_closed) or is_audited(live)


def _tightened(proposal: Proposal, result: Preflight) -> Iterator[str]:
    """Yields the namespaces in which the deploy may allow less than the last one did."""
    for obj in proposal.selection.objects:
        if obj.key not in result.edited or not obj.tenant:
            continue
        if is_namespace(obj.key):
            old = result.snapshot.get(obj.key)
            if old and any(
                (*weakenings(obj.key, obj.body, old.body), *wider_limits(obj.body, old.body))
            ):
                yield obj.key.name
        elif is_restriction(obj.key) and (stored := result.stored_as(obj.key)):
            was = stored.obj.body
            if any(weakenings(obj.key, obj.body, was)) or _defaults(obj) != _defaults(stored.obj):
                yield obj.key.namespace
    for key in (*result.doomed, *result.deleted_first):
        gone = result.leaving.get(key) if key[:2] == POLICY else None
        if gone and any(any(peers_in(gone, direction)) for direction in DIRECTIONS):
            yield key.namespace


def _defaults(obj: KubeObject) -> list[object]:
    """Returns a LimitRange's defaults. A lower one can refuse a pod, and a higher fill a quota."""
    entries = maps(obj.body, "spec", "limits")
    return [entry.get(field) for entry in entries for field in ("default", "defaultRequest")]


class _Gate:
    """Turns what would break into faults and notices."""

    def __init__(
        self,
        proposal: Proposal,
        result: Preflight,
        enforced: dict[str, KubeObject],
        starting: Collection[str],
    ) -> None:
        self._proposal, self._result = proposal, result
        self._enforced, self._starting = enforced, starting
        self._spec = proposal.selection.rendering.spec
        self._inside: dict[str, list[KubeObject]] = defaultdict(list)
        for obj in proposal.selection.objects:
            for name in {obj.home, obj.key.namespace}:
                self._inside[name].append(obj)
        is_files = self._spec._rules is not None
        self._command = f"`tenantry impact {self._spec.name}`" if is_files else ""
        self._stopped: set[str] = set()
        self.problems: list[Problem] = []

    def judge(self, contents: ClusterContents, namespaces: Collection[str]) -> None:
        """Stops each namespace that starts with a certain break, and warns of the other breaks."""
        self._result.notices += map(Problem, contents.warnings)
        while True:
            breakage = self._breakage(contents, [n for n in namespaces if n not in self._stopped])
            breaks: dict[str, list[Break]] = defaultdict(list)
            for each in breakage.breaks:
                if each.is_new and each.reason is None:
                    breaks[each.namespace].append(each)
            broken = [
                name
                for name, found in breaks.items()
                if name in self._starting and name in breakage.occupied and found[0].is_certain
            ]
            for name in broken:
                self._stop(name, self._why_stopped(name, [b for b in breaks[name] if b.is_certain]))
            self._stop_those_beside(broken)
            # A namespace that is not adopted lacks the label by which others' policies admit it.
            if not any(map(self._is_adopted, broken)):
                break
        for name, found in breaks.items():
            if name not in self._stopped:
                self._result.notices += self._warnings(name, found)
        self._result.notices += (
            p for p in breakage.stale if str(p.path[-1]).partition("/")[0] in self._starting
        )

    def give_up(self, namespaces: Collection[str], error: ApiError) -> None:
        """Stops each namespace that starts, unless all is accepted, as the check could not run."""
        for name in sorted(namespaces):
            namespace, everything = self._enforced[name], f"{name}/*"
            accepted = self._spec.tenants[str(namespace.tenant)].settings_of(name).accepted_breaks
            message = f"cannot tell what would break in {name}, as {error}"
            if name in self._starting and everything not in accepted:
                line = flow_line(("acceptedBreaks", everything), "REASON")
                self._stop(
                    name, Problem(f"{message}. Allow that, or add `{line}`", namespace.origin)
                )
            else:
                self._result.notices.append(Problem(message, namespace.origin))

    def _breakage(self, contents: ClusterContents, namespaces: Collection[str]) -> Breakage:
        """Finds what breaks if the deploy goes on without the namespaces that are stopped."""
        proposal, result = self._proposal, self._result
        objects = (*proposal.earlier.values(), *proposal.selection.objects)
        unchanged = {*result.at_fault, *result.postponed}
        declared = [o for o in objects if o.key not in unchanged and o.home not in self._stopped]
        return contents.breakage(
            namespaces, declared, {*result.doomed, *result.deleted_first, *result.lifted}
        )

    def _is_adopted(self, name: str) -> bool:
        """Whether the deploy gives a namespace to a tenant that does not have it so far."""
        live = self._result.snapshot.get(namespace_key(name))
        return live is not None and live.tenant != self._enforced[name].tenant

    def _stop(self, name: str, problem: Problem) -> None:
        """Holds back a namespace and its objects. Access that is deployed can still be narrowed."""
        keys = []
        for obj in self._inside[name]:
            live = self._result.snapshot.get(obj.key)
            if not (gives_access(obj.key) and live and live.stack):
                keys.append(obj.key)
        # What a program builds on a lone component would go ahead without its namespace.
        must_refuse = self._is_adopted(name) and not self._proposal.whole_stack
        self._result.faults.append(Fault(keys, problem, is_in_files=must_refuse))
        self._stopped.add(name)
        self.problems.append(problem)

    def _stop_those_beside(self, stopped: Sequence[str]) -> None:
        """Stops the tenants' other namespaces, whose policies would shut out one not adopted."""
        causes = {self._enforced[name].tenant: name for name in stopped if self._is_adopted(name)}
        for name in sorted(set(self._starting) - self._stopped):
            namespace = self._enforced[name]
            if cause := causes.get(namespace.tenant):
                message = f"{namespace.key} waits for {cause}, which its policies would shut out"
                self._stop(name, Problem(message, namespace.origin))

    def _why_stopped(self, name: str, found: Sequence[Break]) -> Problem:
        """Words the certain breaks of a namespace, and the ways on."""
        accept = flow_line(("acceptedBreaks", found[0].name), "REASON")
        ways = f"Mend each, accept it as in `{accept}`, or set `enforcement: audit`."
        if self._command:
            ways += f" {self._command} says which file takes each line."
        return Problem(
            f"enforcing {name} would break what runs there, so it stays as it is:",
            self._enforced[name].origin,
            details=tuple(f"  {line}" for line in (*self._lines(found), ways)),
        )

    def _warnings(self, name: str, found: Sequence[Break]) -> list[Problem]:
        """Words the breaks that do not stop a deploy. Nearly every start has some possible ones."""
        origin = self._enforced[name].origin
        if name not in self._starting or not self._command:
            return [Problem(f"this deploy affects {line}", origin) for line in self._lines(found)]
        names = some([*dict.fromkeys(each.name for each in found)], _MOST_SHOWN)
        message = f"enforcing {name} may break {names}; {self._command} explains them beforehand"
        return [Problem(message, origin)]

    def _lines(self, found: Sequence[Break]) -> Iterator[str]:
        """Words the first of one namespace's breaks, each with its remedy."""
        name = found[0].namespace
        tenant = str(self._enforced[name].tenant)
        for each in found[:_MOST_SHOWN]:
            settings = [
                flow_line(
                    path_for_setting(tenant, self._spec.tenants[tenant], name, path)[2:], value
                )
                for path, value in each.remedy
            ]
            remedy = f"set `{'` and `'.join(settings)}`" if settings else each.advice
            doubt = "" if each.is_certain else " (possible)"
            yield f"{each.name}{doubt}: {each.message}; {remedy}"
        if hidden := len(found[_MOST_SHOWN:]):
            yield f"{hidden} more in {name}"
