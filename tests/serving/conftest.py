import shutil
import socket
import threading
import time
from contextlib import contextmanager
from unittest.mock import Mock

import pandas as pd
import pytest
import tomlkit
import uvicorn

import riverlens as rl
from riverlens.serving.access import Access
from riverlens.serving.server import Board, make_app
from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch

NAMES = {
    "top": "<script>alert(1)</script> & Ford",
    "a b?#%é": '"><img src=x onerror=alert(2)>{{ 7*7 }}',
    "town": "Llanfairpwllgwyngyllgogerychwyrndrobwllllantysiliogogogoch" * 2,
}


class Basin:
    """A folder with a study, its run and a record that ends now. "top" flows into "town"."""

    names = NAMES

    def __init__(self, folder, records):
        self.folder, self.run, self.records = folder, folder / "run", records

    def write(self, hours_old=0, **silent_hours):
        records = self.records.copy()
        for name, hours in silent_hours.items():
            records.iloc[-hours:, records.columns.get_loc(name)] = float("nan")
        records.iloc[: len(records) - hours_old].to_csv(self.folder / "gauges.part")
        (self.folder / "gauges.part").replace(self.folder / "gauges.csv")

    @contextmanager
    def editing(self):
        yield (tables := tomlkit.parse((self.folder / "study.toml").read_text(encoding="utf-8")))
        (self.folder / "study.toml").write_text(tomlkit.dumps(tables), encoding="utf-8")

    def flood(self, site):
        with self.editing() as tables:
            tables["sites"][site]["warnings"] = {"<b>minor": 0.001, "major": 0.002}


@pytest.fixture(scope="package")
def fitted(tmp_path_factory):
    from riverlens.simulator import simulate_basin

    own = dict(zip(NAMES, ("highford", "alderbrook", "millbridge"), strict=True))
    records = simulate_basin(0.15).records.iloc[:-150]
    records = records[[f"{kind}_{name}" for name in own.values() for kind in ("flow", "rain")]]
    now = pd.Timestamp.now("UTC").floor("h")
    records.index = pd.date_range(end=now, periods=len(records), freq="1h", name="time")
    basin = Basin(tmp_path_factory.mktemp("serving"), records)
    basin.write(hours_old=48)
    (basin.folder / "rating.csv").write_text("level,flow\n0,0\n1,10\n4,120\n")
    series = {
        name: {"file": "gauges.csv", "kind": name[:4], "label": f"<i>{name[5:]}"}
        | ({"unit": "m3/s", "rating": "rating.csv"} if name[:4] == "flow" else {})
        for name in records
    }
    sites = {
        key: {"name": NAMES[key], "series": f"flow_{name}", "inputs": [f"rain_{name}"]}
        for key, name in own.items()
    }
    sites["town"]["inputs"].append("flow_highford")
    tables = {
        "name": "</title><script>alert(3)</script>",
        "target": {"leads": ["3h", "6h"], "warnings": {"<b>minor": 900, "major": 2000}},
        "series": series,
        "sites": sites,
        "model": {"type": "persistence"},
        "split": {"folds": 2},
        "duty": {"stale_after": "3h"},
    }
    (basin.folder / "study.toml").write_text(tomlkit.dumps(tables), encoding="utf-8")
    rl.run(basin.folder / "study.toml", out=basin.run)
    basin.write()
    return basin


@pytest.fixture
def basin(fitted, tmp_path):
    return Basin(shutil.copytree(fitted.folder, tmp_path / "basin"), fitted.records)


@pytest.fixture
def serve(tmp_path):
    """A server in this process, which is refreshed by hand. Gives its board, with a `url`."""
    listener, servers = socket.create_server(("127.0.0.1", 0)), []

    def start(*runs, **options):
        board = Board(job := ServeOptions(runs, **options))
        watch = Watch(job, tmp_path)
        board.refresh = lambda: board.show(watch.refresh())
        board.refresh()
        board.watch, board.access = watch, Access(job.user_header) if job.has_desk else None
        board._pipe = Mock(send=lambda asked: answer(*watch.act(*asked)))

        def answer(snapshot, own):
            watch.send_messages()
            board.show(snapshot)
            board._answers[own.id].set_result(own)

        app = make_app(board, ["localhost"], board.access)
        config = uvicorn.Config(app, log_config=None, lifespan="off")
        servers.append(server := uvicorn.Server(config))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        while not server.started:
            time.sleep(0.01)
        board.url, board.server = f"http://127.0.0.1:{listener.getsockname()[1]}", server
        return board

    yield start
    for server in servers:
        server.should_exit = True
