"""The forecasts that a site passes down: out of fold for training, and issued ones on duty."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from riverlens.features import Inputs, memory_steps
from riverlens.features.upstream import PastForecasts
from riverlens.issuing import Situation
from riverlens.issuing.attribution import predict_values
from riverlens.models.base import ByLead
from riverlens.postprocess.calibration import Calibrated
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.hindcast import distribution_of, outside_doubts

_HIGH = 0.95


def past_forecasts(calibrated: Calibrated) -> PastForecasts:
    """Each is from a model that had not seen its time, and so errs as one on duty does."""
    dataset, made = calibrated.dataset, calibrated.usual
    rows = np.flatnonzero(~np.isnan(made.peak))
    bands = (
        distribution_of(calibrated.verified, made, dataset.inputs, rows, n) for n in dataset.leads
    )
    return PastForecasts(
        dataset.leads,
        dataset.target.index[rows].as_unit("s").asi8,
        np.column_stack([made.forecasts[lead][rows] for lead in dataset.leads]),
        np.hstack([band.quantiles(_HIGH) for band in bands]),
    )


class IssuedForecasts:
    """The same on duty. Those of an earlier time, which a backup needs, are made when asked for."""

    def __init__(self, situation: Situation, forecaster: Forecaster) -> None:
        self.leads, self._situation, self._forecaster = forecaster.leads, situation, forecaster
        self._made: dict[int, tuple[np.ndarray, Callable[[], np.ndarray]]] = {}
        self._high: dict[int, np.ndarray] = {}

    def at(self, seconds: np.ndarray, *, high: bool) -> np.ndarray:
        rows = [self._at(int(second), high) for second in seconds]
        return np.reshape(rows, (len(rows), len(self.leads)))

    def _at(self, second: int, high: bool) -> np.ndarray:
        if second not in self._made:
            self._made[second] = self._make(pd.Timestamp(second, unit="s", tz="UTC"))
        values, make_high = self._made[second]
        if high and second not in self._high:
            self._high[second] = make_high()
        return self._high[second] if high else values

    def _make(self, time: pd.Timestamp) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
        now, forecaster, none = self._situation, self._forecaster, np.full(len(self.leads), np.nan)
        steps, rest = divmod(now.time - time, now.clock.step)
        if rest:
            return none, lambda: none
        row = len(now.history) - 1 - steps
        if 0 <= steps <= memory_steps(now.clock) and not np.isnan(now.history.last_known[row]):
            inputs = now.history[row : row + 1]
            values = forecaster.model.predict(inputs, self.leads)
        elif (then := now.earlier(steps) if steps else now).can_answer:
            inputs, values = then.inputs, predict_values(then, forecaster)
            forecaster = forecaster.on_backup() if then.on_backup else forecaster
        else:
            return none, lambda: none
        return np.concatenate(list(values.values())), lambda: _high(forecaster, inputs, values)


def _high(forecaster: Forecaster, inputs: Inputs, values: ByLead) -> np.ndarray:
    doubts = outside_doubts(forecaster.model, inputs, values)
    bands = (forecaster.bands[n].distribution(inputs, values[n], doubts[n]) for n in values)
    return np.array([band.quantiles(_HIGH)[0, 0] for band in bands])
