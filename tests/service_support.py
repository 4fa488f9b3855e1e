"""A river on duty, whose clock, gauges, study and recipients a test controls."""

import json
import os
import sqlite3
from contextlib import contextmanager
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import tomlkit
from support import simulated_records

from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
LEVELS = {"minor": 40, "major": 100}

_RECORD = simulated_records()[["flow", "flow_upstream", "rain_forest"]]
PAST = _RECORD[:"2024-10-28"]
FLOOD, DRY = _RECORD["2024-08-21":"2024-09-01"], _RECORD["2024-10-26":"2024-10-28"]
START = PAST.index[-1]
# Of a river whose first stretch is the flood.
CALM, RISING, PEAK, OVER = (START + hours * HOUR for hours in (24, 54, 70, 240))


def river_of(*stretches):
    """The record that the run has learned from, and then these stretches."""
    river = pd.concat([PAST, *stretches])
    return river.set_axis(pd.date_range(PAST.index[0], periods=len(river), freq="h", name="time"))


class Service:
    """The folder of a study and its run. `heard` has the messages that each webhook took."""

    def __init__(self, folder, hook, monkeypatch):
        self.folder, self.run, self.log = folder, folder / "run", folder / "run.log.db"
        self.river, self.now, self.clock_error = river_of(FLOOD, DRY), CALM, 0 * HOUR
        self.hook, self.heard, self.failing, self.watch = hook, {}, set(), None
        self.tables = tomlkit.parse((folder / "study.toml").read_text(encoding="utf-8"))
        self._edits = 0
        hook.answer = self._take
        monkeypatch.setattr(pd.Timestamp, "now", lambda zone=None: self._clock(zone))
        monkeypatch.setattr("riverlens.storage.ledger._MEMORY_DISK", folder.parent)

    def _clock(self, zone):
        return (self.now + self.clock_error + pd.Timedelta(minutes=5)).tz_convert(zone)

    def _take(self, request):
        content = json.loads(request.body)
        name = content.get("topic") or request.path.strip("/")
        if name in self.failing:
            return 500, ""
        self.heard.setdefault(name, []).append((content.get("title"), content["message"]))
        return ""

    def address(self, name):
        return f"json://{self.hook.host}/{name}"

    def titles(self, name="staff"):
        return [title.removeprefix("Mill: ") for title, _ in self.heard.get(name, [])]

    def edit(self, warnings=None, typo=False, **duty):
        self.tables["duty"].update(duty)
        if warnings is not None:
            self.tables["target"]["warnings"] = warnings
        file, self._edits = self.folder / "study.toml", self._edits + 1
        file.write_text(tomlkit.dumps(self.tables) + "= =\n" * typo, encoding="utf-8")
        os.utime(file, (0, file.stat().st_mtime + self._edits))

    def kill_gauges(self, *names, start, end=None):
        self.river.loc[start:end, list(names)] = np.nan

    def move_to(self, time, data_to=None, more=""):
        """Set the clock, and write the record up to it."""
        self.now = time
        (self.folder / "gauges.csv").write_text(self.river[: data_to or time].to_csv() + more)

    def restart(self):
        self.watch = None

    def cycle(self):
        """One refresh of the server, with its messages. Gives the name of the level in force."""
        self.watch = self.watch or Watch(ServeOptions((self.run,)), self.folder)
        self.snapshot = self.watch.refresh()
        self.watch.send_messages()
        return self.snapshot.sites["run"]["warning"]

    def at(self, time, **options):
        self.move_to(time, **options)
        return self.cycle()

    @property
    def place(self):
        return self.watch.places["run"]

    @contextmanager
    def full_disk(self):
        """Nothing in the folder can be written."""
        connect = sqlite3.connect

        def read_only(path, **options):
            is_full = str(path).startswith(str(self.folder))
            return (
                connect(f"file:{path}?mode=ro", uri=True) if is_full else connect(path, **options)
            )

        full = Mock(side_effect=OSError(28, "No space left on device"))
        with patch("sqlite3.connect", read_only), patch("os.fsync", full):
            yield
