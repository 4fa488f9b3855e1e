"""Quality control on its own: what each fault is called, and when that is known."""

import numpy as np
import pandas as pd
import pytest
from ioos_qc import qartod
from support import simulated_records, study_tables

import riverlens as rl
from riverlens.quality import Fault, State, is_warned, learn_limits, quality_notes, screen
from riverlens.records import read_records

NAMES = ["flow", "flow_upstream", "rain_forest", "rain_valley"]
DRY, RISING, FLOOD = "2024-09-01 12:00", "2024-08-23 03:00", "2024-08-23 14:00"


class River:
    def __init__(self, frame, **tables):
        study = rl.Study.from_dict(study_tables(frame, **tables))
        records = read_records(study, data=frame)
        self.values, self.clock, self.target = records.values, records.clock, frame.columns[0]
        self.limits = learn_limits(study, records, np.ones(len(frame), bool))

    def row(self, time):
        return self.values.index.get_loc(pd.Timestamp(time, tz="UTC"))

    def edited(self, time, hours, **changes):
        values, rows = self.values.copy(), slice(self.row(time), self.row(time) + hours)
        for name, change in changes.items():
            values.iloc[rows, values.columns.get_loc(name)] = change(values[name].to_numpy()[rows])
        return values

    def screen(self, values):
        return screen(values, self.limits, self.target, self.clock)

    def states(self, values, name, time, hours):
        verdicts, first = self.screen(values).verdicts[name], self.row(time)
        return "".join(".?X"[state] for state in verdicts.state[first : first + hours])


@pytest.fixture(scope="module")
def river():
    return River(simulated_records()[NAMES].interpolate(limit_area="inside"))


@pytest.fixture(scope="module")
def stage(river):
    return River((0.4 + 0.2 * river.values.flow**0.5).round(3).to_frame("level"))


def test_a_sound_record_loses_nothing(river):
    screening = river.screen(river.values)
    assert screening.values.equals(river.values)
    assert np.mean([own.state > 0 for own in screening.verdicts.values()]) < 0.005


@pytest.mark.parametrize(
    ("name", "time", "hours", "change", "states", "cause"),
    [
        ("flow", FLOOD, 2, lambda x: 0 * x, "XX..", Fault.DROP_OUT),
        ("flow", FLOOD, 1, lambda x: x // 10, "?.", Fault.DROP_OUT),
        ("flow", FLOOD, 1, lambda x: 10 * x, "?.", Fault.SPIKE),
        ("flow", DRY, 3, lambda x: 999.99, "?XX.", Fault.SPIKE),
        ("flow", DRY, 9, lambda x: 86.4 * x, "?XXXXXXXX.", Fault.UNIT),
        ("flow", FLOOD, 30, lambda x: 0 * x, "X" * 30 + ".", Fault.DROP_OUT),
        ("flow_upstream", RISING, 1, lambda x: 0 * x, "X..", Fault.DROP_OUT),
        ("flow_upstream", DRY, 1, lambda x: 10 * x, "?.", Fault.SPIKE),
        ("rain_forest", DRY, 1, lambda x: 90, "??????.", Fault.BURST),
    ],
)
def test_wrong_readings_are_left_out_and_no_others(river, name, time, hours, change, states, cause):
    values = river.edited(time, hours, **{name: change})
    screening, first = river.screen(values), river.row(time)
    assert river.states(values, name, time, len(states)) == states
    assert screening.values.equals(river.edited(time, hours, **{name: lambda x: np.nan}))
    assert screening.verdicts[name].cause[first] == cause
    (note,) = (note for note in quality_notes(screening) if note.action == "masked")
    assert (note.series, note.count, note.first) == (name, hours, values.index[first])


def test_a_gauge_that_sticks_in_a_flood_is_doubted_and_then_rejected_from_the_start(river):
    values = river.edited(RISING, 12, flow=lambda x: x[0])
    assert river.states(values, "flow", RISING, 12) == "..??XXXXXXXX"
    kept = river.screen(values).values.flow.iloc[river.row(RISING) :]
    assert kept.iloc[:13].notna().tolist() == [True, *[False] * 11, True]


def test_a_feed_that_changes_its_unit_is_not_borne_out_by_itself(river):
    larger = dict.fromkeys(["flow", "flow_upstream"], lambda x: 86.4 * x)
    values = river.edited(RISING, 5, **larger)
    assert {river.states(values, name, RISING, 6) for name in larger} == {"?XXXX."}


@pytest.mark.parametrize(
    ("hours", "rain", "is_used"), [(30, 0, False), (30, 1, True), (200, 0, True)]
)
@pytest.mark.parametrize("factor", [1000, 2000])
def test_a_river_that_may_have_flooded_in_a_gap_is_believed(river, hours, rain, is_used, factor):
    """It comes back far above its record: by the factor between two units, or on a lone plateau."""
    start = river.row("2024-05-28")
    end = start + hours
    values = river.values.iloc[: end + 48].copy()
    values.iloc[start + 1 :, 0] = np.nan
    values.iloc[end:, 0] = factor * values.flow.iloc[start] * np.linspace(1, 0.9, 48)
    values.iloc[start - 24 :, 2:] = 0
    values.iloc[start : start + 15, 2:] = rain * np.linspace(0.5, 1.5, 15)[:, None]
    kept = river.screen(values).values.flow.iloc[end + 1 :]
    assert set(kept.notna()) == {is_used}
    # A logger that comes back stuck up there is no flood.
    values.iloc[end:, 0] = values.flow.iloc[end]
    assert river.screen(values).values.flow.iloc[end + 1 :].isna().all()


@pytest.mark.parametrize("change", [lambda x: x - 1.2, lambda x: -9.999, lambda x: 100 * x])
def test_a_level_stays_rejected_while_it_is_off(stage, change):
    values = stage.edited(DRY, 200, level=change)
    assert stage.states(values, "level", DRY, 201)[1:] == "X" * 199 + "."


def test_a_level_that_comes_back_in_two_steps_is_sound_again(stage):
    values = stage.edited(DRY, 2, level=lambda x: x - [1.0, 0.55])
    assert stage.states(values, "level", DRY, 5) == "XX..."


@pytest.mark.parametrize("size", [30, 700, 20_000])
def test_a_dam_break_of_any_size_is_in_use_after_one_step(river, size):
    wave = size * np.append([1, 1.6, 1.7], 1.7 * 0.85 ** np.arange(1, 80))
    values = river.edited(DRY, len(wave), flow=lambda x: x + wave)
    assert river.states(values, "flow", DRY, 24) == "?" + "." * 23
    assert river.screen(values).values.equals(values)


def test_another_gauge_bears_a_rise_out_at_once(river):
    values = river.edited(DRY, 1, flow=lambda x: x + 60, flow_upstream=lambda x: x + 25)
    assert river.states(values, "flow", DRY, 1) == "."


def test_a_blocked_rain_gauge_gives_way_to_the_others(river):
    river = River(river.values.assign(rain_third=river.values.rain_valley))
    values = river.edited("2024-08-22", 72, rain_forest=lambda x: 0)
    kept = river.screen(values).values.loc["2024-08-23 12:00":"2024-08-23 23:00"]
    assert kept.rain_forest.isna().equals(kept.rain_valley > 0)


def test_faults_in_training_do_not_become_its_habits(river):
    spoilt = river.edited("2024-06-01", 400, flow=lambda x: 0)
    spoilt.iloc[[500, 900, 1300], 0] = 999.99
    limits, sound = River(spoilt).limits["flow"], river.limits["flow"]
    assert (limits.high, limits.fall) == pytest.approx((sound.high, sound.fall), rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_each_row_sees_what_was_known_then_and_no_more(seed):
    """Whatever is wrong with a record, cutting off its future changes nothing."""
    random, frame = np.random.default_rng(seed), simulated_records()[NAMES].iloc[1800:2700]
    river = River(frame, series={"flow_upstream": {"latency": f"{seed % 3}h"}})
    values = river.values.copy()
    changes = [lambda x: 0, lambda x: x[0], lambda x: np.nan, lambda x: 999.99, lambda x: x + 70]
    changes += [lambda x, factor=factor: factor * x for factor in (0.1, 0.6, 2, 10, 86.4)]
    starts = random.integers(60, 850, 25)
    for start in starts:
        rows, column = slice(start, start + random.choice([1, 1, 2, 3, 9, 40])), random.integers(4)
        values.iloc[rows, column] = random.choice(changes)(values.to_numpy()[rows, column])
    values.iloc[50:52, 0] = values.iloc[49, 0] + np.array([30, 45])  # withheld, and then confirmed
    whole, rows = river.screen(values), np.unique(np.append(starts, 50)[:, None] + [0, 1, 2, 5])
    table, places = whole.vintages(rows, 40)
    assert len(table) > len(values)
    for row, place in zip(rows, places, strict=True):
        then = river.screen(values.iloc[: row + 1])
        for name, verdicts in then.verdicts.items():
            assert verdicts.state.tolist() == whole.verdicts[name].state[: row + 1].tolist()
            known = slice(None, 41 - river.limits[name].delay)
            seen = table[name].to_numpy()[place - 40 : place + 1]
            np.testing.assert_array_equal(seen[known], then.values[name].to_numpy()[-41:][known])
        assert vars(then.quality_flags[-1]) == pytest.approx(
            vars(whole.quality_flags[row]), abs=1e-12
        )


@pytest.mark.parametrize(
    ("hours", "chance", "before", "is_severe", "expected"),
    [
        (1, 0.4, False, True, False),
        (1, 0.6, False, True, True),
        (1, 0.4, False, False, True),
        (2, 0.4, False, True, True),
        (2, 0.1, True, True, True),
        (9, 0.1, True, True, False),
    ],
)
def test_a_drop_out_holds_warnings_and_raises_no_severe_one_alone(
    river, hours, chance, before, is_severe, expected
):
    quality_flags = river.screen(
        river.edited(FLOOD, hours, flow_upstream=lambda x: 0)
    ).quality_flags
    now = quality_flags[np.array([river.row(FLOOD) + hours - 1])]
    assert (
        is_warned(np.array([chance]), np.array([before]), now, 0.3, is_severe=is_severe) == expected
    )


def test_the_plain_tests_agree_with_ioos_qc(stage):
    """QARTOD's spike test looks at the next reading too, which we have a step later."""
    values, limits = stage.values.copy(), stage.limits["level"]
    spikes, low, flat = [700, 1500, 3100], slice(2000, 2030), stage.row(RISING) + 3
    values.iloc[spikes, 0] += 1.5
    values.iloc[low, 0] = -9.999 + np.arange(30) / 1000
    values.iloc[flat : flat + 10, 0] = values.iloc[flat, 0]
    level, times = values.level.to_numpy(), values.index.tz_localize(None).to_numpy()
    verdicts, failed = stage.screen(values).verdicts["level"], qartod.QartodFlags.FAIL

    def ours(*causes):
        return np.flatnonzero(~verdicts.last & np.isin(verdicts.cause, causes)).tolist()

    def theirs(flags):
        return np.flatnonzero(np.ma.filled(flags, 0) == failed).tolist()

    assert ours(Fault.RANGE) == theirs(qartod.gross_range_test(level, (limits.low - 1, 99)))
    in_range = np.where(level < 0, stage.values.level, level)
    assert ours(Fault.SPIKE) == theirs(qartod.spike_test(in_range, fail_threshold=1)) == spikes
    rests = theirs(qartod.flat_line_test(level, times, 2 * 3600, 4 * 3600, tolerance=1e-9))
    rejected = np.flatnonzero(verdicts.state[flat : flat + 11] == State.REJECTED) + flat
    assert rejected.tolist() == [row for row in rests if flat <= row <= flat + 10] != []
