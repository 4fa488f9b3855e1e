"""Commands that write one file, pointed at what they must not lose."""

import errno
import io
import os
import shutil
import stat
import subprocess
import sys

import pytest
from support import write_study

import riverlens as rl
from riverlens.common.files import write_atomically
from riverlens.exports import FORMATS, is_forecast

POSIX = sys.platform != "win32"


@pytest.fixture(scope="module")
def template(short_river, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    short_river[-5:].to_csv(folder / "feed.csv")
    series = {"flow": {"live": {"file": "feed.csv"}}}
    study = write_study(folder, short_river, series=series, duty={"stale_after": "none"})
    rl.run(study).save(folder / "run")
    (folder / "new").mkdir()
    shutil.copy(folder / "gauges.csv", folder / "new")
    return folder


@pytest.fixture
def desk(template, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "desk"))
    return tmp_path / "desk"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "forecast run --out gauges.csv",
        "forecast run --out feed.csv",
        "forecast run --out run/model/refitted.npz",
        "forecast run --out run/report.html --format html",
        "forecast run --out new/gauges.csv --data new",
        "forecast run --out log.db --log log.db",
        "forecast run --out new",
        "forecast run --out gauges.csv/forecast.txt",
        "check study.toml --export feed.csv",
        "check study.toml --export new",
        "demo --out gauges.csv",
    ],
)
def test_an_output_in_the_wrong_place_is_refused(desk, riverlens, command):
    before = contents(desk)
    status, _, err = riverlens(*command.split())
    assert status == 2
    assert any(fix in err for fix in ("another name", "name of a file", "another place"))
    assert contents(desk) == before


@pytest.mark.parametrize(
    "command",
    [
        "forecast run --out log_counts.csv",
        "check study.toml --export log_counts.csv",
        "verify run --log log.db --out .",
    ],
)
def test_another_file_is_kept_and_an_earlier_output_is_replaced(desk, riverlens, command):
    riverlens("forecast", "run", "--at", "2024-11-01 12:00", "--log", "log.db")
    (desk / "log_counts.csv").write_text("mine")
    first, second = riverlens(*command.split()), riverlens(*command.split())
    assert (first[0], second[0]) == (0, 0)
    assert "is kept as log_counts.kept-1.csv" in first[2]
    assert [path.read_text() for path in desk.glob("*.kept-*")] == ["mine"]
    assert (desk / "log_counts.csv").read_text() != "mine"


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_is_known_again(finished, format):
    scenario = None if format == "cap" else "9mm in 2h"
    for notice in (finished.forecast(), finished.forecast(rain=scenario), finished.no_forecast("")):
        assert is_forecast(FORMATS[format](notice))


def test_no_file_of_a_run_passes_for_a_forecast(finished_folder):
    assert not any(
        is_forecast(text.decode("latin-1")) for text in contents(finished_folder).values()
    )


def test_a_replaced_file_keeps_its_link_and_permissions(tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    page.chmod(0o604)
    mode, link = page.stat().st_mode, tmp_path / "link" if POSIX else page
    if POSIX:
        link.symlink_to(page)
    write_atomically(link, "new")
    assert (page.read_text(), page.stat().st_mode, link.is_symlink()) == ("new", mode, POSIX)


@pytest.mark.skipif(not POSIX, reason="Windows has no pipes among its files")
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(rl.InputError, match="name of a file"):
        write_atomically(pipe, "new")
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_standard_output_on_a_full_disk_gets_one_message(finished_folder, riverlens, monkeypatch):
    class Full(io.StringIO):
        def flush(self):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Full())
        status, _, err = riverlens("forecast", finished_folder)
    assert status == 2
    assert "No space left on device. Free some space" in err


@pytest.mark.skipif(not POSIX, reason="Windows has no limit on a file's size")
def test_unbuffered_output_is_not_cut_short_unnoticed(finished_folder, tmp_path):
    script = (
        "import resource; from riverlens.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)); main()"
    )
    with (tmp_path / "forecast.txt").open("w") as file:
        command = [sys.executable, "-uBc", script, "forecast", finished_folder]
        ended = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=False)
    assert ended.returncode == 2
    assert "Free some space" in ended.stderr
