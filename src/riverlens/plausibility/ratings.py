"""Whether a series' rating can be that of its gauge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riverlens.common.words import amount_words, number_words
from riverlens.errors import InputError
from riverlens.plausibility.finding import Finding
from riverlens.records import Rating, Records, read_rating
from riverlens.records.units import convert
from riverlens.study import Study

# Only floods pass the top of a sound table, whereas a creek may mostly lie dry at its bottom.
_MOST_ABOVE, _MOST_BELOW = 0.05, 0.8


@dataclass(frozen=True)
class RatingUse:
    """A series' rating, and the series' readings as levels in that rating's unit."""

    series: str
    rating: Rating
    levels: np.ndarray

    @property
    def above(self) -> float:
        return float(np.mean(self.levels > self.rating.levels[-1]))

    @property
    def below(self) -> float:
        """The share of readings at which the river has the table's least flow, or less."""
        return float(np.mean(self.rating.flow_at(self.levels) <= self.rating.flows[0]))

    def __str__(self) -> str:
        rating = self.rating
        scale = "linear" if np.isnan(rating.offsets).all() else "logarithmic"
        return (
            f"{self.series}: {len(rating.levels):,} points, {scale}, for "
            f"{_span(rating.levels, rating.level_unit)} and {_span(rating.flows, rating.flow_unit)}"
            f"; the record has {_span(self.levels, rating.level_unit)}"
        )


def rating_uses(study: Study, records: Records) -> Iterator[RatingUse]:
    for name, settings in study.series.items():
        values, unit = records.values[name].dropna().to_numpy(), records.units[name]
        if settings.rating is None or not len(values):
            continue
        try:
            rating = read_rating(settings.rating, name)
            own = rating.flow_unit if settings.kind == "flow" else rating.level_unit
            values = convert(values, unit or own, own, settings.area)
        except InputError:  # A worker has no files, and a study may work in any unit.
            continue
        levels = rating.level_at(values) if settings.kind == "flow" else values
        yield RatingUse(name, rating, levels)


def rating_findings(study: Study, records: Records) -> Iterator[Finding]:
    for use in rating_uses(study, records):
        if use.above > _MOST_ABOVE:
            where = f"{100 * use.above:.0f} % of the time above"
        elif use.below > _MOST_BELOW:
            where = f"{100 * use.below:.0f} % of the time at or below the start of"
        else:
            continue
        yield Finding(
            use.series,
            f"lies {where} its rating, for {_span(use.rating.levels, use.rating.level_unit)}",
            "Check that both have one gauge and datum, and check level_unit, flow_unit and the "
            f"columns in [series.{use.series}.rating].",
        )


def _span(values: np.ndarray, unit: str) -> str:
    return f"{number_words(values.min())} to {amount_words(values.max(), unit)}"
