"""Replacing a run folder, with small stand-ins for a run's files."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from riverlens import InputError
from riverlens.storage.loading import RunFolder
from riverlens.storage.manifest import MANIFEST
from riverlens.storage.saving import with_manifest
from riverlens.storage.swapping import claiming, replace_folder, work_folder

NAMES = ("study.toml", "report.html", "model/setup.json", "model/verified.npz", "tables/a.csv")


def save(folder, text, names=NAMES):
    replace_folder(folder, with_manifest([(Path(name), text.encode()) for name in names], {}))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): path.read_text() for path in files}
    return {name: text for name, text in found.items() if name != MANIFEST.as_posix()}


@pytest.fixture
def run(tmp_path):
    """An earlier run, to which the user has added notes."""
    save(folder := tmp_path / "home" / "run", "old")
    (folder / "notes").mkdir()
    (folder / "notes" / "visit.txt").write_text("mine")
    return folder


def whole(text):
    return dict.fromkeys(NAMES, text) | {"notes/visit.txt": "mine"}


def before_each_change(monkeypatch, act):
    busy = []

    def wrap(original):
        def call(*arguments, **keywords):
            if not busy:
                busy.append(True)
                try:
                    act()
                finally:
                    busy.clear()
            return original(*arguments, **keywords)

        return call

    for name in ("mkdir", "fsync", "rename", "link", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))


def test_a_kill_at_any_moment_leaves_one_whole_run(run, tmp_path, monkeypatch):
    states = []

    def photograph():
        states.append(tmp_path / str(len(states)) / "run")
        shutil.copytree(run.parent, states[-1].parent, ignore=shutil.ignore_patterns("lock"))

    with monkeypatch.context() as patch:
        before_each_change(patch, photograph)
        save(run, "new")

    assert any(not state.exists() for state in states)  # The moment between the two renames.
    found = []
    for state in states:
        assert RunFolder(state).content(Path("model/verified.npz")) in (b"old", b"new")
        found.append(contents(state))
        save(state, "next")
        assert contents(state) == whole("next")
        assert list(state.parent.iterdir()) == [state]
    assert {str(sorted(f.items())) for f in found} == {
        str(sorted(whole(text).items())) for text in ("old", "new")
    }


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_at_any_moment_leaves_one_whole_run(run, monkeypatch, fault):
    outcomes = set()
    for moment in range(40):
        steps = iter(range(1000))

        def fail(steps=steps, moment=moment):
            if next(steps) == moment:
                raise fault

        with monkeypatch.context() as patch:
            before_each_change(patch, fail)
            try:
                save(run, "new")
                outcomes.add("saved")
            except (InputError, KeyboardInterrupt):
                outcomes.add("stopped")
        assert contents(run) in (whole("old"), whole("new"))
        save(run, "old")
        assert list(run.parent.iterdir()) == [run]
    assert outcomes == {"saved", "stopped"}


def test_edited_files_are_kept_and_the_earlier_runs_own_are_not(run, caplog):
    (run / "study.toml").write_text("edited")
    (run / "model/verified.npz").write_text("damaged")
    (run / "empty").mkdir()
    save(run, "new", NAMES[:-1])
    expected = whole("new") | {"study.kept-1.toml": "edited"}
    del expected["tables/a.csv"]
    assert contents(run) == expected
    assert (run / "empty").is_dir()
    assert "study.kept-1.toml" in caplog.text


def test_a_file_saved_during_the_swap_is_kept(run, monkeypatch):
    rename = os.rename

    def rename_late(source, target):
        if Path(source) == run:
            (run / "late.txt").write_text("mine too")
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_late)
    save(run, "new")
    assert contents(run) == whole("new") | {"late.txt": "mine too"}


def test_a_damaged_manifest_deletes_nothing_unknown(run):
    (run / MANIFEST).write_text("{")
    save(run, "new")
    assert contents(run).items() > whole("new").items()
    assert (run / "report.kept-1.html").read_text() == "old"


@pytest.mark.parametrize("name", ["flows.csv", "report.html", "model/manifest.json"])
def test_a_folder_of_other_files_is_refused(tmp_path, name):
    (tmp_path / "mine" / name).parent.mkdir(parents=True)
    (tmp_path / "mine" / name).write_text('{"format": 1}')
    for place in (tmp_path / "mine", tmp_path / "mine" / name):
        with pytest.raises(InputError, match="Choose a new or empty folder"):
            save(place, "new")
    assert contents(tmp_path) == {f"mine/{name}": '{"format": 1}'}


def test_a_newer_run_and_the_working_folder_are_not_replaced(run, monkeypatch):
    monkeypatch.chdir(run / "notes")
    with pytest.raises(InputError, match="working inside"):
        save(run, "new")
    (run / MANIFEST).write_text('{"format": 99, "riverlens": "9"}')
    with pytest.raises(InputError, match="Upgrade riverlens"):
        save(run, "new")
    assert contents(run) == whole("old")


def test_a_second_writer_is_refused_while_the_first_goes_on(run):
    with claiming(run), ThreadPoolExecutor() as other:
        with pytest.raises(InputError, match="Another run is writing"):
            other.submit(save, run, "second").result()
        save(run, "first")
    assert contents(run) == whole("first")
    assert not work_folder(run).exists()


def test_the_lock_of_a_killed_process_is_free(run):
    script = (
        "import sys, pathlib; from riverlens.common.locking import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, work_folder(run) / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another run is writing"):
            save(run, "second")
        holder.kill()
    save(run, "third")
    assert contents(run) == whole("third")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_still_takes_a_run(run, monkeypatch, code):
    asked = []

    def refuse(*arguments):
        asked.append(arguments)
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    save(run, "new")
    assert asked
    assert contents(run) == whole("new")
    assert not work_folder(run).exists()
