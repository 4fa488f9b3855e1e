"""A real scheduler and real workers, each a process of its own on the loopback address."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client
from support import write_study

import riverlens as rl
from riverlens.cli import progress
from riverlens.clock import Clock, parse_duration
from riverlens.execution import cluster
from riverlens.simulator import simulate_basin
from riverlens.storage.manifest import read_manifest

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and the workers' processes."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def start(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        file = folder / "scheduler.json"
        while not (file.exists() and file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", ".")
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_run_outlives_a_worker_and_equals_the_local_one(
    dask, short_river, tmp_path, riverlens, monkeypatch
):
    address, workers = dask
    study = write_study(tmp_path, short_river, ("3h", "6h"))
    assert riverlens("run", study, "--out", tmp_path / "local")[0] == 0

    def sabotage(results, total, label):
        (tmp_path / "gauges.csv").unlink(missing_ok=True)  # So that no worker can lean on it.
        for done, result in enumerate(results, 1):
            if workers[0].poll() is None:
                assert done < total
                workers[0].kill()
                workers[0].wait()
            yield result

    monkeypatch.setattr(progress, "show_progress", sabotage)
    status, _, err = riverlens("run", study, "--out", tmp_path / "far", "--scheduler", address)
    assert status == 0, err
    assert [worker.poll() is None for worker in workers] == [False, True]
    local, far = (read_manifest(tmp_path / name) for name in ("local", "far"))
    assert "tables/hindcast.csv" in local.outputs
    for name in local.tables:
        assert far.outputs[f"tables/{name}.csv"] == local.outputs[f"tables/{name}.csv"], name
    assert far.sha256 == local.sha256


def test_a_basin_on_the_cluster_equals_the_local_one(dask, tmp_path):
    study = simulate_basin(0.1).write(tmp_path)
    study.write_text(study.read_text() + '[model]\ntype = "persistence"\n[split]\nfolds = 2\n')
    local = rl.run(study)
    far = rl.run(study, out=tmp_path / "far", scheduler=dask[0])
    assert (len(far.runs), far.failures) == (5, {})
    assert far.forecast().to_frame().equals(local.forecast().to_frame())
    assert "Without routing" in (tmp_path / "far/sites/rivermouth/report.html").read_text("utf-8")


def test_a_workers_refusal_and_another_version_reach_the_user(dask, monkeypatch):
    clock = Clock(parse_duration("1h"))
    with cluster.connect(dask[0]) as tasks:
        assert tasks(Clock.steps, clock, [parse_duration("3h"), clock.step], "Counting") == [3, 1]
        with pytest.raises(rl.InputError, match="no multiple of the step"):
            tasks(Clock.steps, clock, [parse_duration("90min")], "Counting")
        monkeypatch.setattr(cluster, "code_version", lambda: "0.0.1")
        with pytest.raises(rl.InputError, match="Install the same on all"):
            tasks(Clock.steps, clock, [clock.step], "Counting")


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_unreachable_scheduler_is_one_error(
    short_river, tmp_path, riverlens, monkeypatch, is_listening
):
    study = write_study(tmp_path, short_river)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_listening:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        status, out, err = riverlens(
            "run", study, "--out", tmp_path / "run", "--scheduler", address
        )
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f'No Dask scheduler answers at "{address}"' in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gauges.csv", "study.toml"]


def test_a_missing_extra_gives_the_install_command(finished, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rl.InputError, match="pip install") as refusal:
        rl.run(finished.study, scheduler="tcp://127.0.0.1:1")
    project = Path(str(refusal.value).split('"')[-2].removesuffix("[cluster]"))
    assert (project / "pyproject.toml").is_file()
