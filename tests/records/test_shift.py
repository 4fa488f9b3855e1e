from pathlib import Path

import pandas as pd
import pytest
from records.helpers import assert_values, csv_of, read, study_of, utc

from riverlens.errors import InputError
from riverlens.records import read_records
from riverlens.study import Study

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(("shift", "hours"), [("-9h", -9), ("+30min", 0.5), ("2d", 48)])
def test_stamps_move_and_values_stay(shift, hours):
    records = read(csv_of(flow=[1, 2, 3]), shift=shift)
    assert records.values.index[0] == utc("2021-03-01") + pd.Timedelta(hours=hours)
    assert_values(records, [1, 2, 3])


def test_only_the_series_that_asks_is_moved():
    Path("a.csv").write_text(csv_of(flow=[1, 2, 3], rain=[0, 0, 5]))
    values = read_records(study_of({"flow": {}, "rain": {"shift": "-2h"}})).values
    assert values.loc[utc("2021-03-01")].tolist() == [1, 5]


@pytest.mark.parametrize(("shift", "known"), [("-2h", [1, 2, 3, 4, 5]), ("1h", [1, 2])])
def test_until_cuts_at_the_corrected_time(shift, known):
    assert_values(read(csv_of(flow=range(1, 9)), shift=shift, until="2021-03-01 02:00"), known)


def test_dates_move_by_days():
    records = read("date,flow\n2021-03-05,1\n2021-03-06,2\n", shift="-1d")
    assert records.clock.words(records.values.index[0]) == "2021-03-04"


@pytest.mark.parametrize(("own", "start"), [({}, "12:00"), ({"shift": "0h"}, "03:00")])
def test_a_feed_has_the_archives_clock_unless_it_names_its_own(own, start):
    Path("a.csv").write_text(csv_of("2021-03-01 09:00", flow=[1, 2, 3]))
    Path("feed.csv").write_text(csv_of(f"2021-03-01 {start}", flow=[4, 5]))
    study = study_of({"flow": {"shift": "-9h", "live": {"file": "feed.csv", **own}}})
    assert_values(read_records(study, live=True), [1, 2, 3, 4, 5])


def test_the_sign_is_saved(folder):
    study = study_of({"flow": {"shift": "-3d"}})
    (folder / "again.toml").write_text(study.to_toml(folder))
    assert Study.load("again.toml").series["flow"].shift == pd.Timedelta(days=-3)


def test_a_bare_number_is_refused():
    with pytest.raises(InputError, match="no duration"):
        study_of({"flow": {"shift": -9}})
