"""The live page under many clients, and its memory over a year. All traffic stays on 127.0.0.1."""

import asyncio
import gc
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import tomlkit

import riverlens as rl
from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch
from riverlens.simulator import simulate_basin, simulate_catchment

CLIENTS, ROUNDS, PAUSE_SECONDS, MOST_SECONDS = 50, 60, 0.1, 120
PATHS = ("/", "/sites/rivermouth", "/api/forecast")
TARGET_SECONDS, MOST_GROWTH = 0.1, 0.05
LOOKS = (30, 120, 240, 365)
DAY = pd.Timedelta(days=1)


async def _client(port: int, number: int) -> list[float]:
    """Asks for whole pages, about ten times as often as a browser asks whether one has changed."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    waits = []
    for turn in range(ROUNDS):
        path, began = PATHS[(number + turn) % len(PATHS)], time.perf_counter()
        writer.write(
            f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200")
        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        waits.append(time.perf_counter() - began)
        await asyncio.sleep(PAUSE_SECONDS)
    writer.close()
    return waits


async def _crowd(port: int) -> np.ndarray:
    clients = asyncio.gather(*(_client(port, number) for number in range(CLIENTS)))
    return np.ravel(await asyncio.wait_for(clients, MOST_SECONDS))


def print_pages() -> bool:
    """Five sites with the cheapest model, which are refreshed over and over."""
    with tempfile.TemporaryDirectory() as folder:
        study = simulate_basin(0.15).write(folder)
        quick = '[model]\ntype = "persistence"\n[split]\nfolds = 2\n[duty]\npoll = "0s"\n'
        study.write_text(f"{study.read_text()}\n{quick}")
        rl.run(study, out=(run := Path(folder, "run")))
        command = [sys.executable, "-m", "riverlens", "serve", str(run), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                port = int(re.findall(r":(\d+)/", process.stderr.readline())[0])
                family = [server := psutil.Process(process.pid), *server.children()]
                before, began = [sum(one.cpu_times()[:2]) for one in family], time.perf_counter()
                waits = asyncio.run(_crowd(port))
                own, *others = np.subtract([sum(one.cpu_times()[:2]) for one in family], before)
                took = time.perf_counter() - began
            finally:
                process.terminate()
    middle, high, highest = 1000 * np.quantile(waits, [0.5, 0.99, 1])
    print(
        f"{CLIENTS} clients, {len(waits):,} requests in {took:.1f} s: median {middle:.0f} ms, "
        f"99 % {high:.0f} ms, slowest {highest:.0f} ms. The server spent "
        f"{1000 * own / len(waits):.2f} ms of CPU on each, and refreshes {sum(others):.1f} s "
        f"meanwhile. Load average: {os.getloadavg()[0]:.1f}."
    )
    return bool(high <= 1000 * TARGET_SECONDS)


@contextmanager
def _service(records: pd.DataFrame, now: list[pd.Timestamp]) -> Iterator[tuple[int, list[bytes]]]:
    """It shows its last week, takes messages, and is down for four days of each month."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200 if (is_up := now[0].day > 4) else 404)
            self.end_headers()
            if is_up and body:
                messages.append(body)
            elif is_up:
                self.wfile.write(records[now[0] - 7 * DAY : now[0]].to_csv().encode())

        do_POST = do_GET

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, messages
        server.shutdown()


def print_memory() -> bool:
    """One river at a daily step with five trees, fed by a url: 365 refreshes, logged and drawn."""
    hourly = simulate_catchment(3).records
    daily = hourly.resample("24h", closed="right", label="right")
    records = daily.agg({"flow": "mean", "rain_forest": "sum"}).iloc[:-1].tz_localize(None)
    records = records.set_axis(records.index.tz_localize("UTC") + DAY / 2).round(2)
    now, sizes, blocks = [records.index[-366]], [], []
    with tempfile.TemporaryDirectory() as scratch, _service(records, now) as (port, messages):
        records[: now[0]].to_csv((folder := Path(scratch)) / "archive.csv")
        own = {"file": "archive.csv", "stamp": "end", "live": {"url": f"http://127.0.0.1:{port}/"}}
        levels = {"minor": float(records.flow.quantile(0.95))}
        tables = {
            "target": {"series": "flow", "leads": ["1d", "2d"], "warnings": levels},
            "series": {"flow": own | {"kind": "flow"}, "rain_forest": own | {"kind": "rain"}},
            "model": {"type": "hybrid", "n_estimators": 5},
            "split": {"folds": 2},
            "explain": {"rows": 50},
            "duty": {"poll": "0s", "notify": [f"json://127.0.0.1:{port}"]},
        }
        (folder / "study.toml").write_text(tomlkit.dumps(tables))
        # In another process, whose freed memory cannot hide a growth here.
        fit = [sys.executable, "-m", "riverlens", "run", "study.toml", "--out", "run"]
        subprocess.run(fit, cwd=folder, check=True, capture_output=True)
        watch = Watch(ServeOptions((folder / "run",)), folder)
        with patch.object(pd.Timestamp, "now", lambda zone=None: now[0].tz_convert(zone)):
            for now[0] in records.index[-365:]:
                watch.refresh()
                watch.send_messages()
                sizes.append(psutil.Process().memory_info().rss / 1e6)
                if len(sizes) in LOOKS:
                    gc.collect()
                    blocks.append(f"{sys.getallocatedblocks():,}")
        [store] = folder.glob("fetched/*/*.parquet")
        stored = len(pd.read_parquet(store))
    print(
        "Resident MB after 30, 120, 240 and 365 refreshes: "
        + ", ".join(f"{sizes[n - 1]:.0f}" for n in LOOKS)
        + f". Blocks that Python holds: {'; '.join(blocks)}"
        + f". {stored} of {365 + 7} days are in the store, and {len(messages)} messages arrived."
    )
    return sizes[-1] <= (1 + MOST_GROWTH) * sizes[119] and stored == 365 + 7
