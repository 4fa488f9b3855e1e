import hashlib
import io
import json
import shutil
import sys
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pinning import RELEASED
from support import simulated_records, study_tables

import riverlens as rl
from riverlens.common.files import csv_text, restore_text, safe_names
from riverlens.records import read_records
from riverlens.storage import manifest
from riverlens.storage.contents import Contents
from riverlens.storage.saving import write_run


@pytest.fixture
def copy(finished_folder, tmp_path):
    return shutil.copytree(finished_folder, tmp_path / "run")


def test_a_loaded_run_has_the_same_tables_and_forecast(finished, finished_folder):
    loaded = rl.load(finished_folder)
    assert list(loaded.tables) == list(finished.tables)
    for name in ("hindcast", "scores", "importance", "events", "hydrograph"):
        assert_frame_equal(
            loaded.tables[name], finished.tables[name], check_exact=True, check_dtype=False
        )
    assert_frame_equal(loaded.forecast().to_frame(), finished.forecast().to_frame())


def test_a_run_of_many_leads_has_its_hindcast_as_parquet(copy):
    leads = [f"{hours}h" for hours in range(1, 14)]
    records = simulated_records(0.2)
    study = study_tables(records, leads) | {"model": {"type": "persistence"}, "explain": {}}
    run = rl.run(rl.Study.from_dict(study), data=records)
    write_run(copy, run, "")
    many = run.hindcast
    assert_frame_equal(rl.load(copy).forecast().to_frame(), run.forecast().to_frame())
    assert [path.name for path in copy.rglob("hindcast*")] == ["hindcast.parquet"]
    loaded, rounded = rl.load(copy).hindcast, ["q05", "q50", "q95", "crps"]
    exact = many.drop(columns=rounded)
    assert_frame_equal(loaded[list(exact)], exact, check_exact=True, check_dtype=False)
    np.testing.assert_allclose(loaded[rounded], many[rounded], rtol=1e-7)
    assert list(pd.read_parquet(copy / "tables/hindcast.parquet")) == list(many)


def test_the_saved_study_of_given_series_runs_again_into_its_own_folder(finished, copy, riverlens):
    assert riverlens("run", copy / "study.toml", "--out", copy)[0] == 0
    assert np.array_equal(rl.load(copy).hindcast.forecast, finished.hindcast.forecast)
    assert_frame_equal(rl.load(copy).forecast().to_frame(), finished.forecast().to_frame())
    assert not list(copy.rglob("*.kept-*"))


def test_a_copy_of_a_run_takes_its_given_series_along(finished, copy, tmp_path):
    write_run(tmp_path / "other", rl.load(copy), "")
    shutil.rmtree(copy)
    forecast = rl.load(tmp_path / "other").forecast()
    assert_frame_equal(forecast.to_frame(), finished.forecast().to_frame())


HOURS = pd.date_range("2021-10-29", periods=120, freq="h")
DAYS = pd.date_range("2021-10-01", periods=120)
VALUES = np.random.default_rng(0).gamma(2, 3, 120)


@pytest.mark.parametrize(
    "series",
    [
        pd.Series(VALUES, HOURS),
        pd.Series(VALUES, HOURS.tz_localize("UTC").tz_convert("Europe/Madrid")),
        pd.Series(VALUES, HOURS.tz_localize("-05:00"), "float32"),
        pd.Series(VALUES, DAYS)[::-1],
        pd.Series(VALUES, DAYS.tz_localize("UTC")),
        pd.Series(VALUES, DAYS.date),
        pd.Series(VALUES, DAYS.to_period()),
        pd.Series(VALUES, HOURS.strftime("%d/%m/%Y %H:%M")),
        pd.Series([1, None, *range(118)], HOURS, "Int64"),
        pd.Series([1.5, "ice", *VALUES[2:]], HOURS),
    ],
    ids=lambda series: f"{series.index.dtype}-{series.dtype}",
)
def test_any_given_series_reads_back_the_same(series, finished, tmp_path):
    data = {"flow": series, "../flow": series, "FLOW": series}
    settings = {name: {"kind": "flow"} for name in data}
    study = rl.Study.from_dict({"target": {"series": "flow"}, "series": settings})
    run = Contents(study, finished.clock, finished.feature_set, finished.record_end, {}, {}, data)
    write_run(tmp_path / "run", run, "")
    before, after = (
        read_records(study, data=data),
        read_records(rl.Study.load(tmp_path / "run/study.toml")),
    )
    assert_frame_equal(after.values, before.values, check_exact=True)
    assert after.clock == before.clock
    assert len(list((tmp_path / "run/data").iterdir())) == 3


@pytest.mark.parametrize("name", ["manifest.json", "setup.json", "refitted.json", "refitted.npz"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"[]", None])
def test_a_damaged_model_gets_one_message(copy, riverlens, name, damage):
    path = copy / "model" / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    status, out, err = riverlens("forecast", copy)
    assert (status, out) == (2, "")
    assert name in err
    assert "Restore it, or run the study again" in err


def test_a_shortened_table_is_not_passed_off_as_whole(copy):
    path = copy / "tables/hindcast.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:50]))
    with pytest.raises(rl.InputError, match="changed since it was saved"):
        len(rl.load(copy).hindcast)


def edit_manifest(folder, change):
    manifest = json.loads((folder / "model/manifest.json").read_text())
    change(manifest)
    (folder / "model/manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99, "tables": 7}, "Upgrade riverlens"),
        ({"models": ["../verified"]}, "damaged"),
        ({"models": []}, "damaged"),
        ({"models": ["verified"]}, 'does not list "refitted"'),
        ({"tables": {}}, "does not list"),
        ({"tables": {"../../x": {}}}, "damaged"),
    ],
)
def test_an_edited_manifest_is_refused(copy, changes, message):
    edit_manifest(copy, lambda manifest: manifest.update(changes))
    with pytest.raises(rl.InputError, match=message):
        rl.load(copy)


def test_pickled_arrays_are_not_loaded_even_with_a_right_checksum(copy, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with np.load(path := copy / "model/refitted.npz") as arrays:
        names = list(arrays)
    np.savez(path, **dict.fromkeys(names, np.array([Marker()])))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    edit_manifest(copy, lambda manifest: manifest["sha256"].update({path.name: digest}))
    with pytest.raises(rl.InputError, match="damaged"):
        rl.load(copy).forecast()
    assert not (tmp_path / "ran").exists()


def test_a_run_replaced_while_it_is_open_says_so(finished, copy):
    opened = rl.load(copy)
    other = replace(finished, tables={"scores": finished.scores.head(1)})
    write_run(copy, other, "")
    with pytest.raises(rl.InputError, match="Open it again"):
        len(opened.scores)


@contextmanager
def file_size_limit(size, monkeypatch):
    if sys.platform == "win32":  # It has no such limit, so the disk is full instead.
        monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(28, "No space left")))
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_write_keeps_the_earlier_run(finished, copy, monkeypatch):
    before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    with pytest.raises(rl.InputError, match="Free some space"), file_size_limit(10**5, monkeypatch):
        write_run(copy, finished, "x" * 10**6)
    assert {path: path.read_bytes() for path in copy.parent.rglob("*") if path.is_file()} == before


def test_a_bad_destination_is_refused_before_any_reading(short_river, tmp_path):
    (tmp_path / "flows.csv").write_text("mine")
    study = rl.Study.from_dict(study_tables(short_river), tmp_path)  # Its file is not there.
    with pytest.raises(rl.InputError, match="something other than a run"):
        rl.run(study, out=tmp_path)


TEXT = st.text(st.sampled_from("=+-@'\",\n\t\r aé0"), max_size=5)


@given(st.lists(st.tuples(st.floats(), st.integers(-(2**63), 2**63 - 1), TEXT), min_size=1))
def test_pandas_reads_back_what_csv_text_writes(rows):
    table = pd.DataFrame(rows, columns=["number", "count", "text"])
    read = pd.read_csv(
        io.StringIO(csv_text(table)),
        dtype={"text": "str"},
        keep_default_na=False,
        na_values={"number": [""]},
    )
    assert not read.text.str.startswith(("=", "+", "-", "@")).any()
    assert_frame_equal(read.assign(text=restore_text(read.text)), table, check_exact=True)


@given(st.lists(st.text(max_size=80) | st.sampled_from(["a", "A", "a~2", "..", "nul", "/"])))
def test_safe_names_are_distinct_plain_names(names):
    safe = list(safe_names(dict.fromkeys(names)).values())
    assert len({name.casefold() for name in safe}) == len(set(names))
    assert all(name and name != "nul" and not set(name) & set('./\\:*?"<>| \0') for name in safe)


def test_a_basins_manifest_is_not_read_again_for_each_site(monkeypatch):
    """It lists every site's files, so that would make a refresh quadratic."""
    folder = RELEASED / "format-3" / "basin"
    basin, folders, read = rl.load(folder), [], manifest.read_manifest
    monkeypatch.setattr(manifest, "read_manifest", lambda at: folders.append(at) or read(at))
    assert len(basin.forecast()) > 1
    assert folders
    assert folder not in folders


def test_a_manifest_that_was_unreadable_for_a_moment_is_read_again(copy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "read_manifest", Mock(side_effect=rl.InputError("Too many files")))
        assert not manifest.cached_manifest(copy).outputs
    assert "study.toml" in manifest.cached_manifest(copy).outputs
