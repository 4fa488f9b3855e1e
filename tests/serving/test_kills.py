"""Processes that are killed or hang in the middle of their work."""

import multiprocessing
import subprocess
import sys
import threading

import pandas as pd
import pytest
from service_support import CALM, DAY, HOUR, PEAK, START

import riverlens as rl
from riverlens.serving import server
from riverlens.serving.snapshot import ServeOptions, Snapshot

# The command at a set time. With a count, it dies at that write, before the file is in place.
COMMAND = """
import itertools, os, sys, pandas as pd
now, fatal, writes = pd.Timestamp(sys.argv[1]), int(sys.argv[2]), itertools.count(1)
pd.Timestamp.now = lambda zone=None: now.tz_convert(zone)
os.fsync = lambda _: next(writes) == fatal and os._exit(9)
from riverlens.cli import main
main(sys.argv[3:])
"""


def start(service, *arguments, dies_at_write=0):
    command = [sys.executable, "-c", COMMAND, service.now, dies_at_write, *arguments]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)


def test_a_kill_during_delivery_loses_no_message(service, riverlens):
    service.move_to(PEAK)
    take, service.hook.answer = service.hook.answer, lambda _: process.kill() or (500, "")
    process = start(service, "forecast", service.run)
    assert process.wait(120) != 0
    service.hook.answer = take
    for _ in range(2):
        assert riverlens("forecast", service.run)[0] == 0
    assert (len(service.hook.requests), service.titles()) == (2, ["major flood warning"])


@pytest.mark.parametrize("write", [1, 2], ids=["rows", "coverage"])
def test_a_kill_during_fetching_loses_no_reading(on_feeds, source, write):
    service = on_feeds
    # The service shows only its last two days.
    source.answer = lambda _: service.river.flow[service.now - 2 * DAY : service.now].to_csv()
    service.river[START:].to_csv(service.folder / "feed.csv")
    rl.load(service.run).read(None, service.now)
    service.now += DAY
    assert start(service, "explain", service.run, dies_at_write=write).wait(120) == 9
    service.now += DAY
    flow = rl.load(service.run).read(None, service.now).values.flow
    assert list(flow[START:]) == list(service.river.flow[START : service.now])
    assert not list(service.folder.glob("fetched/*/.*.part"))


def test_a_killed_replay_leaves_its_old_output_and_no_warning(service, riverlens):
    service.move_to(PEAK)
    out = service.folder / "replay.csv"
    riverlens("replay", service.run, "--from", CALM, "--to", CALM, "--out", out)
    before, span = out.read_text(), ("--from", PEAK - HOUR, "--to", PEAK)
    assert (
        start(service, "replay", service.run, *span, "--out", out, dies_at_write=1).wait(120) == 9
    )
    assert (out.read_text(), service.heard, service.log.exists()) == (before, {}, False)
    assert riverlens("replay", service.run, *span, "--out", out)[0] == 0
    assert set(pd.read_csv(out).warning) == {"major"}


def test_a_process_that_hangs_is_replaced_as_soon_as_it_counts_as_stalled(monkeypatch):
    board, restarted = server.Board(ServeOptions(())), threading.Event()
    assert board.patience == 120
    monkeypatch.setattr(server, "_HUNG_SECONDS", 0.2)
    monkeypatch.setattr(server, "_RESTART_SECONDS", 0)
    board._pipe, silent = multiprocessing.Pipe()
    board._process = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    board.start = lambda: (setattr(board, "is_closed", True), restarted.set())
    silent.send(Snapshot())
    threading.Thread(target=board.keep_running, daemon=True).start()
    assert restarted.wait(30)
    assert board._process.wait(30) != 0
