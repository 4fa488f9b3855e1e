"""The response to future rain, where each millimetre is known to add 0.05 to the root of flow."""

import numpy as np
import pandas as pd
import pytest

from riverlens.features import Inputs, Scale
from riverlens.features.feature_set import Past
from riverlens.postprocess.predictors import ErrorPredictors
from riverlens.postprocess.rain_response import RainResponse
from riverlens.quality import Doubts

YES, NO = np.ones(1, bool), np.zeros(1, bool)
PREDICTORS = ErrorPredictors(Scale(0, 1, root=True), True, 3, YES, NO, -1, NO, np.array([-1]))
GAIN, SIZE, RECORD = 0.05, 3000, 20.0


def fitted(gains, missed=0.0):
    """Storms last, and the forecast misses `missed` for each millimetre that has already fallen."""
    random = np.random.default_rng(0)
    storm = np.where(random.random(SIZE) < 0.3, random.exponential(2, SIZE), 0)
    rain = storm[:, None] * random.gamma(4, 1 / 4, (SIZE, 4))
    flow, nothing = random.uniform(1, 9, SIZE), np.empty((SIZE, 0))
    past = Past(nothing, np.arange(SIZE), np.arange(SIZE))
    inputs = Inputs(
        nothing,
        flow,
        rain[:, :1],
        np.zeros((SIZE, 1), int),
        nothing,
        past,
        Doubts.none(SIZE),
        past.ends,
    )
    observed = (np.sqrt(flow) + missed * rain[:, 0] + rain[:, 1:] @ gains) ** 2
    return RainResponse.fit(PREDICTORS, inputs, flow, observed, rain[:, 1:], np.ones(SIZE), RECORD)


def added(response, flow, *future):
    return response.added(np.array([flow]), np.array([future], float))[0]


@pytest.mark.parametrize("missed", [0.0, 0.5])
def test_a_poor_forecast_is_not_blamed_on_the_rain_to_come(missed):
    response = fitted(np.full(3, GAIN), missed)
    assert added(response, 4.0, 10, 10, 0) == pytest.approx((2 + 20 * GAIN) ** 2 - 4, rel=0.05)


def test_early_rain_has_not_all_drained_where_late_rain_raises_the_river():
    response = fitted(np.array([0, 0, GAIN]))
    assert 0 < added(response, 4.0, 10, 0, 0) < added(response, 4.0, 0, 0, 10)


def test_far_beyond_the_record_the_share_that_runs_off_stops_growing():
    response = fitted(np.full(3, GAIN))
    flows = pd.Series({depth: added(response, 4.0, depth, 0, 0) for depth in (5, 50, 500, 1000)})
    assert flows.is_monotonic_increasing
    assert flows[1000] == pytest.approx(2 * flows[500])
    assert added(response, 10 * RECORD, 10, 0, 0) == added(response, RECORD, 10, 0, 0)
