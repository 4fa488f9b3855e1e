"""From the study of one river to its networks: periods, the grid, resuming, and refusals."""

import numpy as np
import pandas as pd
import pytest
from lstm_regions import QUICK, catchment, region_study, single_study, write_region

import riverlens as rl
from riverlens.common import extras
from riverlens.errors import InputError
from riverlens.models.kinds import build_dataset
from riverlens.models.lstm.network import training
from riverlens.records import read_records

GRID = {"grid": {"learning_rate": [1e-6, 0.02]}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return write_region(tmp_path_factory.mktemp("river"), ["b"])


@pytest.fixture(scope="module")
def tuned(home):
    return rl.run(single_study(home, tuning=GRID), out=home / "run")


def test_the_grids_best_network_is_the_first_member(tuned):
    grid, curves = tuned.tables["training_grid"], tuned.tables["training"]
    assert grid.query("chosen").learning_rate.item() == 0.02
    first = curves.query("model == 'verified' and member == 1 and kept")
    assert first.validation_loss.item() == grid.validation_loss.min()
    assert "learning_rate = 0.02" in tuned.report()


def test_members_take_turns_so_that_all_of_training_is_learned_from(home):
    study = single_study(home, model={"members": 6})
    dataset = build_dataset(study, read_records(study))
    assert len(dataset.folds) == 4
    assert not any((fold.train & fold.validation).any() for fold in dataset.folds)
    assert np.array_equal(np.any([f.train for f in dataset.folds], axis=0), dataset.holdout.train)


def test_a_fold_is_answered_by_the_member_that_left_it_out(tuned):
    lstm, study = tuned.forecasters["verified"].model, tuned.study
    dataset = build_dataset(study, read_records(study))
    for number, (fold, weights) in enumerate(
        zip(dataset.folds, lstm.members[::-1], strict=True), 1
    ):
        alone = type(lstm)(lstm.scaler, (weights,), lstm.attributes, lstm.window)
        (expected,) = alone.predict(dataset.inputs[fold.validation], dataset.leads).values()
        reported = tuned.hindcast[tuned.hindcast.fold == str(number)].forecast
        np.testing.assert_allclose(reported, expected, atol=1e-6)


def test_the_floods_of_every_fold_are_judged(tuned):
    validation = tuned.hindcast.query("part == 'validation'")
    peaks = tuned.events.peak_time[tuned.events.peak_time.isin(validation.valid_time)]
    scored = tuned.tables["event_scores"].query("part == 'validation'")
    assert len(peaks) > 1
    assert list(scored.peak_time) == list(peaks)


def test_the_periods_may_come_in_any_order(home):
    years = {"validation": 2000, "test": 2001, "train": 2002}
    split = {part: [f"{year}-01-01", f"{year}-12-31"] for part, year in years.items()}
    run = rl.run(single_study(home, split=split | {"refit": False}))
    periods = run.tables["periods"].set_index("part")
    assert periods["first"].dt.year.to_dict() == periods["last"].dt.year.to_dict() == years
    assert list(run.forecasters) == ["verified"]


def test_a_saved_simulation_runs_on_forcing_with_no_flow_column(tuned, tmp_path):
    catchment("b").drop(columns="flow").to_csv(tmp_path / "b.csv")
    usual, bare = (tuned.forecast(data=data).to_dict()["forecasts"][0] for data in (None, tmp_path))
    assert bare["value"] == usual["value"]


def test_a_stopped_run_resumes_inside_a_network(tuned, home, tmp_path, monkeypatch):
    save, saves = training.save_progress, []

    def save_and_stop(path, *arguments):
        save(path, *arguments)
        saves.append(path.stem)
        if saves.count("member-1") == 3 and path.stem == "member-1":
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "save_progress", save_and_stop)
    study = single_study(home, tuning=GRID)
    with pytest.raises(KeyboardInterrupt):
        rl.run(study, out=tmp_path / "run")
    before = len(saves)
    resumed = rl.run(study, out=tmp_path / "run")
    assert not any(name.startswith("grid") for name in saves[before:])
    assert saves.count("member-1") == len(
        tuned.tables["training"].query("member == 2")
    ) - saves.count("refit-1")
    pd.testing.assert_frame_equal(resumed.hindcast, tuned.hindcast, check_exact=True)
    assert list(tmp_path.iterdir()) == [tmp_path / "run"]


def test_a_cluster_gives_the_same_networks_from_the_runs_own_study(tuned, home):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = rl.run(home / "run/study.toml", scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(remote.hindcast, tuned.hindcast, check_exact=True)


def test_a_missing_extra_is_named_before_any_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "torch")
    with pytest.raises(InputError, match=r"pip install .*\[lstm\]"):
        rl.run(region_study(tmp_path))


FOREST = dict.fromkeys(QUICK) | {"type": "forest"}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"model": {"n_estimators": 5}}, "n_estimators is a setting of forests"),
        ({"model": {"type": "hybrid"}}, "window is a setting of LSTMs"),
        ({"selection": {}}, r"\[selection\] chooses among a forest's"),
        ({"features": {"suggested_lags": True}}, r"\[features\] suggested_lags is for forests"),
        ({"split": {"folds": 3}}, r"\[split\] folds is for forests"),
        ({"events": {"train": "events"}}, r"\[events\] train is for forests"),
        ({"explain": {"seeds": 2}}, r"\[explain\] seeds is for forests"),
        ({"tuning": {"sensitivity": True}}, r"\[tuning\] sensitivity is for forests"),
        ({"tuning": {"grid": {"max_depth": [3]}}}, "max_depth is a setting of forests"),
        ({"tuning": {"grid": {"members": [3]}}}, "cannot vary members"),
        ({"tuning": {"grid": {"dropout": [0.5, 1]}}}, "dropout: .* not 1"),
        ({"tuning": {"grid": {"cells": range(1, 300)}}}, "299 combinations"),
        ({"catchments": {"hold_out": 0.5}, "target": {"leads": "1d"}}, "Remove hold_out"),
        ({"model": FOREST}, r"\[explain\] days is for LSTMs"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        region_study(tmp_path, **tables)
