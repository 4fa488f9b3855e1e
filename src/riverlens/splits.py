"""Divide a record into periods and cross-validation folds, as masks over its issue times."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.errors import InputError
from riverlens.events import learn_event_rule, require_events
from riverlens.records import Records
from riverlens.study import Study
from riverlens.study.split import SplitSettings, TestPeriod

LEAST_TRAINING_ROWS = 10


@dataclass(frozen=True)
class Fold:
    """Masks of the rows to train on, and of those to validate on."""

    train: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class Periods:
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def resolve_test(test: TestPeriod, counted_days: np.ndarray) -> TestPeriod:
    """Turn a share into a first date. `counted_days` has the day of each row, or of each event."""
    if not isinstance(test, float):
        return test
    held_out = max(round(test * len(counted_days)), 1)
    first: dt.date = counted_days[-held_out].item()
    return first


def divide_periods(settings: SplitSettings, test: TestPeriod, days: np.ndarray) -> Periods:
    """Masks of the three periods, from each row's day. The test takes its days from the others."""
    in_test = _within("test", None if test == "none" else test, days)
    validation = _within("validation", settings.validation, days) & ~in_test
    if settings.validation and not validation.any():
        raise InputError("[split] validation lies inside the test period. Move one of them.")
    train = _within("train", settings.train or days[0].item(), days) & ~in_test & ~validation
    if not train.any():
        raise InputError(
            f"[split] leaves no day to train on. The record runs from {days[0]} to {days[-1]}: "
            "start the test later, or move the training period."
        )
    return Periods(train, validation, in_test)


def apart_from(rows: np.ndarray, others: np.ndarray, gap: int) -> np.ndarray:
    """`rows` without those within `gap` steps of `others`, whose valid times could be shared."""
    before = np.concatenate([[0], np.cumsum(others)])
    positions = np.arange(len(rows))
    first, last = np.maximum(positions - gap, 0), np.minimum(positions + gap + 1, len(rows))
    return rows & (before[last] == before[first])


def block_count(settings: SplitSettings) -> int:
    """The number of blocks. Prequential folds need one more, for the first to learn from."""
    return settings.folds + (settings.scheme == "prequential")


def make_folds(
    settings: SplitSettings, train: np.ndarray, units: np.ndarray, gap: int
) -> list[Fold]:
    """Cut the training rows into blocks that hold equally many units.

    `units` has the first row of each thing that is counted: of each row, or of each event.
    """
    firsts = [block[0] for block in np.array_split(units, block_count(settings))[1:]]
    block = np.searchsorted(firsts, np.arange(len(train)), side="right")
    folds = []
    for number in range(block_count(settings) - settings.folds, block_count(settings)):
        train_mask = block < number if settings.scheme == "prequential" else block != number
        validation = train & (block == number)
        folds.append(Fold(apart_from(train & train_mask, validation, gap), validation))
    return folds


def within(period: TestPeriod | None, days: np.ndarray) -> np.ndarray:
    """Which days lie in [first, last], or from a first day on."""
    if period in (None, "none"):
        return np.zeros(len(days), bool)
    first, last = period if isinstance(period, tuple) else (period, dt.date.max)
    inside: np.ndarray = (days >= np.datetime64(str(first))) & (days <= np.datetime64(last))
    return inside


def _within(key: str, period: TestPeriod | None, days: np.ndarray) -> np.ndarray:
    inside = within(period, days)
    if period is not None and not inside.any():
        first = period[0] if isinstance(period, tuple) else period
        raise InputError(
            f"[split] {key} starts on {first} and holds no day of the record, which runs from "
            f"{days[0]} to {days[-1]}. Choose dates inside it."
        )
    return inside


def longest_lead_steps(study: Study, clock: Clock) -> int:
    """The longest lead in steps. A lead that is off the step is refused."""
    return max((clock.steps(lead, "[target] lead") for lead in study.target.leads), default=0)


def divide_record(study: Study, records: Records) -> tuple[SplitSettings, Periods]:
    """The split with its test date resolved, and the periods that follow from it."""
    target, clock = records.values[study.target.series], records.clock
    by = study.split.by or ("event" if study.events.train == "events" else "time")
    test = _test_period(study, target, clock, by)
    split = study.split.model_copy(update={"test": test, "by": by})
    return split, divide_periods(split, test, clock.days(target.index))


def _test_period(study: Study, target: pd.Series, clock: Clock, by: str) -> TestPeriod:
    days = clock.days(target.index)
    require_rows(target.count(), 2 * LEAST_TRAINING_ROWS, f'The target "{target.name}"')
    test = resolve_test(study.split.test, days[target.notna()])
    if by == "time" or not isinstance(study.split.test, float):
        return test
    # Counting events takes a rule, and the rule is learned without the test. This first one only
    # places the boundary.
    training = target.where(divide_periods(study.split, test, days).train)
    rule = learn_event_rule(training, clock, study.events)
    starts = require_events(target, rule, 2).start
    first_issues = starts - longest_lead_steps(study, clock) * clock.step
    return resolve_test(study.split.test, clock.days(pd.DatetimeIndex(first_issues)))


def require_rows(count: int, needed: int, what: str) -> None:
    if count < needed:
        raise InputError(
            f"{what} has too few usable rows: {count}, and {needed} are needed. "
            "Give a longer record or shorter leads, or change the dates or folds in [split]."
        )
