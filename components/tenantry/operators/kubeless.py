"""Kubeless for each watched namespace: controllers, their ConfigMap and a registry Secret."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tenantry import kit
from tenantry.kit import (
    Body,
    KubeObject,
    Map,
    Problem,
    Site,
    Spec,
    Text,
    WatchScope,
    bound_account,
    check_both_or_neither,
    compact,
    plural,
    rbac,
    watched,
)

_GROUP = "kubeless.io"
_CONFIG = "kubeless-config"
_SCOPE = "functions-namespace"
_REGISTRY = "kubeless-registry-credentials"
_KAFKA = "kubeless-kafka"
_NATS = "kubeless-nats"
_CRD_READER = "tenantry:kubeless:crd-reader"
_EDIT = "create get delete list update patch"
_RECONCILE = "get list watch update delete"

KubelessImage = Literal["function", "http", "cronjob", "kafka", "nats", "builder", "provision"]
# The controllers that always run, in one pod.
_MAIN: tuple[KubelessImage, ...] = ("function", "http", "cronjob")
_CONTROLLERS: tuple[KubelessImage, ...] = (*_MAIN, "kafka", "nats")
_IMAGES: dict[KubelessImage, str] = {
    "function": "kubeless/function-controller:v1.0.8",
    "http": "kubeless/http-trigger-controller:v1.0.3",
    "cronjob": "kubeless/cronjob-trigger-controller:v1.0.3",
    "kafka": "kubeless/kafka-trigger-controller:v1.1.0",
    "nats": "kubeless/nats-trigger-controller:v1.0.0",
    "builder": "kubeless/function-image-builder:v1.0.8",
    "provision": (
        "kubeless/unzip@sha256:e867f9b366ffb1a25f14baf83438db426ced4f7add56137b7300d32507229b5a"
    ),
}

PartOfDeployment = Annotated[
    dict[str, Any], BeforeValidator(lambda data: kit.typed_part(data, "apps/v1", "Deployment"))
]


class ImageRegistry(Spec):
    """The registry that functions are pushed to, once they are built into images."""

    url: str = Field(
        pattern=r"^https?://[^/]+/v[12]/?$",
        description=(
            "The registry's URL with a scheme and an API version, such as "
            "`https://registry.example/v2/`."
        ),
    )
    username: Text = Field(description="The user to sign in as. Images are pushed under this name.")
    password: kit.SecretField = Field(description="That user's password or token.")
    tls_verify: bool = Field(True, description="Verifies the registry's TLS certificate.")

    @field_validator("url")
    @classmethod
    def _refuse_a_login(cls, url: str) -> str:
        if kit.has_login(url):
            raise ValueError("holds a login; move it to username and password: {secret: NAME}")
        return url


class RuntimeVersion(Spec):
    """The images that run functions in one version of a language."""

    image: Text = Field(description="The image that runs the function.")
    install_image: Text | None = Field(
        None, description="The image that installs the function's dependencies."
    )
    install_command: Text | None = Field(None, description="The command that `installImage` runs.")
    env: Map[str, str] = Field(
        {}, description="Environment variables for the function's container."
    )
    pull_secrets: list[kit.ObjectName] = Field(
        [], description="The names of the Secrets for pulling these images."
    )

    @model_validator(mode="after")
    def _install_needs_both(self) -> Self:
        check_both_or_neither(self, "install_image", "install_command")
        return self


class Runtime(Spec):
    """A language that functions can be written in."""

    dependencies_file: Text = Field(
        description="The file that lists a function's dependencies, such as `requirements.txt`."
    )
    suffix: Text = Field(description="The ending of source files, such as `.py`.")
    versions: Map[str, RuntimeVersion] = Field(
        description="The language's versions, each under its number, such as `3.8`."
    )


class Kafka(Spec):
    """The Kafka brokers whose topics trigger functions."""

    brokers: list[Text] = Field(min_length=1, description="The brokers, each as `HOST:PORT`.")
    tls: bool = Field(False, description="Connects to the brokers over TLS.")
    username: Text | None = Field(
        None, description="The SASL user. With `password`, it turns SASL on."
    )
    password: kit.SecretField = Field(None, description="The SASL password.")

    @model_validator(mode="after")
    def _sasl_needs_both(self) -> Self:
        check_both_or_neither(self, "username", "password")
        return self


class Nats(Spec):
    """The NATS server whose topics trigger functions."""

    url: kit.UrlOrSecret = Field(
        description=(
            "The server's URL, such as `nats://nats.messaging:4222`. A URL with a login must be a "
            "secret."
        )
    )


def _default_runtimes() -> dict[str, Runtime]:
    """Returns the one runtime, Python 3.8, for a tenant that lists none."""
    volume = "KUBELESS_INSTALL_VOLUME"
    digest = "536eb97fda81d6e52bd947f771192077aa7b4f529fd0ca30e47561f94741963d"
    python = RuntimeVersion(
        image=f"kubeless/python@sha256:{digest}",
        install_image="python:3.8",
        install_command=f"pip install --prefix=${volume} -r $KUBELESS_DEPS_FILE",
        env={"PYTHONPATH": f"$({volume})/lib/python3.8/site-packages:$({volume})"},
    )
    return {
        "python": Runtime(
            dependencies_file="requirements.txt", suffix=".py", versions={"3.8": python}
        )
    }


class KubelessSpec(kit.PodOperator):
    """A tenant's Kubeless: controllers that run the Functions of each watched namespace."""

    operator = "kubeless"
    reads_cluster_name = False
    release = "v1.0.8"
    lists_all_data_kinds = True
    parts = _CONTROLLERS
    fixed_env = ("KUBELESS_CONFIG",)
    optional_objects = {
        "Deployment": ("kafka-trigger-controller", "nats-trigger-controller"),
        "ServiceAccount": ("kubeless-kafka", "kubeless-nats"),
        "Secret": (_REGISTRY, _KAFKA, _NATS),
    }
    crds = tuple(
        kit.Crd(_GROUP, kind, plural(kind), "v1beta1")
        for kind in ("Function", "HTTPTrigger", "CronJobTrigger", "KafkaTrigger", "NATSTrigger")
    )

    watch: WatchScope = Field(
        "own",
        description=(
            "The tenant's namespaces that each get controllers and a copy of the logins: `own` for "
            'the one that these settings are for, a list, or `"*"` for all.'
        ),
    )
    registry: ImageRegistry | None = Field(
        None,
        description="Builds each function into an image, and pushes the image to this registry.",
    )
    runtimes: Map[str, Runtime] = Field(
        {},
        description=(
            "The languages that functions can be written in, by name. Listing any replaces the "
            "default. Default: Python 3.8."
        ),
    )
    function_deployment: PartOfDeployment = Field(
        {},
        description=(
            "Part of a Deployment, which gives the defaults for every function's Deployment."
        ),
    )
    kafka: Kafka | None = Field(None, description="Runs the Kafka trigger controller.")
    nats: Nats | None = Field(None, description="Runs the NATS trigger controller.")
    images: Map[KubelessImage, Text] = Field(
        {},
        description=(
            "Images to use in place of the stock ones, under `function`, `http`, `cronjob`, "
            "`kafka`, `nats`, `builder` and `provision`."
        ),
    )

    @classmethod
    def shared_objects(cls, settings: kit.SharedSettings) -> Iterator[KubeObject]:
        yield rbac.cluster_role("tenantry:kubeless:controller", _controller_rules())
        for trigger in ("kafka", "nats"):
            rules = [
                rbac.rule("", "services configmaps", "get list"),
                rbac.rule(_GROUP, f"functions {trigger}triggers", _RECONCILE),
            ]
            yield rbac.cluster_role(f"tenantry:kubeless:{trigger}", rules)
        crd = rbac.rule(
            "apiextensions.k8s.io", "customresourcedefinitions", "get", [cls.crds[0].name]
        )
        yield rbac.cluster_role(_CRD_READER, [crd])

    @classmethod
    def clashes(cls, objects: Sequence[KubeObject]) -> Iterator[Problem]:
        """Refuses a patch that points the controllers at namespaces where they have no rights."""
        for obj in objects:
            is_config = obj.operator == cls.operator and obj.key.kind == "ConfigMap"
            if is_config and kit.dig(obj.body, "data", _SCOPE) != obj.key.namespace:
                yield Problem(f"may not change {_SCOPE}; set `watch` instead", obj.origin)

    def part_names(self, workload: str, container: str) -> Sequence[str]:
        """Names each controller as `images` does."""
        return [name for name in _CONTROLLERS if _container_name(name) == container]

    def placements(self, own: str, namespaces: Sequence[str]) -> Sequence[str]:
        return watched(self.watch, own, namespaces)

    def objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields the ConfigMap, the Secrets, and each controller with its rights."""
        namespace = site.namespace
        yield kit.workloads.config_map(namespace, _CONFIG, self._config_data(namespace))
        if self.registry:
            yield _registry_secret(namespace, self.registry)
        if self.kafka and self.kafka.password:
            yield kit.workloads.secret(namespace, _KAFKA, {"password": self.kafka.password})
        if self.nats and not isinstance(self.nats.url, str):
            secret = kit.workloads.secret(namespace, _NATS, {"url": self.nats.url})
            yield secret.but(origin=("nats", "url"))

        pods = {"controller": ("kubeless-controller-manager", list(map(self._container, _MAIN)))}
        for trigger, env in self._triggers().items():
            pods[trigger] = (f"{trigger}-trigger-controller", [self._container(trigger, **env)])
        accounts = []
        for part, (name, containers) in pods.items():
            account = f"kubeless-{part}"
            accounts.append(rbac.account(namespace, account))
            yield from bound_account(namespace, account, f"tenantry:kubeless:{part}")
            reads = [kit.Key("", "ConfigMap", namespace, _CONFIG)]
            reads += [kit.Key("", "Secret", namespace, _REGISTRY)] if part == "controller" else []
            # The images name no user, and need none in particular.
            deployment = kit.workloads.deployment(namespace, name, account, containers, user=65534)
            yield deployment.but(restarts_on=tuple(reads))
        yield rbac.bind_cluster_wide(
            f"{_CRD_READER}:{namespace}",
            _CRD_READER,
            accounts,
            because="Kubeless controllers read the Function CRD at start, and exit if they cannot",
        )

    def cannot_start(self, images: Collection[str]) -> Iterator[str]:
        """Rules out the stock controllers, which exit without `apiextensions.k8s.io/v1beta1`."""
        if stock := [name for name in _CONTROLLERS if _IMAGES[name] in images]:
            yield (
                "stock Kubeless images cannot start on Kubernetes 1.22 or later; set images for "
                f"{', '.join(stock)} to patched builds, or turn kubeless off"
            )

    def warnings(self, site: Site) -> Iterator[Problem]:
        """Warns of Pod Security `restricted`, which no function's pod can meet."""
        if site.settings.pod_security == "restricted":
            yield Problem(
                "Kubeless function pods cannot meet Pod Security restricted and will be refused; "
                f"set podSecurity: baseline for {site.namespace}"
            )

    def outputs(self, site: Site) -> Mapping[str, str]:
        return {"KUBELESS_NAMESPACE": site.namespace}

    def _triggers(self) -> dict[KubelessImage, Body]:
        """Returns the optional trigger controllers that are turned on, each with its variables."""
        triggers: dict[KubelessImage, Body] = {}
        if kafka := self.kafka:
            triggers["kafka"] = {
                "KAFKA_BROKERS": ",".join(kafka.brokers),
                "KAFKA_ENABLE_TLS": "true" if kafka.tls else None,
                "KAFKA_ENABLE_SASL": "true" if kafka.username else None,
                "KAFKA_USERNAME": kafka.username,
                "KAFKA_PASSWORD": kafka.password and kit.workloads.secret_key(_KAFKA, "password"),
            }
        if self.nats:
            is_plain = isinstance(self.nats.url, str)
            url = self.nats.url if is_plain else kit.workloads.secret_key(_NATS, "url")
            triggers["nats"] = {"NATS_URL": url}
        return triggers

    def _container(self, name: KubelessImage, **env: str | Body | None) -> Body:
        """Builds one controller's container, with `env` added to the variables that all need."""
        variables = kit.workloads.env(
            KUBELESS_NAMESPACE=kit.workloads.own_namespace(), KUBELESS_CONFIG=_CONFIG, **env
        )
        return kit.workloads.container(_container_name(name), self._image(name), env=variables)

    def _image(self, name: KubelessImage) -> str:
        """Returns the tenant's image of this name, or else the stock one."""
        return self.images.get(name, _IMAGES[name])

    def _config_data(self, namespace: str) -> dict[str, str]:
        """Returns the data of the ConfigMap that every controller reads."""
        runtimes = self.runtimes or _default_runtimes()
        verify = self.registry.tls_verify if self.registry else True
        return {
            # Without this key, the controllers watch every namespace.
            _SCOPE: namespace,
            "ingress-enabled": "false",
            "service-type": "ClusterIP",
            "deployment": json.dumps(self.function_deployment, sort_keys=True),
            "runtime-images": json.dumps(
                [_runtime_entry(*item) for item in sorted(runtimes.items())]
            ),
            "enable-build-step": json.dumps(self.registry is not None),
            "function-registry-tls-verify": json.dumps(verify),
            "provision-image": self._image("provision"),
            "builder-image": self._image("builder"),
        }


def _container_name(name: KubelessImage) -> str:
    return "kubeless-function-controller" if name == "function" else f"{name}-trigger-controller"


def _controller_rules() -> list[Body]:
    """Returns the RBAC rules of the function, HTTP trigger and CronJob trigger controllers."""
    return [
        rbac.rule("", "services configmaps", _EDIT),
        rbac.rule("", "pods", "list delete"),
        rbac.rule("", "secrets", "get", [_REGISTRY]),
        rbac.rule("apps", "deployments", _EDIT),
        rbac.rule(_GROUP, "functions httptriggers cronjobtriggers", _RECONCILE),
        rbac.rule("batch", "cronjobs jobs", f"{_EDIT} deletecollection"),
        rbac.rule("autoscaling", "horizontalpodautoscalers", _EDIT),
        # Patched builds use the current Ingress API.
        rbac.rule("networking.k8s.io", "ingresses", "create get list update delete"),
        # Even where these APIs are absent: the controller accepts NotFound, but not Forbidden.
        rbac.rule("extensions", "deployments", _EDIT),
        rbac.rule("extensions", "ingresses", "create get list update delete"),
        rbac.rule("monitoring.coreos.com", "servicemonitors", "get create delete"),
    ]


def _registry_secret(namespace: str, registry: ImageRegistry) -> KubeObject:
    """Builds the Docker config Secret with which function images are pushed."""

    def docker_config(password: str) -> str:
        login = {"username": registry.username, "password": password}
        return json.dumps({"auths": {registry.url.rstrip("/") + "/": login}})

    data = {".dockerconfigjson": kit.SecretText(docker_config, (registry.password,))}
    secret = kit.workloads.secret(namespace, _REGISTRY, data, "kubernetes.io/dockerconfigjson")
    return secret.but(origin=("registry",))


def _runtime_entry(language: str, runtime: Runtime) -> Body:
    """Converts a runtime to its entry under `runtime-images` in the ConfigMap."""
    versions = []
    for number, version in sorted(runtime.versions.items()):
        images = [compact(phase="runtime", image=version.image, env=version.env)]
        if version.install_image:
            install = {"image": version.install_image, "command": version.install_command}
            images.insert(0, {"phase": "installation", **install})
        secrets = [{"imageSecret": name} for name in version.pull_secrets]
        name = language + number.replace(".", "")
        versions.append(compact(name=name, version=number, images=images, imagePullSecrets=secrets))
    return {
        "ID": language,
        "depName": runtime.dependencies_file,
        "fileNameSuffix": runtime.suffix,
        "versions": versions,
    }
