"""Forecast river floods from gauges and radar, and say why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from riverlens.errors import InputError, NoForecastError

if TYPE_CHECKING:
    from riverlens.api import load, run
    from riverlens.basin.result import BasinRun
    from riverlens.comparison import Comparison, compare
    from riverlens.fitting import fit
    from riverlens.regional.result import RegionalRun
    from riverlens.replaying import Replay, replay
    from riverlens.study import Study
    from riverlens.workflow.result import Run

__all__ = [
    "BasinRun",
    "Comparison",
    "InputError",
    "NoForecastError",
    "RegionalRun",
    "Replay",
    "Run",
    "Study",
    "compare",
    "fit",
    "load",
    "replay",
    "run",
]

# Imported on first use, so that `riverlens --help` answers at once.
_MODULE_OF = {
    "Study": "study",
    "fit": "fitting",
    "run": "api",
    "Run": "workflow.result",
    "RegionalRun": "regional.result",
    "BasinRun": "basin.result",
    "load": "api",
    "compare": "comparison",
    "Comparison": "comparison",
    "replay": "replaying",
    "Replay": "replaying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
