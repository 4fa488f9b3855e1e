"""Stage and flow are two readings of one set of traces."""

import json
from dataclasses import replace

import fewsxml
import numpy as np
import pandas as pd
import pytest
from support import simulated_records, study_tables, write_study

import riverlens as rl
from riverlens.exports import FORMATS
from riverlens.records.stage import GaugeRating
from riverlens.storage.ledger import Ledger
from riverlens.storage.site_keys import site_keys
from riverlens.workflow.publishing import publish

RECORDS = simulated_records()[["flow", "rain_forest"]]["2024-07-15":]
FLOOD = RECORDS.flow.idxmax() - pd.Timedelta(hours=3)
HIGHEST = RECORDS.flow.max()


def true_stage(flow):
    return 120 + (np.asarray(flow) / 8) ** 0.45


def study(folder, stage=None, split=(), **target):
    records = RECORDS.assign(level=true_stage(RECORDS.flow).round(3) if stage is None else stage)
    target = {"stage": "level", "warnings": {"minor": "121.5 m"}} | target
    tables = {"target": target, "series": {"level": {"unit": "m"}}, "split": dict(split)}
    return write_study(folder, records, ("3h", "6h"), **tables)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stage")
    rl.run(rl.Study.load(study(folder))).save(folder / "run")
    return rl.load(folder / "run")


def test_a_learned_rating_is_the_true_one_and_goes_on_as_a_power_law():
    rating = GaugeRating.learn(RECORDS.flow, RECORDS.flow.map(true_stage), "m")
    np.testing.assert_allclose(rating.across(RECORDS.flow), true_stage(RECORDS.flow), atol=0.03)
    assert rating.across(1.4 * HIGHEST) == pytest.approx(true_stage(1.4 * HIGHEST), abs=0.05)
    flows = np.linspace(1, 10 * HIGHEST, 200)
    np.testing.assert_allclose(rating.back(rating.across(flows)), flows)


def test_a_learned_rating_follows_a_bed_that_has_shifted():
    flow = pd.concat([RECORDS.flow] * 2, ignore_index=True)
    stage = flow.map(true_stage) + 0.3 * (flow.index >= len(RECORDS))
    flows = RECORDS.flow.quantile([0.1, 0.5, 0.95])
    found = GaugeRating.learn(flow, stage, "m").across(flows)
    np.testing.assert_allclose(found, true_stage(flows) + 0.3, atol=0.03)


def test_every_format_gives_the_stage_of_the_same_traces(run, tmp_path):
    forecast = run.forecast(FLOOD)
    said = json.loads(FORMATS["json"](forecast))
    assert (said["stage_unit"], said["warnings"][0]["stage"]) == ("m", pytest.approx(121.5))
    lead, traces = said["forecasts"][1], forecast.trace_table()
    assert lead["stage"]["value"] == pytest.approx(true_stage(lead["value"]), abs=0.1)
    stages = traces.stage[traces.valid_time == traces.valid_time.max()]
    assert lead["stage"]["quantiles"]["0.95"] == pytest.approx(stages.quantile(0.95))
    assert lead["exceedance"]["minor"] == pytest.approx((stages > 121.5).mean(), abs=0.005)
    assert forecast.to_frame().stage[1] == lead["stage"]["value"]
    for name in ("table", "html"):
        assert "121.50 m" in FORMATS[name](forecast)
    (tmp_path / "a.xml").write_text(FORMATS["fews"](forecast), encoding="utf-8")
    series = fewsxml.read(str(tmp_path / "a.xml")).series
    level = next(one for one in series if one.header.parameterId == "H.fcst")
    assert float(level.event[1].value) == lead["stage"]["value"]


def test_in_a_record_flood_the_rating_follows_the_gauge_and_levels_stay_in_metres(tmp_path):
    """Above its banks, this river rises a fifth as fast."""
    bank = true_stage(RECORDS.flow[: FLOOD - pd.Timedelta(days=3)].max())
    stage = RECORDS.flow.map(true_stage)
    stage = stage.where(stage < bank, bank + (stage - bank) / 5)
    major = round((bank + stage.max()) / 2, 2)
    split = {"test": str(FLOOD.date() - pd.Timedelta(days=3)), "refit": False}
    path = study(tmp_path, stage, split, warnings={"major": f"{major} m"})
    rl.run(rl.Study.load(path)).save(tmp_path / "run")
    run = rl.load(tmp_path / "run")
    assert "level" not in run.feature_set.gauges
    crest = run.forecast(stage.idxmax())
    assert crest.target.rating.across(HIGHEST) == pytest.approx(stage.max(), abs=0.15)
    assert crest.to_dict()["warnings"][0]["stage"] == pytest.approx(major)
    assert crest.warnings[0].is_above


def test_a_stage_beyond_the_pairs_is_flagged(run):
    def flags(forecast):
        return " ".join(forecast.forecasts[1].flags)

    deluge = run.forecast(FLOOD, rain="300mm in 2h")
    assert "rating is extrapolated above" in flags(deluge)
    assert "The rating is extrapolated." in FORMATS["table"](deluge)
    assert "rating" not in flags(run.forecast())


def test_a_level_with_a_table_gives_its_flow(tmp_path):
    (tmp_path / "rating.csv").write_text("level (m),flow (m3/s)\n120,0\n130,500\n")
    records = pd.DataFrame({"level": 100 * RECORDS.flow.map(true_stage)})
    series = {"level": {"unit": "cm", "rating": str(tmp_path / "rating.csv")}}
    tables = study_tables(records, ("3h",), series=series)
    tables |= {"model": {"type": "persistence"}, "explain": {}}
    said = rl.run(rl.Study.from_dict(tables), data=records).forecast().to_dict()
    (lead,) = said["forecasts"]
    assert said["flow_unit"] == "m3/s"
    assert lead["flow"]["value"] == pytest.approx((lead["value"] - 12000) / 2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"stage": -RECORDS.flow}, "do not rise and fall together"),
        ({"series": "level"}, "is the target|beside a target"),
    ],
)
def test_a_stage_that_gives_no_rating_is_refused(tmp_path, settings, words):
    with pytest.raises(rl.InputError, match=words):
        rl.run(rl.Study.load(study(tmp_path, **settings)))


def spoilt(series, rows, value):
    series = series.copy()
    series.iloc[rows] = value
    return series


FLOW, STAGE, CREST = RECORDS.flow, RECORDS.flow.map(true_stage), RECORDS.flow.argmax()


@pytest.mark.parametrize(
    ("flow", "stage"),
    [
        (spoilt(FLOW, 300, 400), STAGE),
        (spoilt(FLOW, 300, 5000), STAGE),
        (FLOW, spoilt(STAGE, slice(CREST + 6, None), STAGE.iloc[CREST + 6])),
    ],
)
def test_neither_a_spike_of_flow_nor_a_frozen_stage_is_learned(flow, stage):
    rating = GaugeRating.learn(flow, stage, "m")
    np.testing.assert_allclose(rating.across(FLOW[:CREST]), STAGE[:CREST], atol=0.03)
    assert rating.top == HIGHEST


def test_neither_a_spike_nor_a_frozen_stage_extends_a_rating():
    rating = GaugeRating.learn(FLOW[: CREST - 72], STAGE[: CREST - 72], "m")
    second = FLOW.gt(rating.top).argmax() + 1
    spiked = rating.extended(FLOW[: second + 1], spoilt(STAGE, second, 126)[: second + 1])
    assert spiked.across(FLOW.iloc[second]) == pytest.approx(STAGE.iloc[second], abs=0.1)
    frozen = rating.extended(FLOW, spoilt(STAGE, slice(second, None), STAGE.iloc[second]))
    assert frozen.top < 1.1 * FLOW.iloc[second]


@pytest.fixture(scope="module")
def before_flood(tmp_path_factory):
    """As the flood extends its rating, major falls from 194 to 119 m3/s, and so below moderate."""
    folder = tmp_path_factory.mktemp("before_flood")
    split = {"test": str(FLOOD.date() - pd.Timedelta(days=3)), "refit": False}
    path = study(folder, None, split, warnings={"moderate": 150, "major": "123.37 m"})
    rl.run(rl.Study.load(path)).save(folder / "run")
    return rl.load(folder / "run")


def test_a_rating_that_puts_levels_out_of_order_stops_no_forecast(before_flood):
    forecast = before_flood.forecast(FLOOD)
    assert all(one.is_warned for one in forecast.warnings)
    assert "out of order" in " ".join(forecast.cautions)


def test_a_level_that_the_rating_moves_is_no_news_and_is_verified(before_flood, tmp_path):
    run, log = before_flood, tmp_path / "log.db"
    (key,) = site_keys(run.study, run.amendment, log).values()
    ledger, messages, heights = Ledger(log), set(), set()
    duty = run.study.duty.model_copy(update={"notify": ("staff",), "public": ("town",)})
    for at in FLOW.index[CREST - 15 : CREST - 9]:
        forecast = run.forecast(at)
        levels = {"major": forecast.levels["major"]}
        forecast = replace(forecast, levels=levels, warnings=(major_of(forecast),))
        publish(ledger, {key: forecast})
        publish(
            desk := Ledger(tmp_path / "desk.db"),
            {key: replace(forecast, duty=duty, is_current=True)},
        )
        messages |= {one.posts["staff"].message for one in desk.read().values()}
        heights.add(levels["major"])
    assert len(heights) > 1
    assert len(messages - {None}) == 1
    scores = run.verify(log)["warning_scores"].set_index("level").loc["major"]
    assert true_stage(scores.threshold) == pytest.approx(123.37, abs=0.01)
    assert (scores.hits, scores.brier) == (1, pytest.approx(0, abs=0.05))


def major_of(forecast):
    return next(one for one in forecast.warnings if one.name == "major")


def test_a_level_in_metres_follows_a_table_that_is_revised(tmp_path):
    table = tmp_path / "rating.csv"
    table.write_text("level (m),flow (m3/s)\n120,0\n130,500\n")
    tables = {
        "series": {"flow": {"rating": str(table)}},
        "target": {"warnings": {"minor": "122 m"}},
    }
    path = write_study(tmp_path, RECORDS[["flow"]], **tables)
    rl.run(rl.Study.load(path)).save(tmp_path / "run")
    table.write_text("level (m),flow (m3/s)\n120,0\n130,400\n")
    assert rl.load(tmp_path / "run").forecast().levels == {"minor": pytest.approx(80)}
    table.unlink()
    assert rl.load(tmp_path / "run").study.target.levels == {"minor": pytest.approx(100)}


def test_a_run_rates_its_levels_by_its_own_copy_of_a_deleted_table(tmp_path):
    table = tmp_path / "rating.csv"
    table.write_text("level (m),flow (m3/s)\n120,0\n130,500\n")
    series = {"flow": {"rating": str(table), "unit": "m"}}
    path = write_study(tmp_path, 120 + RECORDS[["flow"]] / 50, series=series)
    rl.run(rl.Study.load(path)).save(tmp_path / "run")
    run = rl.load(tmp_path / "run")
    before = run.forecast().forecasts[0]
    table.unlink()
    run.save(tmp_path / "again")
    for kept in (run, rl.load(tmp_path / "again")):
        after = kept.forecast().forecasts[0]
        assert after.value == before.value
        assert "the rating rating.csv is missing, so the run's copy is used" in after.flags
    table.write_text("level (m),flow (m3/s)\n120,0\n125,500\n130,400\n")
    after = run.forecast().forecasts[0]
    assert (after.value, "rating.csv is refused" in str(after.flags)) == (before.value, True)


def test_a_stage_above_a_level_warns_when_the_flow_is_missing(run):
    crest = RECORDS.flow.idxmax()
    dead = {"flow": RECORDS.flow[: crest - pd.Timedelta(days=2)]}
    forecast = run.forecast(crest, data=dead | {"rain_forest": 0 * RECORDS.rain_forest})
    assert (forecast.status, forecast.warnings[0].is_above) == ("degraded", True)
    assert forecast.forecasts[0].persistence == pytest.approx(HIGHEST, rel=0.05)
    assert any("rated from the stage" in flag for flag in forecast.forecasts[0].flags)


def test_a_stage_stands_in_for_a_flow_that_is_rejected(run):
    crest = RECORDS.flow.idxmax()
    zeroed = RECORDS.flow.mask(RECORDS.index > crest - pd.Timedelta(hours=3), 0)
    forecast = run.forecast(crest, data={"flow": zeroed})
    assert forecast.forecasts[0].persistence == pytest.approx(HIGHEST, rel=0.02)
    assert any("rated from the stage" in flag for flag in forecast.forecasts[0].flags)


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_a_flood_far_above_the_rating_is_in_doubt_until_a_stage_confirms_it(run, is_confirmed):
    flow = 2 * RECORDS.flow
    stage = flow.map(true_stage).clip(upper=None if is_confirmed else true_stage(HIGHEST))
    forecast = run.forecast(flow.idxmax(), data={"flow": flow, "level": stage})
    assert ("no stage confirms" in str(forecast.unsettled)) != is_confirmed


def test_a_table_that_the_stage_contradicts_stops_the_run(tmp_path):
    flows = np.linspace(0, 2 * HIGHEST, 20)
    path = study(tmp_path)
    path.write_text(path.read_text().replace("[series.flow]", '[series.flow]\nrating = "r.csv"'))
    # ML/d under the heading of m3/s.
    table = pd.DataFrame({"level": true_stage(flows), "flow": 86.4 * flows})
    table.to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(rl.InputError, match="where its stage reads"):
        rl.run(path)


def test_a_stage_that_falls_silent_is_reported(run):
    stage = RECORDS.flow.map(true_stage)
    for hours, is_reported in ((1, False), (12, True)):
        forecast = run.forecast(FLOOD, data={"level": stage[: FLOOD - pd.Timedelta(hours=hours)]})
        assert ("no reading of the stage" in " ".join(forecast.forecasts[0].flags)) == is_reported


def test_a_replay_tells_of_the_flood_in_metres(run):
    passed = FLOW[CREST - 30 :].gt(run.study.target.levels["minor"]).idxmax()
    hours = pd.Timedelta(hours=2)
    said = " ".join(repr(rl.replay(run, passed - hours, passed + hours)).split())
    assert "minor level (121.50 m, " in said
    assert " m (" in said.partition("was highest at")[2]
