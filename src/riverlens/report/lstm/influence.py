"""Which series an LSTM rests on, and how far back it looks: its time steps of influence."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.clock import DAY
from riverlens.common.words import capitalised, list_words, number_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Table, Text, by_lead
from riverlens.report.drawing import (
    axis_title,
    line,
    new_figure,
    series_parts,
    stacked_shares,
    wall_clock,
)
from riverlens.report.lstm.wording import (
    CELL,
    DAYS_FOR_A_CURVE,
    METHODS,
    Look,
    correlation_words,
    method_words,
    season_figure,
    season_words,
    series_words,
    steps_axis,
    steps_unit,
    steps_words,
    thinned,
)
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import importance_words, percent
from riverlens.study.attributions import densest_method

_MOST_SERIES = 8
_OFTEN_AT_EDGE = 0.1
_FEWEST_PEAKS = 3


def attribution_shares_section(results: Results) -> Section | None:
    if "training" not in results.tables or results.tables["importance"].empty:
        return None
    what = "the simulated value" if results.simulates else "the change from the last known value"
    note = (
        f"Shares of the absolute attribution for {what}, over the whole window, in "
        f"{part_words(results.tables['importance'].part.iloc[0])}. The baseline has every input at "
        "its mean. Saliency says what the model would respond to, and the others what it did."
    )
    return Section("Importance", [*by_lead(results, _shares_at_lead), Text(note, "note")])


def _shares_at_lead(results: Results, lead: float) -> Iterator[Block]:
    rows = results.select("importance", lead_hours=lead).replace(
        {"method": {"shap": "gradient_shap"}}
    )
    if len(rows):
        shares = rows.groupby(["method", "series"]).share.sum().unstack()
        shares = shares.loc[[method for method in METHODS if method in shares.index]]
        figure = stacked_shares(
            shares, (METHODS[m].name for m in shares.index), series_parts(results)
        )
        yield from map(Text, importance_words(results, lead))
        yield Figure(figure, "Each series' share by each method.")


def seasons_by_method(results: Results, series: str) -> go.Figure:
    curves = results.select("influence_seasons", series=series)
    enough = curves[curves.days >= DAYS_FOR_A_CURVE].groupby("method", sort=False)
    figure = season_figure([(METHODS[str(m)], curve) for m, curve in enough], results.clock.step)
    for method in curves.method[curves.days < DAYS_FOR_A_CURVE].unique():
        rows = results.select("influence", series=series, method=method)
        look = METHODS[method]
        days = rows.time.dt.day_of_year
        marker = {"color": look.colour, "size": 7}
        figure.add_scatter(x=days, y=rows.steps, name=look.name, mode="markers", marker=marker)
    return figure


def through_time(results: Results, series: str) -> go.Figure:
    figure = new_figure(320, xaxis={"type": "date"}, yaxis=steps_axis(results.clock.step))
    methods = results.select("influence", series=series).groupby("method", sort=False)
    for method, rows in methods:
        drawn = thinned(rows)
        look = METHODS[str(method)]
        trace = line(drawn.time, drawn.steps, look.name, look.colour, width=1)
        if 2 * len(rows) < methods.size().max():
            trace.update(mode="markers", marker={"color": look.colour, "size": 4})
        figure.add_trace(trace)
    return figure.update_layout(showlegend=True)


def lag_map(results: Results, series: str) -> go.Figure:
    rows = results.select("attribution_map", series=series)
    shares = rows.pivot(index="lag_steps", columns="time", values="share")
    unit = steps_unit(results.clock.step)
    figure = new_figure(400, xaxis={"type": "date"}, yaxis={"title": f"Lag ({unit})"})
    ticks = {"tickvals": [-4, -3, -2, -1, 0], "ticktext": ["0.01", "0.1", "1", "10", "100"]}
    return figure.add_heatmap(
        x=wall_clock(pd.DatetimeIndex(shares.columns)),
        y0=(shares.index[1] - 1) / 2,
        dy=shares.index[1],
        z=np.log10(shares.to_numpy(np.float32).clip(min=1e-4)),
        zmin=-4,
        zmax=0,
        colorscale="YlGnBu",
        colorbar={"title": {"text": "Share (%)", "side": "right"}, "thickness": 12} | ticks,
        hovertemplate="%{x}<br>Lag %{y:.0f}<extra></extra>",
    )


def two_years(results: Results, series: str, method: str, years: list[int]) -> go.Figure:
    probes = results.tables.get("probes")
    heights = [1, 2] if probes is None else [1, 2, 2]
    figure = new_figure(80 + 170 * len(heights), legend={"y": 1.06})
    make_subplots(
        len(heights),
        2,
        figure=figure,
        shared_xaxes=True,
        shared_yaxes=True,
        row_heights=heights,
        column_titles=[f"Dry: {years[0]}", f"Wet: {years[1]}"],
        horizontal_spacing=0.03,
        vertical_spacing=0.04,
    )
    influence = results.select("influence", series=series, method=method)
    panels = [
        (1, results.tables["hydrograph"], "rain", "Rain", drawing.RAIN),
        (2, influence, "steps", *METHODS[method]),
    ]
    if probes is not None:
        probe = probes.iloc[0]
        store = results.select("probe_series", series=probe.series)
        label = series_words(results.study, probe.series)
        panels += [(3, store, "observed", capitalised(label), drawing.OBSERVED)]
        panels += [(3, store, "best_cell", "Best cell", CELL)]
        figure.update_yaxes(title=axis_title("store", probe.unit), row=3, col=1)
    for column, year in enumerate(years, 1):
        for row, table, values, name, colour in panels:
            in_year = table[table.time.dt.year == year]
            trace = line(
                in_year.time, in_year[values], name, colour, width=0.8 if row == 1 else 1.6
            )
            if row == 1:
                trace.update(fill="tozeroy", fillcolor=colour, line_shape="vh")
            figure.add_trace(trace.update(showlegend=column == 1), row, column)
    figure.update_yaxes(title="Rain (mm)", autorange="reversed", row=1, col=1)
    figure.update_yaxes(**steps_axis(results.clock.step), row=2, col=1)
    return figure.update_xaxes(type="date", tickformat="%b")


def at_peaks(results: Results, series: str, probe: str) -> go.Figure:
    rows = results.select("influence_at_peaks", series=series, probe=probe)
    step = results.clock.step
    across = {"title": f"{steps_unit(step).title()} after the peak"}
    figure = new_figure(320, xaxis=across, yaxis=steps_axis(step))
    look = METHODS[rows.method.iloc[0]]
    edge = {"x": rows.offset_steps, "mode": "lines", "line_width": 0, "showlegend": False}
    figure.add_scatter(y=rows.low, hoverinfo="skip", **edge)
    figure.add_scatter(
        y=rows.high, fill="tonexty", fillcolor=drawing.SHADE, hoverinfo="skip", **edge
    )
    figure.add_scatter(x=rows.offset_steps, y=rows.steps, name=look.name, line_color=look.colour)
    usual = {"color": drawing.PERSISTENCE, "dash": "dot"}
    name = "Usual for the season"
    figure.add_scatter(x=rows.offset_steps, y=rows.usual_steps, name=name, mode="lines", line=usual)
    return figure.update_layout(legend_traceorder="normal")


def influence_section(results: Results) -> Section | None:
    if "influence" not in results.tables:
        return None
    summary = results.tables["influence_summary"]
    (series, method) = _leading(results)
    label = results.series_label(series)
    lead = results.tables["influence"].lead_hours.iloc[0]
    what = f"the change forecast {lead_words(lead)} ahead" if lead else "the simulated value"
    meaning = (
        f"Steps of influence are the latest steps that hold "
        f"{percent(results.study.explain.influence_share)} of an input's absolute attribution for "
        f"{what}, in {part_words(summary.part.iloc[0])}. They describe the model, not the river."
    )
    others = [
        Folded(capitalised(results.series_label(name)), list(_of_series(results, name)))
        for name in summary.series.unique()[1:_MOST_SERIES]
        if summary.days.max() >= DAYS_FOR_A_CURVE
    ]
    blocks = [
        *map(Text, influence_findings(results)),
        Text(meaning, "note"),
        *_by_input(results, method),
        Heading(f"{capitalised(label)}, by each method"),
        *_of_series(results, series),
        *others,
        *_wet_and_dry(results, series, method),
        *_at_peaks(results, series),
        *_completeness(results),
    ]
    return Section("Steps of influence", blocks)


def influence_findings(results: Results) -> Iterator[str]:
    if "influence" not in results.tables:
        return
    (series, method) = _leading(results)
    step = results.clock.step
    row = results.select("influence_summary", series=series, method=method).iloc[0]
    curve = results.select("influence_seasons", series=series, method=method)
    has_seasons = row.days >= DAYS_FOR_A_CURVE and curve.steps.notna().all()
    seasons = f", and over the year {season_words(curve, step)}" if has_seasons else ""
    yield (
        f"By {method_words(method)}, the influence of {results.series_label(series)} reaches back "
        f"a median of {steps_words(row.steps, step)}{seasons}."
    )
    if row.at_edge >= _OFTEN_AT_EDGE:
        yield (
            f"At {percent(row.at_edge)} of the explained times it reaches the window's earliest "
            "tenth, which is then not counted. A longer [model] window may suit this river."
        )


def _leading(results: Results) -> tuple[str, str]:
    series = results.tables["influence_summary"].series.iloc[0]
    return series, densest_method(results.select("influence_summary", series=series))


def _by_input(results: Results, method: str) -> Iterator[Block]:
    rows = results.select("influence_summary", method=method).head(_MOST_SERIES)
    curves = [
        (
            Look(capitalised(results.series_label(name)), results.colour(name)),
            results.select("influence_seasons", series=name, method=method),
        )
        for name in rows.series[rows.days >= DAYS_FOR_A_CURVE]
    ]
    if len(curves) > 1:
        caption = f"Each input's smoothed mean over the year, by {method_words(method)}."
        yield Figure(season_figure(curves, results.clock.step), caption)


def _of_series(results: Results, series: str) -> Iterator[Block]:
    summary = results.select("influence_summary", series=series)
    step = results.clock.step
    caption = "The smoothed mean by day of the year."
    if (summary.days < DAYS_FOR_A_CURVE).any():
        caption += " A method with too few days for a curve has a dot for each; [explain] days "
        caption += "asks for more."
    yield Figure(seasons_by_method(results, series), caption)
    agreement = _agreement(results, series)
    rows = [
        [
            METHODS[row.method].name,
            f"{row.days:,}",
            f"{row.steps:,.0f}",
            percent(row.at_edge),
            *(agreement.get((other, row.method), "") for other in summary.method[:-1]),
        ]
        for row in summary.itertuples()
    ]
    header = ["Method", "Days" if step == DAY else "Times", "Median", "At the edge"]
    yield Table([*header, *(METHODS[method].name for method in summary.method[:-1])], rows)
    note = "Under each method's name: its rank correlation with the row's, on the days they share."
    yield Text(note, "note")
    caption = "The same through time. Click a name in the legend to hide it."
    yield Figure(through_time(results, series), caption)
    if (
        "attribution_map" in results.tables
        and series in results.tables["attribution_map"].series.values
    ):
        caption = (
            "Attribution by lag and day, as a share of each day's total. A diagonal streak is one "
            "spell of weather, which counts for as long as the streak lasts."
        )
        yield Figure(lag_map(results, series), caption)


def _agreement(results: Results, series: str) -> dict[tuple[str, str], str]:
    if "influence_agreement" not in results.tables:
        return {}
    pairs = results.select("influence_agreement", series=series).itertuples()
    return {(pair.method, pair.other): correlation_words(pair.correlation) for pair in pairs}


def _wet_and_dry(results: Results, series: str, method: str) -> Iterator[Block]:
    if "influence_years" not in results.tables:
        return
    years = results.select("influence_years", series=series, method=method)
    years = years[years.extreme != ""].sort_values("rain")
    if len(years) == 2:
        parts = [
            f"{steps_words(year.steps, results.clock.step)} in the {year.extreme} year "
            f"({year.year}, {number_words(year.rain)} mm)"
            for year in years.itertuples()
        ]
        yield Heading("A dry and a wet year")
        yield Text(f"By {method_words(method)}, the median is {list_words(parts)}.")
        caption = "Each year's rain, its influence and, where there is a probe, that store."
        yield Figure(two_years(results, series, method, list(years.year)), caption)


def _at_peaks(results: Results, series: str) -> Iterator[Block]:
    if "influence_falls" not in results.tables:
        return
    step = results.clock.step
    every_peak = results.select("influence_falls", series=series)
    for probe, peaks in every_peak.groupby("probe", sort=False):
        if len(peaks) < _FEWEST_PEAKS:
            continue
        label = series_words(results.study, str(probe))
        means = peaks.mean(numeric_only=True)
        falls = int((peaks.steps_after < peaks.steps_before).sum())
        yield Heading(f"At the peaks of {label}")
        yield Text(
            f"The influence of {results.series_label(series)} falls at {falls} of {len(peaks)} "
            f"peaks. On average it goes from {steps_words(means.steps_before, step)} before a peak "
            f"to {means.steps_after:.0f} just after. The season alone would take it from "
            f"{means.usual_steps_before:.0f} to {means.usual_steps_after:.0f}."
        )
        caption = "The mean over all peaks, with the middle half of the days shaded."
        yield Figure(at_peaks(results, series, str(probe)), caption)


def _completeness(results: Results) -> Iterator[Block]:
    if (checks := results.tables.get("completeness")) is not None:
        gaps = checks.gap.abs()
        yield Text(
            "Integrated gradients should sum to the output's change from the baseline. The "
            f"completeness gap is {gaps.median():.1g} standard deviations of the output in the "
            f"median and {gaps.max():.1g} at most, with up to "
            f"{checks.points.max()} Gauss-Legendre points.",
            "note",
        )
