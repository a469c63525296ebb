"""Names, labels and addresses, with the limits that Kubernetes puts on them."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, Field

DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_LABEL = re.compile(DNS_LABEL)
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
POD_SECURITY = "pod-security.kubernetes.io/"
"""What the keys of Pod Security's labels start with."""
_OUR_KEYS = ("tenantry/", POD_SECURITY, "pulumi.com/")
_MANAGED_KEYS = ("app.kubernetes.io/managed-by", "kubernetes.io/metadata.name")

SHARED = "shared"
"""The name of the shared half in a stack's scope."""


def check_name(name: str) -> str:
    """Returns the name if it is a DNS label, and raises ValueError otherwise."""
    if not _LABEL.fullmatch(name):
        fixed = re.sub(r"[^a-z0-9]+", "-", name.lower())[:63].strip("-")
        raise ValueError(
            f'"{name}" is not a valid name; use at most 63 lower-case letters, digits and '
            "inner dashes" + (f', as in "{fixed}"' if fixed else "")
        )
    return name


def check_tenant_name(name: str) -> str:
    """Returns the name if a tenant may have it, and raises ValueError otherwise."""
    if name == SHARED:
        raise ValueError(f'"{SHARED}" names the shared half in a scope; choose another name')
    return check_name(name)


def is_reserved(namespace: str) -> bool:
    """Whether Kubernetes keeps this namespace's name for itself."""
    return namespace == "default" or namespace.startswith("kube-")


def check_namespace_name(name: str) -> str:
    """Returns the name if a tenant's namespace may have it, and raises ValueError otherwise."""
    if is_reserved(name):
        raise ValueError(f'the namespace "{name}" is reserved for Kubernetes; choose another name')
    return check_name(name)


def check_object_name(name: str) -> str:
    """Returns the name if it is a DNS subdomain, and raises ValueError otherwise."""
    if len(name) > 253 or not _SUBDOMAIN.fullmatch(name):
        raise ValueError(
            f'"{name}" is not a valid name; use at most 253 lower-case letters, digits, '
            "dashes and dots"
        )
    return name


def check_label_key(key: str) -> str:
    """Returns the key if a label may have it, and raises ValueError otherwise."""
    prefix, slash, name = key.rpartition("/")
    bad_prefix = slash and (len(prefix) > 253 or not _SUBDOMAIN.fullmatch(prefix))
    if bad_prefix or not _LABEL_VALUE.fullmatch(name):
        raise ValueError(f'"{key}" is not a valid key; write it as "team" or "example.com/team"')
    return key


def is_own_key(key: str) -> bool:
    """Whether tenantry, Pulumi or Kubernetes sets the label or annotation with this key."""
    return key.startswith(_OUR_KEYS) or key in _MANAGED_KEYS


def _check_own_key(key: str) -> str:
    """Validates the key of a user's label or annotation, which must not be one that we set."""
    if is_own_key(key):
        remedy = "use podSecurity" if key.startswith("pod-security") else "choose another key"
        raise ValueError(f'"{key}" is set by tenantry; {remedy}')
    return check_label_key(key)


def check_label_value(value: str) -> str:
    """Returns the value if a label may have it, and raises ValueError otherwise."""
    if value and not _LABEL_VALUE.fullmatch(value):
        raise ValueError(
            f'"{value}" is not a valid label value; use at most 63 letters, digits and inner '
            '"-", "_" or ".", or make it an annotation'
        )
    return value


def _check_cidr(text: str) -> str:
    """Returns a CIDR in its normal form. Raises ValueError if it lacks a mask or has host bits."""
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f'"{text}" is not an address range; write it as "10.0.0.0/16"') from None
    if "/" not in text or ipaddress.ip_interface(text).ip != network.network_address:
        raise ValueError(f'"{text}" is not an address range; did you mean "{network}"?')
    return str(network)


def _check_not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Name = Annotated[str, AfterValidator(check_name)]
TenantName = Annotated[str, AfterValidator(check_tenant_name)]
NamespaceName = Annotated[str, AfterValidator(check_namespace_name)]
ObjectName = Annotated[str, AfterValidator(check_object_name)]
LabelKey = Annotated[str, AfterValidator(check_label_key)]
OwnKey = Annotated[str, AfterValidator(_check_own_key)]
LabelValue = Annotated[str, AfterValidator(check_label_value)]
Cidr = Annotated[str, AfterValidator(_check_cidr)]
Text = Annotated[str, AfterValidator(_check_not_empty)]
Port = Annotated[int, Field(ge=1, le=65535)]
