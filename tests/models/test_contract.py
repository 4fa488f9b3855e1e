"""What every kind of model must do. A new entry in `KINDS` is tested here with no edit."""

import ast
import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from composite_kind import Composite
from support import simulated_records, study_tables

import riverlens as rl
from riverlens.diagnostics.what_if import Episodes, WhatIfRecord
from riverlens.exports import FORMATS
from riverlens.models.kinds import KINDS, build_dataset, kind_of
from riverlens.records import read_records
from riverlens.storage.schema import SCHEMA, fields_by_key

SOURCE = Path(rl.__file__).parent
TREES = {"model": {"n_estimators": 8}, "explain": {"rows": 100}}
QUICK = {
    "ensemble": TREES,
    "hybrid": TREES,
    "forest": TREES,
    "estimator": {"model": {"estimator": "Ridge"}, "explain": {"rows": 100}},
    "lstm": {
        "model": {"window": "36h", "cells": 8, "members": 2, "updates": 60},
        "explain": {"days": 2, "methods": ["saliency"]},
        "split": {"test": "2024-10-01"},
    },
    "composite": TREES | {"model": {"type": "forest", "n_estimators": 8}},
}
HELD, ON_BACKUP, BACK, IN_FLOOD = (
    pd.Timestamp(f"2024-11-{time}", tz="UTC")
    for time in ("10 14:00", "11 04:00", "11 07:00", "11 09:00")
)


@pytest.fixture(scope="module")
def river():
    """In the test period the target has a long gap on the way up to a flood, and an input too."""
    frame = simulated_records()[["flow", "flow_upstream", "rain_forest", "rain_valley"]]
    frame.loc["2024-11-10 12:00":"2024-11-11 06:00", "flow"] = np.nan
    frame.loc["2024-11-02 00:00":"2024-11-02 20:00", ["flow_upstream", "rain_forest"]] = np.nan
    return frame


@pytest.fixture(scope="module", params=[*KINDS, "composite"])
def study(request, river, tmp_path_factory):
    """The kind of `composite_kind` takes the place of the forest in the registry."""
    river.to_csv((folder := tmp_path_factory.mktemp(request.param)) / "gauges.csv")
    tables = study_tables(
        river,
        ("1h", "3h"),
        target={"warnings": {"minor": 25}},
        series={"rain_valley": {"latency": "2h"}},
        split={"test": "2024-10-01"},
    )
    tables |= {"model": {}, "explain": {}} | QUICK.get(request.param, {})
    tables["model"] = {"type": request.param} | tables["model"]
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "composite":
            patch.setitem(KINDS, "forest", Composite())
        yield rl.Study.from_dict(tables, folder)


@pytest.fixture(scope="module")
def fresh(study):
    return rl.run(study)


@pytest.fixture(scope="module")
def saved(fresh, tmp_path_factory):
    return fresh.save(tmp_path_factory.mktemp("saved") / "run").parent


@pytest.fixture(scope="module")
def run(saved):
    return rl.load(saved)


def has_backup(run):
    return run.forecasters["verified"].fallback is not None


def test_the_forecast_is_the_hindcast_whatever_follows(run, river):
    test = run.hindcast.query("part == 'test'")
    backed = test.issue_time[test.on_backup]
    assert bool(len(backed)) == has_backup(run)
    times = [BACK, pd.Timestamp("2024-11-02 10:00Z"), test.issue_time[test.forecast.idxmax()]]
    times += [backed.min(), backed.max()] if has_backup(run) else []
    # An LSTM computes in single precision.
    tolerance = 1e-5 if run.study.model.type == "lstm" else 1e-9
    for time in times:
        spoilt = river.mask(river.index.to_series() > time, 1e9, axis=0)
        ours = run.forecast(at=time, data=spoilt).to_frame().set_index("lead_hours")
        theirs = test[test.issue_time == time].set_index("lead_hours")
        columns = ["persistence", "q05", "q50", "q95"]
        assert len(theirs)
        ours, theirs = ours.loc[theirs.index, ["value", *columns]], theirs[["forecast", *columns]]
        np.testing.assert_allclose(ours, theirs, 0, tolerance)


def test_the_test_period_changes_nothing_in_the_verified_model(fresh, study, river):
    tripled = river.mask(river.index.to_series() >= "2024-10-05", 3 * river, axis=0)
    first, second = (
        each.hindcast.query("valid_time < '2024-10-04 00:00Z'")
        for each in (fresh, rl.run(study, data=tripled))
    )
    assert "test" in set(first.part)
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_contributions_add_up_by_series_by_term_and_by_driver(run):
    for time in [HELD, IN_FLOOD, *[ON_BACKUP] * has_backup(run)]:
        explanation = run.explain(at=time)
        last = explanation.forecast.forecasts[-1]
        assert last.base + sum(last.contributions.values()) == pytest.approx(last.value, abs=1e-9)
        assert time != ON_BACKUP or last.contributions["flow"] == 0
        terms = explanation.features.query("lead_hours == 3").contribution
        assert last.base + terms.sum() == pytest.approx(last.value)
        by_series = (
            explanation.drivers.query("lead_hours == 3").groupby("series").contribution.sum()
        )
        by_series = by_series.reindex(list(last.contributions), fill_value=0)
        assert by_series.to_dict() == pytest.approx(last.contributions)


def test_several_rows_are_attributed_as_each_alone(run, river):
    model, leads = run.forecasters["verified"].model, run.forecasters["verified"].leads
    inputs = run.feature_set.inputs(river, run.clock)[-3:]
    base, terms = model.attribute(run.feature_set, inputs, leads)[leads[0]]
    assert terms.shape == (3, len(model.terms(run.feature_set).features))
    assert base + terms.sum(axis=1) == pytest.approx(model.predict(inputs, leads)[leads[0]])
    alone = model.attribute(run.feature_set, inputs[1:2], leads[:1])[leads[0]]
    assert alone.contributions[0] == pytest.approx(terms[1])


def test_bands_hold_about_nine_in_ten(run):
    test = run.hindcast.query("part == 'test' and not on_backup")
    assert 0.8 < test.observed.between(test.q05, test.q95).mean() < 0.995


def test_a_dead_target_gives_a_wider_band_or_says_that_there_is_no_forecast(run, river):
    dead = river.assign(flow=river.flow[:"2024-11-08"])
    if not has_backup(run):
        with pytest.raises(rl.NoForecastError, match="no reading of flow since"):
            run.forecast(IN_FLOOD, data=dead)
        return
    usual, blind = (run.forecast(IN_FLOOD, data=data) for data in (river, dead))
    assert blind.status == "degraded"
    assert "from the other gauges alone" in " ".join(blind.forecasts[0].flags)
    bands = [each.forecasts[0].quantiles for each in (usual, blind)]
    assert bands[1][0.95] / bands[1][0.05] > bands[0][0.95] / bands[0][0.05]


def test_the_loss_of_every_input_is_scored_and_still_gives_a_forecast(run, river):
    inputs = set(river) - {"flow"}
    assert set(run.tables["outages"].series) - {"flow"} == inputs
    for name in inputs:
        forecast = run.forecast(IN_FLOOD, data=river.assign(**{name: river[name][:"2024-11-09"]}))
        assert forecast.status == "degraded"
        assert np.isfinite(forecast.to_frame()[["value", "q95"]]).all(axis=None)


def test_a_rain_scenario_adds_to_the_forecast(run):
    usual, wet = (run.forecast(IN_FLOOD, rain=rain).forecasts[-1] for rain in (None, "30mm in 2h"))
    assert wet.value > usual.value
    assert wet.base + sum(wet.contributions.values()) == pytest.approx(wet.value)


def test_a_what_if_is_what_the_model_makes_of_the_changed_record(run, river):
    record = WhatIfRecord(build_dataset(run.study, read_records(run.study)))
    model, leads = run.forecasters["verified"].model, run.forecasters["verified"].leads
    changed = Episodes(record, np.array([2900, 2950]), after=5).adding({"rain_forest": np.ones(2)})
    wetter = record.values.copy()
    wetter.iloc[2949:2951, wetter.columns.get_loc("rain_forest")] += 1
    expected = run.feature_set.inputs(wetter, run.clock)[2950:2956]
    np.testing.assert_allclose(changed.X[6:], expected.X, atol=1e-9)
    ours, theirs, usual = (
        model.predict(inputs, leads)[leads[-1]]
        for inputs in (changed[6:], expected, record.inputs[2950:2956])
    )
    np.testing.assert_allclose(ours, theirs, 1e-5)
    assert np.allclose(ours, usual) == (not record.columns_of(["rain_forest"]))


def test_a_saved_run_is_the_run_that_was_saved(fresh, run, saved):
    for at in (None, IN_FLOOD, *[ON_BACKUP] * has_backup(run)):
        ours, theirs = (each.forecast(at).to_dict() for each in (run, fresh))
        assert ours | {"data_age_hours": 0} == theirs | {"data_age_hours": 0}
    assert run.feature_set == fresh.feature_set
    assert list(run.tables) == list(fresh.tables)
    model = json.loads((saved / "model" / "verified.json").read_bytes())["model"]
    assert model["kind"] == run.study.model.type


def test_it_has_a_report_and_every_format(riverlens, run, saved):
    page = (saved / "report.html").read_text("utf-8")
    assert f"by the {kind_of(run.study).label}." in page
    assert "A falling river does not rise in dry weather" in page
    assert ("LSTM" in re.sub(r"(?s)<script.*?</script>", "", page)) == ("training" in run.tables)
    value = run.forecast(IN_FLOOD).forecasts[0].value
    texts = {
        name: riverlens("forecast", saved, "--at", IN_FLOOD, "--format", name) for name in FORMATS
    }
    assert {status for status, *_ in texts.values()} == {0}
    assert repr(value) in texts["csv"][1]
    assert repr(value) in texts["json"][1]
    assert "Base" in riverlens("explain", saved, "--at", IN_FLOOD)[1]


@pytest.mark.parametrize("schema", [SCHEMA, *(kind.schema() for kind in KINDS.values())])
def test_the_schema_leaves_no_field_out(schema):
    for saved_class, keys in schema.items():
        unsaved = {"held", "handover", "ages", "weights"} if "Fading" in str(saved_class) else set()
        names = {field.name for field in fields(saved_class)} - unsaved
        assert set(fields_by_key(keys).values()) == names


def asks_for_a_kind(tree):
    """The lines that name a kind, look one up by the study's type, or reach into a kind's code."""
    for node in ast.walk(tree):
        text = ast.unparse(node) if isinstance(node, ast.ImportFrom | ast.Import) else ""
        if re.search(
            r"riverlens\.models\b(?!\.(base|kinds|response|transposing|weighting)\b)", text
        ):
            yield node.lineno
        parts, asked = [], r"model\.(type|kind)$"
        if isinstance(node, ast.Compare):
            # Persistence is also the name of a column, and of a row in comparisons.
            parts, asked = [node.left, *node.comparators], asked + "|'(hybrid|forest|lstm)'"
        elif isinstance(node, ast.Match | ast.Subscript):
            parts = [node.subject if isinstance(node, ast.Match) else node.slice]
        if any(re.search(asked, ast.unparse(part)) for part in parts):
            yield node.lineno


def test_no_code_outside_the_models_asks_which_kind_it_has():
    """The study does, to check each type's settings without importing any model."""
    offences = 'from riverlens.models.lstm import x\nstudy.model.type == "a"\nname != "lstm"'
    assert sorted(asks_for_a_kind(ast.parse(offences))) == [1, 2, 3]
    found = [
        f"{path.relative_to(SOURCE)}:{line}"
        for path in SOURCE.rglob("*.py")
        if path.relative_to(SOURCE).parts[0] not in ("models", "study")
        for line in asks_for_a_kind(ast.parse(path.read_bytes()))
    ]
    assert found == []
