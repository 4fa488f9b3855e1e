"""Runs saved by a release open in every later one. Never save these folders again."""

import json
from pathlib import Path

import pytest

import riverlens as rl
from riverlens.workflow.folder.manifest import FORMAT_VERSION

HERE = Path(__file__).parent
SAVED = sorted(path.parent for path in HERE.glob("format-*/**/forecast.json"))
# Each kind of run, and the first format that could hold it.
KINDS = {"hybrid": 1, "forest": 1, "lstm": 2, "radar": 2}


def test_every_format_has_a_run_of_each_model():
    for kind, first in KINDS.items():
        for number in range(first, FORMAT_VERSION + 1):
            assert HERE / f"format-{number}" / kind in SAVED


def test_a_saved_region_opens_with_its_catchments():
    region = rl.load(HERE / "format-2" / "regional")
    assert set(region.hindcast.catchment) == {"a", "b"}
    assert region["b"].scores.value.notna().any()
    assert all(len(region.tables[name].columns) for name in region.tables)
    assert "Simulated" in region.report()


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: path.relative_to(HERE).as_posix())
def test_a_saved_run_opens_whole_with_the_same_forecasts(folder):
    run = rl.load(folder)
    for at, saved in json.loads((folder / "forecast.json").read_text(encoding="utf-8")).items():
        issued = run.forecast(None if at == "newest" else at).to_dict()["forecasts"]
        for ours, theirs in zip(issued, saved, strict=True):
            for key, expected in theirs.items():
                assert ours[key] == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert all(len(run.tables[name].columns) for name in run.tables)
    assert run.study.title in run.report()
