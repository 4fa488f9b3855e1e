"""What a report is made from, and the look-ups that its sections share."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock, duration_words
from riverlens.features import FeatureSet, Gauge
from riverlens.study import Study
from riverlens.verification import POOLED

# Figures are drawn for this many leads at most. The tables have them all.
MOST_LEADS_DRAWN = 4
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
    def tables(self) -> Mapping[str, pd.DataFrame]: ...


class Results:
    """A finished run as a report sees it. Leads are in hours, as in the tables."""

    def __init__(self, run: Finished) -> None:
        self.study, self.clock, self.tables = run.study, run.clock, run.tables
        self.gauges, self.simulates = run.feature_set.gauges, run.feature_set.simulates
        self.kind = run.study.model.kind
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
        return leads_to_draw(self.leads)

    @property
    def main_lead(self) -> float:
        """The lead that the findings speak of, and that the page opens at."""
        return self.drawn_leads[len(self.drawn_leads) // 2]

    @cached_property
    def periods(self) -> pd.DataFrame:
        return self.tables["periods"].set_index("part")

    @cached_property
    def parts(self) -> list[str]:
        """The judged parts, the one to trust first: the test, unless it holds no flood."""
        if "test" not in self.periods.index:
            return ["validation"]
        return (
            ["test", "validation"] if self.periods.holds_floods["test"] else ["validation", "test"]
        )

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
        return colours[list(self.study.every_series).index(series) % len(colours)]


def leads_to_draw(leads: Iterable[float]) -> list[float]:
    """The shortest, the longest, and a few between."""
    ordered = sorted(set(leads))
    places = np.linspace(0, len(ordered) - 1, MOST_LEADS_DRAWN).round().astype(int)
    return [ordered[place] for place in np.unique(places)]


def lead_words(lead_hours: float) -> str:
    return duration_words(lead_hours * HOUR)


def part_words(part: str) -> str:
    return {"test": "the test period", "validation": "the folds", "train": "training"}[part]
