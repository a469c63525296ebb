"""The baseline: objects.json through Pulumi's typed resources, as one would write it by hand.

Each object waits for its namespace and its CRD. Every setting is Pulumi's default, except that
nothing waits for pods, which never start on the local control plane.
"""

import json
import re
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

NEEDS_PODS = {"Deployment", "StatefulSet", "Service"}

provider = k8s.Provider("cluster", context=pulumi.get_stack())
needed: dict[tuple[str, str], pulumi.Resource] = {}

for body in json.loads(Path("objects.json").read_text(encoding="utf-8")):
    api_version, kind, metadata = body.pop("apiVersion"), body.pop("kind"), body["metadata"]
    group, _, version = api_version.rpartition("/")
    namespace = metadata.get("namespace", "")
    name = f"{namespace}/{metadata['name']}"
    if kind in NEEDS_PODS:
        metadata.setdefault("annotations", {})["pulumi.com/skipAwait"] = "true"
    before = [needed[key] for key in (("", namespace), (group, kind)) if key in needed]
    options = pulumi.ResourceOptions(provider=provider, depends_on=before)

    resource: Any
    if (group, kind) in needed:
        resource = k8s.apiextensions.CustomResource(name, api_version, kind, **body, opts=options)
    else:
        module = getattr(getattr(k8s, group.partition(".")[0] or "core"), version)
        fields = {re.sub("([A-Z])", r"_\1", field).lower(): value for field, value in body.items()}
        resource = getattr(module, kind)(name, **fields, opts=options)

    if kind == "Namespace":
        needed["", metadata["name"]] = resource
    elif kind == "CustomResourceDefinition":
        needed[body["spec"]["group"], body["spec"]["names"]["kind"]] = resource
