"""What each radar saw of the floods, where rain mattered, and skill by class of storm."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Text, by_lead
from riverlens.report.drawing import plain
from riverlens.report.maps import CatchmentMap, small_maps
from riverlens.report.results import Results
from riverlens.report.sections.rain_importance import rain_importance_blocks
from riverlens.report.sections.storm_replay import replay_figure
from riverlens.report.sections.storm_skill import classes_note, skill_by_class
from riverlens.words import number_words

_MAPS_AT_FIRST = 9


def storms_section(results: Results) -> Section | None:
    if "radars" not in results.tables:
        return None
    names = results.tables["radars"].radar
    blocks: list[Block] = []
    for name in names:
        chart = CatchmentMap(results, name)
        whose = f" ({results.study.radar[name].label or name})" * (len(names) > 1)
        blocks += [Heading(f"The rain of each flood{whose}"), *_floods(results, chart)]
        blocks += [Heading(f"Where rain mattered{whose}"), *rain_importance_blocks(results, chart)]
        if len(chart.select("storm_skill")):
            blocks.append(Heading(f"Skill by class of storm{whose}"))
            blocks += by_lead(results, partial(skill_by_class, chart))
            blocks.append(classes_note(results, chart))
    return Section("Storms", blocks)


def _floods(results: Results, chart: CatchmentMap) -> Iterator[Block]:
    floods = chart.select("radar_floods")
    if floods.empty:
        yield Text("The radar saw no rain in any flood.")
        return
    yield Text(f"The largest flood under the radar, {_flood_words(results, floods.iloc[0])}")
    maps = [
        (_map_title(results, flood), chart.raster(rain, "rain_mm"))
        for _, flood in floods.iterrows()
        for rain in [chart.select("flood_rain", flood=flood.flood)]
    ]
    top = float(np.nan_to_num(chart.select("flood_rain").rain_mm.max())) or 1.0
    caption = "The rain of each flood, largest peak first. Axes are in km; grey has no data."
    if chart.facts.cells_merged > 1:
        caption += f" Each square is the mean of {chart.facts.cells_merged} cells of the grid."
    yield Figure(small_maps(chart, maps[:_MAPS_AT_FIRST], top), caption)
    if rest := maps[_MAPS_AT_FIRST:]:
        more = Figure(small_maps(chart, rest, top), caption)
        yield Folded(f"Smaller floods, {len(rest)} more", [more])
    caption = "Drag the slider. Lines enclose the rain objects, and crosses mark their centres."
    for _, flood in floods[floods.flood.isin(chart.select("storm_steps").flood)].iterrows():
        title = f"The storm of {flood.peak_time.day} {flood.peak_time:%B %Y}, step by step"
        replay = Figure(replay_figure(results, chart, flood), caption)
        if flood.flood == 1:
            yield from (Heading(title), replay)
        else:
            yield Folded(title, [Text(f"This flood, {_flood_words(results, flood)}"), replay])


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
    rain = f"{'at least ' * bool(flood.missing_steps)}{flood.mean_mm:.0f} mm"
    day = f"{flood.peak_time.day} {flood.peak_time:%b %Y}"
    return f"<b>{day}</b><br>peak {plain(results.target.amount(flood.peak))}, rain {rain}"
