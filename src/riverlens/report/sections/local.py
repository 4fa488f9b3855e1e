"""What moved the forecast along a flood, by SHAP and by LIME."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import capitalised, list_words, number_words
from riverlens.events import PHASES
from riverlens.explain.surrogate import FEW_SAMPLES
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Text, by_lead, tabulate
from riverlens.report.results import Results
from riverlens.report.wording import day_words, percent
from riverlens.verification.floods import flood_level

_FEATURES_DRAWN = 14
_MARKS = dict(zip(PHASES, ("triangle-up", "circle", "triangle-down"), strict=True))
_GROUP_COLOURS = {
    "recent rain": "#2171b5",
    "earlier rain": "#9ecae1",
    "trend of": "#d94801",
    "recent": "#fd8d3c",
    "earlier": "#fdd0a2",
    "weather": "#6a51a3",
    "snow": "#b8b8d0",
    "": "#74a57f",
}


def local_section(results: Results) -> Section | None:
    if not {"local_floods", "local_features", "phase_shares"} <= set(results.tables):
        return None
    base = "the last known value" if results.explains_change else "the model's usual output"
    note = (
        f"SHAP shares out the way from {base} to the forecast. LIME fits a short linear model to "
        "made-up rows, and gives what it adds that a feature lies in its present range and not in "
        "another. Both explain the whole model."
    )
    return Section("Along floods", [Text(note), *by_lead(results, _at_lead)])


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    floods = results.select("local_floods", lead)
    for peak_time, course in floods.groupby("peak_time", sort=False):
        is_flood = course.observed.max() > flood_level(results.periods)
        is_unseen = course.get("is_unseen", course.part == "test").iloc[0]
        yield Heading(day_words(peak_time) + ("" if is_flood else ", a rise but no flood"))
        yield Text(f"By a model that had {'not seen' if is_unseen else 'learned from'} it.", "note")
        yield from _phases(results.select("phase_shares", lead, by="kind", peak_time=peak_time))
        details = results.select("local_features", lead, peak_time=peak_time)
        moments = course[course.is_moment]
        blocks = [
            Figure(_hydrograph(results, course), "The moments that are explained below."),
            *_moments(results, details, moments, "SHAP"),
            *_moments(results, details, moments, "LIME"),
            *_poor_moments(moments),
        ]
        yield Folded("SHAP and LIME, moment by moment", blocks)
    if floods.lime_r2.notna().any():
        yield from _lime_quality(results, floods, lead)


def _phases(rows: pd.DataFrame) -> Iterator[Block]:
    shares = rows.pivot(index="phase", columns="group", values="share")
    shares = shares.loc[[phase for phase in PHASES if phase in shares.index], shares.any()]
    if shares.empty:
        return
    leaders = [
        f"{row.idxmax()} {'at' if phase == 'peak' else 'on'} the {phase} ({percent(row.max())})"
        for phase, row in shares.iterrows()
    ]
    yield Text(f"The model rests most on {list_words(leaders)}.")
    parts: dict[str, tuple[str, str]] = {}
    for start, colour in _GROUP_COLOURS.items():
        for group in shares.columns[shares.columns.str.startswith(start)]:
            parts.setdefault(group, (capitalised(group), colour))
    figure = drawing.stacked_shares(shares, map(capitalised, shares.index), parts)
    yield Figure(figure, "Each kind of feature's share of the SHAP values, in each phase.")


def _hydrograph(results: Results, course: pd.DataFrame) -> go.Figure:
    figure = drawing.new_figure(280, y=drawing.target_title(results.target), xaxis_type="date")
    moments = course[course.is_moment]
    marks = go.Scatter(
        x=drawing.wall_clock(moments.valid_time),
        y=moments.forecast.to_numpy(),
        text=[str(number) for number in range(1, len(moments) + 1)],
        mode="markers+text",
        textposition="top center",
        cliponaxis=False,
        marker={
            "symbol": [_MARKS[phase] for phase in moments.phase],
            "size": 9,
            "color": drawing.FORECAST,
        },
        name="Rising, peak and falling",
    )
    observed = drawing.line(course.valid_time, course.observed, "Observed", drawing.OBSERVED)
    forecast = drawing.line(course.valid_time, course.forecast, "Model", drawing.FORECAST)
    return figure.add_traces([observed, forecast, marks])


def _moments(
    results: Results, rows: pd.DataFrame, moments: pd.DataFrame, method: str
) -> Iterator[Block]:
    rows = rows[rows.method == method.lower()]
    if rows.empty:
        return
    table = rows.pivot(index="feature", columns="valid_time", values="contribution")
    table = table.loc[table.abs().sum(axis="columns").nlargest(_FEATURES_DRAWN).index]
    across = [f"{n}<br>{phase.split()[0]}" for n, phase in enumerate(moments.phase, 1)]
    figure = drawing.signed_map(
        table.reindex(columns=moments.valid_time),
        across,
        drawing.feature_column(results, table.index),
        f"{method} {results.target.unit}".strip(),
        130 + 22 * len(table),
        type="category",
        tickangle=0,
    )
    yield Figure(figure, f"{method}: red raises the output, and blue lowers it.")


def _poor_moments(moments: pd.DataFrame) -> Iterator[Block]:
    poor = [str(n) for n, is_poor in enumerate(moments.get("lime_is_poor", ()), 1) if is_poor == 1]
    if poor:
        some = f"{'moments' if len(poor) > 1 else 'moment'} {list_words(poor)}"
        where = "every moment" if len(poor) == len(moments) else some
        text = f"LIME is too poor to read at {where}: its fit is weak, or it contradicts SHAP."
        yield Text(text, "alert")


def _lime_quality(results: Results, floods: pd.DataFrame, lead: float) -> Iterator[Block]:
    samples = floods.lime_effective_samples.median()
    text = (
        f"At the median moment, LIME has an R² of {floods.lime_r2.median():.2f} on "
        f"{number_words(samples)} effective samples of {results.study.explain.lime_samples:,}, and "
        f"{percent(floods.lime_shared_top.median())} of its features are among SHAP's first ten."
    )
    if poor := floods.get("lime_is_poor", pd.Series()).sum():
        text += f" At {poor:.0f} of {floods.lime_r2.count()} it is too poor to read: go by SHAP."
    if samples < FEW_SAMPLES:
        text += (
            " With so few, a high R² shows only that the moment itself is fitted. In [explain], "
            "remove lime_widths or raise lime_samples."
        )
    yield Text(text, "alert" if samples < FEW_SAMPLES else "note")
    rows = [
        {
            "Bins": str(row.bins),
            "Kernel width": "automatic" if pd.isna(row.width) else f"{row.width:g}",
            "Mean R²": f"{row.r2:.4f}",
            "Effective samples": number_words(row.effective_samples),
        }
        for row in results.select("lime_search", lead).itertuples()
    ]
    if rows:
        yield Folded("LIME's search: the first row was chosen", [tabulate(rows, 0)])
