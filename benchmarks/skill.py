"""Forecast skill on real records: test RMSE over persistence's, beside simpler methods.

The development cases lie wholly before each record's first test day. Settings are chosen on
those, and never on the test cases.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.dataset import Dataset, build_dataset
from riverlens.models.trees.config import default_configs, holdout_forecast
from riverlens.records import read_records
from riverlens.study import Study

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
REQUIRED = {"usual": 0.65, "record flood": 0.54}


@dataclass(frozen=True)
class Case:
    group: str
    record: str
    split: dict


TEST_CASES = [
    Case("usual", "loddon", {"test": "2023-01-01"}),
    Case("usual", "acheron", {"test": "2023-01-01"}),
    Case("usual", "severn", {"test": "2006-01-01"}),
    Case("usual", "paute", {"test": "2006-07-01"}),
    Case("usual", "hupsel", {"test": "2012-10-01"}),
    Case("record flood", "loddon", {"test": "2022-10-11"}),
    Case("record flood", "acheron", {"test": "2022-10-11"}),
]


def _development_cases(record: str, first: str, middle: str, last: str) -> list[Case]:
    """Each half of the early record tests a model of the other."""
    halves = [first, middle], [middle, last]
    return [Case("development", record, {"train": [first, last], "test": h}) for h in halves]


DEVELOPMENT_CASES = [
    *_development_cases("loddon", "2021-01-01", "2021-12-31", "2022-10-09"),
    *_development_cases("acheron", "2021-01-01", "2021-12-31", "2022-10-09"),
    *_development_cases("severn", "1999-01-01", "2002-06-30", "2005-12-30"),
    *_development_cases("paute", "2004-06-01", "2005-06-30", "2006-06-29"),
    *_development_cases("hupsel", "2011-01-01", "2011-11-30", "2012-09-29"),
]


def build(case: Case, model: str = "hybrid") -> Dataset:
    tables = Study.load(EXAMPLES / f"{case.record}.toml").to_dict(EXAMPLES)
    study = Study.from_dict(tables | {"split": case.split, "model": {"type": model}}, EXAMPLES)
    return build_dataset(study, read_records(study))


def _ours(dataset: Dataset, lead: pd.Timedelta) -> np.ndarray:
    return holdout_forecast(dataset, (lead, default_configs(dataset)[lead]))


def _peer_on_change(make: Callable[[], object]) -> Callable[[Dataset, pd.Timedelta], np.ndarray]:
    def forecast(dataset: Dataset, lead: pd.Timedelta) -> np.ndarray:
        train, test = (
            dataset.rows(m, lead) for m in (dataset.holdout.train, dataset.holdout.validation)
        )
        inputs = dataset.inputs
        change = dataset.observed(lead) - inputs.last_known
        model = make().fit(inputs.X[train], change[train])
        return np.maximum(inputs.last_known[test] + model.predict(inputs.X[test]), 0)

    return forecast


def _lightgbm():
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


def _ridge():
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV([10, 100, 1000]))


# Each method's name, the model type whose features it gets, and its forecasts of the test rows.
METHODS = {
    "riverlens hybrid (default)": ("hybrid", _ours),
    "riverlens plain forest": ("forest", _ours),
    "LightGBM on the change": ("forest", _peer_on_change(_lightgbm)),
    "scikit-learn ridge on the change": ("forest", _peer_on_change(_ridge)),
}


def ratios(cases: list[Case], methods: list[str]) -> Iterator[dict]:
    for case in cases:
        problems = {model: build(case, model) for model in {METHODS[name][0] for name in methods}}
        for name in methods:
            model, forecast = METHODS[name]
            dataset = problems[model]
            for lead in dataset.leads:
                rows = dataset.rows(dataset.holdout.validation, lead)
                observed = dataset.observed(lead)[rows]
                errors = forecast(dataset, lead), dataset.inputs.last_known[rows]
                ours, persistence = (np.linalg.norm(values - observed) for values in errors)
                yield {
                    "method": name,
                    "group": case.group,
                    "record": case.record,
                    "lead_hours": lead / HOUR,
                    "ratio": ours / persistence,
                }


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


def print_skill(*, development: bool, peers: bool) -> bool:
    """Print the tables, and say whether the default model meets its targets."""
    methods = list(METHODS) if peers else list(METHODS)[:1]
    table = pd.DataFrame(ratios(DEVELOPMENT_CASES if development else TEST_CASES, methods))
    summary = table.pivot_table("ratio", "method", "group", geometric_mean, sort=False)
    by_method = table.groupby("method").ratio
    summary["cases above 1"] = by_method.agg(lambda ratio: (ratio > 1).sum())
    summary["worst case"] = by_method.max()
    ours = table[table.method == methods[0]]
    detail = ours.pivot_table(
        "ratio", ["group", "record"], "lead_hours", geometric_mean, sort=False
    )
    print("RMSE over persistence's, as a geometric mean", summary.round(3).to_string(), sep="\n")
    print(f"\n{methods[0]}", detail.round(3).to_string(), sep="\n")
    best = summary.loc[methods[0]]
    return development or (
        all(best[group] <= most for group, most in REQUIRED.items())
        and best["cases above 1"] <= 1
        and best["worst case"] <= 1.1
    )
