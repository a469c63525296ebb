"""Judges a change that the API server refuses in a dry run.

A dry run meets the cluster as it is, not as the deploy's earlier steps will have made it.
"""

import re
from functools import cache, cached_property

from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.live.preflight.room import make_way
from tenantry.live.preflight.trial import Denial
from tenantry.live.writes import reason_in
from tenantry.objects.crds import defined_kind
from tenantry.objects.kinds import Kind, is_crd, is_webhook
from tenantry.objects.model import DECOMMISSION, DEPLOY_NOTES, STACK, Key, KubeObject, namespace_key
from tenantry.objects.namespace import FOUNDATION
from tenantry.objects.order import is_gate
from tenantry.text import some

_BY_OUR_POLICY = re.compile(r"ValidatingAdmissionPolicy '(tenantry-[^']+)'")
_DEAD_WEBHOOK = re.compile(r'failed calling webhook "([^"]+)"')


class Denials:
    """Tells a denial that the deploy itself lifts from one that is a fault."""

    def __init__(self, proposal: Proposal, result: Preflight) -> None:
        self._proposal, self._result = proposal, result
        self._declared = {**proposal.earlier, **{o.key: o for o in proposal.selection.objects}}
        self._lacks_a_need = cache(self._needs_a_new_object)

    def judge(self, obj: KubeObject, denial: Denial, immutable: list[str]) -> None:
        """Records what follows from a denial. `immutable` is set if the object is to be replaced.

        Any other change of the platform's own objects is left to fail, as it holds up no tenant
        that the platform cannot put right.
        """
        result, reason = self._result, reason_in(denial.answer, obj.key)
        if denial.is_for_lack_of_room:
            # An object that is replaced gives up its own room.
            is_lifted = bool(immutable) or self._is_counted_later(obj, denial)
            is_lifted = is_lifted or make_way(obj, reason, result)
        else:
            is_lifted = self._is_lifted(obj, denial)
        if is_lifted:
            result.unvalidated.add(obj.key)
        elif immutable:
            message = (
                f"must be deleted and created again to change {some(immutable)}, but the cluster "
                f"would refuse the new one; mend that first: {reason}"
            )
            result.add_fault(obj, message, is_in_files=self._is_in_files(obj, denial))
        elif result.is_in_tenants_reach(obj.key) and (denial.status < 500 or denial.is_invalid):
            message = f"is refused by the cluster: {reason}"
            result.add_fault(obj, message, is_in_files=self._is_in_files(obj, denial))

    def _is_counted_later(self, obj: KubeObject, denial: Denial) -> bool:
        """Whether it lacks room in our quota, which `room` counts for all objects together.

        That does not count what a pod requests.
        """
        quota = Key("", "ResourceQuota", obj.key.namespace, FOUNDATION)
        is_counted = obj.key.kind != "Pod" or quota in self._result.edited
        return is_counted and denial.says(f"exceeded quota: {FOUNDATION},")

    def _is_in_files(self, obj: KubeObject, denial: Denial) -> bool:
        """Whether no tenant can have brought a denial about."""
        is_invalid = denial.is_invalid and not denial.is_for_lack_of_room
        return is_invalid or not self._result.is_in_tenants_reach(obj.key)

    def _is_lifted(self, obj: KubeObject, denial: Denial) -> bool:
        """Whether the deploy first changes that by which the object was refused."""
        result, message = self._result, str(denial.answer.get("message"))
        namespace = namespace_key(obj.key.namespace)
        if policy := _BY_OUR_POLICY.search(message):
            key = Key("admissionregistration.k8s.io", "ValidatingAdmissionPolicy", "", policy[1])
            return key in result.edited or self._limits_change(namespace)
        if webhook := _DEAD_WEBHOOK.search(message):
            return self._goes_first(webhook[1])
        if denial.says("ValidatingAdmissionPolicy", "admission webhook"):
            return self._addons_change
        if denial.status in (403, 404):
            limits = Key("", "LimitRange", obj.key.namespace, FOUNDATION)
            is_changed = self._addons_change or bool({namespace, limits} & result.edited)
            return is_changed or self._lacks_a_need(obj.key)
        return obj.key[:2] in self._redefined_kinds

    def _needs_a_new_object(self, key: Key) -> bool:
        """Whether an object or a gate waits for an object that the deploy is yet to create."""
        result = self._result
        return any(
            self._lacks_a_need(need)
            if is_gate(need)
            else need in result.edited and not result.snapshot.get(need)
            for need in self._proposal.selection.rendering.needs.get(key, ())
        )

    def _goes_first(self, webhook: str) -> bool:
        """Whether a webhook that does not answer is deleted before anything else is written.

        One that has left the files is. One that is edited is replaced, and so comes back last.
        """
        result = self._result
        for key, stored in result.stored.items():
            hooks = stored.obj.body.get("webhooks") or () if is_webhook(key) else ()
            live = result.snapshot.get(key)
            if not (live and any(each.get("name") == webhook for each in hooks)):
                continue
            if key in result.edited:
                result.replaced[key] = "a webhook that does not answer"
            if key in result.edited or key in result.doomed:
                result.deleted_first[key] = live
                return True
        return False

    def _limits_change(self, key: Key) -> bool:
        """Whether a tenant's namespace exists with other limits than the files give it."""
        live, declared = self._result.snapshot.get(key), self._declared.get(key)
        return bool(live and declared and _limit_settings(live) != _limit_settings(declared))

    @cached_property
    def _addons_change(self) -> bool:
        """Whether the deploy changes an add-on, which may be what judges other objects."""
        result = self._result
        edited = (self._declared[key] for key in result.edited)
        return any(obj.addon for obj in (*edited, *(result.leaving[k] for k in result.doomed)))

    @cached_property
    def _redefined_kinds(self) -> set[Kind]:
        """The kinds whose CRD the deploy changes."""
        crds = (self._declared[key] for key in self._result.edited if is_crd(key))
        return {defined_kind(obj.body) for obj in crds}


def _limit_settings(namespace: KubeObject) -> dict[str, str]:
    """Picks, from a namespace's labels and annotations, those that the admission policies read."""
    entries = (namespace.labels | namespace.annotations).items()
    others = (STACK, DECOMMISSION, *DEPLOY_NOTES)
    return {k: v for k, v in entries if k.startswith("tenantry/") and k not in others}
