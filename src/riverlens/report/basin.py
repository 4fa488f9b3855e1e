"""The overview of a basin."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup

from riverlens.common.words import amount_words, number_words
from riverlens.models.kinds import kind_of
from riverlens.report.blocks import AtLead, Block, Figure, Points, Section, Table, Text, tabulate
from riverlens.report.drawing import NEUTRAL, colour_bar, new_figure, plain, signed_map
from riverlens.report.page import Page
from riverlens.report.regional.figures import Overview, Tables
from riverlens.report.results import lead_words, part_words
from riverlens.report.sections.inputs import INFLOW_NOTE, inflow_cells
from riverlens.report.wording import percent, score_words
from riverlens.study import Study
from riverlens.verification.fitness import NO_USE, PEAKS, TREND, UNVERIFIED

_LINK = Markup('<a href="{}">{}</a>')
_MOST_LABELLED = 60
_TRUST = (NO_USE, UNVERIFIED, TREND, PEAKS)
# Better than persistence is blue, and worse is red.
_RATIOS = {
    "colorscale": [[0, "#08519c"], [2 / 3, "#f7f7f7"], [1, "#b2182b"]],
    "cmin": 0,
    "cmax": 1.5,
}


class _Basin(Overview):
    """A basin's tables, read as those of a region whose catchments are its sites."""

    def __init__(self, study: Study, tables: Tables) -> None:
        names = {"site": "catchment", "sites": "catchments"}
        renamed = {name: tables[name].rename(columns=names) for name in ("summary", "overview")}
        renamed["catchments"] = tables["sites"].rename(columns=names)
        super().__init__(study.site(next(iter(study.sites))), renamed)
        self.links = study.links
        self.tables = tables

    def title(self, catchment: str) -> str:
        return str(self.catchments["name"][catchment] or catchment)

    @cached_property
    def fitness(self) -> pd.DataFrame:
        """The verdicts by lead and site, with the least trusted first."""
        table = self.tables["fitness"]
        table = table.assign(rank=table.use.map(_TRUST.index), met=table.peaks_met / table.floods)
        return table.sort_values(["lead_hours", "rank", "met"]).set_index(["lead_hours", "site"])

    @cached_property
    def routing_gains(self) -> pd.DataFrame:
        """The error with routing over that of the site alone, as sites by leads."""
        if "routing_scores" not in self.tables:
            return pd.DataFrame()
        rows = self.tables["routing_scores"]
        rows = rows[rows.part == self.part].set_index(["site", "lead_hours"])
        return (rows.rmse / rows.rmse_alone).unstack()


def basin_findings(study: Study, tables: Tables) -> list[str]:
    view = _Basin(study, tables)
    return [*_alerts(view), *_findings(view)]


def _alerts(view: _Basin) -> Iterator[str]:
    if len(failed := view.having("failed")):
        count = f"{len(failed)} of {len(view.links)} sites"
        yield f"{count} could not be fitted, and will have no forecast: {view.some(failed)}."
    if len(ungauged := view.having("ungauged")):
        yield f"Without a gauge, the forecast is unverified at {view.some(ungauged)}."
    if view.part != "test":
        yield "There is no test period, so all skill below comes from the folds."


def _findings(view: _Basin) -> Iterator[str]:
    for lead in dict.fromkeys([view.drawn_leads[0], view.drawn_leads[-1]]):
        yield from _distrust(view, lead)
        row = view.summary.loc[lead]
        yield (
            f"In {part_words(view.part)}, at {lead_words(lead)}, the model clearly beats "
            f"persistence at {row.clearly_better} of {row.catchments} sites. Its median error "
            f"(RMSE) is {score_words(row.median_rmse_ratio, 2)} times persistence's."
        )
        if len(worse := view.at(lead).query("rmse_ratio >= 1").index[::-1]):
            yield f"At {lead_words(lead)}, persistence is as good at {view.some(worse)}."
        if lead in view.routing_gains:
            ratios = view.routing_gains[lead].dropna()
            yield f"At {lead_words(lead)}, {_routing_words(view, ratios)}"
    rows = view.at(view.drawn_leads[0])
    if len(quiet := rows.index[~rows.holds_floods]):
        yield f"No flood falls in {part_words(view.part)} at {view.some(quiet)}."


def _routing_words(view: _Basin, ratios: pd.Series) -> str:
    median = f"{score_words(ratios.median(), 2)} times that of the site alone"
    if len(ratios) == 1:
        site = view.title(ratios.index[0])
        return f"with forecasts from upstream, the error at {site} is {median}."
    gained = (ratios.round(2) < 1).sum()  # A gain that rounds to none is not counted.
    return (
        f"forecasts from upstream lower the error at {gained} of the {len(ratios)} sites that get "
        f"them. Its median is {median}."
    )


def _distrust(view: _Basin, lead: float) -> Iterator[str]:
    uses = view.fitness.loc[lead].use
    for use, words in (
        (NO_USE, "do not use the model"),
        (UNVERIFIED, "the model is not verified on floods"),
        (TREND, "do not rely on a flood's height"),
    ):
        if len(sites := uses.index[uses == use]):
            where = f"at {len(sites)} of {len(uses)} sites: {view.some(sites)}"
            yield f"At {lead_words(lead)}, {words} {where}."


def basin_page(study: Study, tables: Tables, pages: Mapping[str, Path]) -> Page:
    """`pages` has the path of each site's own report, from the overview's folder."""
    view = _Basin(study, tables)
    alerts = [Text(alert, "alert") for alert in _alerts(view)]
    leads = {lead: lead_words(lead) for lead in view.drawn_leads}
    sites = [AtLead(lead, [_river(view, lead), *_listing(view, lead, pages)]) for lead in leads]
    sections = [Section("Findings", [*alerts, Points([*_findings(view)])]), Section("Sites", sites)]
    if len(view.routing_gains):
        sections.append(Section("Routing", list(_routing(view))))
    if len(noted := view.catchments[view.catchments.message != ""].sort_values("status")):
        rows = [[view.title(key), row.status, row.message] for key, row in noted.iterrows()]
        sections.append(Section("Problems", [Table(["Site", "Status", "Reason"], rows, 3)]))
    subtitle = f"The {kind_of(study).label} at each of {len(pages)} sites."
    return Page(study.title, subtitle, sections, leads, view.drawn_leads[-1])


def _river(view: _Basin, lead: float) -> Figure:
    """A map if every site has a place, and else a diagram."""
    places = view.catchments[["longitude", "latitude"]].set_axis(["x", "y"], axis="columns")
    if is_map := places.notna().all(axis=None):
        stretch = 1 / max(np.cos(np.radians(places.y.mean())), 0.1)
        yaxis = {"zeroline": False, "scaleanchor": "x", "scaleratio": stretch}
        figure = new_figure(560, "Longitude", "Latitude", xaxis_zeroline=False, yaxis=yaxis)
    else:
        places = _diagram(view.links)
        height = int(np.clip(80 + 30 * places.y.nunique(), 240, 1500))
        yaxis = {"visible": False, "autorange": "reversed"}
        figure = new_figure(height, xaxis_visible=False, yaxis=yaxis)
    pairs = [(up, down) for down, above in view.links.items() for up in above]
    x, y = ([v for pair in pairs for v in (*places[c][list(pair)], None)] for c in "xy")
    arrow = {"symbol": "arrow", "angleref": "previous", "standoff": 7, "color": NEUTRAL}
    figure.add_scatter(
        x=x,
        y=y,
        mode="lines+markers",
        line={"color": NEUTRAL, "width": 1.5},
        marker=arrow | {"size": [0, 11, 0] * len(pairs)},
        hoverinfo="skip",
    )
    ratios = view.at(lead).rmse_ratio.reindex(places.index)
    titles = [plain(view.title(key)) for key in places.index]
    # Of "Goulburn River at Seymour", a crowded map has room for the place.
    short = titles if len(titles) <= 12 or not is_map else [t.rpartition(" at ")[2] for t in titles]
    marker = _RATIOS | {
        "color": ratios.fillna(1),
        "symbol": np.where(ratios.isna(), "x", "circle"),
        "size": 14,
        "colorbar": colour_bar(view.metric_title),
        "line": {"width": 1, "color": "#222"},
    }
    figure.add_scatter(
        x=places.x,
        y=places.y,
        mode="markers+text" if len(places) <= _MOST_LABELLED else "markers",
        text=short,
        textposition="middle right" if is_map else "top center",
        textfont_size=11,
        cliponaxis=False,
        hovertext=[f"{t}: {score_words(r)}" for t, r in zip(titles, ratios, strict=True)],
        hoverinfo="text",
        marker=marker,
    )
    crosses = " A cross has no score at this lead." if ratios.isna().any() else ""
    caption = f"Arrows show where forecasts are passed down.{crosses}"
    return Figure(figure.update_layout(showlegend=False), caption)


def _diagram(links: Mapping[str, tuple[str, ...]]) -> pd.DataFrame:
    """Places for the sites. Each headwater has a row, and a site lies right of those above it."""
    places: dict[str, tuple[float, float]] = {}
    waiting = [key for key in links if not any(key in above for above in links.values())][::-1]
    headwaters = 0
    while waiting:
        key = waiting.pop()
        if unplaced := [up for up in links[key] if up not in places]:
            waiting += [key, *unplaced[::-1]]
        elif above := [places[up] for up in links[key]]:
            places[key] = max(x for x, _ in above) + 1, sum(y for _, y in above) / len(above)
        elif key not in places:
            places[key] = 0, headwaters
            headwaters += 1
    return pd.DataFrame(places.values(), list(places), ["x", "y"])


def _listing(view: _Basin, lead: float, pages: Mapping[str, Path]) -> Iterator[Block]:
    scores = view.at(lead)
    fitness = view.fitness.loc[lead]
    rows = []
    for key in dict.fromkeys([*fitness.index.intersection(list(pages), sort=False), *pages]):
        unit = view.catchments.unit[key]
        use = fitness.use.get(key, "-")
        if view.catchments.status[key] == "ungauged":
            use = "unverified: no gauge"
        if use == PEAKS:
            use += f" up to {amount_words(fitness.up_to[key], unit)}"
        cells = ["-"] * 4
        if key in scores.index:
            row = scores.loc[key]
            cells = [
                score_words(row.rmse_ratio),
                f"{number_words(row.rmse)} ({number_words(row.persistence_rmse)}) {unit}",
                f"{score_words(row.nse)} ({score_words(row.persistence_nse)})",
                percent(row.band_coverage),
            ]
        rows.append([_LINK.format(quote(pages[key].as_posix()), view.title(key)), use, *cells])
    yield Text("The least trusted come first. A heading sorts, and a name leads to its report.")
    yield Table(
        ["Site", "Use in floods", view.metric_title, "RMSE", "NSE", "90 % band held"], rows, 2
    )
    yield Text("Persistence's own scores are in brackets.", "note")


def _routing(view: _Basin) -> Iterator[Block]:
    gains = view.routing_gains
    change = 100 * (gains.loc[[key for key in view.links if key in gains.index]] - 1)
    leads = [lead_words(lead) for lead in change.columns]
    sites = map(view.title, change.index)
    height = 130 + 30 * len(change)
    figure = signed_map(change, leads, sites, "Change (%)", height, title="Lead", type="category")
    yield Figure(
        figure.update_traces(zmin=-50, zmax=50, texttemplate="%{z:+.0f}"),
        f"The change in RMSE, in %, from that of the site alone, in {part_words(view.part)}. "
        "Below zero is a gain.",
    )
    inflows = view.tables["routing"].itertuples()
    yield tabulate([{"Site": view.title(row.site)} | inflow_cells(row) for row in inflows], 2)
    yield INFLOW_NOTE
