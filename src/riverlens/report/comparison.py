"""Runs side by side, as text and as a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import Clock
from riverlens.common.words import aligned, capitalised, number_words, printable
from riverlens.features import Gauge
from riverlens.numerics.sampling import leads_to_draw
from riverlens.report import drawing
from riverlens.report.blocks import (
    AtLead,
    Block,
    Figure,
    Heading,
    Points,
    Section,
    Table,
    Text,
    tabulate,
)
from riverlens.report.lstm.comparison import influence_blocks, insight_findings, probe_blocks
from riverlens.report.page import Page
from riverlens.report.results import floods_words, lead_words
from riverlens.report.wording import score_words
from riverlens.verification.comparing import GAINS, PERSISTENCE
from riverlens.verification.floods import largest_floods

TITLE = "Runs compared"
_PART_TITLES = {"test": "Test rows", "validation": "Rows from the folds"}
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999933")
# Ratios of two runs' errors.
_WORTH_SAYING = 1.1
_FAR_WORSE = 1.5


@dataclass(frozen=True, repr=False, eq=False)
class SideBySide:
    """The tables that `riverlens.Comparison` describes, with their text and page."""

    target: Gauge
    clock: Clock
    hindcast: pd.DataFrame
    scores: pd.DataFrame
    floods: pd.DataFrame
    hydrograph: pd.DataFrame
    revised: int
    influence: pd.DataFrame
    probes: pd.DataFrame
    probe_means: pd.DataFrame

    def __repr__(self) -> str:
        """The scores of the part to go by, and the findings."""
        part = self._parts[0]
        table = self._score_table(part)
        rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
        lines = aligned(rows, "<<".ljust(len(table.header), ">"))
        findings = [f"- {finding}" for finding in (*self._cautions(), *self._findings())]
        return "\n".join([self._heading(part), *lines, "", *findings])

    def _page(self) -> Page:
        leads = leads_to_draw(self.scores.lead_hours)
        alerts = [Text(caution, "alert") for caution in self._cautions()]
        sections = [
            Section("Findings", [*alerts, Points(list(self._findings()))]),
            Section("Scores", list(self._scores())),
            Section("Scatter", [AtLead(lead, list(self._scatter(lead))) for lead in leads]),
            Section("Floods", [AtLead(lead, list(self._floods(lead))) for lead in leads]),
        ]
        if len(self.influence):
            blocks = influence_blocks(self.influence, self._colours, self.clock.step)
            sections.append(Section("Steps of influence", list(blocks)))
        if len(self.probes):
            blocks = probe_blocks(self.probes, self.probe_means, self._colours)
            sections.append(Section("Cell states", list(blocks)))
        subtitle = (
            f"{capitalised(self.target.label)}, on the rows that every run forecast without "
            f"having learned from them. Times are in {self.clock.timezone}."
        )
        buttons = {lead: lead_words(lead) for lead in leads}
        return Page(TITLE, subtitle, sections, buttons, leads[len(leads) // 2])

    @cached_property
    def _parts(self) -> list[str]:
        """The shared parts, with the test rows first unless only the folds hold a flood."""
        parts = [part for part in _PART_TITLES if (self.scores.part == part).any()]
        return sorted(parts, key=lambda part: not self._flood_count(part))

    @cached_property
    def _colours(self) -> dict[str, str]:
        colours = dict(zip(self.scores.run.unique(), cycle(_COLOURS)))
        return colours | {PERSISTENCE: drawing.PERSISTENCE}

    def _flood_count(self, part: str) -> int:
        events = self.floods
        return int(events.peak_time[events.is_flood & (events.part == part)].nunique())

    def _rows_words(self, part: str) -> str:
        return f"the {_PART_TITLES[part].lower()} ({floods_words(self._flood_count(part))})"

    def _heading(self, part: str) -> str:
        times = self.hindcast.valid_time[self.hindcast.part == part]
        span = " to ".join(map(self.clock.label_words, (times.min(), times.max())))
        return f"{_PART_TITLES[part]} that all runs share, {span}"

    def _cautions(self) -> Iterator[str]:
        if "test" not in self._parts:
            yield (
                "No row is in the test period of every run. These are from the folds, which "
                "flatter a run whose features or settings were chosen on them."
            )
        elif self._parts[0] != "test":
            yield (
                "The shared test rows hold no flood, so the runs are ranked on the folds, which do."
            )
        if not self.floods.is_flood.any():
            yield "No flood peaks in the shared rows, so these scores say little about floods."
        if self.revised:
            yield f"{self.revised:,} rows are left out, since the runs' observations differ there."

    def _findings(self) -> Iterator[str]:
        trusted, *others = self._parts
        scores = self.scores[self.scores.run != PERSISTENCE]
        for lead in leads_to_draw(scores.lead_hours[scores.part == trusted]):
            runs = dict(list(scores[scores.lead_hours == lead].groupby("part")))
            at = f"At {lead_words(lead)}" if lead else "As a simulation"
            opening = f"{at}, on {self._rows_words(trusted)},"
            best = runs[trusted].sort_values("rmse", kind="stable").iloc[0]
            size = f"{score_words(best.rmse_ratio, 2)} times persistence's"
            if best.rmse_ratio >= 1:
                size += ", so no run beats persistence"
            if len(runs[trusted]) == 1:
                yield f"{opening} the error (RMSE) of {best.run} is {size}."
                continue
            words = f"{opening} {best.run} is the best run. Its error (RMSE) is {size}. "
            words += _gain_words(runs[trusted], best)
            for part in runs.keys() & others:
                errors = runs[part].set_index("run").rmse
                words += _other_part_words(self._rows_words(part), errors, best.run)
            yield words
        yield from insight_findings(self.influence, self.probes, self.clock.step)

    def _score_table(self, part: str) -> Table:
        scores = self.scores[self.scores.part == part]
        rows = []
        for _, row in scores.iterrows():
            gains = ", ".join(score_words(row[f"{metric}_gain"], 0) for metric in GAINS)
            ratios = (score_words(row[f"over_first{end}"], 2) for end in ("", "_low", "_high"))
            is_first = row.run == scores.run.iloc[0]
            rows.append(
                {
                    "Lead": lead_words(row.lead_hours),
                    "Run": row.run,
                    "Rows": f"{row.rows:,}",
                    drawing.with_unit("RMSE", self.target.unit): number_words(row.rmse, 4),
                    "Over persistence": score_words(row.rmse_ratio),
                    "NSE": score_words(row.nse),
                    "Log NSE": score_words(row.log_nse),
                    "KGE": score_words(row.kge),
                    "Bias (%)": score_words(row.bias, 1),
                    "Gain in NSE, KGE, RMSE (%)": "" if is_first else gains,
                    "Over first run (95 %)": "" if is_first else "{} ({} to {})".format(*ratios),
                }
            )
        return tabulate(rows, 2)

    def _scores(self) -> Iterator[Block]:
        for part in self._parts:
            scores = self.scores[self.scores.part == part]
            yield Heading(self._heading(part))
            if scores.lead_hours.nunique() > 1:
                figure = drawing.error_by_lead_figure(self.target.unit)
                for name, rows in scores.groupby("run", sort=False):
                    style = {"name": drawing.plain(name), "line_color": self._colours[name]}
                    figure.add_scatter(x=rows.lead_hours, y=rows.rmse, **style)
                yield Figure(figure, "The error at each lead. Lower is better.")
            yield self._score_table(part)
        yield Text(
            "The two ratios are of RMSE, so below 1 is better. A positive bias is too high. "
            "Persistence is that of the first run.",
            "note",
        )

    def _scatter(self, lead: float) -> Iterator[Block]:
        for part in self._parts:
            rows = self.hindcast[(self.hindcast.lead_hours == lead) & (self.hindcast.part == part)]
            if rows.empty:
                continue
            observed = rows.groupby("valid_time")["observed"].first()
            figure = drawing.scatter_panels(
                observed, _by_run(rows), self._colours, self.target.unit
            )
            caption = "A point above the line was forecast too high. Each panel has its own scale."
            if len(observed) > drawing.MOST_IN_A_CLOUD:
                caption += " Low values are thinned out."
            yield from (Heading(_PART_TITLES[part]), Figure(figure, caption))

    def _floods(self, lead: float) -> Iterator[Block]:
        floods = self.floods[self.floods.lead_hours == lead]
        events = floods.drop_duplicates("peak_time")
        if not floods.is_flood.any():
            yield Text("No flood peaks in the shared rows.")
        for flood in largest_floods(events, events[events.is_flood]).itertuples():
            peak = f"{self.target.amount(flood.peak)} at {self.clock.label_words(flood.peak_time)}"
            yield Heading(f"{peak}, in the {_PART_TITLES[flood.part].lower()}")
            rows = [
                {
                    "Run": row.run,
                    "Highest forecast": self.target.amount(row.forecast_peak),
                    "At the peak's time (%)": score_words(row.error_at_peak_percent, 1),
                    "Of the highest (%)": score_words(row.peak_error_percent, 1),
                    "Timing (h)": score_words(row.timing_error_hours, 1),
                    "Volume (%)": score_words(row.volume_error_percent, 1),
                }
                for row in floods[floods.peak_time == flood.peak_time].itertuples()
            ]
            yield tabulate(rows)
            caption = "Times are valid times. The table has errors: positive is too high, or late."
            yield Figure(self._flood_figure(lead, flood.start, flood.end), caption)

    def _flood_figure(self, lead: float, start: pd.Timestamp, end: pd.Timestamp) -> go.Figure:
        margin = max((end - start) / 8, 3 * self.clock.step)
        record = self.hydrograph.set_index("time").loc[start - margin : end + margin]
        times = record.index
        forecasts = _by_run(self.hindcast[self.hindcast.lead_hours == lead]).reindex(times)
        traces = [drawing.line(times, record.observed, "Observed", drawing.OBSERVED, width=2.4)]
        for name, colour in self._colours.items():
            dash = "dot" if name == PERSISTENCE else "solid"
            traces.append(drawing.line(times, forecasts[name], name, colour, dash=dash))
        return drawing.river_figure(record.get("rain"), self.clock, self.target, traces, [320])


def _by_run(hindcast: pd.DataFrame) -> pd.DataFrame:
    """One lead's forecasts, as valid times by runs."""
    return hindcast.pivot(index="valid_time", columns="run", values="forecast")


def _gain_words(runs: pd.DataFrame, best: pd.Series) -> str:
    # Intervals are against the first run, so that is one of the two that are weighed.
    first = runs.iloc[0]
    rival = runs.sort_values("rmse", kind="stable").iloc[1] if best.run == first.run else first
    other = rival if best.run == first.run else best
    is_clear = other.over_first_high < 1 or other.over_first_low > 1
    errors = runs.set_index("run").rmse
    worst = _times_words(errors, errors.idxmax(), best.run) if best.rmse > 0 else ""
    chance, link = ("is beyond chance", "and") if is_clear else ("could be chance", "though")
    return f"Its gain on {rival.run} {chance}" + (f", {link} {worst}." if worst else ".")


def _other_part_words(where: str, errors: pd.Series, best: str) -> str:
    """What the other rows say, if they turn the order round or show a far wider gap."""
    leader = errors.idxmin()
    if errors[best] > _WORTH_SAYING * errors[leader] > 0:
        return f" But on {where}, {_times_words(errors, best, leader)}."
    if errors.max() > _FAR_WORSE * errors[best] > 0:
        return f" On {where}, {_times_words(errors, errors.idxmax(), best)}."
    return ""


def _times_words(errors: pd.Series, worse: str, better: str) -> str:
    ratio = errors[worse] / errors[better]
    words = f"the error of {worse} is {number_words(ratio, 2)} times that of {better}"
    return words if ratio >= _WORTH_SAYING else ""
