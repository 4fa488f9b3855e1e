"""Runs saved by a release open in every later one. Never save these folders again."""

import json
import shutil

import pytest
from pinning import RELEASED, STUDIES, cases, issue, table_digests

import riverlens as rl
from riverlens.scores import nse
from riverlens.storage.manifest import FORMAT_VERSION

SAVED = sorted(path.parent for path in RELEASED.glob("format-*/**/pinned.json"))
RIVERS = [folder for folder in SAVED if folder.name not in ("regional", "waiting", "basin")]
# The kinds of run that each format has. From format 4, only those whose files changed.
KINDS = {1: {"hybrid", "forest"}}
KINDS[2] = KINDS[1] | {"lstm", "radar", "regional"}
KINDS[3] = KINDS[2] | {"persistence", "conceptual", "ensemble", "basin", "waiting"}
KINDS[FORMAT_VERSION] = set(STUDIES)
# What a later release may improve.
BANDS = ("quantiles", "exceedance")


def test_every_format_has_a_run_of_each_model():
    """The newest format gets its runs when it is released, and then it must get all."""
    newest = FORMAT_VERSION - (not (RELEASED / f"format-{FORMAT_VERSION}").exists())
    for number in range(1, newest + 1):
        for kind in KINDS[number]:
            assert RELEASED / f"format-{number}" / kind in SAVED


def named(folder):
    return folder.relative_to(RELEASED).as_posix()


def pinned(folder, name="pinned.json"):
    return json.loads((folder / name).read_text(encoding="utf-8"))


def close(expected):
    """SHAP and LSTMs compute in single precision, whose last digits differ among processors."""
    return pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("folder", SAVED, ids=named)
def test_a_saved_run_opens_whole(folder):
    run = rl.load(folder)
    ours, theirs = table_digests(run), pinned(folder)["tables"]
    assert list(ours) == list(theirs)
    for name, columns in theirs.items():
        assert ours[name] == pytest.approx(columns, rel=1e-12), name
    assert run.study.title in run.report()


@pytest.mark.parametrize("folder", RIVERS, ids=named)
def test_it_forecasts_the_same_through_outages_and_scenarios(folder):
    run, released = rl.load(folder), pinned(folder)["forecasts"]
    issued = {name: issue(run, arguments) for name, arguments in cases(run)}
    assert list(issued) == list(released)
    for name, expected in released.items():
        if isinstance(expected, str):
            assert issued[name] == expected, name
            continue
        if "with" in name:
            # A what-if is answered by today's response to rain.
            for ours, usual in zip(issued[name], issued["sound"], strict=True):
                assert ours["value"] >= usual["value"], name
            continue
        for ours, theirs in zip(issued[name], expected, strict=True):
            for key in ("value", "base", "contributions"):
                assert ours[key] == close(theirs[key]), (name, key)
            band = ours["quantiles"]
            assert band["0.05"] <= band["0.25"] <= ours["value"] <= band["0.95"], name


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*/hybrid")), ids=named)
def test_the_traces_that_it_is_given_hold_the_readings_of_its_folds(folder):
    run = rl.load(folder)
    rows, held = run.hindcast.query("part == 'validation'").iloc[::6], []
    for row in rows.itertuples():
        low, high = run.forecast(row.issue_time).traces.loc[row.valid_time].quantile([0.05, 0.95])
        held.append(low <= row.observed <= high)
    assert sum(held) > 0.75 * len(held)


@pytest.mark.parametrize("folder", RIVERS, ids=named)
def test_saving_it_again_in_the_newest_format_changes_no_forecast(folder, tmp_path):
    # A site needs the forecasts of those above it, so its basin is saved whole.
    whole = folder.parents[1] if folder.parent.name == "sites" else folder
    rl.load(whole).save(tmp_path / "run")
    run, again = rl.load(folder), rl.load(tmp_path / "run" / folder.relative_to(whole))
    for name, arguments in list(cases(run))[3:6]:
        assert issue(again, arguments) == issue(run, arguments), name


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*/waiting")), ids=named)
def test_a_catchment_that_waited_gets_the_scores_of_its_saved_overview(folder, tmp_path):
    region = rl.load(shutil.copytree(folder, tmp_path / "run"))
    saved = region.tables["overview"].query("catchment == 'c07' and part == 'test'")
    rows = region["c07"].hindcast.query("part == 'test'").dropna(subset=["observed", "forecast"])
    assert nse(rows.observed, rows.forecast) == pytest.approx(saved.nse.item(), abs=1e-4)


@pytest.mark.parametrize("file", sorted(RELEASED.glob("format-*/**/forecast.json")), ids=named)
def test_the_forecasts_that_were_saved_with_a_run_still_hold(file):
    run = rl.load(file.parent)
    for at, saved in pinned(file.parent, file.name).items():
        issued = run.forecast(None if at == "newest" else at).to_dict()["forecasts"]
        for ours, theirs in zip(issued, saved, strict=True):
            for key, expected in theirs.items():
                assert key in BANDS or ours[key] == close(expected)
