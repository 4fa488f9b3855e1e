import datetime as dt

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riverlens import InputError
from riverlens.clock import (
    DAY,
    HOUR,
    Clock,
    duration_words,
    format_duration,
    iso_times,
    parse_duration,
    parse_zone,
)


@given(st.integers(0, 10**7))
def test_a_duration_survives_being_written(seconds):
    duration = pd.Timedelta(seconds=seconds)
    assert (
        parse_duration(format_duration(duration))
        == duration
        == pd.Timedelta(format_duration(duration).replace("d", "D"))
    )


@pytest.mark.parametrize("text", ["90min", "1.5h", " 90 Minutes ", "1.5 HR"])
def test_durations_as_people_type_them(text):
    assert parse_duration(text) == 1.5 * HOUR


@pytest.mark.parametrize(
    ("text", "cause"),
    [(3, "no duration"), ("3m", "no duration"), ("-1h", "negative"), ("9999999d", "limit")],
)
def test_doubtful_durations_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "hours"), [("+10:00", 10), ("UTC-5", -5), ("+0530", 5.5), ("europe/madrid", 1)]
)
def test_zones(text, hours):
    assert dt.datetime(2021, 1, 1, tzinfo=parse_zone(text)).utcoffset() == hours * HOUR


def test_a_misspelt_zone_gets_the_nearest():
    with pytest.raises(InputError, match="Europe/London"):
        parse_zone("Europe/Londn")


def test_a_date_is_known_at_its_end_and_keeps_its_label():
    clock = Clock(DAY, "+10:00", dated=True)
    instant = clock.instant("2022-10-13")
    assert instant == pd.Timestamp("2022-10-14 00:00+10:00")
    assert clock.words(instant) == "2022-10-13"
    assert clock.instant(clock.label(instant).isoformat()) == instant


def test_an_hour_that_comes_twice_needs_its_offset():
    clock = Clock(HOUR, "Europe/Madrid")
    with pytest.raises(InputError, match="offset"):
        clock.instant("2021-10-31 02:30")
    assert clock.instant("2021-10-31 02:30+01:00") == pd.Timestamp("2021-10-31 01:30Z")


def test_a_day_first_time_is_not_guessed():
    with pytest.raises(InputError, match="year first"):
        Clock(HOUR).instant("03/04/2021 10:00")


@pytest.mark.parametrize("zone", ["Europe/Madrid", "America/St_Johns", "UTC"])
def test_iso_times_are_those_of_pandas(zone):
    times = pd.date_range("2021-10-30", periods=200, freq="h", tz=zone)
    assert iso_times(times).to_pylist() == [time.isoformat() for time in times]


@pytest.mark.parametrize(
    ("minutes", "words"),
    [
        (90, "90 min"),
        (330, "5 h 30 min"),
        (48 * 60, "48 h"),
        (60 * 60, "60 h"),
        (72 * 60, "3 days"),
        (123 * 60, "5 days 3 h"),
        (36040, "25 days"),
    ],
)
def test_a_duration_reads_as_people_say_it(minutes, words):
    assert duration_words(pd.Timedelta(minutes=minutes)) == words
