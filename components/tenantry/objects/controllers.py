"""Adds to an operator's per-namespace objects what every operator needs."""

import hashlib
import hmac
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenantry.objects import rbac
from tenantry.objects.allowances import fitted
from tenantry.objects.closed_pods import is_closed, own_pods_policy
from tenantry.objects.hosting import without_fixed_users
from tenantry.objects.kinds import dig, pod_template, with_pod_template
from tenantry.objects.model import CONTROLLER, Body, Key, KubeObject, with_metadata
from tenantry.objects.namespace import members_of
from tenantry.objects.network import api_server_rules, controller_policies, network_policy
from tenantry.objects.operator import Operator, Site
from tenantry.objects.operator_patches import Remarks
from tenantry.objects.pod_operator import PodOperator
from tenantry.objects.pod_references import references, sources
from tenantry.objects.tuning import tuned
from tenantry.spec.hosting import Hosting
from tenantry.spec.network import ApiServer
from tenantry.spec.secret import Secret

CONFIG_CHECKSUM = "tenantry/config-checksum"
SECRET_CHECKSUM = "tenantry/secret-checksum"


@dataclass(frozen=True)
class SecretChecksum(Secret):
    """Stands for a checksum of Secrets, which restarts a pod when one of them changes."""

    secrets: tuple[Key, ...]

    def __str__(self) -> str:
        return f"<checksum of {', '.join(key.name for key in self.secrets)}>"

    @staticmethod
    def digest(uids: Sequence[str], data: Sequence[Mapping[str, str]]) -> str:
        """Hashes the Secrets' data, keyed by their UIDs so that the hash alone tells nothing."""
        content = json.dumps(data, sort_keys=True)
        return hmac.new("".join(uids).encode(), content.encode(), "sha256").hexdigest()[:32]


def slug(operator: str) -> str:
    """Spells an operator's key for an object's name: `myOperator` is `my-operator`."""
    return "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in operator)


def member_role(operator: str, role: str) -> str:
    """Names the ClusterRole that gives owners, editors or viewers an operator's resources."""
    return f"tenantry:{slug(operator)}:{role}"


def member_binding(operator: str, role: str) -> str:
    """Names the RoleBinding that gives that ClusterRole to a namespace's members."""
    return f"tenantry-{slug(operator)}-{role}"


def copy_objects(
    operator: Operator, site: Site, api_server: ApiServer, hosting: Hosting, remarks: Remarks
) -> Iterator[KubeObject]:
    """Yields the objects of an operator in one namespace, with what every operator needs.

    That is egress to the API server for its pods, and RoleBindings for the namespace's members.
    """
    name = slug(operator.operator)
    objects = [_within_limits(obj, site) for obj in operator.objects(site)]
    # Before the patches, which may set a user where the platform has allowed one.
    if hosting.distribution.assigns_users:
        objects = list(map(without_fixed_users, objects))
    if isinstance(operator, PodOperator):
        objects = tuned(operator, site, objects, f"tenantry-{name}-env", remarks)
    config = {obj.key: obj for obj in objects if obj.key.kind in ("ConfigMap", "Secret")}
    runs_pods = False
    for obj in objects:
        template = pod_template(obj.key, obj.body)
        runs_pods = runs_pods or template is not None
        yield obj if template is None else _as_controller(obj, template, name, config)
    egress = api_server_rules(api_server)
    for number, started in enumerate(operator.api_server_pods(site), 1):
        policy = f"{_api_server_policy(name)}-{number}"
        yield network_policy(site.namespace, policy, started, egress=egress)
    if runs_pods:
        pods = {"matchLabels": {CONTROLLER: name}}
        yield network_policy(site.namespace, _api_server_policy(name), pods, egress=egress)
        if not site.settings.network.internal:
            yield from controller_policies(site.tenant, site.namespace, name)
    if any(map(is_closed, objects)):
        yield own_pods_policy(site.namespace, name)
    rules = operator.member_rules()
    for role, members in members_of(site.settings).items():
        # Without CRDs of its own here, as with a remote control plane, there is nothing to grant.
        if rules.get(role) and operator.needed_crds():
            bound = member_role(operator.operator, role)
            yield rbac.bind(
                site.namespace,
                member_binding(operator.operator, role),
                bound,
                rbac.subjects(members),
            )


def is_api_server_policy(obj: KubeObject) -> bool:
    """Whether it is a NetworkPolicy that opens the API server to an operator or its pods."""
    if obj.key.kind != "NetworkPolicy" or not obj.operator:
        return False
    return re.sub(r"-[0-9]+$", "", obj.key.name) == _api_server_policy(slug(obj.operator))


def _api_server_policy(controller: str) -> str:
    return f"tenantry-{controller}-api-server"


def _within_limits(obj: KubeObject, site: Site) -> KubeObject:
    """Returns a workload fitted to its namespace's limits, and any other object as it is."""
    template = pod_template(obj.key, obj.body)
    if template is None:
        return obj
    pod = fitted(template.get("spec") or {}, site.settings.limits)
    return obj.but(body=with_pod_template(obj.key, obj.body, {**template, "spec": pod}))


def _as_controller(
    obj: KubeObject, template: Body, name: str, config: Mapping[Key, KubeObject]
) -> KubeObject:
    """Returns a workload with the controller label `name`.

    Its pods get checksums of the objects in `config` that they read, so a change restarts them.
    """
    read = {*obj.restarts_on, *references(template, obj.key.namespace)}
    ours = sorted(read & config.keys())
    annotations: dict[str, Any] = {}
    if maps := [_data_read(config[key], template) for key in ours if key.kind == "ConfigMap"]:
        text = json.dumps(maps, sort_keys=True)
        annotations[CONFIG_CHECKSUM] = hashlib.sha256(text.encode()).hexdigest()[:32]
    if secrets := [key for key in ours if config[key].body.get("stringData")]:
        annotations[SECRET_CHECKSUM] = SecretChecksum(tuple(secrets))
    stamped = with_metadata({"metadata": {}} | template, {CONTROLLER: name}, annotations)
    body = with_pod_template(obj.key, obj.body, stamped)
    if obj.key.group == "apps" and (selector := dig(body, "spec", "selector")):
        # Admission sees no labels on the scale subresource, only this selector.
        labels = {**selector.get("matchLabels", {}), CONTROLLER: name}
        body["spec"]["selector"] = {**selector, "matchLabels": labels}
    return obj.but(body=body, restarts_on=tuple(ours))


def _data_read(config_map: KubeObject, template: Body) -> Any:
    """Returns the part of a ConfigMap's data whose change restarts the pods of a template."""
    data = config_map.body.get("data")
    if not config_map.read_by_key:
        return data
    taken = set()
    for kind, source in sources(template):
        if (kind, source.get("name")) == ("ConfigMap", config_map.key.name):
            keys = {dig(each, "key") for each in source.get("items") or [source]}
            if None in keys:
                return data
            taken |= keys
    return {key: value for key, value in (data or {}).items() if key in taken}
