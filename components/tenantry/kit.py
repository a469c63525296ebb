"""All that an operator's module needs from tenantry. The built-in operators use nothing else."""

from tenantry.errors import BadInput, Problem, SpecPath, format_path
from tenantry.objects import rbac, workloads
from tenantry.objects.admission.policy import operator_policy, resource_rule
from tenantry.objects.allowances import fitted as fitted_pod
from tenantry.objects.breaches import pod_breaches
from tenantry.objects.cluster_reads import cluster_reads_role, harmless_reads
from tenantry.objects.container_limits import fitted_resources
from tenantry.objects.controllers import member_role
from tenantry.objects.crds import defined_kind
from tenantry.objects.kinds import (
    BUILT_IN_GROUPS,
    CLUSTER_SCOPED,
    CRD,
    RBAC,
    dig,
    is_custom,
    pod_template,
)
from tenantry.objects.manifests import placed
from tenantry.objects.model import (
    DECOMMISSION,
    RELEASE,
    Body,
    Key,
    KubeObject,
    compact,
    key_of,
    kube_object,
    with_metadata,
)
from tenantry.objects.namespace import members_of, quota_of
from tenantry.objects.network import ports
from tenantry.objects.operator import (
    Crd,
    Operator,
    OperatorCopy,
    ReadObjects,
    RefusedRule,
    SharedController,
    Site,
)
from tenantry.objects.operator_parts import (
    MANAGE,
    bound_account,
    check_both_or_neither,
    may_be_reached,
    may_connect,
    own_limit,
    port_of,
)
from tenantry.objects.pinned_crds import pinned_crds, plural
from tenantry.objects.pod_operator import PodOperator
from tenantry.objects.pod_security import level_needed
from tenantry.objects.rules import Request, RuleSet, rules_in
from tenantry.objects.selectors import LabelIndex, parse_selector, selects
from tenantry.objects.yaml_out import yaml_stream
from tenantry.passwords import has_login, is_password
from tenantry.spec.access import Subjects
from tenantry.spec.base import Map, Spec, invalid
from tenantry.spec.definition import NAMESPACE, ConfinedWith, Definition, label_selector
from tenantry.spec.freeform import leaves
from tenantry.spec.names import (
    Cidr,
    LabelKey,
    LabelValue,
    Name,
    ObjectName,
    OwnKey,
    Text,
    check_name,
    check_object_name,
)
from tenantry.spec.operator import SharedSettings
from tenantry.spec.quantity import Quantity
from tenantry.spec.secret import SecretField, SecretInput, SecretText, UrlOrSecret
from tenantry.spec.shapes import typed_part
from tenantry.spec.tenant import POD_SECURITY_LEVELS, ComputeAmounts, Decommission, PodSecurity
from tenantry.spec.unknown import is_stand_in
from tenantry.spec.watch import WatchScope, watched
from tenantry.text import Choices, choices_in, did_you_mean

__all__ = [
    "BUILT_IN_GROUPS",
    "CLUSTER_SCOPED",
    "CRD",
    "DECOMMISSION",
    "MANAGE",
    "NAMESPACE",
    "POD_SECURITY_LEVELS",
    "RBAC",
    "RELEASE",
    "BadInput",
    "Body",
    "Choices",
    "Cidr",
    "ComputeAmounts",
    "ConfinedWith",
    "Crd",
    "Decommission",
    "Definition",
    "Key",
    "KubeObject",
    "LabelIndex",
    "LabelKey",
    "LabelValue",
    "Map",
    "Name",
    "ObjectName",
    "Operator",
    "OperatorCopy",
    "OwnKey",
    "PodOperator",
    "PodSecurity",
    "Problem",
    "Quantity",
    "ReadObjects",
    "RefusedRule",
    "Request",
    "RuleSet",
    "SecretField",
    "SecretInput",
    "SecretText",
    "SharedController",
    "SharedSettings",
    "Site",
    "Spec",
    "SpecPath",
    "Subjects",
    "Text",
    "UrlOrSecret",
    "WatchScope",
    "bound_account",
    "check_both_or_neither",
    "check_name",
    "check_object_name",
    "choices_in",
    "cluster_reads_role",
    "compact",
    "defined_kind",
    "did_you_mean",
    "dig",
    "fitted_pod",
    "fitted_resources",
    "format_path",
    "harmless_reads",
    "has_login",
    "invalid",
    "is_custom",
    "is_password",
    "is_stand_in",
    "key_of",
    "kube_object",
    "label_selector",
    "leaves",
    "level_needed",
    "may_be_reached",
    "may_connect",
    "member_role",
    "members_of",
    "operator_policy",
    "own_limit",
    "parse_selector",
    "pinned_crds",
    "placed",
    "plural",
    "pod_breaches",
    "pod_template",
    "port_of",
    "ports",
    "quota_of",
    "rbac",
    "resource_rule",
    "rules_in",
    "selects",
    "typed_part",
    "watched",
    "with_metadata",
    "workloads",
    "yaml_stream",
]
