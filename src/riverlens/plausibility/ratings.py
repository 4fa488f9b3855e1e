"""Whether a series' rating can be that of its gauge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riverlens.common.words import amount_words, number_words
from riverlens.errors import InputError
from riverlens.records import Rating, Records, read_rating
from riverlens.records.units import convert
from riverlens.study import Study

# Only floods pass the top of a sound table, whereas a creek may mostly lie dry at its bottom.
_MOST_ABOVE, _MOST_BELOW = 0.05, 0.8
# With these shares outside it, a table is not that of the record at all.
_WRONG_ABOVE, _WRONG_BELOW = 0.5, 0.99
_HIGH = 0.99


@dataclass(frozen=True)
class RatingUse:
    """A series' rating, and the series' readings as levels in that rating's unit.

    `stages` are the levels that were measured at the same times, if the study has any.
    """

    series: str
    rating: Rating
    levels: np.ndarray
    stages: np.ndarray

    @property
    def outside(self) -> tuple[float, float]:
        """The shares of the record above the rating, and at or below its start."""
        rating = self.rating
        above = np.mean(self.levels > rating.levels[-1])
        return float(above), float(np.mean(rating.flow_at(self.levels) <= rating.flows[0]))

    @property
    def contradiction(self) -> str | None:
        """Words for a rating that misses the highest stages by more than half of their range."""
        known = np.flatnonzero(~np.isnan(self.stages))
        if not len(known):
            return None
        high = known[self.stages[known] >= np.quantile(self.stages[known], _HIGH)]
        rated, measured = np.median([self.levels[high], self.stages[high]], axis=1)
        if abs(rated - measured) <= (measured - np.quantile(self.stages[known], 1 - _HIGH)) / 2:
            return None
        rated, measured = (amount_words(v, self.rating.level_unit) for v in (rated, measured))
        return f"is rated at about {rated} in floods, where its stage reads {measured}"

    @property
    def is_wrong(self) -> bool:
        above, below = self.outside
        return above > _WRONG_ABOVE or below > _WRONG_BELOW or bool(self.contradiction)

    @property
    def fault(self) -> str | None:
        """Words for a record that lies too often outside the rating, or contradicts it."""
        rating, (above, below) = self.rating, self.outside
        table = f"its rating, for {_span(rating.levels, rating.level_unit)}"
        if above > _MOST_ABOVE:
            return f"lies {100 * above:.0f} % of the time above {table}"
        if below > _MOST_BELOW:
            return f"lies {100 * below:.0f} % of the time at or below the start of {table}"
        return self.contradiction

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
        is_read = records.values[name].notna()
        if settings.rating is None or not is_read.any():
            continue
        values = records.values[name][is_read].to_numpy()
        stages = np.full(len(values), np.nan)
        try:
            rating = read_rating(settings.rating, name)
            wanted = rating.flow_unit if settings.kind == "flow" else rating.level_unit
            values = convert(values, records.units[name] or wanted, wanted, settings.area)
            if name == study.target.series and (stage := study.target.stage):
                stages = records.values[stage][is_read].to_numpy()
                stages = convert(
                    stages, records.units[stage] or rating.level_unit, rating.level_unit
                )
        except InputError:  # A worker has no files, and a study may work in any unit.
            continue
        levels = rating.level_at(values) if settings.kind == "flow" else values
        yield RatingUse(name, rating, levels, stages)


def _span(values: np.ndarray, unit: str) -> str:
    return f"{number_words(values.min())} to {amount_words(values.max(), unit)}"
