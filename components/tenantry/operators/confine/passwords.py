"""Moves passwords out of variables and ConfigMaps, into a Secret that each tenant fills."""

import re
from collections.abc import Iterator, Sequence

from tenantry import kit
from tenantry.kit import Body, dig, key_of
from tenantry.operators.bodies import texts_of


def move_passwords(bodies: Sequence[Body], secret: str) -> list[tuple[Body, str]]:
    """Removes each value that is named as a password, and has pods read it from `secret`.

    Returns each object that had one, with the key that the Secret must hold for it.
    """
    moved = []
    templates = [(body, kit.pod_template(key_of(body), body)) for body in bodies]
    pods = [(body, template["spec"]) for body, template in templates if template]
    for body, pod in pods:
        for container in _containers(pod):
            for variable in container.get("env", ()):
                if kit.is_password(variable["name"], variable.get("value")):
                    key = _key(container["name"], variable["name"])
                    del variable["value"]
                    variable["valueFrom"] = _reference(secret, key)
                    moved.append((body, key))
    readers: dict[str, list[Body]] = {}
    for _, pod in pods:
        for name in {text for path, text in texts_of(pod) if "configMap" in str(path[-2:-1])}:
            readers.setdefault(name, []).append(pod)
    for body in bodies:
        data = body.get("data", {}) if key_of(body)[:2] == ("", "ConfigMap") else {}
        for entry in [entry for entry, value in data.items() if kit.is_password(entry, value)]:
            del data[entry]
            name = key_of(body).name
            for pod in readers.get(name, ()):
                _redirect_variables(pod, name, entry, secret)
                _redirect_volumes(pod, name, entry, secret)
            moved.append((body, _key(name, entry)))
    return moved


def _key(holder: str, name: str) -> str:
    """Returns the Secret's key for a container's variable or a ConfigMap's entry."""
    return re.sub(r"[^-\w.]", "_", f"{holder}.{name}", flags=re.ASCII)


def _reference(secret: str, key: str) -> Body:
    """Returns the `valueFrom` for one key of a Secret."""
    return {"secretKeyRef": {"name": secret, "key": key}}


def _containers(pod: Body) -> Iterator[Body]:
    """Yields a pod's init containers, then its containers."""
    yield from pod.get("initContainers", ())
    yield from pod["containers"]


def _redirect_variables(pod: Body, config_map: str, entry: str, secret: str) -> None:
    """Makes the variables that came from a ConfigMap's entry come from the Secret."""
    key = _key(config_map, entry)
    for container in _containers(pod):
        for variable in container.get("env", ()):
            source = dig(variable, "valueFrom", "configMapKeyRef")
            if (dig(source, "name"), dig(source, "key")) == (config_map, entry):
                variable["valueFrom"] = _reference(secret, key)
        for source in container.get("envFrom", ()):
            if dig(source, "configMapRef", "name") != config_map:
                continue
            name, variables = source.get("prefix", "") + entry, container.setdefault("env", [])
            if all(variable["name"] != name for variable in variables):
                # First, as a variable can refer only to earlier ones.
                variables.insert(0, {"name": name, "valueFrom": _reference(secret, key)})


def _redirect_volumes(pod: Body, config_map: str, entry: str, secret: str) -> None:
    """Makes the files that came from a ConfigMap's entry come from the Secret, at the same path."""
    for volume in pod.get("volumes", ()):
        if dig(volume, "configMap", "name") == config_map:
            plain = volume.pop("configMap")
            mode = kit.compact(defaultMode=plain.pop("defaultMode", None))
            volume["projected"] = {"sources": [{"configMap": plain}], **mode}
        sources = dig(volume, "projected", "sources") or []
        for source in [each for each in sources if dig(each, "configMap", "name") == config_map]:
            listed = source["configMap"].get("items")
            items = listed or [{"key": entry, "path": entry}]
            key = _key(config_map, entry)
            if taken := [item | {"key": key} for item in items if item["key"] == entry]:
                sources.append({"secret": {"name": secret, "items": taken}})
            if listed:
                listed[:] = [item for item in listed if item["key"] != entry]
                if not listed:
                    # With no items, it would project every entry.
                    sources.remove(source)
