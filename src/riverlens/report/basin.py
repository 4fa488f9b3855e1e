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
from riverlens.report.blocks import AtLead, Block, Figure, Points, Section, Table, Text
from riverlens.report.drawing import NEUTRAL, categories, new_figure, plain
from riverlens.report.page import Page
from riverlens.report.regional.figures import Overview, Tables
from riverlens.report.results import lead_words, part_words
from riverlens.report.sections.routing import INFLOW_HEADER, INFLOW_NOTE, inflow_cells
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
    def __init__(self, study: Study, tables: Tables) -> None:
        names = {"site": "catchment", "sites": "catchments"}
        own = {name: tables[name].rename(columns=names) for name in ("summary", "overview")}
        own["catchments"] = tables["sites"].rename(columns=names)
        super().__init__(study.site(next(iter(study.sites))), own)
        self.links, self.tables = study.links, tables

    def title(self, catchment: str) -> str:
        return str(self.catchments["name"][catchment] or catchment)

    @cached_property
    def fitness(self) -> pd.DataFrame:
        """By lead and site, with the least trusted first."""
        table = self.tables["fitness"]
        table = table.assign(rank=table.use.map(_TRUST.index), met=table.peaks_met / table.floods)
        return table.sort_values(["lead_hours", "rank", "met"]).set_index(["lead_hours", "site"])

    def judged(self, name: str) -> pd.DataFrame | None:
        """A table's rows of the part that is judged."""
        if name not in self.tables:
            return None
        return self.tables[name][self.tables[name].part == self.part]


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
    routing = view.judged("routing_scores")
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
        if routing is not None and len(rows := routing[routing.lead_hours == lead]):
            ratios = (rows.rmse / rows.rmse_alone).set_axis(rows.site).dropna()
            # A gain that rounds to none is not counted.
            gained, median = (ratios.round(2) < 1).sum(), score_words(ratios.median(), 2)
            yield f"At {lead_words(lead)}, " + (
                f"forecasts from upstream lower the error at {gained} of the {len(ratios)} sites "
                f"that get them. Its median is {median} times that of the site alone."
                if len(ratios) != 1
                else f"with forecasts from upstream, the error at {view.title(ratios.index[0])} "
                f"is {median} times that of the site alone."
            )
    rows = view.at(view.drawn_leads[0])
    if len(quiet := rows.index[~rows.holds_floods]):
        yield f"No flood falls in {part_words(view.part)} at {view.some(quiet)}."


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
    if routing := list(_routing(view)):
        sections.append(Section("Routing", routing))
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
        axes = {
            "xaxis": {"title": "Longitude", "zeroline": False},
            "yaxis": {
                "title": "Latitude",
                "zeroline": False,
                "scaleanchor": "x",
                "scaleratio": stretch,
            },
        }
    else:
        places = _diagram(view.links)
        axes = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "autorange": "reversed"}}
    height = 560 if is_map else int(np.clip(80 + 30 * places.y.nunique(), 240, 1500))
    figure = new_figure(height, showlegend=False, **axes)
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
    bar = {"title": {"text": view.metric_title, "side": "right"}, "thickness": 12}
    figure.add_scatter(
        x=places.x,
        y=places.y,
        mode="markers+text" if len(places) <= _MOST_LABELLED else "markers",
        text=short,
        textposition="middle right" if is_map else "top center",
        textfont={"size": 11},
        cliponaxis=False,
        hovertext=[f"{t}: {score_words(r)}" for t, r in zip(titles, ratios, strict=True)],
        hoverinfo="text",
        marker=_RATIOS
        | {
            "color": ratios.fillna(1),
            "size": 14,
            "colorbar": bar,
            "line": {"width": 1, "color": "#222"},
        }
        | {"symbol": np.where(ratios.isna(), "x", "circle")},
    )
    crosses = " A cross has no score at this lead." * bool(ratios.isna().any())
    return Figure(figure, f"Arrows show where forecasts are passed down.{crosses}")


def _diagram(links: Mapping[str, tuple[str, ...]]) -> pd.DataFrame:
    """The river runs to the right. Each headwater has a row, and a site lies amid those above."""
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
            places[key], headwaters = (0, headwaters), headwaters + 1
    return pd.DataFrame(places.values(), list(places), ["x", "y"])


def _listing(view: _Basin, lead: float, pages: Mapping[str, Path]) -> Iterator[Block]:
    scores, rows, fitness = view.at(lead), [], view.fitness.loc[lead]
    for key in (key for key in dict.fromkeys([*fitness.index, *pages]) if key in pages):
        use, cells = fitness.use.get(key, "-"), ["-"] * 4
        if view.catchments.status[key] == "ungauged":
            use = "unverified: no gauge"
        if use == PEAKS:
            use += f" up to {amount_words(fitness.up_to[key], view.catchments.unit[key])}"
        if key in scores.index:
            row, unit = scores.loc[key], view.catchments.unit[key]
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
    if (scores := view.judged("routing_scores")) is None or not len(scores):
        return
    change = scores.assign(change=100 * (scores.rmse / scores.rmse_alone - 1))
    change = change.pivot(index="site", columns="lead_hours", values="change")
    change = change.loc[[key for key in view.links if key in change.index]]
    figure = new_figure(
        130 + 30 * len(change),
        xaxis={"title": "Lead", "type": "category"},
        yaxis={"autorange": "reversed", "type": "category", "showgrid": False, "dtick": 1},
    ).add_heatmap(
        z=change.to_numpy(),
        x=[lead_words(lead) for lead in change.columns],
        y=categories(map(view.title, change.index)),
        zmin=-50,
        zmax=50,
        colorscale=[[0, "#4393c3"], [0.5, "#ffffff"], [1, "#d6604d"]],
        showscale=False,
        texttemplate="%{z:+.0f}",
        hovertemplate="%{y}, %{x}: %{z:+.1f} %<extra></extra>",
        xgap=1,
        ygap=1,
    )
    caption = f"The change in RMSE, in %, from that of the site alone, in {part_words(view.part)}."
    yield Figure(figure, f"{caption} Below zero is a gain.")
    inflows = view.tables["routing"]
    pairs = zip(inflows.site, inflow_cells(inflows), strict=True)
    yield Table(["Site", *INFLOW_HEADER], [[view.title(site), *cells] for site, cells in pairs], 2)
    yield INFLOW_NOTE
