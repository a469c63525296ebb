"""Points a controller at its own namespace, and finds the Pod Security level that it needs."""

from collections.abc import Iterator

from tenantry.objects.kinds import dig
from tenantry.objects.model import Body
from tenantry.spec.definition import NAMESPACE, PodSecurity

_SAFE_VOLUMES = {"name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"} | {
    "persistentVolumeClaim",
    "projected",
    "secret",
}
_BASELINE_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID "
    "SETPCAP SETUID SYS_CHROOT"
)


def main_container(template: Body) -> Body:
    """The controller, and not a sidecar such as a metrics proxy."""
    by_name: dict[str, Body] = {c["name"]: c for c in template["spec"]["containers"]}
    default = dig(template, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
    return by_name.get(str(default)) or by_name.get("manager") or next(iter(by_name.values()))


def set_flag(container: Body, flag: str) -> None:
    for field in ("command", "args"):
        words: list[str] = []
        follows_flag = False
        for word in container.get(field, ()):
            is_old_value = follows_flag and not word.startswith("-")
            follows_flag = word == flag
            if word.partition("=")[0] != flag and not is_old_value:
                words.append(word)
        if field in container:
            container[field] = words
    container.setdefault("args", []).append(f"{flag}={NAMESPACE}")


def set_variable(container: Body, name: str) -> None:
    # First, as a variable can refer only to earlier ones.
    others = [entry for entry in container.get("env", ()) if entry["name"] != name]
    container["env"] = [{"name": name, "value": NAMESPACE}, *others]


def runs_a_script(container: Body) -> bool:
    words = [*container.get("command", ()), *container.get("args", ())]
    shell = bool(words) and words[0].rpartition("/")[2] in ("sh", "bash", "ash", "dash")
    return shell and any(word.startswith("-") and word.endswith("c") for word in words[1:3])


def level_needed(pod: Body) -> tuple[PodSecurity, list[str]]:
    """By the usual causes. The API server has the last word."""
    containers = [*pod["containers"], *pod.get("initContainers", ())]
    if causes := list(dict.fromkeys(_beyond_baseline(pod, containers))):
        return "privileged", causes
    causes = list(dict.fromkeys(_beyond_restricted(pod, containers)))
    return "baseline" if causes else "restricted", causes


def _beyond_baseline(pod: Body, containers: list[Body]) -> Iterator[str]:
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if pod.get(field))
    yield from ("a hostPath volume" for volume in pod.get("volumes", ()) if "hostPath" in volume)
    for container in containers:
        security = pod.get("securityContext", {}) | container.get("securityContext", {})
        if security.get("privileged"):
            yield "a privileged container"
        if dig(security, "seccompProfile", "type") == "Unconfined":
            yield "an Unconfined seccompProfile"
        if any(port.get("hostPort") for port in container.get("ports", ())):
            yield "a hostPort"
        for name in dig(security, "capabilities", "add") or ():
            if name not in _BASELINE_CAPABILITIES.split():
                yield f"the capability {name}"


def _beyond_restricted(pod: Body, containers: list[Body]) -> Iterator[str]:
    for volume in pod.get("volumes", ()):
        yield from (f"a volume of type {kind}" for kind in sorted(volume.keys() - _SAFE_VOLUMES))
    for container in containers:
        security = pod.get("securityContext", {}) | container.get("securityContext", {})
        if not security.get("runAsNonRoot") or security.get("runAsUser") == 0:
            yield "may run as root"
        if security.get("allowPrivilegeEscalation") is not False:
            yield "no allowPrivilegeEscalation: false"
        if not dig(security, "seccompProfile", "type"):
            yield "no seccompProfile"
        added = set(dig(security, "capabilities", "add") or ()) - {"NET_BIND_SERVICE"}
        if added or "ALL" not in (dig(security, "capabilities", "drop") or ()):
            yield "keeps capabilities"
