"""Explain models: one module for each method, imported when it is first used."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "accumulated_local_effects": "ale",
    "effect_thresholds": "thresholds",
    "impurity_importance": "impurity",
    "joint_dependence": "dependence",
    "lime": "surrogate",
    "lime_search": "surrogate",
    "partial_dependence": "dependence",
    "permutation_importance": "permutation",
    "shap_values": "tree_shap",
    "tornado": "extremes",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
