import datetime as dt
import json
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import write_study

import riverlens as rl
from riverlens.cli import progress
from riverlens.common.tasks import LocalTasks
from riverlens.execution import resuming
from riverlens.execution.codec import UnsupportedError, decode, encode
from riverlens.execution.resuming import ResultStore, ResumedTasks, fingerprint
from riverlens.storage.swapping import work_folder

TIMES = pd.date_range("2021-03-28", periods=3, freq="h", tz="Europe/Madrid", name="time")
TABLE = pd.DataFrame(
    {
        "time": TIMES.tz_convert("+10:00").insert(1, pd.NaT)[:3],
        "naive": TIMES.tz_localize(None),
        "lead": pd.to_timedelta([1, 2, None], "h"),
        "id": ["01", None, ""],
        "mixed": ["sqrt", 0.5, None],
        "words": pd.Series(["a", "b", "c"], dtype=object),
        "count": pd.array([1, None, 3]),
        "phase": pd.Categorical(["rise", None, "fall"], ["rise", "fall"], ordered=True),
        7: np.float32([0.1, np.nan, np.inf]),
    }
)
CALLS = []


@dataclass
class Foreign:
    value: int


def scale(values, factor):
    CALLS.append(factor)
    return values * factor if factor else Foreign(0)


def through_store(value, folder):
    assert ResultStore(folder).put("key", value)
    return ResultStore(folder).get("key")


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE.set_index(TIMES), TABLE.set_index(["id", "lead"]), TABLE[:0], TABLE[[]]],
)
def test_tables_come_back_exactly(table, tmp_path):
    back = through_store(table, tmp_path)
    assert_frame_equal(back, table, check_exact=True, check_index_type=True)
    assert fingerprint(back) == fingerprint(table)


ATOMS = st.sampled_from(
    [np.float32(0.1), np.True_, TIMES[0], pd.Timedelta("3h"), dt.date(2020, 1, 1), Path("a"), b"x"]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ATOMS
VALUES = st.recursive(
    LEAVES,
    lambda parts: st.lists(parts) | st.tuples(parts, parts) | st.dictionaries(ATOMS, parts),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_plain_values_keep_their_types_and_are_told_apart(value, other):
    arrays = []
    form = encode(value, lambda array: arrays.append(array) or len(arrays) - 1)
    assert repr(decode(json.loads(json.dumps(form)), arrays.__getitem__)) == repr(value)
    assert (fingerprint(value) == fingerprint(other)) == (repr(value) == repr(other))


def test_a_whole_run_comes_back(finished, tmp_path):
    back = through_store(finished, tmp_path)
    assert fingerprint(back) == fingerprint(finished) is not None
    assert_frame_equal(back.forecast().to_frame(), finished.forecast().to_frame())


@pytest.mark.parametrize(
    "form",
    [
        ["own", "pathlib", "Path", {}],
        ["own", "riverlens.__main__", "main", {}],
        ["own", "riverlens.common.files", "Path", {}],
        ["own", "riverlens.common.files", "write_durably", {"path": "x", "content": "y"}],
        ["function", "os", "getcwd"],
    ],
)
def test_only_own_records_are_built(form):
    with pytest.raises((UnsupportedError, KeyError)):
        decode(form, None)


def resumed(folder, values, factors):
    CALLS.clear()
    results = ResumedTasks(LocalTasks(), folder)(scale, values, factors, "Scaling")
    assert all(np.array_equal(r, values * f) for r, f in zip(results, factors, strict=True) if f)
    return sorted(CALLS)


def test_only_unfinished_or_changed_work_is_done(tmp_path, monkeypatch):
    values = np.arange(2000.0)
    assert resumed(tmp_path, values, [1, 2]) == [1, 2]
    assert resumed(tmp_path, values.copy(), [3, 2, 1]) == [3]
    values[1000] += 1e-9
    assert resumed(tmp_path, values, [1, 2]) == [1, 2]
    monkeypatch.setattr(resuming, "code_version", lambda: "next")
    assert resumed(tmp_path, values, [1, 2]) == [1, 2]


def test_a_result_with_no_form_is_not_stored(tmp_path):
    assert resumed(tmp_path, np.ones(3), [0, 1]) == [0, 1]
    assert resumed(tmp_path, np.ones(3), [0, 1]) == [0]
    assert fingerprint(lambda: 1) is fingerprint(Foreign(1)) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-40],
        lambda b: b[:9000] + b"?" + b[9001:],
        lambda b: pickle.dumps(1),
        lambda b: b"",
    ],
)
def test_a_damaged_result_is_made_again(tmp_path, damage):
    resumed(tmp_path, np.arange(2000.0), [2])
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert resumed(tmp_path, np.arange(2000.0), [2]) == [2]


def test_a_store_that_cannot_be_written_stops_nothing(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert resumed(tmp_path / "file", np.ones(3), [1, 2]) == [1, 2]
    assert caplog.text.count("could not be kept") == 1


class Counter:
    """Counts the tasks that each job is given, and can press Ctrl-C at the end of one."""

    def __init__(self, stop_after=None):
        self.jobs, self.stop_after = [], stop_after

    def __call__(self, results, total, label):
        self.jobs.append((label, total))
        yield from results
        if label == self.stop_after:
            raise KeyboardInterrupt


def test_an_interrupted_run_redoes_nothing_and_gives_the_same(short_river, finished, tmp_path):
    study, out = finished.study, tmp_path / "run"
    first, second = Counter("Explaining"), Counter()
    with pytest.raises(KeyboardInterrupt):
        rl.run(study, data=short_river, out=out, tasks=LocalTasks(first))
    with pytest.raises(rl.InputError, match="not finished"):
        rl.load(out)
    result = rl.run(study, data=short_river, out=out, tasks=LocalTasks(second))
    assert len(first.jobs) > 1
    assert not set(first.jobs) & set(second.jobs)
    for name, table in finished.tables.items():
        assert_frame_equal(result.tables[name], table, check_exact=True)
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("change", ["data", "settings"])
def test_a_changed_run_reuses_nothing(short_river, finished, tmp_path, change):
    studies, data = [finished.study] * 2, [short_river, short_river.copy()]
    if change == "data":
        data[1].iloc[100, 0] += 0.001
    else:
        studies[1] = finished.study.model_copy(update={"seed": 1})
    counters = Counter("Fitting models"), Counter("Fitting models")
    for study, records, counter in zip(studies, data, counters, strict=True):
        with pytest.raises(KeyboardInterrupt):
            rl.run(study, data=records, out=tmp_path / "run", tasks=LocalTasks(counter))
    assert counters[0].jobs == counters[1].jobs


def test_ctrl_c_exits_cleanly_and_another_process_resumes(short_river, tmp_path, riverlens):
    study, out = write_study(tmp_path, short_river), tmp_path / "run"
    # Windows can send Ctrl-C only to a whole console, so the process presses it itself.
    script = (
        "import _thread, signal; from threading import Thread; from riverlens.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "Thread(target=lambda: (input(), _thread.interrupt_main()), daemon=True).start()\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "run", study, "--out", out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not list(work_folder(out).glob("tasks/*.npz")):
            time.sleep(0.01)
        _, err = run.communicate("\n")
    assert run.returncode == 130
    assert "Traceback" not in err
    assert "repeat the command to resume" in err

    status, _, err = riverlens("run", study, "--out", out)
    assert status == 0
    assert "finished by an earlier run" in err
    assert not work_folder(out).exists()


def test_a_log_gets_an_occasional_plain_line(monkeypatch, capsys):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setattr(progress, "monotonic", iter(range(0, 1000, 20)).__next__)
    assert list(progress.show_progress(range(10), 10, "Fitting")) == list(range(10))
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines() == [
        "Fitting: 2 of 10 done, about 3 min left.",
        "Fitting: 4 of 10 done, about 2 min left.",
        "Fitting: 6 of 10 done, about 80 s left.",
        "Fitting: 8 of 10 done, about 40 s left.",
    ]


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "monotonic", iter(range(0, 1000, 20)).__next__)
    list(progress.show_progress(range(2), 4, "Fitting [/x]"))
    err = capsys.readouterr().err
    assert "Fitting [/x]" in err
    assert "about 40 s left" in err
