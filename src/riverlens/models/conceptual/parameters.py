"""What the conceptual model's parameters mean, and what is believed of them before calibration.

A record of a few floods cannot fix thirty parameters. So each has a normal prior on its logarithm,
or for a share on its logit, whose centre moves with the river's response time. The centres were
learned on the development cases of the skill benchmark.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from riverlens.models.conceptual.kernel import Parameters, Paths

USUAL_RESPONSE_HOURS = 12.0


class Prior(NamedTuple):
    """`hours` is the power of an hour in the unit, and `slope` that of the response time."""

    centre: float
    spread: float
    slope: float = 0.0
    hours: float = 0
    is_share: bool = False


PRIORS = {
    # The flow that the mean rain would give if all ran off, over the mean flow.
    "gain": Prior(1.8, 1, 0.1),
    "capacity": Prior(140, 1, 0.2),  # of the soil store
    "initial_loss": Prior(13, 1, 0),  # of a dry catchment
    "drying_time": Prior(87, 1, 0.1, 1),  # of the soil store
    "recovery_time": Prior(84, 1, 0, 1),  # of the initial loss
    "half_wet": Prior(0.3, 1.2, 0.2),  # the low flow, over the mean, that shows a half wet soil
    "direct_share": Prior(0.029, 1, -0.1, 0, True),  # of all rain, which bypasses the soil
    "burst_share": Prior(0.07, 1.5, 0, 0, True),  # likewise, of rain above the burst rate
    "burst_rate": Prior(5.7, 0, 0.1, -1),
    "half_active": Prior(0.26, 1.5, 0.1),  # the inflow at which half of the rest contributes
    "least_active": Prior(0.18, 1.5, 0.1, 0, True),  # the share that contributes to a dry river
    "wetting": Prior(0.1, 0),  # the share of coming runoff that counts as such inflow
    "lag_shape": Prior(2.6, 0.5, -0.1),  # the higher, the sharper the unit hydrograph
    "slow_share": Prior(0.12, 1, -0.1, 0, True),  # of the runoff
    "linear_rate": Prior(0.022, 1, -0.4, -1),  # a of the routing store
    "quadratic_rate": Prior(0.058, 1, -0.8, -1),  # its b
    "base_share": Prior(0.73, 1, -0.5, 0, True),  # of the lowest flow of two days, that is baseflow
    "base_time": Prior(230, 1, 0.6, 1),  # of its recession
    "rise_time": Prior(3.2, 1, 1.1, 1),  # in which an observed inflow above the outflow fades
    "inflow_time": Prior(11, 1, 0.8, 1),  # in which the rest of it does
    "trust": Prior(0.91, 0, 0.2, 0, True),  # the share of arriving runoff that the readings replace
    "smoothing": Prior(0.13, 1.5, 0.2, 0, True),  # the weight of three steps' trend against one's
    "damping": Prior(0.87, 1.5, -0.2),  # of sudden rises
    "curvature": Prior(0.13, 1, -0.9),  # the share of the inflow's trend that goes on
    "continuing": Prior(0.7, 1, 0, 0, True),  # the share of the latest light rain that goes on
    "continuing_time": Prior(3.2, 1, 0.1, 1),  # in which that fades
    "cloudburst": Prior(5, 0, 0, -1),  # the rate of rain at which only half as much goes on
    "lingering": Prior(0.1, 1, 0),  # the share of the last half day's rain that goes on
    "usual_rain": Prior(1.4, 1, 0),  # the rain that is always expected, over the mean rain
    "upstream_shape": Prior(3, 0.5, -0.4),
    "lag": Prior(4.2, 1, 1.2, 1),  # the median of quick runoff, which each zone's departs from
    "upstream_lag": Prior(3.2, 0, 0.5, 1),
}
_NAMES = list(PRIORS)
GAIN, _LAG, _UPSTREAM_LAG = map(_NAMES.index, ("gain", "lag", "upstream_lag"))
_IS_SHARE = np.array([prior.is_share for prior in PRIORS.values()])
_HOURS = np.array([prior.hours for prior in PRIORS.values()], float)
_ZONE_SHARE_SPREAD, _ZONE_LAG_SPREAD = 1.0, 0.4
_UPSTREAM_GAIN_SPREAD, _UPSTREAM_LAG_SPREAD = 0.6, 1.0
# The least share of the flow that is first taken to arise below the upstream gauges.
_LEAST_LOCAL = 0.25


@dataclass(frozen=True)
class Catchment:
    """What the priors depend on. Rain is in mm a step.

    `most_gain` is the flow of 1 mm a step on the whole area, or zero if that is unknown.
    `upstream` has a first guess of each gauge's share of the mean flow. `fixed` has the values of
    `[model.parameters]`, in the units of `parameters.csv`.
    """

    step_hours: float
    response_hours: float
    mean_flow: float
    mean_rain: float
    most_gain: float
    zones: np.ndarray
    upstream: np.ndarray
    fixed: dict[str, float] = field(default_factory=dict)


def prior(catchment: Catchment, *, updates: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the spread of a vector for `decode`. What cannot be learned has no spread."""
    centre, spread, slope = np.array(
        [(p.centre, p.spread, p.slope) for p in PRIORS.values()], float
    ).T
    centre = np.log(centre / np.where(_IS_SHARE, 1 - centre, 1))
    centre += slope * np.log(catchment.response_hours / USUAL_RESPONSE_HOURS)
    centre[GAIN] += np.log(max(1 - catchment.upstream.sum(), _LEAST_LOCAL))
    zones, gauges = len(catchment.zones), len(catchment.upstream)

    def between(first: str, last: str) -> slice:
        return slice(_NAMES.index(first), _NAMES.index(last) + 1)

    if not zones:
        spread[between("gain", "slow_share")] = spread[between("continuing", "usual_rain")] = 0
        spread[_LAG] = 0
    if not gauges:
        spread[_NAMES.index("upstream_shape")] = 0
    if not updates:
        spread[between("half_active", "wetting")] = 0
        spread[between("linear_rate", "quadratic_rate")] = 0
        spread[between("base_time", "curvature")] = 0
        # The unit hydrograph stands in for the routing store too.
        centre[[_NAMES.index(name) for name in ("lag", "slow_share", "lag_shape")]] += 0.7, 1, -0.4
    spread[[_NAMES.index(name) for name in catchment.fixed]] = 0
    paths = [np.log(catchment.zones), np.zeros(zones), np.log(catchment.upstream), np.zeros(gauges)]
    spreads = np.array([_ZONE_SHARE_SPREAD, _ZONE_LAG_SPREAD]) * (zones > 1)
    spreads = np.append(spreads, [_UPSTREAM_GAIN_SPREAD, _UPSTREAM_LAG_SPREAD])
    counts = [zones, zones, gauges, gauges]
    return np.concatenate([centre, *paths]), np.append(spread, np.repeat(spreads, counts))


def decode(vector: np.ndarray, catchment: Catchment) -> tuple[Parameters, Paths]:
    """The parameters in the kernel's units. Any finite vector gives valid ones."""
    values, count, zones = np.exp(vector.clip(-12, 12)), len(PRIORS), len(catchment.zones)
    common = values[:count] / (1 + values[:count] * _IS_SHARE) / catchment.step_hours**_HOURS
    gain = common[GAIN] * catchment.mean_flow / catchment.mean_rain
    common[GAIN] = gain / (1 + (gain / (catchment.most_gain or np.inf)) ** 4) ** 0.25
    common[_NAMES.index("usual_rain")] *= catchment.mean_rain
    for name, value in catchment.fixed.items():
        common[_NAMES.index(name)] = value / catchment.step_hours ** PRIORS[name].hours
    shares, lags = values[count : count + zones], values[count + zones : count + 2 * zones]
    if "lag" in catchment.fixed:
        lags = np.ones(zones)
    gains, upstream_lags = values[count + 2 * zones :].reshape(2, -1)
    paths = Paths(
        shares / shares.sum(), lags * common[_LAG], gains, upstream_lags * common[_UPSTREAM_LAG]
    )
    return Parameters(*common[:_LAG].tolist()), paths
