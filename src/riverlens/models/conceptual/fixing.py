"""Check `[model.parameters]`: the values that a hydrologist fixes."""

from collections.abc import Mapping

from riverlens.common.words import printable
from riverlens.errors import InputError, suggest
from riverlens.models.conceptual.kernel import Parameters
from riverlens.models.conceptual.parameters import PRIORS

NAMES = (*Parameters._fields, "lag")
# Zero switches these off. The equations divide by the others.
_MAY_BE_ZERO = ("initial_loss", "wetting", "damping", "curvature", "lingering", "usual_rain")
_LEAST, _MOST = 1e-6, 1e6
# A unit hydrograph raises times to its shape, which would overflow.
_MOST_SHAPE = 20.0


def check_fixed(fixed: Mapping[str, float]) -> None:
    for name, value in fixed.items():
        where = f"[model.parameters] {printable(name)}"
        if name == "share":
            raise InputError(f"{where} is learned for each series, and cannot be fixed. Remove it.")
        if name not in NAMES:
            raise InputError(f"{where} is no name in parameters.csv. {suggest(name, NAMES)}")
        least, most = _limits(name)
        if not least <= value <= most:
            raise InputError(f"{where} is {value:g}. Give a value from {least:g} to {most:g}.")


def _limits(name: str) -> tuple[float, float]:
    if PRIORS[name].is_share:
        return 0.0, 1.0
    least = 0.0 if name in _MAY_BE_ZERO else _LEAST
    return least, _MOST_SHAPE if name.endswith("_shape") else _MOST
