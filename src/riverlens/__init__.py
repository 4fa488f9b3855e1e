"""Forecast river floods from gauges, and say why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from riverlens.errors import InputError, NoForecastError

if TYPE_CHECKING:
    from riverlens.study import Study
    from riverlens.workflow.pipeline import run
    from riverlens.workflow.result import Run, load

__all__ = ["InputError", "NoForecastError", "Run", "Study", "load", "run"]

# Imported on first use, so that `riverlens --help` answers at once.
_MODULE_OF = {
    "Study": "study",
    "run": "workflow.pipeline",
    "Run": "workflow.result",
    "load": "workflow.result",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
