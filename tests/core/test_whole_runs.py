"""Default settings, as users get them."""

from pathlib import Path

import pytest

import riverlens as rl

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_forecasts_its_simulated_flood(riverlens, tmp_path):
    status, out, _ = riverlens("demo", "--out", tmp_path)
    assert status == 0
    assert "Simulated catchment" in out
    assert "Rising by" in out
    assert str(tmp_path / "run" / "report.html") in out
    scores = rl.load(tmp_path / "run").scores
    assert (scores.query("part == 'test' and metric == 'rmse_ratio'").value < 0.7).all()


def test_the_demo_leaves_a_users_study_alone(riverlens, tmp_path):
    (tmp_path / "study.toml").write_text("# mine")
    assert riverlens("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "study.toml").read_text() == "# mine"


@pytest.mark.usefixtures("real_records")
@pytest.mark.parametrize("record", ["loddon", "hupsel"])
def test_a_real_river_is_forecast_better_than_by_persistence(record):
    tables = rl.Study.load(EXAMPLES / f"{record}.toml").to_dict(EXAMPLES)
    tables["target"]["leads"], tables["split"]["folds"] = ["3h"], 2
    run = rl.run(rl.Study.from_dict(tables, EXAMPLES))
    assert run.scores.query("part == 'test' and metric == 'rmse_ratio'").value.item() < 0.85
    row = run.hindcast.loc[run.hindcast.query("part == 'test'").observed.idxmax()]
    assert run.forecast(row.issue_time).forecasts[0].value == pytest.approx(row.forecast, abs=1e-9)
