"""What a report is made from, and the look-ups that its sections share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock, duration_words
from riverlens.common.words import count_words
from riverlens.features import FeatureSet, Gauge
from riverlens.models.kinds import kind_of
from riverlens.numerics.sampling import leads_to_draw
from riverlens.study import Study
from riverlens.verification import POOLED
from riverlens.verification.cautions import part_words as part_words
from riverlens.verification.fitness import judged_parts
from riverlens.verification.floods import floods_among

# Okabe and Ito's colours, then Tol's: told apart with any colour vision.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933")
_MORE = ("#882255", "#44AA99", "#DDCC77", "#117733", "#AA4499", "#88CCEE", "#CC6677", "#777777")


class Finished(Protocol):
    @property
    def study(self) -> Study: ...
    @property
    def clock(self) -> Clock: ...
    @property
    def feature_set(self) -> FeatureSet: ...
    @property
    def judged(self) -> Mapping[str, pd.DataFrame]: ...


class Results:
    """A finished run as a report sees it. Leads are in hours, as in the tables."""

    def __init__(self, run: Finished) -> None:
        self.study, self.clock, self.tables = run.study, run.clock, run.judged
        self.gauges, self.simulates = run.feature_set.gauges, run.feature_set.simulates
        self.kind = kind_of(run.study)
        self.target: Gauge = run.feature_set.target_gauge

    @property
    def explains_change(self) -> bool:
        """Whether the model starts from the last known value, and only the rest is explained."""
        return self.kind.explains_change and not self.simulates

    @cached_property
    def leads(self) -> list[float]:
        return sorted(set(self.tables["scores"].lead_hours))

    @cached_property
    def drawn_leads(self) -> list[float]:
        """From those that were explained, since a model of many leads explains only some."""
        explained = set(self.tables["importance"].lead_hours)
        return leads_to_draw([lead for lead in self.leads if lead in explained] or self.leads)

    @property
    def main_lead(self) -> float:
        """The lead that the page opens at, and that `findings` speaks of."""
        return self.drawn_leads[len(self.drawn_leads) // 2]

    @cached_property
    def periods(self) -> pd.DataFrame:
        return self.tables["periods"].set_index("part")

    @cached_property
    def parts(self) -> list[str]:
        """The judged parts, the one to trust first: the test, unless it holds no flood."""
        return judged_parts(self.tables["periods"], self.tables["floods"])

    def flood_count(self, part: str) -> int:
        floods = floods_among(self.tables["events"], self.tables["periods"])
        floods = (
            floods[floods.part != "test"] if part == "train" else self.select("floods", part=part)
        )
        return int(floods.peak_time.nunique())

    def rows_words(self, part: str) -> str:
        """A part with its floods, since a figure from quiet rows says little."""
        count = self.flood_count(part)
        return f"{part_words(part)} ({count_words(count, 'flood') if count else 'no flood'})"

    @cached_property
    def by_chance(self) -> set[str]:
        """The series whose link with the river could be chance."""
        if (times := self.tables.get("travel_times")) is None:
            return set()
        return set(times.series[times.finding == "chance"])

    def select(self, table: str, **equal: object) -> pd.DataFrame:
        """The rows of a table whose columns have these values."""
        rows = self.tables[table]
        return rows[np.all([rows[column] == value for column, value in equal.items()], axis=0)]

    def scores(self, part: str, column: str = "value") -> pd.DataFrame:
        """Leads by metrics, for a part as a whole."""
        pooled = self.select("scores", part=part, fold=POOLED)
        return pooled.pivot(index="lead_hours", columns="metric", values=column)

    def verdicts(self, part: str) -> pd.DataFrame:
        return self.select("verdicts", part=part, fold=POOLED).set_index("lead_hours")

    def series_label(self, name: str) -> str:
        radars = {gauge.radar: gauge.place for gauge in self.gauges.values()}
        return self.gauges[name].label if name in self.gauges else radars.get(name, name)

    def colour(self, series: str) -> str:
        """A series keeps one colour throughout."""
        colours = _PALETTE + _MORE
        return colours[list(self.study.every_series | self.gauges).index(series) % len(colours)]


def lead_words(lead_hours: float) -> str:
    return duration_words(lead_hours * HOUR)
