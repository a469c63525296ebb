"""A small JSON client for one named cluster.

Discovery is done here, as the official library's dynamic client keeps its answers in a file from
run to run, where they would hide a CRD that has changed since.
"""

import itertools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from tenantry.kube import retries
from tenantry.kube.answers import NO_ANSWER, ApiError, Json
from tenantry.kube.kubeconfig import KubeContext, read_context
from tenantry.kube.pools import CONNECTIONS
from tenantry.kube.transport import Transport
from tenantry.objects.kinds import CRD, RBAC, Kind, dig
from tenantry.objects.model import KubeObject
from tenantry.spec.distributions import MIRROR_KINDS

__all__ = ["CONNECTIONS", "ApiError", "ApiResource", "Client", "Json"]

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_PAGE = 2000
_LOG_BYTES = 2**20
_ALWAYS_USED = ("/api/v1", f"/apis/{RBAC}/", f"/apis/{CRD[0]}/")
"""The APIs that every fleet uses, and that are therefore waited for even where `optional`."""
_RENEW = "; sign in again, or renew the kubeconfig's credential"


class ApiResource(NamedTuple):
    """A kind, as the API server's discovery describes it."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]
    short_names: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def group_kind(self) -> Kind:
        return self.group, self.kind

    def path(self, namespace: str = "", name: str = "") -> str:
        """The URL path of all objects of this kind, of those in a namespace, or of one."""
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        item = f"/{quote(name, safe='')}" if name else ""
        return f"{_api_path(self.api_version)}{scope}/{self.plural}{item}"


def _api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Client:
    """Sends requests to one cluster's API server. Messages call the cluster by `label`.

    A read that is `optional` is one that the caller can do without, and is soon given up.
    """

    def __init__(self, context: KubeContext, label: str) -> None:
        self.label, self.server = label, context.server
        self.undiscovered: dict[str, ApiError] = {}
        """The error for each API version that was left out as it would not name its kinds.

        What it holds is unknown, not absent.
        """
        self._transport = Transport(context, label)
        self._resources: dict[str, dict[str, ApiResource]] = {}

    @classmethod
    def connect(
        cls, context: str | None = None, kubeconfig: str | None = None, path: str | None = None
    ) -> Self:
        """Makes a client for a context, by default the current one, without contacting the cluster.

        It reads the text `kubeconfig`, or else the files in `path`, $KUBECONFIG or ~/.kube.
        """
        label = f'context "{context}"' if context else "the kubeconfig's context"
        return cls(read_context(context, kubeconfig, path), label)

    @classmethod
    def as_provider(cls, context: str | None, kubeconfig: str | None) -> Self:
        """Connects as Pulumi's provider would, whose `kubeconfig` is a file's text or its path."""
        if kubeconfig and "\n" not in kubeconfig and not kubeconfig.lstrip().startswith("{"):
            return cls.connect(context, path=str(Path(kubeconfig).expanduser()))
        return cls.connect(context, kubeconfig)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        optional: bool = False,
    ) -> tuple[int, Json]:
        """Sends a request, and returns the answer's status and body, even for an error status.

        A failure that may pass is retried first. It raises Refusal if it cannot sign in or
        connect, and ApiError if the server gives no verdict: no answer, a redirect, or 429.

        An Impersonate-User in `headers` replaces the kubeconfig's `as`. An empty one drops it.
        """
        is_brief = optional and not path.startswith(_ALWAYS_USED)
        patience = retries.BRIEF if is_brief else retries.PATIENT
        status, answer = self._transport.send(method, path, body, query, headers, patience)
        if status == 429 or 300 <= status < 400:
            raise self._refused(method, path, status, answer)
        return status, answer

    def get(self, path: str, **options: Any) -> Json | None:
        """Returns what is at a path, or None if nothing is. Any other error raises."""
        status, answer = self.request("GET", path, **options)
        if status == 404:
            return None
        if status >= 400:
            raise self._refused("GET", path, status, answer)
        return answer

    def log(self, namespace: str, pod: str, container: str) -> str:
        """Returns the first megabyte of a container's log, which is empty if the pod is gone."""
        query = {"container": container, "limitBytes": _LOG_BYTES}
        answer = self.get(f"/api/v1/namespaces/{namespace}/pods/{pod}/log", query=query)
        return str(answer["log"]) if answer else ""

    def resources(self, api_version: str) -> dict[str, ApiResource]:
        """The kinds that one group version serves, by name."""
        if api_version not in self._resources:
            self._discover(api_version)
        return self._resources[api_version]

    def versions(self, group: str) -> list[str]:
        """The API versions at which a group is served, the preferred one first."""
        return self._versions.get(group, [])

    def find_resource(self, group: str, kind: str, *, optional: bool = False) -> ApiResource | None:
        """Looks up a kind, at the preferred version if possible. None if it is not served.

        It raises ApiError if that cannot be told, because the group's API is down.
        """
        kinds_of = self._resources_if_up if optional else self.resources
        for version in self.versions(group):
            if found := kinds_of(version).get(kind):
                return found
        for version in self.versions(group):
            if version not in self._resources:
                raise self.undiscovered[version]
        return None

    def resource_of(self, obj: KubeObject) -> ApiResource | None:
        """An object's kind at the object's own version, if that is served."""
        return self.resources(obj.body["apiVersion"]).get(obj.key.kind)

    def path_of(self, obj: KubeObject) -> str:
        """An object's URL path, which is empty if the cluster does not serve its kind."""
        resource = self.resource_of(obj)
        return resource.path(obj.key.namespace, obj.key.name) if resource else ""

    def all_resources(self) -> list[ApiResource]:
        """Every kind once, at its preferred version. An API that is down is in `undiscovered`.

        A kind that only shows another's objects again is left out, so that none is listed twice.
        """
        found: dict[Kind, ApiResource] = {}
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for kinds in pool.map(self._resources_if_up, itertools.chain(*self._versions.values())):
                for resource in kinds.values():
                    found.setdefault(resource.group_kind, resource)
        return [resource for kind, resource in found.items() if kind not in MIRROR_KINDS]

    def _resources_if_up(self, api_version: str) -> dict[str, ApiResource]:
        """As `resources`, but a version that fails has no kinds, and is not asked again."""
        if api_version not in self._resources and api_version not in self.undiscovered:
            try:
                self._discover(api_version, optional=True)
            except ApiError as error:
                if _api_path(api_version).startswith(_ALWAYS_USED):
                    raise
                self.undiscovered[api_version] = error
        return self._resources.get(api_version, {})

    def _discover(self, api_version: str, **options: bool) -> None:
        """Asks one group version for its kinds, and remembers them."""
        path = _api_path(api_version)
        found = self.get(path, **options)
        try:
            self._resources[api_version] = {
                r["kind"]: ApiResource(
                    api_version,
                    r["kind"],
                    r["name"],
                    r["namespaced"],
                    tuple(r["verbs"] or ()),
                    tuple(r.get("shortNames") or ()),
                )
                for r in (found and found["resources"]) or ()
                if "/" not in r["name"]
            }
        except (KeyError, TypeError):
            raise self._malformed(path, "a list of kinds") from None

    @cached_property
    def _versions(self) -> dict[str, list[str]]:
        """The served API versions of each group, the preferred one first."""
        versions = {"": ["v1"]}
        try:
            for group in (self.get("/apis") or {})["groups"]:
                entries = [group.get("preferredVersion"), *(group["versions"] or ())]
                names = (dig(entry, "groupVersion") for entry in entries)
                versions[group["name"]] = [*dict.fromkeys(filter(None, names))]
        except (KeyError, TypeError, AttributeError):
            raise self._malformed("/apis", "a list of API groups") from None
        return versions

    def delete(self, path: str, uid: str, *, orphan: bool = False) -> None:
        """Deletes an object if it still has this UID. One that is gone already is no error.

        With `orphan`, what it owns stays.
        """
        options = {
            "preconditions": {"uid": uid},
            "propagationPolicy": "Orphan" if orphan else "Background",
        }
        status, answer = self.request("DELETE", path, options)
        if status >= 400 and status != 404:
            raise self._refused("DELETE", path, status, answer)

    def _refused(self, method: str, path: str, status: int, answer: Json) -> ApiError:
        """Builds the error for a request that the API server refused."""
        message = f"{self.label} answered {status} to {method} {path}: {answer.get('message')}"
        return ApiError(message + (_RENEW if status == 401 else ""), status)

    def _malformed(self, path: str, expected: str) -> ApiError:
        return ApiError(f"{self.label} did not answer GET {path} with {expected}", NO_ANSWER)

    def list(
        self,
        path: str,
        selector: str | None = None,
        metadata_only: bool = False,
        *,
        optional: bool = False,
        fields: str = "",
    ) -> list[Json]:
        """Returns every object of a collection, reading it page by page.

        `selector` selects by labels, and `fields` by fields.
        If the list expires between two pages, it is read again in one piece, as client-go does.
        """
        query: dict[str, str | int] = {"labelSelector": selector} if selector else {}
        query |= {"fieldSelector": fields} if fields else {}
        options: dict[str, Any] = {"optional": True} if optional else {}
        options["headers"] = {"Accept": _METADATA_ONLY} if metadata_only else None
        paging: dict[str, str | int] = {"limit": _PAGE}
        items: list[Json] = []
        while True:
            status, page = self.request("GET", path, query=paging | query, **options)
            if status == 404:
                return []
            if status == 410 and "continue" in paging and "limit" in paging:
                items, paging = [], {}
                continue
            if status >= 400:
                raise self._refused("GET", path, status, page)
            if not _is_page(page):
                raise self._malformed(path, "a list of objects")
            items += page["items"] or ()
            if not (token := dig(page, "metadata", "continue")):
                return items
            paging["continue"] = token


def _is_page(answer: Json) -> bool:
    """Whether an answer is a list of objects. An aggregated API can send anything."""
    items = answer.get("items", "missing") or []
    return isinstance(items, list) and all(isinstance(dig(e, "metadata"), dict) for e in items)
