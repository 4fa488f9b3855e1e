"""What each radar saw of the floods, where rain mattered, and skill by class of storm."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.common.words import capitalised, number_words
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Text, by_lead, tabulate
from riverlens.report.drawing import new_figure, plain, with_unit
from riverlens.report.maps import NO_DATA, CatchmentMap, colour_axis, small_maps
from riverlens.report.results import Results, at_words, lead_words, part_words
from riverlens.report.sections.storm_replay import CLASS_WORDS, replay_figure
from riverlens.report.wording import day_words, metrics_beside, score_words

_WEIGHT_COLOURS = [[0, "#ffffff"], [0.3, "#fdd49e"], [0.65, "#ef6548"], [1, "#7f0000"]]
_COMPASS = (
    *("east", "north-east", "north", "north-west"),
    *("west", "south-west", "south", "south-east"),
)
_LEAST_STORMS_TO_RANK = 3
_UNEVEN = 55  # per cent of the weight, in one half of the catchment
_MAPS_AT_FIRST = 9


def _rain_importance_blocks(results: Results, chart: CatchmentMap) -> list[Block]:
    if chart.select("rain_importance").empty:
        radar = results.study.radar[chart.facts.radar]
        has_places = radar.banding or "pixels" in radar.features
        advice = "" if has_places else ' For a map, give it features = "bands" or "pixels".'
        return [Text(f"No pixel or band of this radar has SHAP values.{advice}", "note")]
    return by_lead(results, partial(_importance_maps, chart))


def _importance_maps(chart: CatchmentMap, results: Results, lead: float) -> Iterator[Block]:
    for by, rows in chart.select("rain_importance", lead_hours=lead).groupby("by"):
        at = f"at {lead_words(lead)}, " if lead else ""
        share = f"{at}the {by} hold {number_words(100 * rows.share.sum(), 2)} % of the SHAP values."
        where = _band_words(rows) if by == "bands" else _leaning_words(chart, rows)
        yield Text(f"{capitalised(share)} {where}")
        top = max(float(rows.relative.quantile(0.98)), 2.0)
        xaxis, yaxis = chart.axes()
        figure = new_figure(
            440,
            width=int(np.clip(380 * len(chart.east) / len(chart.north), 250, 800)) + 170,
            coloraxis=colour_axis("Weight (1 is the average)", _WEIGHT_COLOURS, top),
            plot_bgcolor=NO_DATA,
            xaxis=xaxis,
            yaxis=yaxis,
        )
        weights = chart.heatmap(chart.raster(rows, "relative"), "times the average")
        caption = (
            f"Mean absolute SHAP values of the {by}, per km2. Neighbours have much the same rain "
            "and stand in for each other, so read the broad pattern. After few floods, even that "
            "may be chance."
        )
        yield Figure(figure.add_traces([weights, *chart.landmarks()]), caption)


def _band_words(rows: pd.DataFrame) -> str:
    weights = rows.groupby("band").relative.median()
    return (
        f"The band that weighs most per km2, at {weights.max():.1f} times the average, is "
        f"{weights.idxmax()}."
    )


def _leaning_words(chart: CatchmentMap, rows: pd.DataFrame) -> str:
    """Which half of the catchment holds most of the weight."""
    cells = chart.cells.loc[rows.cell]
    places = (cells.east_km + 1j * cells.north_km).to_numpy()
    ways = {
        f"The {name}ern half of the catchment": (places * np.exp(-1j * np.pi * turn / 4)).real
        for turn, name in enumerate(_COMPASS)
    }
    if chart.facts.has_outlet:
        ways = {
            "The half nearest the outlet": -abs(places),
            "The half farthest from the outlet": abs(places),
        } | ways
    held = {}
    for name, along in ways.items():
        order = np.argsort(-along)
        areas, shares = (np.append(0, v.iloc[order].cumsum()) for v in (cells.area_km2, rows.share))
        held[name] = round(100 * np.interp(areas[-1] / 2, areas, shares) / shares[-1])
    half = max(held, key=held.__getitem__)
    if held[half] < _UNEVEN:
        return "That is spread evenly between any two halves of the catchment."
    return f"{half} has {held[half]} % of that."


def _skill_by_class(chart: CatchmentMap, results: Results, lead: float) -> Iterator[Block]:
    rmse = with_unit("RMSE", results.target.unit)
    for part in results.parts:
        classes = chart.select("storm_skill", part=part, lead_hours=lead)
        if classes.empty:
            continue
        rows = [
            {
                "Storm": capitalised(CLASS_WORDS[row.storm_class]),
                "Storms": f"{row.storms:,}",
                "Forecasts": f"{row.rows:,}",
                "Highest": results.target.number(row.observed_max),
                "RMSE over persistence's": score_words(row.rmse_ratio),
                rmse: metrics_beside("rmse", row.rmse, row.persistence_rmse),
                "NSE": metrics_beside("nse", row.nse, row.persistence_nse),
                "KGE": metrics_beside("kge", row.kge, row.persistence_kge),
            }
            for row in classes.itertuples()
        ]
        blocks: list[Block] = [Text(_skill_words(classes, part, lead)), tabulate(rows)]
        if part == results.parts[0]:
            yield from blocks
        else:
            yield Folded(f"In {part_words(part)}", blocks)


def _skill_words(classes: pd.DataFrame, part: str, lead: float) -> str:
    where = f"In {part_words(part)}{at_words(lead)}"
    ranked = classes[classes.storms >= _LEAST_STORMS_TO_RANK].dropna(subset="rmse_ratio")
    if len(ranked) < 2:
        return f"{where}, there were too few storms to set one class against another."
    best, worst = (ranked.sort_values("rmse_ratio").iloc[end] for end in (0, -1))
    return (
        f"{where}, the error runs from {100 * best.rmse_ratio:.0f} % of persistence's after "
        f"{CLASS_WORDS[best.storm_class]} storms to {100 * worst.rmse_ratio:.0f} % after "
        f"{CLASS_WORDS[worst.storm_class]} ones."
    )


def _classes_note(results: Results, chart: CatchmentMap) -> Text:
    facts = chart.facts
    window = duration_words(results.study.radar[facts.radar].tracks.window)
    return Text(
        f"A storm is long-lasting from {lead_words(facts.long_after_hours)}, and extensive from "
        f"{number_words(facts.extensive_from_km2)} km2. A forecast counts under the largest storm "
        f"of the {window} before its issue, as far as it was known then. Persistence's scores are "
        "in brackets.",
        "note",
    )


def storms_section(results: Results) -> Section | None:
    if "radars" not in results.tables:
        return None
    names = results.tables["radars"].radar
    blocks: list[Block] = []
    for name in names:
        chart = CatchmentMap(results, name)
        whose = f" ({results.study.radar[name].label or name})" if len(names) > 1 else ""
        blocks += [Heading(f"The rain of each event{whose}"), *_floods(results, chart)]
        blocks += [Heading(f"Where rain mattered{whose}"), *_rain_importance_blocks(results, chart)]
        if len(chart.select("storm_skill")):
            blocks.append(Heading(f"Skill by class of storm{whose}"))
            blocks += by_lead(results, partial(_skill_by_class, chart))
            blocks.append(_classes_note(results, chart))
    return Section("Storms", blocks)


def _floods(results: Results, chart: CatchmentMap) -> Iterator[Block]:
    floods = chart.select("radar_floods")
    if floods.empty:
        yield Text("The radar saw no rain in any event.")
        return
    yield Text(f"The largest event under the radar, {_flood_words(results, floods.iloc[0])}")
    rain = chart.select("flood_rain")
    maps = [
        (_map_title(results, flood), chart.raster(rain[rain.flood == flood.flood], "rain_mm"))
        for _, flood in floods.iterrows()
    ]
    top = float(np.nan_to_num(rain.rain_mm.max())) or 1.0
    caption = "The rain of each event, largest peak first. Axes are in km; grey has no data."
    if chart.facts.cells_merged > 1:
        caption += f" Each square is the mean of {chart.facts.cells_merged} cells of the grid."
    yield Figure(small_maps(chart, maps[:_MAPS_AT_FIRST], top), caption)
    if rest := maps[_MAPS_AT_FIRST:]:
        more = Figure(small_maps(chart, rest, top), caption)
        yield Folded(f"Smaller events, {len(rest)} more", [more])
    caption = "Drag the slider. Lines enclose the rain objects, and crosses mark their centres."
    for _, flood in floods[floods.flood.isin(chart.select("storm_steps").flood)].iterrows():
        title = f"The storm of {day_words(flood.peak_time)}, step by step"
        replay = Figure(replay_figure(results, chart, flood), caption)
        if flood.flood == 1:
            yield from (Heading(title), replay)
        else:
            yield Folded(title, [Text(f"This event, {_flood_words(results, flood)}"), replay])


def _flood_words(results: Results, flood: pd.Series) -> str:
    step = results.clock.step
    span = duration_words(flood["last"] - flood["first"] + step)
    gaps = ""
    if flood.missing_steps:
        missed = duration_words(flood.missing_steps * step)
        gaps = f" The radar missed {missed}, so more may have fallen."
    return (
        f"{results.target.amount(flood.peak)} at {results.clock.label_words(flood.peak_time)}, "
        f"came with {number_words(flood.mean_mm)} mm of rain on the catchment within {span}, and "
        f"{number_words(flood.highest_mm)} mm on its wettest cell.{gaps}"
    )


def _map_title(results: Results, flood: pd.Series) -> str:
    rain = f"{'at least ' if flood.missing_steps else ''}{flood.mean_mm:.0f} mm"
    day = f"{flood.peak_time.day} {flood.peak_time:%b %Y}"
    return f"<b>{day}</b><br>peak {plain(results.target.amount(flood.peak))}, rain {rain}"
