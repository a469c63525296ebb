"""Reads files of Kubernetes objects."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tenantry.errors import BadInput, Place
from tenantry.fleet.links import files_below
from tenantry.fleet.nodes import Node
from tenantry.fleet.sizes import ValueCount
from tenantry.fleet.yaml_in import read_documents
from tenantry.spec.base import problems_of
from tenantry.spec.manifest import check_manifest

_SUFFIXES = (".yaml", ".yml", ".json")
_NAME = ("metadata", "name")


def is_manifest_file(path: Path) -> bool:
    """Whether a file in a folder of manifests is one, by its name."""
    return path.suffix.lower() in _SUFFIXES


def read_object_nodes(*paths: Path) -> list[Node]:
    """Reads the objects in files, and in every YAML and JSON file below folders."""
    objects, tally = [], ValueCount("with this object the manifests have {}; name fewer files")
    for path in paths:
        for file in files_below(path, is_manifest_file) if path.is_dir() else [path]:
            for node in unlisted(read_documents(file)):
                tally.add(node.size, node.place)
                objects.append(node)
    return objects


def unlisted(documents: Iterable[Node]) -> list[Node]:
    """Replaces each `List`, as `kubectl get` prints one, with its items."""
    objects = []
    for document in documents:
        kind, items = document.child("kind"), document.child("items")
        is_list = kind and str(kind.value).endswith("List") and not document.at(_NAME)
        if is_list and items and isinstance(items.value, list | None):
            objects += unlisted(_with_hook_of(document, item) for item in items.items)
        else:
            objects.append(document)
    return objects


def _with_hook_of(listing: Node, item: Node) -> Node:
    """Returns an item with its List's hook annotations, since Helm runs such a List as one hook."""
    own, metadata = listing.child("metadata"), item.child("metadata") or Node({}, item.place)
    annotations = own.entries_of("annotations") if own else {}
    hook = {key: node for key, node in annotations.items() if key.startswith("helm.sh/hook")}
    if not hook:
        return item
    merged = Node(metadata.entries_of("annotations") | hook, metadata.place)
    return item.with_entries({"metadata": metadata.with_entries({"annotations": merged})})


def to_objects(nodes: Iterable[Node]) -> list[tuple[dict[str, Any], Place]]:
    """Validates nodes as Kubernetes objects, and returns each with its place."""
    objects, problems = [], []
    for node in nodes:
        try:
            objects.append((check_manifest(node.data()), node.place))
        except ValueError as error:
            problems += node.locate(problems_of(error))
    if problems:
        raise BadInput(problems)
    return objects
