"""Runs side by side, as text and as a page."""

from collections.abc import Iterator
from itertools import cycle
from typing import Protocol

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.clock import Clock, duration_words
from riverlens.features import Gauge
from riverlens.report import drawing
from riverlens.report.blocks import AtLead, Block, Figure, Heading, Points, Section, Table, Text
from riverlens.report.drawing import axis_title, line, new_figure, plain
from riverlens.report.lstm.comparison import influence_blocks, insight_findings, probe_blocks
from riverlens.report.page import Page
from riverlens.report.results import lead_words, leads_to_draw
from riverlens.report.wording import score_words
from riverlens.sampling import sample_by_activity
from riverlens.verification.comparing import GAINS, PERSISTENCE
from riverlens.words import aligned, capitalised, number_words, printable

PART_TITLES = {"test": "Test rows", "validation": "Rows from the folds"}
TITLE = "Runs compared"
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999933")
_MOST_POINTS, _MOST_FLOODS, _PANELS_ACROSS = 1500, 3, 3


class Compared(Protocol):
    @property
    def target(self) -> Gauge: ...
    @property
    def clock(self) -> Clock: ...
    @property
    def hindcast(self) -> pd.DataFrame: ...
    @property
    def scores(self) -> pd.DataFrame: ...
    @property
    def floods(self) -> pd.DataFrame: ...
    @property
    def hydrograph(self) -> pd.DataFrame: ...
    @property
    def revised(self) -> int: ...
    @property
    def influence(self) -> pd.DataFrame: ...
    @property
    def probes(self) -> pd.DataFrame: ...
    @property
    def probe_means(self) -> pd.DataFrame: ...


def comparison_text(compared: Compared) -> str:
    """The findings, and the scores of the part to go by."""
    part = shared_parts(compared)[0]
    table = comparison_table(compared, part)
    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    lines = aligned(rows, ("<" * table.text_columns).ljust(len(table.header), ">"))
    findings = [f"- {finding}" for finding in (*cautions(compared), *comparison_findings(compared))]
    return "\n".join([part_heading(compared, part), *lines, "", *findings])


def shared_parts(compared: Compared) -> list[str]:
    return [part for part in PART_TITLES if (compared.scores.part == part).any()]


def part_heading(compared: Compared, part: str) -> str:
    times, words = (
        compared.hindcast.valid_time[compared.hindcast.part == part],
        compared.clock.label_words,
    )
    return f"{PART_TITLES[part]} that all runs share, {words(times.min())} to {words(times.max())}"


def cautions(compared: Compared) -> Iterator[str]:
    if "test" not in shared_parts(compared):
        yield (
            "No row is in the test period of every run. These are from the folds, which flatter a "
            "run whose features or settings were chosen on them."
        )
    elif not (compared.floods.part == "test").any():
        yield "No flood peaks in the shared test rows, so these scores say little about floods."
    if compared.revised:
        yield f"{compared.revised:,} rows are left out, since the runs' observations differ there."


def comparison_findings(compared: Compared) -> Iterator[str]:
    scores = compared.scores[compared.scores.part == shared_parts(compared)[0]]
    for lead in leads_to_draw(scores.lead_hours):
        runs = scores[(scores.lead_hours == lead) & (scores.run != PERSISTENCE)]
        first, ranked = runs.iloc[0], runs.sort_values("rmse", kind="stable")
        best, at = ranked.iloc[0], f"At {lead_words(lead)}" if lead else "As a simulation"
        size = f"{score_words(best.rmse_ratio, 2)} times persistence's"
        size += ", so no run beats persistence" * bool(best.rmse_ratio >= 1)
        if len(runs) == 1:
            yield f"{at}, the error (RMSE) of {best.run} is {size}."
            continue
        # Intervals are against the first run, so that is one of the two that are weighed.
        rival = ranked.iloc[1] if best.run == first.run else first
        other = rival if best.run == first.run else best
        is_clear = other.over_first_high < 1 or other.over_first_low > 1
        gap = "is beyond chance" if is_clear else "could be chance"
        verdict = f"{best.run} is the best run. Its error (RMSE) is {size}"
        yield f"{at}, {verdict}. Its gain on {rival.run} {gap}."
    yield from insight_findings(compared.influence, compared.probes, compared.clock.step)


def comparison_table(compared: Compared, part: str) -> Table:
    scores, unit = compared.scores[compared.scores.part == part], compared.target.unit
    rows = [
        [
            *(lead_words(row.lead_hours), row.run, f"{row.rows:,}", number_words(row.rmse, 4)),
            *map(score_words, (row.rmse_ratio, row.nse, row.log_nse, row.kge)),
            score_words(row.bias, 1),
            ""
            if row.run == scores.run.iloc[0]
            else ", ".join(score_words(getattr(row, f"{metric}_gain"), 0) for metric in GAINS),
            ""
            if row.run == scores.run.iloc[0]
            else "{} ({} to {})".format(
                *(
                    score_words(v, 2)
                    for v in (row.over_first, row.over_first_low, row.over_first_high)
                )
            ),
        ]
        for row in scores.itertuples()
    ]
    errors = [f"RMSE ({unit})" if unit else "RMSE", "Over persistence"]
    errors += ["NSE", "Log NSE", "KGE", "Bias (%)", "Gain in NSE, KGE, RMSE (%)"]
    return Table(["Lead", "Run", "Rows", *errors, "Over first run (95 %)"], rows, 2)


def side_by_side_page(compared: Compared) -> Page:
    leads = leads_to_draw(compared.scores.lead_hours)
    alerts = [Text(caution, "alert") for caution in cautions(compared)]
    sections = [
        Section("Findings", [*alerts, Points(list(comparison_findings(compared)))]),
        Section("Scores", list(_scores(compared))),
        Section("Scatter", [AtLead(lead, list(_scatter(compared, lead))) for lead in leads]),
        Section("Floods", [AtLead(lead, list(_floods(compared, lead))) for lead in leads]),
    ]
    if len(compared.influence):
        blocks = influence_blocks(compared.influence, _colours(compared), compared.clock.step)
        sections.append(Section("Steps of influence", list(blocks)))
    if len(compared.probes):
        blocks = probe_blocks(compared.probes, compared.probe_means, _colours(compared))
        sections.append(Section("Cell states", list(blocks)))
    subtitle = (
        f"{capitalised(compared.target.label)}, on the rows that every run forecast without "
        f"having learned from them. Times are in {compared.clock.timezone}."
    )
    buttons = {lead: lead_words(lead) for lead in leads}
    return Page(TITLE, subtitle, sections, buttons, leads[len(leads) // 2])


def _colours(compared: Compared) -> dict[str, str]:
    colours = dict(zip(compared.scores.run.unique(), cycle(_COLOURS), strict=False))
    return colours | {PERSISTENCE: drawing.PERSISTENCE}


def _scores(compared: Compared) -> Iterator[Block]:
    for part in shared_parts(compared):
        scores = compared.scores[compared.scores.part == part]
        yield Heading(part_heading(compared, part))
        if scores.lead_hours.nunique() > 1:
            up = {"title": axis_title("RMSE", compared.target.unit), "rangemode": "tozero"}
            figure = new_figure(320, xaxis={"title": "Lead (h)", "rangemode": "tozero"}, yaxis=up)
            for name, colour in _colours(compared).items():
                own = scores[scores.run == name]
                figure.add_scatter(
                    x=own.lead_hours, y=own.rmse, name=plain(name), line_color=colour
                )
            yield Figure(figure, "The error at each lead. Lower is better.")
        yield comparison_table(compared, part)
    note = "The two ratios are of RMSE, so below 1 is better. A positive bias is too high."
    yield Text(f"{note} Persistence is that of the first run.", "note")


def _scatter(compared: Compared, lead: float) -> Iterator[Block]:
    rows = compared.hindcast[compared.hindcast.lead_hours == lead]
    for part in shared_parts(compared):
        if len(own := rows[rows.part == part]):
            thinned = " Low values are thinned out." * (own.valid_time.nunique() > _MOST_POINTS)
            caption = "A point above the line was forecast too high. Each panel has its own scale."
            yield Heading(PART_TITLES[part])
            yield Figure(_scatter_figure(compared, own), caption + thinned)


def _scatter_figure(compared: Compared, rows: pd.DataFrame) -> go.Figure:
    colours, unit = _colours(compared), compared.target.unit
    across = min(len(colours), _PANELS_ACROSS)
    down = -(-len(colours) // across)
    figure = new_figure(350 * down, showlegend=False)
    make_subplots(down, across, figure=figure, subplot_titles=[*map(plain, colours)])
    ends, faint = [rows.observed.min(), rows.observed.max()], {"color": "#999", "width": 1}
    for number, (name, colour) in enumerate(colours.items()):
        own = rows[rows.run == name]
        observed, forecast = own[["observed", "forecast"]].to_numpy(np.float32).T
        # A false alarm is as worth seeing as a flood.
        height = np.fmax(observed, forecast) - observed.min()
        drawn, _ = sample_by_activity(np.square(height, dtype=float), _MOST_POINTS, 0)
        marker = {"color": colour, "size": 4, "opacity": 0.6}
        traces = [
            go.Scatter(x=ends, y=ends, mode="lines", line=faint, hoverinfo="skip"),
            go.Scatter(x=observed[drawn], y=forecast[drawn], mode="markers", marker=marker),
        ]
        figure.add_traces(traces, 1 + number // across, 1 + number % across)
    figure.update_traces(name="").update_xaxes(title=axis_title("observed", unit))
    return figure.update_yaxes(title=axis_title("forecast", unit), col=1)


def _floods(compared: Compared, lead: float) -> Iterator[Block]:
    floods = compared.floods[compared.floods.lead_hours == lead]
    by_size = floods.drop_duplicates("peak_time").sort_values("peak", ascending=False)
    ranked = pd.concat([by_size.head(1), by_size[by_size.part == "test"], by_size])
    if floods.empty:
        yield Text("No flood peaks in the shared rows.")
    for flood in ranked.drop_duplicates("peak_time").head(_MOST_FLOODS).itertuples():
        when, size = compared.clock.label_words(flood.peak_time), compared.target.amount(flood.peak)
        yield Heading(f"{size} at {when}, in the {PART_TITLES[flood.part].lower()}")
        rows = [
            [
                row.run,
                compared.target.number(row.forecast_peak),
                *(
                    score_words(v, 1)
                    for v in (
                        row.peak_error_percent,
                        row.timing_error_hours,
                        row.volume_error_percent,
                    )
                ),
            ]
            for row in floods[floods.peak_time == flood.peak_time].itertuples()
        ]
        yield Table(["Run", "Peak", "Peak error (%)", "Timing error (h)", "Volume error (%)"], rows)
        caption = "Times are valid times. In the table, positive is too high, or late."
        yield Figure(_flood_figure(compared, lead, flood.start, flood.end), caption)


def _flood_figure(
    compared: Compared, lead: float, start: pd.Timestamp, end: pd.Timestamp
) -> go.Figure:
    margin = max((end - start) / 8, 3 * compared.clock.step)
    record = compared.hydrograph.set_index("time").loc[start - margin : end + margin]
    has_rain = "rain" in record
    figure = drawing.stacked_panels([110] * has_rain + [320])
    if has_rain:
        drawing.add_hyetograph(figure, record.rain, duration_words(compared.clock.step))
    rows = compared.hindcast[compared.hindcast.lead_hours == lead].set_index("valid_time")
    traces = [line(record.index, record.observed, "Observed", drawing.OBSERVED, width=2.4)]
    for name, colour in _colours(compared).items():
        forecast = rows.forecast[rows.run == name].reindex(record.index)
        dash = "dot" if name == PERSISTENCE else "solid"
        traces.append(line(record.index, forecast, name, colour, dash=dash))
    figure.add_traces(traces, 1 + has_rain, 1)
    return figure.update_yaxes(title=drawing.target_title(compared.target), row=1 + has_rain, col=1)
