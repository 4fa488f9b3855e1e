"""Divide a study's record into periods and folds."""

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.errors import InputError
from riverlens.events import learn_event_rule, require_events
from riverlens.records import Records
from riverlens.splits import (
    TURN_BLOCKS,
    Fold,
    Periods,
    block_count,
    divide_periods,
    make_folds,
    make_turns,
    resolve_test,
)
from riverlens.study import Study
from riverlens.study.split import SplitSettings, TestPeriod

LEAST_TRAINING_ROWS = 10


def longest_lead_steps(study: Study, clock: Clock) -> int:
    """Refuses a lead that is off the step."""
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


def training_folds(
    study: Study, split: SplitSettings, train: np.ndarray, units: np.ndarray, gap: int
) -> list[Fold]:
    """`units` are the rows that are shared out: each reading, or the start of each flood."""
    require_rows(len(units), block_count(split), "The training period")
    if study.model.type != "lstm":
        return make_folds(split, train, units, gap)
    require_rows(len(units), TURN_BLOCKS, "The training period")
    return make_turns(train, units, gap, study.model.lstm_keywords()["members"])


def require_rows(count: int, needed: int, what: str) -> None:
    if count < needed:
        raise InputError(
            f"{what} has too few usable rows: {count}, and {needed} are needed. "
            "Give a longer record or shorter leads, or change the dates or folds in [split]."
        )
