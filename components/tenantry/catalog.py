"""The built-in operators. Each is imported only when a fleet uses it."""

import importlib
from typing import Any

BUILT_IN = {
    "kubeless": "KubelessSpec",
    "kanister": "KanisterSpec",
    "argocd": "ArgoCdSpec",
    "kargo": "KargoSpec",
    "clusterApi": "ClusterApiSpec",
    "flux": "FluxSpec",
}


def built_in(name: str) -> Any:
    module = importlib.import_module(f"tenantry.operators.{name.replace('Api', '_api')}")
    return getattr(module, BUILT_IN[name])
