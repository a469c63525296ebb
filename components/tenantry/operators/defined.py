"""Turns a definition in `stacks/operators/` into an operator, and checks the definition."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import ClassVar

from pydantic import Field

from tenantry import kit
from tenantry.kit import (
    Body,
    KubeObject,
    Map,
    Problem,
    SecretField,
    Site,
    Text,
    WatchScope,
    key_of,
    rbac,
    watched,
)
from tenantry.operators.bodies import containers_of, kind_and_name, map_text, namespace_settings
from tenantry.operators.confine.rules import CLUSTER_WIDE, Rights, describe_rule
from tenantry.operators.images import ImageOverrides

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:namespace|(?:vars|cluster|tenant)\.[^${}\s]*)\}")
_MOST_OFFERED = 30


class DefinedOperator(kit.PodOperator):
    """An operator whose objects come from a definition. `operator_class` makes one for each."""

    reads_cluster_name = False
    definition: ClassVar[kit.Definition]
    doubts: ClassVar[Sequence[Problem]] = ()
    """What `check` warns of in the definition, wherever it is used."""

    watch: WatchScope = Field("own", description="The namespaces that each get a copy.")
    images: Map[str, Text] = Field({}, description="Replacement images, by container name.")
    secrets: Map[str, Map[str, SecretField]] = Field({}, description="Values, by Secret and key.")

    @classmethod
    def shared_objects(cls, settings: kit.SharedSettings) -> Iterator[KubeObject]:
        yield from kit.placed(cls.definition.cluster_roles, (), None, kit.CLUSTER_SCOPED, [])
        if rules := declared_reads(cls.definition):
            yield rbac.cluster_role(kit.cluster_reads_role(cls.operator), rules)

    @classmethod
    def crd_objects(cls) -> Sequence[Body]:
        stamp = {kit.RELEASE: cls.release} if cls.release else None
        return [kit.with_metadata(body, annotations=stamp) for body in cls.definition.crds]

    def placements(self, own: str, namespaces: Sequence[str]) -> Sequence[str]:
        return watched(self.watch, own, namespaces)

    def objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields the definition's objects, with this namespace, its images and its secrets."""
        if problems := [*self._bad_images(), *self._bad_secrets()]:
            raise kit.BadInput(problems)

        def fill(text: str, path: kit.SpecPath) -> str:
            """Replaces `${namespace}` with this copy's namespace, and `$${` with `${`."""
            return _REFERENCE.sub(lambda m: site.namespace if m[0] == kit.NAMESPACE else "${", text)

        # `map_text` copies, so no two namespaces share what is changed below.
        images = ImageOverrides(self.definition.objects, self.images)
        editable = set(self.definition.editable)
        bodies = map(images.applied, map_text(self.definition.objects, fill))
        for written, obj in zip(
            self.definition.objects, kit.placed(bodies, (), site.namespace, (), []), strict=True
        ):
            name = written["metadata"]["name"]
            if _is_secret(obj.body) and self.secrets.get(name):
                obj.body["stringData"] = {**obj.body.get("stringData", {}), **self.secrets[name]}
            yield obj.but(origin=(), editable=kind_and_name(written) in editable)
        yield from self._cluster_reads(site)

    def api_server_pods(self, site: Site) -> Sequence[Body]:
        return [kit.label_selector(text) for text in self.definition.api_server_pods]

    def warnings(self, site: Site) -> Iterator[Problem]:
        """Warns of useless rules, of images left old, and of pods that Pod Security refuses."""
        yield from self.doubts
        images = ImageOverrides(self.definition.objects, self.images)
        yield from images.left_over(f"operators/{self.operator}.yaml")
        needed, enforced = self.definition.pod_security, site.settings.pod_security
        # Its workloads are judged as they are patched. This is for the pods that it starts.
        explained = [enforced, *_levels_needed(self.definition)]
        rank = kit.POD_SECURITY_LEVELS.index
        if rank(needed) > max(map(rank, explained)):
            yield Problem(
                f"its pods cannot meet Pod Security {enforced} and will be refused; harden them in "
                f"operators/{self.operator}.yaml, or set podSecurity: {needed} for {site.namespace}"
            )

    def _cluster_reads(self, site: Site) -> Iterator[KubeObject]:
        """Yields the binding that gives `clusterReads` to the accounts that the copy binds."""
        reads = self.definition.cluster_reads
        if reads and reads.resources:
            role = kit.cluster_reads_role(self.operator)
            accounts = [
                rbac.account(site.namespace, name.replace(kit.NAMESPACE, site.namespace))
                for name in _accounts(self.definition)
            ]
            yield rbac.bind_cluster_wide(f"{role}:{site.namespace}", role, accounts, reads.reason)

    def _bad_images(self) -> Iterator[Problem]:
        """Finds entries of `images` that name no container of the definition."""
        known = {c["name"] for body in self.definition.objects for c in containers_of(body)}
        choices = kit.Choices(known)
        for name in sorted(self.images.keys() - known):
            yield Problem(f"no such container; {choices.remedy(name)}", ("images", name))

    def _bad_secrets(self) -> Iterator[Problem]:
        """Finds entries of `secrets` that name no Secret, and required keys that are missing."""
        known = _secret_names(self.definition)
        choices = kit.Choices(known)
        for name in sorted(self.secrets.keys() - known):
            yield Problem(f"no such Secret; {choices.remedy(name)}", ("secrets", name))
        for name, keys in self.definition.secrets.items():
            for key in keys:
                if key not in self.secrets.get(name, {}):
                    yield Problem("is required; write {secret: NAME}", ("secrets", name, key))


def operator_class(
    name: str, source: kit.Definition, warned: Sequence[Problem] = ()
) -> type[DefinedOperator]:
    """Makes the operator class for a definition. `warned` is what `check` is to warn of.

    It is not registered, since two fleets in one process may define one name differently.
    """

    class Defined(DefinedOperator, register=False):
        """A tenant's settings for an operator that is defined in `stacks/operators/`."""

        operator = name
        release = source.release
        crds = tuple(map(crd_of, source.crds))
        definition = source
        doubts = warned
        fixed_env, fixed_args = namespace_settings(source.objects)

    return Defined


def faults(definition: kit.Definition) -> list[Problem]:
    """Finds the mistakes in a definition. The rights that it grants are for the isolation proof."""
    problems: list[Problem] = []
    for field, bodies, kind in (
        ("crds", definition.crds, kit.CRD),
        ("clusterRoles", definition.cluster_roles, (kit.RBAC, "ClusterRole")),
    ):
        for index, body in enumerate(bodies):
            if key_of(body)[:2] != kind:
                message = f"expected a {kind[1]}; use an add-on for other cluster-wide objects"
                problems.append(Problem(message, (field, index, "kind")))
    if problems:
        return problems
    list(kit.placed(definition.cluster_roles, ("clusterRoles",), None, (), problems))
    crds = map(crd_of, definition.crds)
    cluster_scoped = kit.CLUSTER_SCOPED | {crd[:2] for crd in crds if not crd.namespaced}
    list(kit.placed(_sample_copy(definition), ("objects",), None, (), problems))
    for obj in kit.placed(definition.objects, ("objects",), kit.NAMESPACE, (), []):
        problems += _object_faults(obj, obj.key[:2] in cluster_scoped)

    def check(text: str, path: kit.SpecPath) -> str:
        """Reports each variable of the other files in the text, and returns it unchanged."""
        for reference in _REFERENCE.findall(text):
            if reference not in (kit.NAMESPACE, "$${"):
                message = f"a definition has no variable but {kit.NAMESPACE}; ${reference} is text"
                problems.append(Problem(message, path))
        return text

    map_text(definition.objects, check, ("objects",))
    titles = set(map(kind_and_name, definition.objects))
    choices = kit.Choices(titles)
    for index, name in enumerate(definition.editable):
        if name not in titles:
            message = f"is not in objects; {choices.remedy(name)}"
            problems.append(Problem(message, ("editable", index)))
    for name in sorted(definition.secrets.keys() - _secret_names(definition)):
        problems.append(Problem("is not a Secret in objects; add it there", ("secrets", name)))
    return [*problems, *_cluster_reads_faults(definition)]


def declared_reads(definition: kit.Definition) -> list[Body]:
    """Returns the rules that a definition's `clusterReads` stands for."""
    resources = set(definition.cluster_reads.resources if definition.cluster_reads else ())
    harmless = kit.harmless_reads([crd_of(body) for body in definition.crds])
    return [rule for name, rule in harmless.items() if name in resources]


def _cluster_reads_faults(definition: kit.Definition) -> Iterator[Problem]:
    """Refuses each resource under `clusterReads` that is not harmless, and reads for nobody."""
    harmless = kit.harmless_reads([crd_of(body) for body in definition.crds])
    resources = definition.cluster_reads.resources if definition.cluster_reads else []
    offered = ", ".join(islice(harmless, _MOST_OFFERED))
    for index, name in enumerate(resources):
        if name not in harmless:
            message = f"no tenant may read {name} cluster-wide; choose from {offered}"
            yield Problem(message, ("clusterReads", "resources", index))
    if resources and not _accounts(definition):
        message = "is for the ServiceAccounts that objects bind, and there is none; bind one"
        yield Problem(message, ("clusterReads",))


def _accounts(definition: kit.Definition) -> list[str]:
    """Lists the ServiceAccounts of a copy's namespace to which its RoleBindings give a role."""
    names = [
        subject["name"]
        for body in definition.objects
        if key_of(body)[:2] == (kit.RBAC, "RoleBinding")
        for subject in body.get("subjects") or ()
        if subject["kind"] == "ServiceAccount" and subject.get("namespace") in (None, kit.NAMESPACE)
    ]
    return list(dict.fromkeys(names))


def _levels_needed(definition: kit.Definition) -> Iterator[kit.PodSecurity]:
    """Yields the Pod Security level that each of a definition's workloads needs."""
    for body in definition.objects:
        if template := kit.pod_template(key_of(body), body):
            annotations = kit.dig(template, "metadata", "annotations")
            yield kit.level_needed(template["spec"], annotations)[0]


def _sample_copy(definition: kit.Definition) -> Iterator[Body]:
    """Yields the objects with a namespace and the Secrets' keys filled in, as a copy has them."""
    for body in map_text(definition.objects, lambda text, _: text.replace(kit.NAMESPACE, "a")):
        keys = definition.secrets.get(body["metadata"]["name"], ()) if _is_secret(body) else ()
        filled = dict.fromkeys(keys, "") | (body.get("stringData") or {}) if keys else None
        yield body | {"stringData": filled} if filled else body


def useless_rules(definition: kit.Definition) -> Iterator[Problem]:
    """Finds the rules that grant nothing, since a copy's roles are bound in its namespace only."""
    rights = Rights([crd_of(body) for body in definition.crds])
    for field, bodies in (
        ("objects", definition.objects),
        ("clusterRoles", definition.cluster_roles),
    ):
        for index, body in enumerate(bodies):
            is_role = key_of(body)[:2] in ((kit.RBAC, "Role"), (kit.RBAC, "ClusterRole"))
            for number, rule in enumerate(body.get("rules") or () if is_role else ()):
                for part in rights.never_granted({k: v for k, v in rule.items() if v is not None}):
                    message = (
                        f"{kind_and_name(body)} cannot grant {describe_rule(part)}: that is "
                        f"{CLUSTER_WIDE}, and the controller will be refused it; remove the rule, "
                        "and list under clusterReads any harmless kind that it must read"
                    )
                    yield Problem(message, (field, index, "rules", number))


def _object_faults(obj: KubeObject, cluster_scoped: bool) -> Iterator[Problem]:
    """Refuses an object that is cluster-scoped, names a namespace, or holds a secret value."""
    if cluster_scoped:
        message = f"a {obj.key.kind} is cluster-wide, so no tenant may own one; use an add-on"
        yield Problem(message, (*obj.origin, "kind"))
    elif obj.key.namespace != kit.NAMESPACE:
        message = "each copy goes to its tenant's namespace; remove this"
        yield Problem(message, (*obj.origin, "metadata", "namespace"))
    for field in ("data", "stringData") if _is_secret(obj.body) else ():
        for key, value in obj.body.get(field, {}).items():
            if value != "":
                message = "would be shared by all tenants; remove it, and list its key in secrets"
                yield Problem(message, (*obj.origin, field, key))


def crd_of(body: Body) -> kit.Crd:
    """Summarizes a CRD's manifest as a `Crd`, at its storage version."""
    spec = body["spec"]
    stored = max(spec["versions"], key=lambda version: bool(version.get("storage")))
    namespaced = spec["scope"] == "Namespaced"
    return kit.Crd(*kit.defined_kind(body), spec["names"]["plural"], stored["name"], namespaced)


def _is_secret(body: Body) -> bool:
    return key_of(body)[:2] == ("", "Secret")


def _secret_names(definition: kit.Definition) -> set[str]:
    return {body["metadata"]["name"] for body in definition.objects if _is_secret(body)}
