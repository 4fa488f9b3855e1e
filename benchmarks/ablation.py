"""What each guard of the ensemble, and each part of the traces, buys on the development cases.

Each is switched off in turn, with the members and their weights unchanged. Figures are ratios to
the model as shipped, so one above 1 says that the part is worth having.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.examples import geometric_mean
from benchmarks.skill import Case, build, development_cases, issue_rows
from benchmarks.traces import KEYS, Read, measures, with_levels
from riverlens.clock import HOUR
from riverlens.common.tasks import in_turn
from riverlens.models import response
from riverlens.models.base import Fit
from riverlens.models.ensemble import model as ensemble
from riverlens.models.ensemble.kind import EnsembleKind
from riverlens.models.kinds import kind_of
from riverlens.postprocess import error_paths, trace_builder
from riverlens.postprocess.calibration import hindsight_of, make_forecaster
from riverlens.postprocess.hindcast import FoldModels, make_hindcast
from riverlens.postprocess.hindsight import Hindsight

SHIPPED = "as shipped"
GUARDS = {
    SHIPPED: {},
    "no corridor": {"_OF_HEIGHT": 1e6, "_OF_MEAN": 1e6},
    "no shift near the record": {"_BEYOND": 0},
    "no damping": {"_UNDAMPED": 1},
    "no floor below upstream gauges": {"_SHORT_OF_HEIGHT": 1e6},
    "no floor under a rising record": {"_FASTEST_DRAINING": HOUR / 100},
}


def without_predictor(name: str) -> tuple:
    def predictors(*arguments: object) -> np.ndarray:
        found = error_paths.error_predictors(*arguments)
        found[:, :, list(error_paths.PRIORS).index(name)] = 0
        return found

    return trace_builder, "error_predictors", predictors


PARTS = {
    SHIPPED: None,
    "no drawn rain": (EnsembleKind, "draws_rain", False),
    "no recession floor": (Hindsight, "_recession", lambda self, _: np.zeros((2, len(self.nodes)))),
    "no ceiling on dry traces": (
        trace_builder.TraceBuilder,
        "_dry_ceiling",
        lambda self, sizes: sizes,
    ),
    "soil from the low flow alone": (response, "PRESENT_SHARE", 0),
    "band fitted at 95 %": (error_paths, "FITTED_LEVEL", 0.95),
    **{
        f"no {name}": without_predictor(name)
        for name in error_paths.PRIORS
        if name not in ("constant", "forecast rain", "runoff")
    },
}


def guard_errors(case: Case, fit: Fit) -> Iterator[tuple]:
    dataset, model, rows = fit.dataset, fit.verified, issue_rows(fit.dataset)
    inputs = dataset.inputs[rows]
    members = model.members(inputs, dataset.leads)
    variants = {name: (model, constants) for name, constants in GUARDS.items()}
    variants["no transfer function"] = replace(model, transfer_weights={}), {}
    for name, (variant, constants) in variants.items():
        with patch.dict(vars(ensemble), constants):
            for lead in dataset.leads:
                errors = variant.blend(inputs, members, lead).value - dataset.observed(lead)[rows]
                keys = case.group, case.river.name, lead / HOUR, "all", "error"
                yield name, *keys, np.sqrt(np.nanmean(errors**2))


def part_scores(case: Case, fit: Fit) -> Iterator[tuple]:
    dataset, models = fit.dataset, FoldModels(fit.out_of_fold, None)
    hindsight, train = hindsight_of(dataset, models), dataset.holdout.train
    tested = hindsight.made.take(issue_rows(dataset))
    for name, change in PARTS.items():
        with ExitStack() as stack:
            if change:
                stack.enter_context(patch.object(*change))
            forecaster = make_forecaster(dataset, hindsight, models[:-1], fit.verified, train)
            made = make_hindcast(dataset, forecaster, models[-1:], tested)
        read = Read(made.forecasts, made.bands, made.crps, made.chances)
        yield from ((name, *row) for row in measures(case, dataset, read))


def over_shipped(rows: list[tuple]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["variant", *KEYS, "value"])
    shipped = table[table.variant == SHIPPED].set_index(KEYS).value.rename("shipped")
    return table.join(shipped, on=KEYS).eval("ratio = value / shipped")


def print_ablation() -> bool:
    guards, parts = [], []
    for case in development_cases():
        dataset = with_levels(build(case, "ensemble"))
        fit = kind_of(dataset.study).fit(dataset, in_turn, None)
        guards += guard_errors(case, fit)
        parts += part_scores(case, fit)
    errors = over_shipped(guards).groupby("variant", sort=False).ratio
    print("RMSE", errors.agg(mean=geometric_mean, worst="max").round(3).to_string(), sep="\n")
    table = over_shipped(parts)
    for measure, column, how in (("score", "ratio", geometric_mean), ("held", "value", "mean")):
        own = table[table.measure == measure]
        own = own.pivot_table(column, "variant", "situation", how, sort=False)
        print(f"\nThe 90 % band: {measure}", own.round(3).to_string(), sep="\n")
    return True
