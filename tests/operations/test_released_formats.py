"""Runs saved by a release open in every later one. Never save these folders again."""

import json
from pathlib import Path

import pytest

import riverlens as rl
from riverlens.workflow.folder.manifest import FORMAT_VERSION

SAVED = sorted(path.parent for path in Path(__file__).parent.glob("format-*/*/forecast.json"))


def test_every_format_has_a_run_of_each_model():
    formats = (f"format-{number}" for number in range(1, FORMAT_VERSION + 1))
    expected = {(name, model) for name in formats for model in ("hybrid", "forest")}
    assert expected <= {(folder.parent.name, folder.name) for folder in SAVED}


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_saved_run_opens_whole_with_the_same_forecasts(folder):
    run = rl.load(folder)
    for at, saved in json.loads((folder / "forecast.json").read_text(encoding="utf-8")).items():
        issued = run.forecast(None if at == "newest" else at).to_dict()["forecasts"]
        for ours, theirs in zip(issued, saved, strict=True):
            for key, expected in theirs.items():
                assert ours[key] == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert all(len(run.tables[name].columns) for name in run.tables)
    assert "Simulated" in run.report()
