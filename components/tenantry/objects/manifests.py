"""Checks and normalizes the objects that users wrote: a tenant's own, and add-ons'."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from tenantry.errors import Problem, SpecPath
from tenantry.objects.hooks import untimely_hooks
from tenantry.objects.kinds import Kind, dig, is_crd
from tenantry.objects.model import DECOMMISSION, Body, KubeObject, key_of
from tenantry.objects.validation import RULES
from tenantry.objects.validation.metadata import name_problems
from tenantry.objects.vetting import LOST_NULL, unsendable
from tenantry.spec.base import under
from tenantry.spec.built_in import schema_of
from tenantry.spec.conformance import Conformance, Rule
from tenantry.spec.openapi import ANY_OBJECT, META_FIELDS
from tenantry.spec.tenant import ONLY_NAMESPACES
from tenantry.spec.versions import VALIDATION, version_problems

_SERVER_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_USERS_ANNOTATIONS = {DECOMMISSION: ("delete", "keep"), VALIDATION: ("cluster",)}


def placed(
    manifests: Iterable[Body],
    path: SpecPath,
    default_namespace: str | None,
    cluster_scoped: Collection[Kind],
    problems: list[Problem],
) -> Iterator[KubeObject]:
    """Yields manifests as checked objects, in `default_namespace` where they name none."""
    for index, manifest in enumerate(manifests):
        body = in_namespace(manifest, default_namespace, cluster_scoped)
        yield KubeObject(validated_body(body, (*path, index), problems), (*path, index))


def in_namespace(manifest: Body, default: str | None, cluster_scoped: Collection[Kind]) -> Body:
    """Returns a manifest with its own namespace or `default`, or none if it is cluster-scoped."""
    metadata = dict(manifest["metadata"])
    if key_of(manifest)[:2] in cluster_scoped:
        metadata.pop("namespace", None)
    elif default and not metadata.get("namespace"):
        metadata["namespace"] = default
    return {**manifest, "metadata": metadata}


def validated_body(manifest: Body, origin: SpecPath, problems: list[Problem]) -> Body:
    """Reports a manifest's mistakes below `origin`, and returns it cleaned."""
    found = [
        *_reserved_keys(manifest),
        *version_problems(manifest["apiVersion"], manifest["kind"], is_left_to_cluster(manifest)),
        *untimely_hooks(manifest),
    ]
    body = cleaned(manifest, found)
    problems += under(origin, found)
    return body


def cleaned(manifest: Body, problems: list[Problem], rules: Mapping[str, Rule] = RULES) -> Body:
    """Returns a copy without what the API server writes, held to its kind's built-in schema.

    Of a custom object, only the metadata is. `CustomSchemas` does the rest.
    """
    body = {key: value for key, value in manifest.items() if key != "status"}
    body["metadata"] = {k: v for k, v in body["metadata"].items() if k not in _SERVER_METADATA}
    if annotations := body["metadata"].get("annotations"):
        body["metadata"]["annotations"] = {
            k: v for k, v in annotations.items() if k != _LAST_APPLIED
        }
    found = Conformance(rules, is_left_to_cluster(body))
    if schema := schema_of(body["apiVersion"], body["kind"]):
        body = found.conformed(body, schema)
        problems += unsendable(body)
        problems += (Problem(LOST_NULL, path) for path in found.nulls if not is_crd(key_of(body)))
    else:
        body |= found.conformed({key: body[key] for key in META_FIELDS}, ANY_OBJECT)
    problems += found.problems
    problems += name_problems(key_of(body)) if not found.is_lenient else ()
    for field in ("labels", "annotations"):
        if not body["metadata"].get(field, True):
            del body["metadata"][field]
    return body


def is_left_to_cluster(manifest: Body) -> bool:
    """Whether an object's annotation says that the cluster knows more than the schemas at hand."""
    return bool(dig(manifest, "metadata", "annotations", VALIDATION) == "cluster")


def _reserved_keys(manifest: Body) -> Iterator[Problem]:
    """Finds labels and annotations that only tenantry may set, and invalid values of the others."""
    for field in ("labels", "annotations"):
        for key, value in (manifest["metadata"].get(field) or {}).items():
            path = ("metadata", field, key)
            if allowed := _USERS_ANNOTATIONS.get(key) if field == "annotations" else None:
                if value not in allowed:
                    choices = " or ".join(f'"{each}"' for each in allowed)
                    is_release = (key, value) == (DECOMMISSION, "release")
                    fault = ONLY_NAMESPACES if is_release else f'"{value}" is not allowed'
                    yield Problem(f"{fault}; use {choices}", path)
            elif key.startswith("tenantry/"):
                yield Problem("is set by tenantry; remove it", path)
