import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, root_mean_squared_error
from support import quick_run

import riverlens as rl


@pytest.fixture(scope="module")
def forest(short_river):
    """Another model, with a shorter test period and another set of leads."""
    return quick_run(short_river, ("3h", "4h"), model={"type": "forest"}, split={"test": 0.15})


def with_hindcast(run, change):
    return replace(run, tables=run.tables | {"hindcast": change(run.hindcast)})


def test_scores_are_those_of_the_shared_rows(finished, forest):
    scores = rl.compare({"hybrid": finished, "forest": forest}).scores
    assert set(scores.lead_hours) == {3}
    both = finished.hindcast.merge(forest.hindcast, on=["lead_hours", "valid_time"])
    both = both[(both.part_x == "test") & (both.part_y == "test")]
    assert 0 < len(both) < len(finished.hindcast.query("part == 'test' and lead_hours == 3"))
    tested = scores[scores.part == "test"].set_index("run")
    columns = {"hybrid": "forecast_x", "forest": "forecast_y", "persistence": "persistence_x"}
    assert list(tested.index) == list(columns)
    for name, column in columns.items():
        assert tested.rows[name] == len(both)
        assert tested.rmse[name] == pytest.approx(
            root_mean_squared_error(both.observed_x, both[column])
        )
        assert tested.nse[name] == pytest.approx(r2_score(both.observed_x, both[column]))
    assert tested.over_first["forest"] == pytest.approx(tested.rmse.forest / tested.rmse.hybrid)
    assert tested.rmse_gain["forest"] == pytest.approx(100 * (1 - tested.over_first["forest"]))
    assert tested.nse_gain["forest"] == pytest.approx(
        100 * (tested.nse.forest / tested.nse.hybrid - 1)
    )


def test_a_gain_is_claimed_only_when_it_is_clear(finished):
    halved = with_hindcast(finished, lambda h: h.assign(forecast=(h.forecast + h.observed) / 2))
    assert "Its gain on a is beyond chance" in str(rl.compare({"a": finished, "b": halved}))
    worse = with_hindcast(finished, lambda h: h.assign(forecast=2 * h.persistence - h.observed))
    assert "2.00 times persistence's, so no run beats persistence" in str(rl.compare([worse]))
    assert "beyond chance" not in str(rl.compare([finished, finished]))


def test_runs_are_ranked_on_the_rows_that_hold_floods(finished):
    def spoilt(hindcast):
        error = hindcast.forecast - hindcast.observed
        factor = np.where(hindcast.part == "test", 0.8, 2.6)
        return hindcast.assign(forecast=hindcast.observed + factor * error)

    events = finished.events[finished.events.part != "test"].assign(peak=1e6)
    quiet = replace(finished, tables=finished.tables | {"events": events})
    text = str(rl.compare({"a": quiet, "b": with_hindcast(quiet, spoilt)}))
    assert text.startswith("Rows from the folds")
    assert "a is the best run" in text
    assert "is beyond chance, and the error of b is 2.6 times that of a" in text
    assert "But on the test rows (no flood), the error of a is 1.2" in text


def test_zones_do_not_matter_and_revised_rows_are_left_out(finished):
    def change(hindcast):
        observed = hindcast.observed + (np.arange(len(hindcast)) < 5)
        return hindcast.assign(
            valid_time=hindcast.valid_time.dt.tz_convert("+03:00"), observed=observed
        )

    compared = rl.compare([finished, with_hindcast(finished, change)])
    assert len(compared.hindcast) == 3 * (len(finished.hindcast) - 5)
    assert "5 rows are left out" in str(compared)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h.assign(lead_hours=h.lead_hours + 20), "share no rows.*b has 23 and 26 h"),
        (lambda h: h.assign(lead_hours=0.0), "share no rows.*b is a simulation"),
        (lambda h: h.assign(valid_time=h.valid_time + pd.Timedelta(days=999)), "different times"),
        (lambda h: h.assign(observed=h.observed * 2), "runs of one gauge"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(finished, change, message):
    with pytest.raises(rl.InputError, match=message):
        rl.compare({"a": finished, "b": with_hindcast(finished, change)})


def test_another_unit_is_refused(finished):
    gauges = {n: replace(gauge, unit="l/s") for n, gauge in finished.feature_set.gauges.items()}
    other = replace(finished, feature_set=replace(finished.feature_set, gauges=gauges))
    with pytest.raises(rl.InputError, match=r'a is in m3/s; b is in l/s.*Add convert_to = "m3/s"'):
        rl.compare({"a": finished, "b": other})


def test_the_command_prints_a_table_and_replaces_only_its_own_page(
    finished_folder, tmp_path, riverlens
):
    page = tmp_path / "page.html"
    for _ in range(2):
        status, out, _ = riverlens("compare", finished_folder, finished_folder, "--out", page)
        assert status == 0
    assert all(word in out for word in ("1: ", "2: ", "persistence", "RMSE (m3/s)"))
    table = pd.read_csv(io.StringIO(riverlens("compare", finished_folder, "--format", "csv")[1]))
    assert set(table.run) == {"hybrid", "persistence"}

    page.write_text("mine")
    status, _, err = riverlens("compare", finished_folder, "--out", page)
    assert (status, page.read_text()) == (2, "mine")
    assert "no comparison" in err


def test_the_page_draws_and_names_stay_text(finished, forest, tmp_path, open_page):
    name = "<script>alert(1)</script>"
    page = open_page(rl.compare({name: finished, "forest": forest}).save(tmp_path))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert name in page.inner_text("#section-2")
    page.wait_for_selector("#section-3 .point")
    page.wait_for_selector("#section-4 .legendtext")
    legend = page.locator("#section-4 figure").first.locator(".legendtext").all_text_contents()
    assert set(legend) >= {"Observed", name, "forest", "persistence"}
