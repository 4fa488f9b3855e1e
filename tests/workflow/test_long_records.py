"""The short cuts that a long record is given lead to the same answers."""

from dataclasses import replace

import numpy as np
import pytest
from support import simulated_records, study_tables

from riverlens import Study
from riverlens.common.tasks import in_turn
from riverlens.execution.resuming import fingerprint
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.models.trees.config import default_configs
from riverlens.postprocess.calibration import calibrate
from riverlens.records import read_records
from riverlens.verification.duty import outage_table


def build(frame):
    tables = study_tables(
        frame, ("3h",), model={"type": "hybrid", "n_estimators": 5}, split={"folds": 2}
    )
    study = Study.from_dict(tables)
    return build_dataset(study, read_records(study, data=frame))


@pytest.fixture(scope="module")
def dataset():
    return build(simulated_records(1))


def test_inputs_at_some_rows_are_those_rows_of_all(dataset):
    rows = np.arange(0, len(dataset.inputs), 37)
    some = dataset.feature_set.inputs(dataset.records.values, dataset.clock, rows=rows)
    for name in ("X", "last_known", "volatility", "ages"):
        np.testing.assert_array_equal(getattr(some, name), getattr(dataset.inputs[rows], name))


def test_a_plan_read_in_pieces_standardises_its_own_rows(dataset):
    ((lead, config),) = default_configs(dataset).items()
    rows = dataset.rows(dataset.holdout.train, lead)[::2]
    plan = replace(config, type="forest").plan(dataset.inputs, dataset.observed(lead)[rows], rows)
    X = dataset.inputs.X[rows]
    centred = X - np.nanmean(X, axis=0)
    spread = np.sqrt(np.nansum(centred**2, axis=0) / len(X))
    np.testing.assert_allclose(plan.X, centred / spread, atol=1e-7)


def test_a_sample_of_rows_gives_the_cost_of_an_outage(dataset):
    fitted = calibrate(kind_of(dataset.study).fit(dataset, in_turn, None), in_turn)
    for name in dataset.feature_set.gauges:
        whole, sampled = (
            outage_table(replace(fitted, max_rows=rows), name).iloc[0] for rows in (10**6, 700)
        )
        assert whole.rows > 2000
        assert sampled.rmse == pytest.approx(whole.rmse, rel=0.05)
        assert sampled.usual_rmse == pytest.approx(whole.usual_rmse, rel=0.02)
        assert sampled.coverage == pytest.approx(whole.coverage, abs=0.05)


def test_one_changed_reading_changes_the_fingerprint(dataset):
    values = dataset.records.values.copy()
    values.iloc[-5, -1] = 123
    changed = replace(dataset, records=replace(dataset.records, values=values))
    assert fingerprint(dataset) == fingerprint(replace(dataset)) != fingerprint(changed)
