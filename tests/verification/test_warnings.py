import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss
from support import hourly, study_tables

import riverlens as rl
from riverlens.clock import HOUR, Clock
from riverlens.numerics.windows import highest_ahead
from riverlens.records.levels import with_levels_resolved
from riverlens.records.stage import GaugeRating
from riverlens.verification import LevelWatch


def watch(flow, chance):
    observed = hourly(flow=flow).flow.tz_localize("UTC")
    everywhere = np.ones(len(flow), bool)
    ahead = highest_ahead(observed, 3)
    return LevelWatch(observed, ahead, chance, everywhere, 5, chance >= 0.3, 3 * HOUR, Clock(HOUR))


def test_floods_are_counted_as_on_paper():
    flow, chance = np.ones(300), np.zeros(300)
    flow[[50, 51, 55]], chance[46:50] = 9, 0.8  # one flood with a dip, warned of 4 h ahead
    flow[120], chance[120] = 9, 1  # warned of only once it had come
    flow[180], chance[170:181] = 9, np.nan  # no forecast
    chance[[240, 243]] = 0.4  # one false alarm
    scores = watch(flow, chance).scores()
    counts = [scores[key] for key in ("events", "hits", "misses", "false_alarms")]
    assert counts == [3, 1, 2, 1]
    assert (scores["csi"], scores["false_alarm_ratio"]) == (0.25, 0.5)
    assert scores["median_hours_gained"] == 4


def test_the_brier_score_is_scikit_learns():
    random = np.random.default_rng(0)
    flow, chance = random.exponential(2, 500), random.random(500)
    rows = [row for row in range(497) if flow[row] <= 5]
    passed = [flow[row + 1 : row + 4].max() > 5 for row in rows]
    assert watch(flow, chance).scores()["brier"] == pytest.approx(
        brier_score_loss(passed, chance[rows])
    )


def test_no_flood_gives_no_ratio():
    scores = watch(np.ones(50), np.zeros(50)).scores()
    assert scores["events"] == 0
    assert np.isnan(scores["detection"])


def resolved(level, unit="m3/s", **series):
    frame = hourly(**{"flow" if unit == "m3/s" else "level": [1.0]})
    tables = study_tables(
        frame, target={"warnings": {"x": level}}, series={frame.columns[0]: series}
    )
    study = rl.Study.from_dict(tables)
    rating = GaugeRating.read(study.series[study.target.series], unit)
    return with_levels_resolved(study, unit, rating).levels["x"]


def test_levels_pass_through_the_rating_either_way(tmp_path):
    (rating := tmp_path / "rating.csv").write_text("level,flow\n1,0\n3,100\n4,300\n")
    assert resolved("3.2 m", rating=rating) == pytest.approx(140)
    assert resolved("320 cm", rating=rating) == pytest.approx(140)
    assert resolved("140 m3/s", "m", rating=rating) == pytest.approx(3.2)


@pytest.mark.parametrize(
    ("level", "words"), [("3.2 m", "rating"), ("high", "no level"), (float("nan"), "no level")]
)
def test_a_level_that_cannot_be_resolved_is_refused(level, words):
    with pytest.raises(rl.InputError, match=words):
        resolved(level)


def test_a_coming_flood_is_warned_of_with_its_time(run):
    forecast = run.forecast(at="2024-11-14 16:00")
    minor, major = forecast.warnings
    assert major.level == pytest.approx(100)
    assert minor.is_warned
    assert not minor.is_above
    assert minor.chance >= max(one.exceedance["minor"] for one in forecast.forecasts) > major.chance
    passed = pd.Timestamp("2024-11-14 18:00+10:00")
    assert minor.earliest.after < passed <= minor.expected.by
    assert forecast.peak.trend == "rising"


def test_similar_floods_lie_in_the_past_and_are_as_recorded(run, local):
    forecast = run.forecast(at="2024-08-23 03:00")
    assert forecast.analogues
    for one in forecast.analogues:
        assert one.peak_time < forecast.issue_time
        after = local.flow[one.time.tz_localize(None) :]
        assert (one.value, one.highest_within_horizon) == (after.iloc[0], after.iloc[1:7].max())
