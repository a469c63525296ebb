"""Applies the keys of a `PodOperator` to the objects of one copy."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import combinations

from tenantry.errors import Problem, SpecPath
from tenantry.objects.allowances import CONTAINER_LISTS
from tenantry.objects.breaches import breaches
from tenantry.objects.container_limits import container_limits
from tenantry.objects.fixed_settings import holds_namespace
from tenantry.objects.kinds import is_workload, pod_template, with_pod_template
from tenantry.objects.lenient import maps
from tenantry.objects.model import Body, KubeObject, compact, kube_object, with_metadata
from tenantry.objects.namespace import quota_of
from tenantry.objects.operator import Site
from tenantry.objects.operator_patches import Remarks, patched_once, unmatched
from tenantry.objects.patches import Misses, Patchable, apply_in_runs
from tenantry.objects.pod_operator import PodOperator
from tenantry.objects.pod_resources import pods_by_namespace, refusals
from tenantry.objects.referrers import Referrers
from tenantry.spec.openapi import canonical_json
from tenantry.spec.pod_settings import SIDES, PartResources
from tenantry.spec.quantity import amount
from tenantry.spec.secret import Secret
from tenantry.spec.unknown import has_stand_in
from tenantry.text import Choices

ACCOUNT_CHECKSUM = "tenantry/account-checksum"
# Azure's webhook gives an identity only to the pods that ask for it with this label.
_AZURE_CLIENT = "azure.workload.identity/client-id"
_AZURE_LABEL = {"azure.workload.identity/use": "true"}
_POD_KEYS = ("resources", "env", "node_selector", "tolerations")


def tuned(
    operator: PodOperator, site: Site, objects: Sequence[KubeObject], secret: str, remarks: Remarks
) -> list[KubeObject]:
    """Returns a copy's objects with the common keys applied, and the patches last.

    `secret` names the Secret for the secret values of `env`.
    """
    if not any(getattr(operator, name) for name in PodOperator.model_fields):
        return list(objects)
    return _Tuner(operator, site, secret, remarks).applied(objects)


class _Tuner:
    """Applies the keys to one copy."""

    def __init__(self, operator: PodOperator, site: Site, secret: str, remarks: Remarks) -> None:
        self._operator, self._site, self._secret, self._remarks = operator, site, secret, remarks
        self._parts = set(operator.parts)
        self._misses: Misses | None = None
        """Holds until an object is removed, since no patch may rename one."""

    def applied(self, objects: Sequence[KubeObject]) -> list[KubeObject]:
        """Returns the changed objects, and the Secret that `env` needs."""
        operator = self._operator
        pods = [template["spec"] for o in objects if (template := pod_template(o.key, o.body))]
        accounts = self._accounts(objects, pods)
        result = [self._changed(obj, accounts) for obj in objects]
        hidden = {name: value for name, value in operator.env.items() if isinstance(value, Secret)}
        if pods and hidden:
            at = (self._secret, self._site.namespace)
            secret = kube_object("v1", "Secret", *at, type="Opaque", stringData=hidden)
            result.append(secret.but(origin=("env",)))
        if pods:
            self._remarks.problems += self._problems()
        for name in _POD_KEYS if not pods else ():
            if getattr(operator, name):
                key = PodOperator.model_fields[name].alias or name
                message = f"has no effect, as {operator.operator} runs no pods here; remove it"
                self._remarks.warnings.append(Problem(message, (key,)))
        if not operator.patches:
            return result
        patchable = Patchable(result)
        apply_in_runs(operator.patches, partial(self._patch, patchable, Referrers(result)))
        return list(patchable.objects.values())

    def _patch(self, patchable: Patchable, referrers: Referrers, labels: Sequence[str]) -> bool:
        """Patches the objects in place, as `apply_in_runs` asks."""
        operator, site, objects = self._operator, self._site, patchable.objects
        remarks, last = Remarks() if labels[1:] else self._remarks, labels[-1]
        found = patchable.matching(operator.patches[last].target)
        if not found:
            self._misses = self._misses or Misses(objects.values(), operator.operator)
            remarks.unmatched[last] = unmatched(operator, last, site, self._misses)
        results = patched_once(operator, labels, site, found.values(), referrers, remarks)
        changed = {
            position: obj and self._after_patch(before, obj, last)
            for (position, before), obj in zip(found.items(), results, strict=True)
            if obj is not before
        }
        is_to_blame = any(
            obj and is_workload(obj.key) and obj.origin == ("patches", last)
            for obj in changed.values()
        )
        if labels[1:] and (is_to_blame or remarks != Remarks()):
            return False
        for position, obj in changed.items():
            referrers.put(position, obj)
            if obj:
                patchable.put(position, obj)
            else:
                del objects[position]
                self._misses = None
        return True

    def _after_patch(self, before: KubeObject, after: KubeObject, label: str) -> KubeObject:
        """Marks an object as a user's work, so that what is found in it points at the patch."""
        after, path = after.but(is_tuned=True), ("patches", label)
        if is_workload(after.key):
            return self._blamed(before, after, path)
        return after.but(origin=path)

    def _accounts(self, objects: Sequence[KubeObject], pods: Sequence[Body]) -> set[str]:
        """Names the accounts to annotate, and reports it if the copy makes none of them."""
        if not self._operator.service_account_annotations:
            return set()
        names = self._operator.annotated_accounts(self._site)
        wanted = [pod.get("serviceAccountName") for pod in pods] if names is None else names
        accounts = {o.key.name for o in objects if self._is_account(o) and o.key.name in wanted}
        if not accounts:
            message = "has no effect, as no pod here has a ServiceAccount of its own; remove it"
            self._remarks.warnings.append(Problem(message, ("serviceAccountAnnotations",)))
        return accounts

    def _is_account(self, obj: KubeObject) -> bool:
        return obj.key[:3] == ("", "ServiceAccount", self._site.namespace)

    def _problems(self) -> Iterator[Problem]:
        """Finds parts that do not exist, and node labels that contradict the namespace's."""
        choices = Choices({*self._parts, *SIDES})
        for name in self._operator.resources:
            if name not in SIDES and name not in self._parts:
                remedy = choices.remedy(name)
                yield Problem(f"no such part; {remedy}", ("resources", name))
        demanded = self._site.settings.limits.node_selector
        for key, value in self._operator.node_selector.items():
            if demanded.get(key, value) != value:
                message = f'limits.nodeSelector demands "{demanded[key]}" here; remove this line'
                yield Problem(message, ("nodeSelector", key))

    def _changed(self, obj: KubeObject, accounts: set[str]) -> KubeObject:
        """Returns one object with every key but `patches` applied."""
        operator = self._operator
        notes = dict(operator.service_account_annotations)
        if self._is_account(obj) and obj.key.name in accounts:
            body = with_metadata(obj.body, annotations=notes)
            return obj.but(body=body, origin=("serviceAccountAnnotations",), is_tuned=True)
        template = deepcopy(pod_template(obj.key, obj.body))
        if template is None:
            return obj
        pod = template["spec"]
        for container in (each for name in CONTAINER_LISTS for each in maps(pod, name)):
            self._set_resources(obj.key.name, container)
            self._set_env(container)
        selector = {**(pod.get("nodeSelector") or {}), **operator.node_selector}
        tolerations = list(pod.get("tolerations") or ())
        present = set(map(canonical_json, tolerations))
        for each in operator.tolerations:
            entry = compact(**each.model_dump(by_alias=True))
            if (text := canonical_json(entry)) not in present:
                present.add(text)
                tolerations.append(entry)
        selector |= self._site.settings.limits.node_selector
        pod |= compact(nodeSelector=selector, tolerations=tolerations)
        if pod.get("serviceAccountName") in accounts:
            # A cloud's webhook reads the account only when a pod is created.
            digest = hashlib.sha256(json.dumps(notes, sort_keys=True).encode()).hexdigest()[:32]
            labels = _AZURE_LABEL if _AZURE_CLIENT in notes else None
            checksum = {ACCOUNT_CHECKSUM: digest}
            template = with_metadata({"metadata": {}} | template, labels, checksum)
        changed = obj.but(body=with_pod_template(obj.key, obj.body, template))
        return self._blamed(obj, changed, ("resources",)) if operator.resources else changed

    def _set_resources(self, workload: str, container: Body) -> None:
        """Merges `resources` into a container's. A stock value gives way to one that is given."""
        entries = self._operator.resources
        names = list(dict.fromkeys(self._operator.part_names(workload, container["name"])))
        self._parts.update(names)
        parts = [
            vars(part) for name in names if isinstance(part := entries.get(name), PartResources)
        ]
        given: dict[str, Body] = {side: {} for side in SIDES}
        for one, other in combinations(parts, 2):
            if any(one[side].keys() & other[side].keys() for side in SIDES):
                message = f"{' and '.join(names)} set the same amount of one container; keep one"
                self._remarks.problems.append(Problem(message, ("resources", names[-1])))
        for source in (entries, *parts):
            for side in SIDES:
                given[side].update(source.get(side) or {})
        if not any(given.values()):
            return
        stock = container.pop("resources", None) or {}
        requests, limits = (compact(**{**(stock.get(s) or {}), **given[s]}) for s in SIDES)
        for name in requests.keys() & limits.keys():
            pair = requests[name], limits[name]
            if has_stand_in(pair) or amount(str(pair[0])) <= amount(str(pair[1])):
                continue
            if name not in given["requests"]:
                requests[name] = limits[name]
            elif name not in given["limits"]:
                limits[name] = requests[name]
            else:
                message = (
                    f"gives {workload} a request of {pair[0]} {name}, above its limit of "
                    f"{pair[1]}; lower the request, or raise the limit"
                )
                self._remarks.problems.append(Problem(message, ("resources",)))
        container |= compact(resources=compact(**stock | {"requests": requests, "limits": limits}))

    def _set_env(self, container: Body) -> None:
        """Sets `env` in a container. A variable that it has keeps its place in the order."""
        variables = list(maps(container, "env"))
        positions: dict[object, list[int]] = {}
        for position, old in enumerate(variables):
            positions.setdefault(old.get("name"), []).append(position)
        for name, value in self._operator.env.items():
            entry = compact(name=name, value=value)
            if isinstance(value, Secret):
                source = {"secretKeyRef": {"name": self._secret, "key": name}}
                entry = {"name": name, "valueFrom": source}
            same = positions.get(name, [])
            if any(holds_namespace(variables[position]) for position in same):
                message = "keeps the controller to its own namespace; remove it"
                self._remarks.problems.append(Problem(message, ("env", name)))
            for position in same:
                variables[position] = entry
            variables += [] if same else [entry]
        container |= compact(env=variables)

    def _blamed(self, before: KubeObject, after: KubeObject, setting: SpecPath) -> KubeObject:
        """Makes a setting the origin of a workload if it is why that is refused."""
        is_to_blame = not self._refusals(after) <= self._refusals(before)
        return after.but(origin=setting) if is_to_blame else after

    def _refusals(self, obj: KubeObject) -> set[str]:
        """Words why the namespace would refuse an object or its pods, were it alone there."""
        settings = self._site.settings
        pods, quota = pods_by_namespace([obj]).get(obj.key.namespace, []), quota_of(settings)
        limits = container_limits(settings.limit_range, quota, pods)
        found = (*breaches(obj, settings, ()), *refusals(limits, quota, pods))
        return {problem.message for problem in found}
