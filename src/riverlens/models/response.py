"""The river's response to rain after the issue time, for every kind of model.

It is the conceptual model's water balance, lumped over the catchment, and calibrated on what the
rain that followed explains of the out-of-fold errors. Its parameter sets agree inside the record
and part beyond it. The first has a free gain. The second has the gain of the catchment's area, so
that a full soil gives all its rain back.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, Clock
from riverlens.features import FeatureSet, Inputs
from riverlens.features.melt import MELT_PER_DEGREE_DAY, THERMOMETERS
from riverlens.features.start import Borrowed
from riverlens.features.water import RAIN_COLUMN, water_window
from riverlens.models.base import Schema
from riverlens.models.conceptual import kernel
from riverlens.models.conceptual.calibration import Grid, most_probable, simulate
from riverlens.models.conceptual.fitting import gain_of_area, response_hours
from riverlens.models.conceptual.kernel import NOW, WETNESS, Parameters, Paths, Windows
from riverlens.models.conceptual.kind import Conceptual
from riverlens.models.conceptual.model import Layout, Weather
from riverlens.models.conceptual.parameters import GAIN, Catchment, decode, prior

# Errors are taken on this power of the flow. The priors' weight is that with a year of record.
POWER, PRIOR_WEIGHT = 0.75, 0.01
# The present flow's share in the geometric mean from which the soil's wetness is read.
PRESENT_SHARE = 0.6
# The spread of the second set's log gain, with the area and with only an estimate of it.
_WITH_AREA, _WITHOUT_AREA = 0.15, 0.4
_ROUNDS = 8
# A middling potential evaporation, in mm a year.
_EVAPORATION = 1100.0
_YEAR = 365.25 * DAY
# Small enough for the kernel's arrays to stay in the cache.
_RUNS_AT_ONCE = 1024

_ParameterSet = tuple[Parameters, Paths]


class ResponseSample(NamedTuple):
    """Issue times to learn from, with the `rain` that followed as rows by spans.

    `centre` and `observed` are readings, as rows by the nodes at `places`. Where there is no
    centre, the water balance forecasts by itself. The `weights` are zero without an observation.
    """

    inputs: Inputs
    rain: np.ndarray
    places: np.ndarray
    centre: np.ndarray
    observed: np.ndarray
    weights: np.ndarray
    years: float


class CatchmentState(NamedTuple):
    """The catchment at some issue times. Flows are over the mean flow, as rows by nodes.

    `dry` is each set's flow without further rain, and `usual` the sets' mean with the rain that
    usually follows, which is `usual_rain`. That includes `melt`, which is the mm in each span if
    the snow goes on melting as on the last day.
    """

    past: Windows
    dry: np.ndarray
    usual: np.ndarray
    usual_rain: np.ndarray
    melt: np.ndarray
    snowpack: np.ndarray

    @property
    def allowance(self) -> np.ndarray:
        """The runoff of the usual rain, for which a model's forecast already allows."""
        return np.asarray(self.usual - self.dry.mean(axis=0))


def nodes_ahead(leads: list[int]) -> np.ndarray:
    """The steps ahead at which the water balance is computed. They include the leads."""
    return Grid.of(1, leads, 1).nodes[int(max(leads) > 0) :]


def water_totals(layout: Layout, inputs: Inputs) -> np.ndarray:
    """Running totals of a record's rain, its rain and melt, and its steps with measured rain."""
    past, count = inputs.water, len(inputs)
    weather = layout.weather(replace(past, ends=np.array([0, count - 1])))
    water = weather.water[:, -count:]
    series = water[0], water.sum(axis=0), ~np.isnan(past.record[:count, RAIN_COLUMN])
    return np.pad(np.cumsum(series, axis=1), ((0, 0), (1, 0)))


def lumped_layout(feature_set: FeatureSet, clock: Clock, nodes: np.ndarray) -> Layout:
    """How the water balance reads `Inputs.water`."""
    snow = next((feature for feature in feature_set.water if feature.take == "melt"), None)
    thermometer = feature_set.gauges[snow.series].unit if snow else ""
    return Layout(
        step=clock.step,
        edges=Grid.of(clock.steps(water_window(clock)), [1], DAY / clock.step).edges,
        nodes=np.append(0, nodes),
        target=feature_set.target,
        rain=("catchment",),
        upstream=(),
        scales=(feature_set.target_gauge.scale,),
        zones=np.ones((1, 1)),
        snow=snow,
        freezing=THERMOMETERS.get(thermometer, (0.0,))[0],
        evaporation=0.0,
    )


@dataclass(frozen=True)
class RainResponse:
    """`vectors` are the parameter sets. `whole_gain` is that of the area, or zero if unknown.

    `deepest` is the most rain that training had up to each node.
    """

    layout: Layout
    catchment: Catchment
    vectors: np.ndarray
    whole_gain: float
    deepest: np.ndarray

    @classmethod
    def of(
        cls, layout: Layout, feature_set: FeatureSet, readings: np.ndarray, area: float | None
    ) -> Self:
        """A response with the priors of a river that has these readings, yet to be calibrated."""
        catchment = Catchment(
            step_hours=layout.step / HOUR,
            response_hours=response_hours(readings, layout.step),
            mean_flow=layout.usual_flow,
            mean_rain=layout.usual_rain,
            most_gain=0.0,
            zones=np.ones(1),
            upstream=np.empty(0),
        )
        whole_gain = gain_of_area(feature_set.target_gauge, area, layout)
        return cls(layout, catchment, prior(catchment)[0][None], whole_gain, np.empty(0))

    def fixing(self, fixed: dict[str, float]) -> Self:
        """The response with the values of `[model.parameters]`, which calibration leaves alone."""
        return replace(self, catchment=replace(self.catchment, fixed=fixed))

    def calibrated(self, sample: ResponseSample, local_share: float, borrowed: Borrowed) -> Self:
        """The fitted response. `local_share` of the flow arises below the sites upstream."""
        layout, (centre, spread) = self.layout, prior(self.catchment)
        centre = borrowed.centre(centre)
        by_area, area_spread = centre.copy(), spread.copy()
        if self.whole_gain:
            gain = self.whole_gain * layout.usual_rain / layout.usual_flow
            area_spread[GAIN] = _WITH_AREA
        else:
            gain, area_spread[GAIN] = (
                1 / runoff_ratio(layout.usual_rain, layout.step),
                _WITHOUT_AREA,
            )
        by_area[GAIN] = np.log(gain)
        area_spread[spread == 0] = 0
        centre[GAIN] += np.log(local_share)
        by_area[GAIN] += np.log(local_share)
        priors = (centre, spread), (by_area, area_spread)
        penalty = borrowed.penalty(PRIOR_WEIGHT / sample.years**0.5)
        vectors = [self._calibrated(sample, *belief, penalty) for belief in priors]
        return replace(self, vectors=np.array(vectors))

    @cached_property
    def sets(self) -> list[_ParameterSet]:
        return [self._decoded(vector) for vector in self.vectors]

    def state(self, inputs: Inputs, estimate: np.ndarray) -> CatchmentState:
        """The catchment at each row. `estimate` stands in for a missing reading of the river."""
        layout = self.layout
        weather = layout.weather(inputs.water)
        past = self._windows(weather)
        is_blind = np.isnan(inputs.last_known)
        past.flow[:, is_blind] = layout.flow(estimate[is_blind])
        past.flow[WETNESS, is_blind] /= layout.usual_flow
        melt = self._melt_ahead(weather)
        usual_rain = [self._usual_rain(parameters, past, melt) for parameters in self.sets]
        dry = [self._flow(parameters, past, 0 * usual_rain[0]) for parameters in self.sets]
        usual = [
            self._flow(parameters, past, rain)
            for parameters, rain in zip(self.sets, usual_rain, strict=True)
        ]
        return CatchmentState(
            past=past,
            dry=np.array(dry),
            usual=np.mean(usual, axis=0),
            usual_rain=np.mean(usual_rain, axis=0).T,
            melt=melt.T,
            snowpack=weather.snowpack[weather.ends],
        )

    def runoff(self, state: CatchmentState, rows: np.ndarray, rain: np.ndarray) -> np.ndarray:
        """The flow that each row of `rain` adds at its row of the state: the mean of the sets."""
        each = [
            self._added(parameters, state.past, dry, rows, rain)
            for parameters, dry in zip(self.sets, state.dry, strict=True)
        ]
        return np.asarray(np.mean(each, axis=0))

    def traces(self, state: CatchmentState, rain: np.ndarray) -> np.ndarray:
        """The runoff of rain that is rows by spans by traces. The traces take the sets in turn."""
        runoff, count = np.zeros(rain.shape), len(self.sets)
        for number, (parameters, dry) in enumerate(zip(self.sets, state.dry, strict=True)):
            assigned, found = rain[:, :, number::count], runoff[:, :, number::count]
            rows, traces = np.nonzero(assigned.any(axis=1))
            found[rows, :, traces] = self._added(
                parameters, state.past, dry, rows, assigned[rows, :, traces]
            )
        return runoff

    def most_runoff(self, state: CatchmentState, rain: np.ndarray) -> np.ndarray:
        """The runoff if the whole area gave all of the rain back. An unknown one is taken large."""
        sealed = self._sealed(self.whole_gain or self.sets[-1][0].gain * np.exp(2 * _WITHOUT_AREA))
        past = state.past._replace(rain=0 * state.past.rain)
        dry = self._flow(sealed, past, np.zeros(state.usual_rain.T.shape))
        runoff, (rows, traces) = np.zeros(rain.shape), np.nonzero(rain.any(axis=1))
        runoff[rows, :, traces] = self._added(sealed, past, dry, rows, rain[rows, :, traces])
        return runoff

    def held_back(self, state: CatchmentState) -> np.ndarray:
        """The flow that the rain so far would add if the soil had taken up none of it."""
        sealed = self._sealed(self.sets[-1][0].gain)
        flow = self._flow(sealed, state.past, np.zeros(state.usual_rain.T.shape))
        return np.asarray((flow - state.dry[-1]).clip(min=0))

    def liquid(
        self, state: CatchmentState, rows: np.ndarray, rain: np.ndarray, warmth: np.ndarray
    ) -> np.ndarray:
        """The rain that does not freeze, and the melt, as rows by spans by traces.

        `warmth` is in degrees Celsius, by span. Where it is NaN, the snow melts like the last day.
        """
        water = np.where(warmth[:, :, None] <= 0, 0 * rain, rain)
        if not self.layout.snow:
            return water
        rate = MELT_PER_DEGREE_DAY * (self.layout.step / DAY) * np.diff(self.layout.nodes)
        melt = np.where(np.isnan(warmth), state.melt[rows], rate * warmth.clip(min=0))
        pack = state.snowpack[rows, None]
        for span in range(len(rate)):
            pack = pack + np.nan_to_num(rain[:, span] - water[:, span])
            melted = np.minimum(melt[:, [span]], pack)
            water[:, span] += melted
            pack = pack - melted
        return water

    def validate(self) -> None:
        self.layout.validate()
        if not (
            self.layout.zones.shape == (1, 1) == (len(self.catchment.zones), len(self.layout.rain))
            and not (self.layout.upstream or len(self.catchment.upstream))
            and self.vectors.shape[1:] == prior(self.catchment)[0].shape
        ):
            raise ValueError("the arrays of the response to rain do not fit each other")

    def _windows(self, weather: Weather) -> Windows:
        """The soil's wetness is read from the river's present flow and its recent lowest."""
        past = self.layout.zoned(self.layout.windows(weather))
        now = past.flow[NOW] / self.layout.usual_flow
        past.flow[WETNESS] = past.flow[WETNESS] ** (1 - PRESENT_SHARE) * now**PRESENT_SHARE
        return past

    def _melt_ahead(self, weather: Weather) -> np.ndarray:
        """The melt as spans by rows, if the last day's goes on while there is snow."""
        day = max(DAY // self.layout.step, 1)
        rate = kernel.block_sums(weather.water[-1:], weather.ends, np.array([0, day]))[0, 0] / day
        melted = np.minimum(np.outer(self.layout.nodes, rate), weather.snowpack[weather.ends])
        return np.diff(melted, axis=0)

    def _usual_rain(self, parameters: _ParameterSet, past: Windows, melt: np.ndarray) -> np.ndarray:
        """A model's forecast allows for a thaw that is under way, as for the rain that follows."""
        return np.asarray(kernel.expected_rain(*parameters, past.rain, *self.layout.grid) + melt)

    def _sealed(self, gain: float) -> _ParameterSet:
        """The last set, with a soil from which all rain runs off."""
        parameters, paths = self.sets[-1]
        return parameters._replace(gain=gain, direct_share=1.0, least_active=1.0), paths

    def _decoded(self, vector: np.ndarray) -> _ParameterSet:
        parameters, paths = decode(vector, self.catchment)
        return parameters._replace(gain=min(parameters.gain, self.whole_gain or np.inf)), paths

    def _flow(self, parameters: _ParameterSet, past: Windows, rain: np.ndarray) -> np.ndarray:
        """The flow as rows by nodes, from rain that is spans by rows."""
        return self.layout.unit * simulate(*parameters, past, self.layout.grid, rain)[1:].T

    def _added(
        self,
        parameters: _ParameterSet,
        past: Windows,
        dry: np.ndarray,
        rows: np.ndarray,
        rain: np.ndarray,
    ) -> np.ndarray:
        added = np.empty(rain.shape)
        for first in range(0, len(rows), _RUNS_AT_ONCE):
            part = slice(first, first + _RUNS_AT_ONCE)
            windows = Windows(*(block.take(rows[part], axis=-1) for block in past))
            added[part] = (
                self._flow(parameters, windows, np.ascontiguousarray(rain[part].T))
                - dry[rows[part]]
            )
        return added.clip(min=0)

    def _calibrated(
        self, sample: ResponseSample, centre: np.ndarray, spread: np.ndarray, penalty: float
    ) -> np.ndarray:
        layout = self.layout
        weather = layout.weather(sample.inputs.water)
        past, melt = self._windows(weather), self._melt_ahead(weather)
        rain, places = np.ascontiguousarray(sample.rain.T), 1 + sample.places
        forecast = layout.flow(sample.centre.T)
        observed = _transformed(layout.flow(np.nan_to_num(sample.observed.T)))
        root_weights = np.sqrt(sample.weights.T / sample.weights.sum())

        def errors(vector: np.ndarray) -> np.ndarray:
            parameters = self._decoded(vector)
            rains = rain, self._usual_rain(parameters, past, melt)
            wet, usual = (simulate(*parameters, past, layout.grid, case)[places] for case in rains)
            flow = wet + np.nan_to_num(forecast - usual)
            return np.asarray((_transformed(flow) - observed) * root_weights)

        shares = np.full(len(places), 1 / len(places))
        return most_probable(errors, shares, centre, spread, penalty, _ROUNDS)


SCHEMA: Schema = {
    RainResponse: "layout catchment vectors whole_gain deepest",
    **Conceptual().schema(),
}


def runoff_ratio(mean_rain: float, step: pd.Timedelta) -> float:
    """The share of the rain that runs off in the long run, by Zhang's curve (2001) with w = 1."""
    dryness = _EVAPORATION / (mean_rain * (_YEAR / step))
    return 1 - (1 + dryness) / (1 + dryness + 1 / dryness)


def _transformed(flow: np.ndarray) -> np.ndarray:
    return np.asarray((flow.clip(min=0) + 1e-3) ** POWER)
