"""Runs side by side, as text and as a page."""

from collections.abc import Iterator
from itertools import cycle
from typing import Protocol

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.clock import Clock, duration_words
from riverlens.common.words import aligned, capitalised, count_words, number_words, printable
from riverlens.features import Gauge
from riverlens.numerics.sampling import leads_to_draw, sample_by_activity
from riverlens.report import drawing
from riverlens.report.blocks import AtLead, Block, Figure, Heading, Points, Section, Table, Text
from riverlens.report.drawing import axis_title, line, new_figure, plain
from riverlens.report.lstm.comparison import influence_blocks, insight_findings, probe_blocks
from riverlens.report.page import Page
from riverlens.report.results import lead_words
from riverlens.report.wording import score_words
from riverlens.verification.comparing import GAINS, PERSISTENCE
from riverlens.verification.floods import largest_floods

PART_TITLES = {"test": "Test rows", "validation": "Rows from the folds"}
TITLE = "Runs compared"
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999933")
_WORTH_SAYING, _FAR_WORSE = 1.1, 1.5  # ratios of two runs' errors
_MOST_POINTS, _PANELS_ACROSS = 1500, 3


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
    """The one to go by comes first: the test rows, unless only the folds hold a flood."""
    parts = [part for part in PART_TITLES if (compared.scores.part == part).any()]
    return sorted(parts, key=lambda part: not _flood_count(compared, part))


def _flood_count(compared: Compared, part: str) -> int:
    events = compared.floods
    return int(events.peak_time[events.is_flood & (events.part == part)].nunique())


def _rows_words(compared: Compared, part: str) -> str:
    count = _flood_count(compared, part)
    return (
        f"the {PART_TITLES[part].lower()} ({count_words(count, 'flood') if count else 'no flood'})"
    )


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
    elif shared_parts(compared)[0] != "test":
        yield "The shared test rows hold no flood, so the runs are ranked on the folds, which do."
    if not compared.floods.is_flood.any():
        yield "No flood peaks in the shared rows, so these scores say little about floods."
    if compared.revised:
        yield f"{compared.revised:,} rows are left out, since the runs' observations differ there."


def comparison_findings(compared: Compared) -> Iterator[str]:
    trusted, *others = shared_parts(compared)
    scores = compared.scores[compared.scores.run != PERSISTENCE]
    for lead in leads_to_draw(scores.lead_hours[scores.part == trusted]):
        runs = dict(list(scores[scores.lead_hours == lead].groupby("part")))
        at = f"At {lead_words(lead)}" if lead else "As a simulation"
        best = runs[trusted].sort_values("rmse", kind="stable").iloc[0]
        size = f"{score_words(best.rmse_ratio, 2)} times persistence's"
        size += ", so no run beats persistence" * bool(best.rmse_ratio >= 1)
        opening = f"{at}, on {_rows_words(compared, trusted)},"
        if len(runs[trusted]) == 1:
            yield f"{opening} the error (RMSE) of {best.run} is {size}."
            continue
        words = f"{opening} {best.run} is the best run. Its error (RMSE) is {size}. "
        words += _gain_words(runs[trusted], best)
        for part in (part for part in others if part in runs):
            words += _other_part_words(compared, part, runs[part].set_index("run").rmse, best.run)
        yield words
    yield from insight_findings(compared.influence, compared.probes, compared.clock.step)


def _gain_words(runs: pd.DataFrame, best: pd.Series) -> str:
    # Intervals are against the first run, so that is one of the two that are weighed.
    first = runs.iloc[0]
    rival = runs.sort_values("rmse", kind="stable").iloc[1] if best.run == first.run else first
    other = rival if best.run == first.run else best
    is_clear = other.over_first_high < 1 or other.over_first_low > 1
    errors = runs.set_index("run").rmse
    worst = _times_words(errors, errors.idxmax(), best.run) if best.rmse > 0 else ""
    chance, link = ("is beyond chance", "and") if is_clear else ("could be chance", "though")
    return f"Its gain on {rival.run} {chance}" + f", {link} {worst}" * bool(worst) + "."


def _other_part_words(compared: Compared, part: str, errors: pd.Series, best: str) -> str:
    """What the other rows say, if they turn the order round or show a far wider gap."""
    leader, where = errors.idxmin(), _rows_words(compared, part)
    if errors[best] > _WORTH_SAYING * errors[leader] > 0:
        return f" But on {where}, {_times_words(errors, best, leader)}."
    if errors.max() > _FAR_WORSE * errors[best] > 0:
        return f" On {where}, {_times_words(errors, errors.idxmax(), best)}."
    return ""


def _times_words(errors: pd.Series, worse: str, better: str) -> str:
    ratio = errors[worse] / errors[better]
    words = f"the error of {worse} is {number_words(ratio, 2)} times that of {better}"
    return words * bool(ratio >= _WORTH_SAYING)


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
    figure = new_figure(350 * down, showlegend=False, meta=drawing.panels(len(colours), 320))
    make_subplots(down, across, figure=figure)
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
        row, column = 1 + number // across, 1 + number % across
        figure.add_traces(traces, row, column)
        place = {"xref": "x domain", "yref": "y domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
        figure.add_annotation(text=plain(name), showarrow=False, row=row, col=column, **place)
    figure.update_traces(name="").update_xaxes(title=axis_title("observed", unit))
    for spare in range(len(colours), down * across):
        figure.update_xaxes(visible=False, row=down, col=1 + spare % across)
    return figure.update_yaxes(title=axis_title("forecast", unit), col=1)


def _floods(compared: Compared, lead: float) -> Iterator[Block]:
    floods = compared.floods[compared.floods.lead_hours == lead]
    by_size = floods.drop_duplicates("peak_time").sort_values("peak", ascending=False)
    if not floods.is_flood.any():
        yield Text("No flood peaks in the shared rows.")
    for flood in largest_floods(by_size, by_size[by_size.is_flood]).itertuples():
        when, size = compared.clock.label_words(flood.peak_time), compared.target.amount(flood.peak)
        yield Heading(f"{size} at {when}, in the {PART_TITLES[flood.part].lower()}")
        rows = [
            [
                row.run,
                compared.target.amount(row.forecast_peak),
                *(
                    score_words(v, 1)
                    for v in (
                        row.error_at_peak_percent,
                        row.peak_error_percent,
                        row.timing_error_hours,
                        row.volume_error_percent,
                    )
                ),
            ]
            for row in floods[floods.peak_time == flood.peak_time].itertuples()
        ]
        errors = ["At the peak's time (%)", "Of the highest (%)", "Timing (h)", "Volume (%)"]
        yield Table(["Run", "Highest forecast", *errors], rows)
        caption = "Times are valid times. The table has errors: positive is too high, or late."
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
    is_shown = compared.hindcast.valid_time.between(start - margin, end + margin)
    rows = compared.hindcast[is_shown & (compared.hindcast.lead_hours == lead)]
    rows = rows.set_index("valid_time")
    traces = [line(record.index, record.observed, "Observed", drawing.OBSERVED, width=2.4)]
    for name, colour in _colours(compared).items():
        forecast = rows.forecast[rows.run == name].reindex(record.index)
        dash = "dot" if name == PERSISTENCE else "solid"
        traces.append(line(record.index, forecast, name, colour, dash=dash))
    figure.add_traces(traces, 1 + has_rain, 1)
    return figure.update_yaxes(title=drawing.target_title(compared.target), row=1 + has_rain, col=1)
