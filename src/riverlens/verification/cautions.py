"""The verdict on a model and the worst evidence against it, as every forecast carries them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock, duration_words
from riverlens.common.tables import Tables
from riverlens.common.words import count_words, list_words, number_words
from riverlens.features import Gauge
from riverlens.scores import bias_words
from riverlens.verification.fitness import (
    NO_USE,
    PEAKS,
    TOLERANCE,
    TREND,
    UNVERIFIED,
    error_ratios,
    fitness_table,
)
from riverlens.verification.floods import flood_level, flood_table

# A 90 % band that holds less than this share of the floods' rises is too narrow there.
_LEAST_HELD = 0.7
# The folds' models learn from less than the final one, and a loss as small as this is no news.
_LEAST_LOSS = 1.05
_UNGAUGED = "The model never learned from this river's own flow: it is simulated as ungauged."


def verdict_tables(tables: Mapping[str, pd.DataFrame], target: Gauge, clock: Clock) -> Tables:
    """From a run's other tables: the `floods`, each lead's `fitness`, and the `cautions`."""
    if "simulation" in tables:
        return {"cautions": pd.DataFrame({"kind": ["verdict"], "text": [_UNGAUGED]})}
    judge = _Judge(tables, target, clock)
    rows = [("verdict", " ".join(judge.verdict())), *(("evidence", s) for s in judge.evidence())]
    cautions = pd.DataFrame(rows, columns=["kind", "text"])
    return {"floods": judge.floods, "fitness": judge.fitness, "cautions": cautions}


def part_words(part: str) -> str:
    return {"test": "the test period", "validation": "the folds", "train": "training"}[part]


def _hindsight_words(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """A sentence on observed rain that is passed off as a weather forecast."""
    if "rain_forecasts" in tables:
        for row in tables["rain_forecasts"].query("is_hindsight").itertuples():
            yield (
                f'"{row.series}" matches the rain gauges too well to be a real forecast '
                f"(correlation {row.correlation:.3f}). The model's skill is then that of "
                "perfect future rain, and no forecast on duty will have it."
            )


def peak_error_words(flood: Any, target: Gauge) -> str:
    """A clause on the forecast for the time of the peak, from a row of the `floods` table."""
    if pd.isna(flood.forecast_for_peak):
        return "no forecast could be issued for its peak"
    what = "the simulation of its peak"
    if flood.lead_hours:
        what = f"the forecast for its peak, {duration_words(flood.lead_hours * HOUR)} ahead,"
    size = target.amount(flood.forecast_for_peak)
    return f"{what} was {bias_words(flood.error_percent)} ({size})"


def flood_name(flood: Any, target: Gauge, clock: Clock) -> str:
    """A flood's size, its time and the rows that it lies in."""
    size = ("at least " if flood.peak_in_gap else "") + target.amount(flood.peak)
    return f"{size} at {clock.label_words(flood.peak_time)}, in {part_words(flood.part)}"


class _Judge:
    """The sentences about one model."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], target: Gauge, clock: Clock) -> None:
        self.tables = tables
        self.target = target
        self.clock = clock
        self.periods = tables["periods"].set_index("part")
        self.floods = flood_table(tables, target.scale.floor)
        self.fitness = fitness_table(tables, self.floods, target.scale.floor)
        self.leads = list(self.fitness.lead_hours)
        self.usable = self.fitness[self.fitness.use != NO_USE]
        self.ratios = error_ratios(tables)

    def verdict(self) -> Iterator[str]:
        """A sentence for each use, from the shortest lead on."""
        yield from _hindsight_words(self.tables)
        if self.periods.peak["train"] <= self.target.scale.floor:
            yield "Do not use it. The target never varies in training, so it has learned nothing."
            return
        say = {
            PEAKS: self._peaks,
            TREND: self._trend,
            UNVERIFIED: self._unverified,
            NO_USE: self._no_use,
        }
        beaten_by = self.fitness.reference.where(self.fitness.use == NO_USE, "")
        for (use, _), rows in self.fitness.groupby(["use", beaten_by], sort=False):
            yield say[use](rows)
        if "warning_scores" in self.tables and (self.fitness.use == NO_USE).any():
            # Doubt of the model must not quieten an alarm.
            yield "Heed a warning all the same."

    def evidence(self) -> Iterator[str]:
        yield from self._largest_flood()
        yield from self._no_test_on_floods()
        yield from self._other_losses()
        yield from self._unclear_gains()
        yield from self._narrow_bands()
        yield from self._failed_checks()

    def _at(self, leads: Iterable[float], every: str = " at every lead") -> str:
        """The leads after a space, with neighbours as a range. A simulation has none."""
        chosen = sorted(set(leads))
        if len(chosen) == len(self.leads) > 1:
            return every
        places = pd.Series([self.leads.index(lead) for lead in chosen], chosen)
        names = []
        for _, run in places.groupby(places - np.arange(len(places))):
            words = [duration_words(lead * HOUR) for lead in run.index]
            names += words if len(words) < 3 else [f"{words[0]} to {words[-1]}"]
        opening = " from " if len(names) == 1 < len(chosen) else " at "
        return opening + list_words(names) if any(chosen) else ""

    def _peaks(self, rows: pd.DataFrame) -> str:
        amount = self.target.amount
        largest = rows.up_to.max()
        best, rest = rows[rows.up_to == largest], rows[rows.up_to < largest]
        words = f"Use the model{self._at(best.lead_hours)} for floods up to {amount(largest)}"
        if largest >= self.floods.peak.max():
            count = int(best.floods.max())
            which = f"largest of the {count}" if count > 1 else "only one"
            words += f", the {which} that it was checked on"
        for size, leads in rest.groupby("up_to", sort=False).lead_hours:
            words += f", and{self._at(leads)} only up to {amount(size)}"
        return f"{words}."

    def _trend(self, rows: pd.DataFrame) -> str:
        first, last = rows.iloc[0], rows.iloc[-1]
        at = self._at(rows.lead_hours, " at any lead")
        words = (
            f"Do not rely on the model for the height of a flood{at}: it missed "
            f"{first.floods - first.peaks_met} of {count_words(first.floods, 'peak')} by more "
            f"than {TOLERANCE} %"
        )
        if len(rows) > 1:
            words += f"{self._at([first.lead_hours])}, and {last.floods - last.peaks_met}"
            words += self._at([last.lead_hours])
        return f"{words}."

    def _unverified(self, rows: pd.DataFrame) -> str:
        level = self.target.amount(flood_level(self.periods))
        return (
            f"The model is not verified on floods{self._at(rows.lead_hours, '')}: no flood, which "
            f"is a peak above {level}, was measured in the rows that it was checked on."
        )

    def _no_use(self, rows: pd.DataFrame) -> str:
        worst = rows.loc[rows.rmse_ratio.idxmax()]
        at = self._at([worst.lead_hours]) if len(rows) > 1 else ""
        return (
            f"Do not use the model{self._at(rows.lead_hours, ' at any lead')}: it does not beat "
            f"{worst.reference}. In {part_words(worst.part)}, its error{at} is "
            f"{_excess_words(worst.rmse_ratio)}."
        )

    def _largest_flood(self) -> Iterator[str]:
        """A sentence on the lead that did worst on the largest flood, if that missed."""
        rows = self.floods[self.floods.peak_time.isin(self.floods.peak_time.head(1))]
        misses = rows.error_percent.abs().fillna(float("inf"))
        if misses.max() > TOLERANCE:
            flood = rows.loc[misses.idxmax()]
            name = flood_name(flood, self.target, self.clock)
            error = peak_error_words(flood, self.target)
            yield f"In the largest flood that it was checked on ({name}), {error}."

    def _no_test_on_floods(self) -> Iterator[str]:
        if "test" not in self.periods.index:
            yield "There is no test period, so only the folds have checked the model."
        elif len(self.floods) and not (self.floods.part == "test").any():
            yield (
                "The test period holds no flood, so the final model is not verified on floods: "
                "only the folds' models are."
            )

    def _other_losses(self) -> Iterator[str]:
        """Sentences on losses to a reference, at leads that may be used all the same."""
        ratios = self.ratios[self.ratios.lead_hours.isin(self.usable.lead_hours)]
        lost = ratios[ratios.ratio >= _LEAST_LOSS]
        for (part, reference), rows in lost.groupby(["part", "reference"]):
            at = self._at(rows.lead_hours)
            excess = ("up to " if len(rows) > 1 else "") + _excess_words(rows.ratio.max())
            yield f"In {part_words(part)} it loses to {reference}{at}: its error is {excess}."

    def _unclear_gains(self) -> Iterator[str]:
        unclear = self.usable[["part", "lead_hours"]].merge(self.ratios).query("~is_clear")
        for reference, rows in unclear.groupby("reference", sort=False):
            where = part_words(rows.part.iloc[0])
            yield f"In {where}, its gain on {reference} could be chance{self._at(rows.lead_hours)}."

    def _narrow_bands(self) -> Iterator[str]:
        sums = self.floods.groupby("lead_hours")[["rise_in_band", "rise_rows"]].sum()
        held = (sums.rise_in_band / sums.rise_rows).dropna()
        if held.min() < _LEAST_HELD:
            lead = held.idxmin()
            count = self.floods.peak_time.nunique()
            rises = f"the rises of {count} floods" if count > 1 else "the rise of its one flood"
            yield (
                f"The 90 % band is too narrow while a flood rises:{self._at([lead])} it held "
                f"{sums.rise_in_band[lead]:,} of {sums.rise_rows[lead]:,} readings on {rises}."
            )

    def _failed_checks(self) -> Iterator[str]:
        if "physical_checks" not in self.tables:
            return
        checks = self.tables["physical_checks"]
        failed = [
            f'"{check}"{self._at(rows.lead_hours)}'
            for check, rows in checks[~checks.passed].groupby("check", sort=False)
        ]
        if failed:
            noun = "checks" if len(failed) > 1 else "check"
            yield f"It fails the physical {noun} {'; '.join(failed)}."


def _excess_words(ratio: float) -> str:
    if ratio >= 2:
        return f"{number_words(ratio, 2)} times as large"
    return f"{100 * (ratio - 1):.0f} % larger" if ratio >= 1.005 else "as large"
