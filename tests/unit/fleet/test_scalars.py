"""What an unquoted scalar becomes, where no spec gives its type."""

import pytest

from tenantry.fleet.yaml_in import parse_documents
from tenantry.spec.manifest import check_manifest
from tenantry.spec.quantity import canonical

BUILT_IN, CUSTOM, CRD = "apps/v1", "example.com/v1", "apiextensions.k8s.io/v1"


def spec_of(version, spec, foreign=False):
    kind = "CustomResourceDefinition" if version == CRD else "Thing"
    text = f"apiVersion: {version}\nkind: {kind}\nmetadata: {{name: 1}}\nspec: {spec}"
    body = check_manifest(parse_documents(text.encode(), "test", foreign)[0].data())
    assert body["metadata"] == {"name": "1"}
    return repr(body["spec"])


@pytest.mark.parametrize("version", [BUILT_IN, CUSTOM])
@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("{replicas: 3, paused: true}", {"replicas": 3, "paused": True}),
        ("{hostNetwork: no, readOnly: Yes}", {"hostNetwork": False, "readOnly": True}),
        ("{defaultMode: 0420, mode: 420}", {"defaultMode": 0o420, "mode": 420}),
        ("{httpHeaders: [{value: 1}]}", {"httpHeaders": [{"value": "1"}]}),
        ("{env: [{value: true}]}", {"env": [{"value": "true"}]}),
        (
            "{matchExpressions: [{values: [1, no]}]}",
            {"matchExpressions": [{"values": ["1", "no"]}]},
        ),
        ("{labels: {a: 1, paused: no}}", {"labels": {"a": "1", "paused": "no"}}),
        ("{args: [1, true]}", {"args": ["1", "true"]}),
        ("{secretName: 7, version: 1.2}", {"secretName": "7", "version": "1.2"}),
        (
            "[1.10, 0420, 12:30, 2026-01-01, 1e3, on, =]",
            ["1.10", "0420", "12:30", "2026-01-01", "1e3", "on", "="],
        ),
        ("{name: !!int 5, port: !!str 5}", {"name": 5, "port": "5"}),
    ],
)
def test_in_any_kind(version, spec, expected):
    assert spec_of(version, spec) == repr(expected)


@pytest.mark.parametrize(
    ("version", "spec", "expected"),
    [
        (BUILT_IN, "{selector: {v: 2}, key: 1}", {"selector": {"v": "2"}, "key": "1"}),
        (BUILT_IN, "{onExitCodes: {values: [1]}}", {"onExitCodes": {"values": [1]}}),
        (CUSTOM, "{args: {n: 1}, labels: true}", {"args": {"n": 1}, "labels": True}),
        (CUSTOM, "{ratio: 0.5, value: 1}", {"ratio": 0.5, "value": 1}),
        (CRD, "{enum: [=, on], served: yes}", {"enum": ["=", "on"], "served": True}),
        (CRD, "{labels: {maximum: 1e3}}", {"labels": {"maximum": 1000.0}}),
    ],
)
def test_by_kind(version, spec, expected):
    assert spec_of(version, spec) == repr(expected)


def test_other_peoples_custom_objects_are_read_as_kubectl_reads_them():
    spec = "{enabled: no, ratio: 0.50, tag: 7, labels: {v: 1.10}, tag: 8}"
    expected = {"enabled": False, "ratio": 0.5, "tag": 8, "labels": {"v": "1.10"}}
    assert spec_of(CUSTOM, spec, foreign=True) == repr(expected)


@pytest.mark.parametrize(
    ("written", "stored"),
    [("1000m", "1"), ("0.5", "500m"), ("1024Mi", "1Gi"), ("1.5Gi", "1536Mi"), ("1e3", "1k")],
)
def test_quantities_are_spelled_as_stored(written, stored):
    assert canonical(written) == stored


@pytest.mark.parametrize("text", ["4GB", "4 Gi", "1K", "-1", "", "0.1m", "8Ei", "1,5", "1e999"])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match=f'"{text}" is '):
        canonical(text)
