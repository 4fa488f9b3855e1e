"""Other ways to forecast a river, and a race in calibration with GR4H."""

import contextlib
import io
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.rivers import hourly_rivers
from riverlens.clock import HOUR
from riverlens.dataset import Dataset
from riverlens.models.base import ByLead
from riverlens.models.conceptual.calibration import simulate
from riverlens.models.conceptual.fitting import fit_fold
from riverlens.models.kinds import build_dataset
from riverlens.records import read_records

MOST_RUNS, REQUIRED_SPEED = 1000, 10
_CONTEXT = 512
# GR4H's four parameters, the evaporation in mm an hour, and the hours in which an error fades.
_BOUNDS = {"X1": (20, 1500), "X2": (-3, 3), "X3": (5, 500), "X4": (0.6, 48)}
_BOUNDS |= {"evaporation": (0.01, 0.25), "memory": (1, 100)}


def _on_change(model: Callable[[], object], dataset: Dataset, rows: np.ndarray) -> ByLead:
    inputs, forecasts = dataset.inputs, {}
    for lead in dataset.leads:
        train = dataset.rows(dataset.holdout.train, lead)
        fitted = model().fit(inputs.X[train], (dataset.observed(lead) - inputs.last_known)[train])
        forecasts[lead] = np.maximum(inputs.last_known[rows] + fitted.predict(inputs.X[rows]), 0)
    return forecasts


def lightgbm(dataset: Dataset, rows: np.ndarray) -> ByLead:
    from lightgbm import LGBMRegressor

    return _on_change(lambda: LGBMRegressor(verbose=-1, n_jobs=1), dataset, rows)


def ridge(dataset: Dataset, rows: np.ndarray) -> ByLead:
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def model() -> object:
        return make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV([10, 100, 1000]))

    return _on_change(model, dataset, rows)


def chronos(dataset: Dataset, rows: np.ndarray) -> ByLead:
    """Chronos-2's median, zero-shot. It needs chronos-forecasting, and downloads the model."""
    from chronos import Chronos2Pipeline

    values, tasks = dataset.records.values, []
    for row in rows:
        past = values.iloc[max(row + 1 - _CONTEXT, 0) : row + 1]
        series = {name: own.to_numpy(np.float32) for name, own in past.items()}
        tasks.append({"target": series.pop(dataset.target.name), "past_covariates": series})
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    found = pipeline.predict_quantiles(tasks, dataset.horizon // HOUR, quantile_levels=[0.5])[0]
    medians = np.array([own[0, :, 0].numpy() for own in found]).clip(min=0)
    return {lead: medians[:, lead // HOUR - 1] for lead in dataset.leads}


class Gr4h:
    """hydrogr's GR4H as a spotpy setup, with an error correction that fades.

    It gives one continuous run, so it sees the rain that follows each issue time. That favours it.
    A least-squares factor stands for the area.
    """

    def __init__(self, dataset: Dataset) -> None:
        import spotpy

        self.dataset, self.rain = dataset, np.nan_to_num(dataset.catchment_rain)
        self.train = np.flatnonzero(dataset.holdout.train & dataset.can_issue)
        self.observed = {lead: dataset.observed(lead)[self.train] for lead in dataset.leads}
        self.priors = [spotpy.parameter.Uniform(name, *ends) for name, ends in _BOUNDS.items()]
        self.generate, self.best, self.runs = spotpy.parameter.generate, (np.inf, None), 0

    def forecasts(self, vector: np.ndarray, rows: np.ndarray) -> ByLead:
        from hydrogr import ModelGr4h

        *own, evaporation, memory = map(float, vector)
        rain, known = self.rain[: max(rows[-1], self.train[-1]) + 1], self.dataset.inputs.last_known
        rain = np.append(rain, np.append(self.rain, np.zeros(24))[len(rain) : len(rain) + 24])
        stores, hydrographs = np.array([0.3 * own[0], 0.5 * own[2]]), (np.zeros(480), np.zeros(960))
        flow = ModelGr4h.model(own, rain, np.full(len(rain), evaporation), stores, *hydrographs)[-1]
        flow = (
            flow * (flow[self.train] @ known[self.train]) / (np.sum(flow[self.train] ** 2) + 1e-12)
        )
        error = known[rows] - flow[rows]
        return {
            lead: (flow[rows + lead // HOUR] + error * np.exp(-(lead / HOUR) / memory)).clip(min=0)
            for lead in self.dataset.leads
        }

    def score(self, forecasts: ByLead) -> float:
        """The training rows' RMSE over persistence's, as a geometric mean over leads."""
        now = self.dataset.inputs.last_known[self.train]
        ratios = [
            np.nansum((forecasts[lead] - observed) ** 2) / np.nansum((now - observed) ** 2)
            for lead, observed in self.observed.items()
        ]
        return float(np.exp(np.log(ratios).mean() / 2))

    def parameters(self) -> np.ndarray:
        return self.generate(self.priors)

    def simulation(self, vector: np.ndarray) -> list[float]:
        score, self.runs = self.score(self.forecasts(vector, self.train)), self.runs + 1
        self.best = min(self.best, (score, tuple(vector)), key=lambda pair: pair[0])
        return [score]

    def evaluation(self) -> list[float]:
        return [0.0]

    def objectivefunction(self, simulation: list[float], evaluation: list[float]) -> float:
        return simulation[0]

    def calibrate(self, most_runs: int) -> None:
        from spotpy.algorithms import sceua

        with contextlib.redirect_stdout(io.StringIO()):
            sceua(self, dbformat="ram", save_sim=False, random_state=0).sample(most_runs, ngs=3)


def gr4h(dataset: Dataset, rows: np.ndarray) -> ByLead:
    (model := Gr4h(dataset)).calibrate(MOST_RUNS // 2)
    return model.forecasts(model.best[1], rows)


def print_calibration() -> bool:
    """Three years of the Severn. Both are scored with the rain that followed, on those years."""
    river = next(river for river in hourly_rivers() if river.name == "severn")
    table, split = river.table["2002":"2004"], {"test": "none", "refit": False}
    study = river.study(["1h", "3h", "6h", "12h", "24h"], split=split, model={"type": "conceptual"})
    dataset = build_dataset(study, read_records(study, data=table))
    peer, model, marks = Gr4h(dataset), fit_fold(dataset, dataset.holdout), [time.process_time()]
    for work in (lambda: fit_fold(dataset, dataset.holdout), lambda: peer.calibrate(MOST_RUNS)):
        work()
        marks.append(time.process_time())
    seconds = np.diff(marks)
    rain = np.append(peer.rain, np.zeros(24))[peer.train[:, None] + np.arange(1, 25)]
    layout = model.layout
    past = layout.zoned(layout.windows(layout.weather(dataset.inputs.past[peer.train])))
    flow = simulate(*model.parameters, past, layout.grid, layout.between_nodes(rain))
    given = layout.reading(flow[layout.places(dataset.leads)])
    ours = peer.score(dict(zip(dataset.leads, given, strict=True)))
    rows = {"riverlens, with its backup": (seconds[0], ours)}
    rows[f"GR4H and SCE-UA, {peer.runs} runs"] = seconds[1], peer.best[0]
    print(pd.DataFrame(rows, ["CPU seconds", "RMSE over persistence's"]).T.round(3).to_string())
    return ours <= peer.best[0] and seconds[1] >= REQUIRED_SPEED * seconds[0]
