"""The server, driven through any order of floods and faults.

RIVERLENS_HISTORIES=200 makes a long run, with new draws each time.
"""

import os
import re
import shutil
from collections import Counter
from contextlib import ExitStack
from itertools import count, pairwise

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from local_server import local_server
from service_support import DAY, FLOOD, HOUR, LEVELS, PEAK, START, Service, river_of

from riverlens.cli import main
from riverlens.records.fetching import client
from riverlens.records.fetching import source as sources

HISTORIES = int(os.environ.get("RIVERLENS_HISTORIES", 0))
RANKS = {None: 0, "minor": 1, "major": 2, "Major": 2, "severe": 2}
ANSWERS = {
    "down": lambda flow: (503, ""),
    "error text": lambda flow: "Busy, try again",
    "empty cells": lambda flow: (flow * float("nan")).to_csv(),
    "newest only": lambda flow: flow.tail(2).to_csv(),
}
FAULTS = [*ANSWERS, *FLOOD, "typo", "full disk", "row of tomorrow", "clock back", "clock ahead"]
FAULTS += ["pager", "chat"]
HOURS = st.sampled_from([0, 1, 1, 3, 7, 14, 26])


def rank_in(title):
    """The rank of the level that a message's title says is in force."""
    said = re.search(r"(\w+) (?:flood warning|warning st)|from \w+ to (\w+)", title)
    return RANKS[said and (said[1] or said[2])]


class Duty(RuleBasedStateMachine):
    """Each rule changes something, lets time pass and runs one cycle, which is then judged."""

    def __init__(self, fitted, folder, source, counts):
        super().__init__()
        self.stack, self.counts = ExitStack(), counts
        hook = self.stack.enter_context(local_server())
        patches = self.stack.enter_context(pytest.MonkeyPatch.context())
        patches.setattr(client, "_FIRST_PAUSE_SECONDS", 0)
        self.service = Service(shutil.copytree(fitted, folder / "mill"), hook, patches)
        self.service.river = river_of(*[FLOOD] * 8)
        self.truth, self.faults = self.service.river.copy(), set()
        self.recipients, self.names = ["staff", "pager", "chat"], list(LEVELS)
        self.rank, self.unseen_since, self.stored = 0, None, set()
        source.answer = self.answer

    def teardown(self):
        self.stack.close()

    def answer(self, request):
        flow = self.service.river.flow[: self.service.now]
        flow = flow[request.query["from"] : request.query["to"]]
        fault = min(self.faults & ANSWERS.keys(), default=None)
        return ANSWERS[fault](flow) if fault else flow.to_csv()

    @initialize(hours=st.sampled_from([-30, -16, 0, 20, 90]))
    def start(self, hours):
        self.service.now = PEAK + hours * HOUR
        self.save()
        self.time_passes(0)

    def save(self):
        self.service.edit(
            dict(zip(self.names, LEVELS.values(), strict=True)),
            typo="typo" in self.faults,
            notify=[self.service.address(name) for name in self.recipients],
        )

    @rule(fault=st.sampled_from(FAULTS), hours=HOURS)
    def something_fails(self, fault, hours):
        self.faults.add(fault)
        self.save()
        self.time_passes(hours)

    @rule(hours=HOURS)
    def all_is_mended(self, hours):
        self.faults.clear()
        self.save()
        self.time_passes(hours)

    @rule(name=st.sampled_from(["major", "Major", "severe"]), has_chat=st.booleans())
    def the_study_is_edited(self, name, has_chat):
        if not self.faults & {"typo", "full disk"}:
            self.names[1], self.recipients[2:] = name, ["chat"] * has_chat
            self.save()
            self.time_passes(0)

    @rule(hours=st.sampled_from([0, 1, 14, 60]))
    def the_server_is_off(self, hours):
        self.service.restart()
        self.time_passes(hours)

    @rule(pattern=st.sampled_from(["run.log.db", ".run.log.db*/spare.db", "fetched/*/*.parquet"]))
    def a_file_is_damaged(self, pattern):
        """One copy at a time: the log is replaced before its spare is hit."""
        service = self.service
        if "full disk" in self.faults or (pattern.endswith("parquet") and self.faults):
            return
        if "spare" in pattern:
            service.log.unlink(missing_ok=True)
            self.time_passes(0)
        for file in service.folder.glob(pattern):
            file.write_bytes(b"damaged" * 100)
        service.restart()
        self.time_passes(1)

    @rule()
    def staff_clear_the_warning(self):
        if self.rank and "flow" in self.faults and "full disk" not in self.faults:
            with pytest.raises(SystemExit):
                main(["desk", str(self.service.run), "set", "none", "--by", "Duty officer"])
            self.counts["cleared by hand"] += 1
            self.rank, self.unseen_since = 0, None
            self.time_passes(0)

    @rule()
    def a_day_and_a_half_passes(self):
        for _ in range(4):
            self.time_passes(9)

    @rule(hours=HOURS)
    def time_passes(self, hours):
        service, faults = self.service, self.faults
        before, service.now = service.now, min(service.now + hours * HOUR, self.truth.index[-30])
        service.kill_gauges(*(faults & {*FLOOD}), start=before + HOUR, end=service.now)
        service.clock_error = HOUR * (30 * ("clock ahead" in faults) - 5 * ("clock back" in faults))
        service.failing = faults & {"pager", "chat"}
        feed = service.river[START - DAY : service.now].drop(columns="flow").to_csv()
        feed += f"{service.now + 2 * DAY},1,0\n" * ("row of tomorrow" in faults)
        (service.folder / "feed.csv").write_text(feed)
        sources._last_asked.clear()
        with service.full_disk() if "full disk" in faults else ExitStack():
            rank = RANKS[service.cycle()]
        self.counts["cycles"] += 1
        self.a_flood_is_known(rank)
        self.nothing_is_lowered_in_doubt(rank)
        self.staff_are_asked(rank)
        self.no_reading_is_lost()
        self.rank = rank

    @property
    def is_seen(self):
        """Whether the target's newest reading can reach the server."""
        blinding = {"down", "error text", "empty cells", "clock back", "clock ahead"}
        is_read = pd.notna(self.service.river.flow[self.service.now])
        return is_read and not self.faults & blinding

    @property
    def true_rank(self):
        return sum(self.truth.flow[self.service.now] > level for level in LEVELS.values())

    def a_flood_is_known(self, rank):
        service = self.service
        if self.is_seen:
            assert service.place.forecast, service.place.notice.reason
            if self.true_rank and service.place.forecast.is_target_sound:
                self.counts["in flood"] += 1
                assert rank >= self.true_rank
        for name in set(self.recipients) - self.faults:
            heard = [one for one in service.heard.get(name, []) if one[0].startswith("Mill")]
            assert (rank_in(heard[-1][0]) if heard else 0) == rank
            assert all(one != other for one, other in pairwise(heard))

    def nothing_is_lowered_in_doubt(self, rank):
        if rank < self.rank:
            self.counts["lowered"] += 1
            now, river = self.service.now, self.service.river
            assert not self.faults & {"typo", "clock back", "clock ahead"}
            assert pd.notna(river.flow[now])
            assert self.true_rank < self.rank
            for name in ("flow_upstream", "rain_forest"):
                assert pd.notna(river[name][now]) or river[name][now - 10 * DAY : now].count() < 2

    def staff_are_asked(self, rank):
        now, heard = self.service.now, self.service.heard.get("staff", [])
        is_dead = pd.isna(self.service.river.flow[now]) and not self.service.clock_error
        if not (is_dead and rank) or rank != self.rank:
            self.unseen_since = None
        elif self.unseen_since is None:
            self.unseen_since = now, len(heard)
        elif now - self.unseen_since[0] >= DAY:
            self.counts["asked"] += 1
            assert any("riverlens desk" in body for _, body in heard[self.unseen_since[1] :])

    def no_reading_is_lost(self):
        tables = map(pd.read_parquet, self.service.folder.glob("fetched/*/*.parquet"))
        stored = {row for table in tables for row in table.itertuples(index=False, name=None)}
        stored = {(time, flow) for time, flow in stored if pd.notna(flow) and flow != ""}
        assert stored >= self.stored
        self.stored = stored


def test_no_warning_is_lost_and_no_all_clear_is_false(fitted_on_feeds, source, tmp_path):
    counts, folders = Counter(), (tmp_path / str(number) for number in count())
    own = settings(
        max_examples=HISTORIES or 7,
        stateful_step_count=25,
        derandomize=not HISTORIES,
        phases=[Phase.generate],  # To shrink a history would take hours.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(
        lambda: Duty(fitted_on_feeds, next(folders), source, counts), settings=own
    )
    print(dict(counts))
    assert counts["in flood"] > 5
    assert counts["lowered"] > 0
