"""`[selection]` and `[tuning]` in a study."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import hourly, quick_dataset, showers, simulated_records, study_tables

import riverlens as rl
from riverlens.common.tasks import LocalTasks
from riverlens.errors import InputError
from riverlens.forest import ForestSettings
from riverlens.models.kinds import build_dataset
from riverlens.models.trees.config import default_configs, fit_lead, forest_settings
from riverlens.models.trees.search import select_features, tune_forests
from riverlens.records import read_records
from riverlens.scores import SCORES
from riverlens.study.tuning import Objective, TuningSettings
from riverlens.tuning import Elimination
from riverlens.tuning.ranking import Ranking
from riverlens.tuning.search import plan_search
from riverlens.tuning.sharing import Scored

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
GRID = {"n_estimators": [2, 5], "max_depth": [2, 5, "none"], "max_features": [2, 0.5]}


def small_records():
    return simulated_records().iloc[:1500]


def choose(dataset, tasks=None):
    tasks = tasks or LocalTasks()
    configs, selection = select_features(dataset, default_configs(dataset), tasks)
    configs, tuning = tune_forests(dataset, configs, tasks)
    return configs, selection | tuning


@pytest.mark.parametrize(("model", "objective"), [("hybrid", "rmse_ratio"), ("forest", "kge")])
def test_a_shared_score_is_that_of_the_whole_model_fitted_alone(model, objective):
    tuning = {"grid": GRID, "objective": objective}
    dataset = quick_dataset(small_records(), model={"type": model}, tuning=tuning)
    configs, tables = choose(dataset)
    (lead, tuned), grid = next(iter(configs.items())), tables["tuning_grid"]

    def alone(config):
        rows = dataset.rows(dataset.folds[1].validation, lead)
        forecast = fit_lead(dataset, (lead, config, dataset.folds[1])).predict(dataset.inputs[rows])
        known = dataset.inputs.last_known[rows]
        return SCORES[objective].compute(dataset.observed(lead)[rows], forecast, known)

    for row in grid.itertuples():
        depth = None if row.max_depth == "none" else int(row.max_depth)
        forest = replace(
            tuned.forest,
            n_estimators=row.n_estimators,
            max_depth=depth,
            max_features={"2": 2, "0.5": 0.5}[row.max_features],
        )
        assert row.fold_2 == pytest.approx(alone(replace(tuned, forest=forest)), rel=1e-12)
    assert grid.score.nunique() > 8
    assert alone(tuned) == pytest.approx(grid.fold_2[grid["rank"].idxmin()], rel=1e-12)


def test_the_test_period_informs_no_choice():
    records, settings = small_records(), {"selection": {"drop": 0.6}, "tuning": {"grid": GRID}}
    altered = records.copy()
    altered.iloc[-300:] = altered.iloc[-300:].to_numpy()[::-1] * 3
    (first, before), (second, after) = (
        choose(quick_dataset(r, **settings)) for r in (records, altered)
    )
    assert first == second
    assert {name for name in before if not before[name].equals(after[name])} == {
        "selection_test",
        "tuning_test",
    }


def test_what_only_the_ridge_relies_on_survives():
    random = np.random.default_rng(0)
    others = {f"other{number}": random.normal(size=700) for number in range(6)}
    level = 10 + np.cumsum(np.append(0, others["other4"][:-1])) / 50
    dataset = quick_dataset(
        hourly(level=level, **others),
        ["1h"],
        features={"defaults": False, "add": [{"kind": "other"}]},
        model={"min_samples_leaf": 5000},  # the trees cannot split
        selection={"drop": 1, "tolerance": 0.1},
    )
    features = choose(dataset)[1]["selection_features"]
    assert list(features.series[features.selected]) == ["other4"]


def test_sensitivity_varies_the_papers_eight_settings_around_the_model():
    records = small_records().iloc[:200]
    rules = {"defaults": False, "add": [{"kind": "flow", "lags": ["0h", "1h"]}]}
    tuning = {"sensitivity": True, "grid": {"max_depth": [3]}, "objective": "mae"}
    model = {"type": "forest", "n_estimators": 10, "min_samples_leaf": 5}
    tables = choose(quick_dataset(records, features=rules, model=model, tuning=tuning))[1]
    scores = tables["tuning_sensitivity"].set_index(["parameter", "value"]).score
    untuned = tables["tuning_choices"].set_index("choice").score["untuned"]
    assert (scores.index.levshape[0], len(scores)) == (8, 77)
    assert scores["n_estimators", "10"] == scores["min_samples_leaf", "5"] == untuned
    assert untuned not in (scores["min_samples_leaf", "20"], scores["criterion", "absolute_error"])


def test_best_cheapest_and_slices_of_known_scores():
    changes = [{"a": a, "b": b} for a in (None, 1, 2) for b in (10, 20)]
    errors = np.array([[1.00], [1.5], [3.0], [1.2], [1.04], [1.01]])
    effort = np.array([[9.0], [1], [1], [1], [4], [5]])
    ranking = Ranking(changes, errors, effort, "rmse", tolerance=0.05)
    assert (ranking.best, ranking.cheapest) == (0, 4)
    through, sampled = (ranking.slices(through_best=is_whole) for is_whole in (True, False))
    assert list(through.value) == ["1", "2", "none", "10", "20"]
    assert list(through.score) == [3.0, 1.04, 1.0, 1.0, 1.5]
    assert list(through.near_optimal) == [False, True, True, True, False]
    assert list(sampled.score) == [1.2, 1.01, 1.0, 1.0, 1.01]


@pytest.mark.parametrize(("cautious", "size"), [(True, 2), (False, 1)])
def test_caution_passes_over_a_set_that_loses_on_the_last_fold(cautious, size):
    errors = np.array([[9, 2.0], [7, 1.9], [1, 2.4]])
    found = Elimination(np.arange(3), np.zeros(3), np.array([3, 2, 1]), errors, 0, cautious)
    assert found.size == size


@pytest.mark.parametrize(
    ("cautious", "last", "depth"), [(True, 2.4, None), (True, 1.9, 3), (False, 2.4, 3)]
)
def test_caution_keeps_the_untuned_forest_if_the_last_fold_objects(cautious, last, depth):
    search = plan_search(TuningSettings(grid={"max_depth": 3}), ForestSettings(), 100, 5, 0)
    scored = Scored(np.array([[1, last], [9, 2.0]]), np.ones((2, 2)))
    assert search.conclude(scored, cautious=cautious)[0].max_depth == depth


def test_biases_of_both_signs_do_not_cancel():
    biases = np.array([[-30.0, 30], [2, 4], [-9, -9]])
    ranking = Ranking([{}] * 3, biases, np.ones((3, 2)), "bias")
    assert (ranking.best, list(ranking.score)) == (1, [30, 3, 9])


def test_every_score_can_be_the_objective():
    assert set(Objective.__args__) == set(SCORES)


def test_with_no_score_to_go_by_the_forest_stays_untuned(caplog):
    records = hourly(flow=np.full(400, 2.0), rain=showers(400))
    dataset = quick_dataset(
        records, selection={}, tuning={"objective": "nse"}, model={"type": "hybrid"}
    )
    configs = choose(dataset)[0]
    assert [config.forest for config in configs.values()] == [
        forest_settings(dataset.study, "hybrid")
    ]
    assert "the observations do not vary" in caplog.text


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"grid": {"max_dept": [3]}}, r'\[tuning.*Did you mean "max_depth"'),
        ({"grid": {"max_depth": []}}, "max_depth has 0 values"),
        ({"grid": {"max_depth": [5, -1]}}, r"\[tuning\].*max_depth = -1"),
        ({"grid": {"max_depth": [[5]]}}, "Give numbers or words"),
        ({"grid": {"max_depth": {"from": 5, "to": 1, "every": 1}}}, "range of max_depth is empty"),
        ({"grid": {"max_depth": {"to": 70}}}, "Write a range of max_depth"),
        ({"grid": {"max_depth": {"from": 1, "to": 10**12, "every": 1}}}, "1,000,000,000,000 val"),
        ({"grid": dict.fromkeys(GRID, range(1, 101))}, "1,000,000 combinations"),
        ({"grid": {"n_estimators": 10**4, "min_samples_leaf": range(1, 99)}}, "980,000 trees"),
        ({"sensitivity": {"criterion": ["squared"]}}, 'Did you mean "squared_error"'),
        ({"grid": {"criterion": "poisson"}}, 'takes "squared_error" or'),
        ({"sensitivity": "yes"}, "Give settings and their values"),
        ({"objective": "nsee"}, 'Did you mean "nse"'),
    ],
)
def test_a_wrong_grid_is_refused_even_before_selection(tuning, message):
    def never(*_):
        raise AssertionError("something was fitted")

    records = small_records().iloc[:300]
    tables = study_tables(records, selection={}, tuning=tuning)
    with pytest.raises(InputError, match=message):
        rl.run(rl.Study.from_dict(tables), data=records, tasks=never)


def test_the_ter_papers_458_candidates_take_four_rules():
    rules = tomllib.loads("""add = [
{ kind = "rain", take = "sum", windows = "1h", lags = { from = "0h", to = "4h", every = "1h" } },
{ kind = "rain", take = "sum", lags = ["0h", "1h", "2h"], windows = [
    { from = "3h", to = "12h", every = "1h" }, { from = "18h", to = "48h", every = "6h" }] },
{ kind = "flow", lags = [
    { from = "0h", to = "9h", every = "30min" }, { from = "10h", to = "33h", every = "1h" }] },
{ series = "flow", take = "change", windows = "1h" },
]""")
    flows = {name: 5 + showers(600, 9) for name in ("flow", "flow_upstream")}
    records = hourly(step="30min", **flows, **{f"rain{n}": showers(600, n) for n in range(7)})
    dataset = quick_dataset(records, features=rules | {"defaults": False}, model={"type": "forest"})
    kinds = dataset.feature_set.describe().groupby(["kind", "take"]).size()
    assert dict(kinds) == {("rain", "sum"): 7 * 53, ("flow", "value"): 86, ("flow", "change"): 1}
    assert kinds.sum() == 458


def test_the_examples_state_their_papers_searches(real_records):
    study = rl.Study.load(EXAMPLES / "paute-tuning.toml")
    assert len(build_dataset(study, read_records(study)).feature_set.features) == 48
    assert (
        plan_search(study.tuning, forest_settings(study, study.model.type), 8000, 48, 0).size
        == 2128
    )
    study = rl.Study.load(EXAMPLES / "loddon-ter.toml")
    dataset = build_dataset(study, read_records(study))
    assert len(dataset.feature_set.features) == 349
    assert (dataset.events.part == "train").sum() == 10


def test_a_run_uses_its_choices_reports_them_and_repeats_from_its_folder(tmp_path):
    records = small_records()
    tuning = {"grid": GRID, "draws": 7, "use": "cheapest", "sensitivity": {"max_samples": 0.5}}
    tables = study_tables(records, selection={"drop": 0.6}, tuning=tuning, model={"type": "hybrid"})
    run = rl.run(rl.Study.from_dict(tables), data=records)
    page = run.save(tmp_path / "run").read_text(encoding="utf-8")
    for words in ("Feature selection", "7 combinations were tried, drawn at random", "10 trees"):
        assert words in page

    (model,) = run.forecasters["verified"].model.by_lead.values()
    choices = run.tables["tuning_choices"].set_index("choice")
    assert len(model.trees) == int(choices.n_estimators["cheapest"])
    assert len(model.linear.columns) == run.tables["selection_features"].selected.sum()
    tested = run.scores.query("part == 'test' and metric == 'rmse'").iloc[0]
    contrast = run.tables["tuning_test"].set_index("model")
    assert list(contrast.index) == ["tuned", "untuned", "default", "baseline", "persistence"]
    assert contrast.rmse["tuned"] == pytest.approx(tested.value)
    assert contrast.rmse["persistence"] == pytest.approx(tested.persistence)

    study = rl.Study.load(tmp_path / "run" / "study.toml")
    again = choose(build_dataset(study, read_records(study)))[1]
    loaded = rl.load(tmp_path / "run").tables
    for name, table in again.items():
        pd.testing.assert_frame_equal(loaded[name], table)


@pytest.mark.parametrize(
    "tables",
    [{"leads": ()}, {"split": {"test": "none"}, "tuning": {"grid": {"max_depth": 3}}}],
    ids=["simulation", "no test"],
)
def test_empty_tables_and_a_grid_of_one_run_to_a_report(tables, tmp_path):
    records = small_records().iloc[:600, :3]
    study = study_tables(records, **{"selection": {}, "tuning": {}} | tables)
    run = rl.run(rl.Study.from_dict(study), data=records)
    page = run.save(tmp_path / "run").read_text(encoding="utf-8")
    assert "Near-optimal values" in page
    assert ("no test period to show if the gain is real" in page) == ("split" in tables)
