import numpy as np
import pandas as pd
import pytest
from support import quick_dataset, simulated_records

from riverlens import InputError

GAP = 12


def build(years=1, **tables):
    return quick_dataset(simulated_records(years), ("1h", "12h"), **tables)


def distance(first, second):
    return np.abs(
        np.flatnonzero(first)[:, None] - np.flatnonzero(np.diff(second, prepend=0, append=0)) + 0.5
    ).min()


@pytest.mark.parametrize("scheme", ["prequential", "blocked"])
def test_no_fold_learns_near_what_it_judges(scheme):
    dataset = build(split={"folds": 4, "scheme": scheme, "test": ["2024-04-01", "2024-05-31"]})
    assert len(dataset.folds) == 4
    for fold in (*dataset.folds, dataset.holdout):
        assert not (fold.train & fold.validation).any()
        assert distance(fold.train, fold.validation) > GAP
    for fold in dataset.folds:
        assert not ((fold.train | fold.validation) & ~dataset.holdout.train).any()
        learns_later = np.flatnonzero(fold.train)[-1] > np.flatnonzero(fold.validation)[0]
        assert learns_later == (scheme == "blocked" and fold is not dataset.folds[-1])


def test_split_dates_are_whole_days_in_the_studys_zone():
    dataset = build(timezone="+10:00", split={"test": ["2024-04-01", "2024-05-31"]})
    tested = dataset.target.index[dataset.holdout.validation]
    assert tested[0] == pd.Timestamp("2024-04-01 00:00+10:00")
    assert tested[-1] == pd.Timestamp("2024-05-31 23:00+10:00")


def test_a_share_becomes_the_date_that_gives_it():
    dataset = build()
    assert dataset.holdout.validation.mean() == pytest.approx(0.25, abs=0.01)
    again = build(split={"test": dataset.study.split.test})
    np.testing.assert_array_equal(again.holdout.validation, dataset.holdout.validation)


def test_a_validation_period_is_one_fold_and_never_trains():
    dataset = build(split={"validation": ["2024-01-01", "2024-02-29"]})
    (fold,) = dataset.folds
    assert fold.validation.sum() == 60 * 24
    assert not (fold.validation & dataset.holdout.train).any()


def test_on_events_only_floods_count_and_folds_share_them_evenly():
    dataset = build(3, events={"train": "events"}, split={"folds": 3})
    times, lead = dataset.target.index, dataset.leads[-1]
    valid = (times[dataset.rows(dataset.holdout.train, lead)] + lead).as_unit(times.unit)
    windows = pd.IntervalIndex.from_arrays(dataset.events.start, dataset.events.end, "both")
    assert (windows.get_indexer(valid) >= 0).all()
    peaks = times.get_indexer(dataset.events.peak_time)
    assert np.ptp([fold.validation[peaks].sum() for fold in dataset.folds]) <= 1
    assert (dataset.events.part == "test").mean() == pytest.approx(0.25, abs=0.06)


def test_too_few_events_get_a_threshold_that_would_do():
    settings = {"split": {"folds": 5, "test": "2024-06-01"}}
    with pytest.raises(InputError, match=r"6 are needed. threshold = [\d.]+ would") as refusal:
        build(3, events={"train": "events", "threshold": 120}, **settings)
    offered = float(str(refusal.value).split("threshold = ")[1].split()[0])
    assert len(build(3, events={"train": "events", "threshold": offered}, **settings).folds) == 5


@pytest.mark.parametrize(
    ("test", "cause"), [("2030-01-01", "holds no day"), ("2000-01-01", "no day to train")]
)
def test_a_test_period_that_cannot_be(test, cause):
    with pytest.raises(InputError, match=cause):
        build(split={"test": test})
