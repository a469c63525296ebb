"""Sorts a manifest's objects into the shared half, the per-namespace half, and what is neither."""

from collections.abc import Sequence

from tenantry import kit
from tenantry.kit import CRD, NAMESPACE, RBAC, BadInput, Body, Key, compact, dig, key_of
from tenantry.operators.bodies import kind_and_name
from tenantry.operators.confine import pods
from tenantry.operators.confine.access import ConfinedAccess
from tenantry.operators.confine.notes import Notes
from tenantry.operators.confine.passwords import move_passwords
from tenantry.operators.confine.text import portable
from tenantry.operators.defined import crd_of

_WEBHOOK = "left out: a webhook serves the whole cluster, so what it checks or fills in is lost"
_LIMITS = "left out: the tenant's own settings give the namespace its limits"
_HOOK = "left out: it is a hook for a deletion, a failure or a test, not for an install"
_OPENS = "left out: it would open the namespace to others; use the tenant's network"
_UNNEEDED = {
    ("", "Namespace"): "left out: each instance runs in its tenant's namespace",
    ("", "ResourceQuota"): _LIMITS,
    ("", "LimitRange"): _LIMITS,
}
_WEBHOOKS = {
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
}


class Confined:
    """An install manifest, sorted into the parts of a definition, with notes on what was lost.

    `bodies` must have the shape that `spec.shapes` checks and hold no null. They are changed.
    """

    def __init__(self, name: str, bodies: Sequence[Body], watch: kit.ConfinedWith) -> None:
        self.name = name
        self.watch = watch
        self.notes = Notes()
        self.watching: list[str] = []
        self.secrets: dict[str, list[str]] = {}
        self.pod_security: kit.PodSecurity = "restricted"
        self.objects: list[Body] = []
        bodies = [body for body in bodies if not self._leave_out_hook(body)]
        self.webhooks = [kind_and_name(body) for body in bodies if key_of(body)[:2] in _WEBHOOKS]
        self.crds = [self._confine_crd(body) for body in bodies if key_of(body)[:2] == CRD]

        self._kinds = {crd[:2]: crd for crd in map(crd_of, self.crds)}
        self._homes = {key_of(b).namespace for b in bodies if kit.pod_template(key_of(b), b)}
        if not self._homes:
            raise BadInput("there is no workload here; give the whole install manifest")
        if self._homes == {""}:
            # As with `kubectl apply -n`. The bindings then say which namespace upstream expects.
            self._homes |= _account_namespaces(bodies)
        self._all_placed = "" not in self._homes
        self._homes.add("")
        self._access = ConfinedAccess(name, list(self._kinds.values()), self._homes, self.notes)
        self._taken: set[Key] = set()

        secret = f"{name.lower()}-passwords"
        passwords = move_passwords(bodies, secret)
        self.cluster_roles = self._access.cluster_roles(bodies)
        # Bindings need their roles, and a ClusterRoleBinding gives way to a RoleBinding's name.
        last = {"RoleBinding": 1, "ClusterRoleBinding": 2}
        for body in sorted(bodies, key=lambda body: last.get(body["kind"], 0)):
            if key_of(body)[:2] not in (CRD, (RBAC, "ClusterRole")):
                self._confine_object(body)
        self._ask_for_passwords(secret, passwords)
        self.roles = self._access.bound
        if watch.watch_flag or watch.watch_env:
            self._point_at_own_namespace(watch.watch_flag, watch.watch_env)

    def definition(self, release: str) -> Body:
        """Returns the content of the definition's file."""
        return compact(
            release=release,
            podSecurity=self.pod_security,
            confinedWith=self.watch.model_dump(by_alias=True, exclude_defaults=True),
            unconfined=self.notes.entries,
            secrets=self.secrets,
            editable=[
                kind_and_name(body) for body in self.objects if self._access.may_update(body)
            ],
            objects=self.objects,
            clusterRoles=self.cluster_roles,
            crds=self.crds,
        )

    def _leave_out_hook(self, body: Body) -> bool:
        """Notes an object if it is a hook that is not for an install, and says whether it is."""
        is_untimely = key_of(body)[:2] != CRD and is_untimely_hook(body)
        if is_untimely:
            # Its content is not recorded, since it may hold a password.
            self.notes.add(body, _HOOK)
        return is_untimely

    def _ask_for_passwords(self, secret: str, passwords: Sequence[tuple[Body, str]]) -> None:
        """Adds the Secret for the passwords that were taken out of the objects that are kept."""
        kept = set(map(kind_and_name, self.objects))
        keys = []
        for body, key in passwords:
            if kind_and_name(body) in kept:
                keys.append(key)
                self.notes.add(body, f"password not copied; each tenant gives {key} of {secret}")
        if keys:
            self.secrets[secret] = list(dict.fromkeys(keys))
            self._keep(kit.kube_object("v1", "Secret", secret).body)

    def _confine_crd(self, body: Body) -> Body:
        """Removes a CRD's conversion webhook, and notes a kind that is cluster-scoped."""
        spec = body["spec"]
        if spec["scope"] == "Cluster":
            self.notes.add_loss(
                body, "installed, but cluster-scoped: only the platform can make one"
            )
        if dig(spec, "conversion", "strategy") == "Webhook":
            # Served with no conversion, another version would store objects in the wrong shape.
            stored = crd_of(body).version
            for version in spec["versions"]:
                version["served"] = version["name"] == stored
            reason = f"conversion webhook removed, as all tenants share it; only {stored} is served"
            self.notes.add_loss(body, reason, spec.pop("conversion"))
        return body

    def _confine_object(self, body: Body) -> None:
        """Adds an object to the per-namespace half, or notes why it is left out."""
        key = key_of(body)
        keys = _strip_secret_values(body) if key[:2] == ("", "Secret") else []
        if key[:2] in _UNNEEDED:
            self.notes.add(body, _UNNEEDED[key[:2]], body)
        elif reason := self._reason_to_leave_out(key):
            self.notes.add_loss(body, reason, body)
        elif key[:2] == ("networking.k8s.io", "NetworkPolicy") and _opens_namespace(body):
            self.notes.add(body, _OPENS, body)
        elif key.group == RBAC and key.kind.endswith("Binding"):
            if binding := self._access.role_binding(body):
                while key_of(binding) in self._taken:
                    binding["metadata"]["name"] += "-cluster"
                self._keep(binding)
        else:
            if key[:2] == (RBAC, "Role"):
                self._access.confine_rules(body)
            if keys:
                self.secrets[key.name] = keys
                self.notes.add(body, f"values not copied; each tenant gives {', '.join(keys)}")
            self._add_portable(body)

    def _reason_to_leave_out(self, key: Key) -> str | None:
        """Says why no tenant's copy may have this object, or returns None if it may."""
        crd = self._kinds.get(key[:2])
        if key[:2] in _WEBHOOKS:
            return _WEBHOOK
        if key[:2] == (RBAC, "ClusterRoleBinding"):
            return None
        known = key[:2] in kit.CLUSTER_SCOPED or key.kind == "PodSecurityPolicy"
        if known or (crd and not crd.namespaced):
            return "left out: it is cluster-scoped; use an add-on if all tenants may share it"
        unplaced = not key.namespace and (self._all_placed or key.kind.startswith("Cluster"))
        if unplaced and kit.is_custom(key) and not crd:
            return "left out: it seems cluster-scoped; move it to objects if it is not"
        if key.namespace not in self._homes:
            return f"left out: it is for the namespace {key.namespace}, not the operator's"
        return None

    def _add_portable(self, body: Body) -> None:
        """Keeps an object with upstream's namespace replaced, and notes what needs a look."""
        key = key_of(body)
        if template := kit.pod_template(key, body):
            self._confine_pod(body, template)
        if kit.is_custom(key) and key[:2] not in self._kinds:
            self.notes.add_loss(
                body, f"kept, but its CRD is not here; the cluster must serve {key.group}"
            )
        if key.kind == "Service" and dig(body, "spec", "type") in ("NodePort", "LoadBalancer"):
            self.notes.add(body, f"kept, but the default quota allows no {body['spec']['type']}")
        moved, doubts = portable(body, self._homes)
        for path in doubts:
            self.notes.add_loss(
                body, f"kept, but {path} may name upstream's namespace; use {NAMESPACE}"
            )
        self._keep(moved)

    def _keep(self, body: Body) -> None:
        """Appends to `objects`, and refuses a second object of the same kind and name."""
        if key_of(body) in self._taken:
            raise BadInput(f"{kind_and_name(body)} is in two namespaces; confine each on its own")
        self._taken.add(key_of(body))
        self.objects.append(body)

    def _confine_pod(self, body: Body, template: Body) -> None:
        """Removes a pod's priority class, hardens it, and lifts `pod_security` to what it needs."""
        pod = template["spec"]
        if priority := pod.pop("priorityClassName", None):
            reason = f"priorityClassName {priority} removed: it would rank above other tenants"
            self.notes.add(body, reason)
        if added := pods.harden(template):
            self.notes.add(body, f"{' and '.join(added)} added, for Pod Security restricted")
        level, causes = kit.level_needed(pod, dig(template, "metadata", "annotations"))
        if causes:
            self.notes.add(body, f"kept, but needs Pod Security {level}: {', '.join(causes)}")
        self.pod_security = max(self.pod_security, level, key=kit.POD_SECURITY_LEVELS.index)

    def _point_at_own_namespace(self, flag: str | None, variable: str | None) -> None:
        """Sets the watch flag and variable on each controller's container."""
        for body, container in self._controller_containers(self.watch.containers):
            if flag and pods.runs_a_script(container):
                self.notes.add(body, f"runs a script; add {flag}={NAMESPACE} to it yourself")
                if not variable:
                    continue
            elif flag:
                if not container.keys() & {"command", "args"}:
                    self.notes.add_loss(body, f"had no args, so {flag} replaces its image's CMD")
                pods.set_flag(container, flag)
            if variable:
                pods.set_variable(container, variable)
            self.watching.append(f"{kind_and_name(body)}, container {container['name']}")

    def _controller_containers(self, names: Sequence[str]) -> list[tuple[Body, Body]]:
        """Picks the containers that are to be told their namespace, each with its workload.

        They are those with these `names`, or else the main ones of the workloads with the highest
        `watch_rank`. Raises BadInput for an unknown name.
        """
        workloads = [(b, t) for b in self.objects if (t := kit.pod_template(key_of(b), b))]
        if names:
            every = [(body, c) for body, pod in workloads for c in pod["spec"]["containers"]]
            known = {container["name"] for _, container in every}
            for name in names:
                if name not in known:
                    remedy = kit.did_you_mean(name, known)
                    raise BadInput(f'there is no container "{name}"; {remedy}')
            return [(body, c) for body, c in every if c["name"] in names]
        # A cache or a web front end beside the controller would exit on a flag that it lacks.
        ranks = [self._access.watch_rank(template["spec"]) for _, template in workloads]
        highest = max(ranks)
        return [
            (body, pods.main_container(template))
            for (body, template), rank in zip(workloads, ranks, strict=True)
            if rank == highest
        ]


def _account_namespaces(bodies: Sequence[Body]) -> set[str]:
    """Returns the namespaces in which the bindings expect the manifest's ServiceAccounts."""
    accounts = {key_of(body).name for body in bodies if body["kind"] == "ServiceAccount"}
    found = set()
    for body in bodies:
        for subject in body.get("subjects", ()) if key_of(body).group == RBAC else ():
            if dig(subject, "kind") == "ServiceAccount" and subject["name"] in accounts:
                found.add(subject.get("namespace", ""))
    return found


def is_untimely_hook(body: Body) -> bool:
    """Whether the object is a Helm or Argo CD hook that is not for an install or upgrade."""
    problems: list[kit.Problem] = []
    list(kit.placed([body], (), None, (), problems))
    return any(str(problem.path[-1]).endswith("/hook") for problem in problems)


def _strip_secret_values(secret: Body) -> list[str]:
    """Removes a Secret's values and returns their keys, so none is committed or shared."""
    keys = []
    for field in ("data", "stringData"):
        entries = secret.pop(field, {})
        keys += [key for key, value in entries.items() if value != ""]
        secret.update(compact(**{field: {k: v for k, v in entries.items() if v == ""}}))
    return list(dict.fromkeys(keys))


def _opens_namespace(policy: Body) -> bool:
    """Whether a NetworkPolicy allows any peer but the pods of its own namespace."""
    for direction, side in (("ingress", "from"), ("egress", "to")):
        rules = dig(policy, "spec", direction) or []
        for rule in rules if isinstance(rules, list) else [None]:
            peers = dig(rule, side)
            if not peers or not isinstance(peers, list):
                return True
            if any(not isinstance(peer, dict) or list(peer) != ["podSelector"] for peer in peers):
                return True
    return False
