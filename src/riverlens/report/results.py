"""What a report is made from, and the look-ups that its sections share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock, duration_words
from riverlens.common.words import count_words
from riverlens.features import FeatureSet
from riverlens.models.kinds import kind_of
from riverlens.numerics.sampling import leads_to_draw
from riverlens.study import Study
from riverlens.verification import POOLED
from riverlens.verification.cautions import part_words as part_words
from riverlens.verification.fitness import judged_parts
from riverlens.verification.floods import floods_among

# Okabe and Ito's colours, then Tol's: told apart with any colour vision.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933"),
    *("#882255", "#44AA99", "#DDCC77", "#117733", "#AA4499", "#88CCEE", "#CC6677", "#777777"),
)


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
        self.study = run.study
        self.clock = run.clock
        self.tables = run.judged
        self.kind = kind_of(run.study)
        self.gauges = run.feature_set.gauges
        self.simulates = run.feature_set.simulates
        self.target = run.feature_set.target_gauge
        # The model starts from the last known value, and only the rest is explained.
        self.explains_change = self.kind.explains_change and not self.simulates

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
    def record(self) -> pd.DataFrame:
        """The `observed` target and any catchment `rain`, by time."""
        return self.tables["hydrograph"].set_index("time")

    def hindcast(self, lead: float) -> pd.DataFrame:
        """The hindcast at one lead, by valid time."""
        return self.select("hindcast", lead).set_index("valid_time").sort_index()

    @cached_property
    def parts(self) -> list[str]:
        """The judged parts, the one to trust first: the test, unless it holds no flood."""
        return judged_parts(self.tables["periods"], self.tables["floods"])

    def flood_count(self, part: str) -> int:
        floods = self.select("floods", part=part)
        if part == "train":
            floods = floods_among(self.tables["events"], self.periods).query("part != 'test'")
        return int(floods.peak_time.nunique())

    def rows_words(self, part: str) -> str:
        """A part with its floods, since a figure from quiet rows says little."""
        return f"{part_words(part)} ({floods_words(self.flood_count(part))})"

    @cached_property
    def by_chance(self) -> set[str]:
        """The series whose link with the river could be chance."""
        return set(self.select("travel_times", finding="chance").get("series", ()))

    def select(self, table: str, lead_hours: float | None = None, **equal: object) -> pd.DataFrame:
        """The rows of a table whose columns have these values. A table that is missing has none."""
        if table not in self.tables:
            return pd.DataFrame()
        rows = self.tables[table]
        if lead_hours is not None:
            equal["lead_hours"] = lead_hours
        return rows[np.all([rows[column] == value for column, value in equal.items()], axis=0)]

    def scores(self, part: str, column: str = "value") -> pd.DataFrame:
        """Leads by metrics, for a part as a whole."""
        pooled = self.select("scores", part=part, fold=POOLED)
        return pooled.pivot(index="lead_hours", columns="metric", values=column)

    def series_label(self, name: str) -> str:
        radars = {gauge.radar: gauge.place for gauge in self.gauges.values()}
        return self.gauges[name].label if name in self.gauges else radars.get(name, name)

    def colour(self, series: str) -> str:
        """A series keeps one colour throughout."""
        return PALETTE[list(self.study.every_series | self.gauges).index(series) % len(PALETTE)]


def lead_words(lead_hours: float) -> str:
    return duration_words(lead_hours * HOUR)


def at_words(lead_hours: float) -> str:
    """Words like " at 3 h". A simulation has no lead, and gets none."""
    return f" at {lead_words(lead_hours)}" if lead_hours else ""


def floods_words(count: int) -> str:
    return count_words(count, "flood") if count else "no flood"
