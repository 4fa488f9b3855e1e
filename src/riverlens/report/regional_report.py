"""The overview of a run of many catchments."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from riverlens.report.blocks import AtLead, Block, Figure, Points, Section, Table, Text
from riverlens.report.drawing import FORECAST, PERSISTENCE, new_figure, plain
from riverlens.report.page import render_page
from riverlens.report.results import lead_words, part_words
from riverlens.report.side_by_side import leads_to_draw, score_words
from riverlens.study import Study
from riverlens.words import list_words, number_words

Tables = Mapping[str, pd.DataFrame]

_MOST_NAMED = 5
_MOST_LABELLED = 60
_MOST_ATTRIBUTES_DRAWN = 8


class _Overview:
    """The part that is judged, and the score that ranks the catchments."""

    def __init__(self, study: Study, tables: Tables) -> None:
        self.simulates = not study.target.leads
        self.catchments = tables["catchments"].set_index("catchment")
        self.part = "test" if (tables["summary"].part == "test").any() else "validation"
        self.summary = tables["summary"][tables["summary"].part == self.part].set_index(
            "lead_hours"
        )
        self.drawn_leads = leads_to_draw(self.summary.index)
        self.metric = "nse" if self.simulates else "rmse_ratio"
        self.metric_title = "NSE" if self.simulates else "RMSE over persistence's"
        self._rows = tables["overview"][tables["overview"].part == self.part]

    def at(self, lead: float) -> pd.DataFrame:
        """By catchment, the best first."""
        rows = self._rows[self._rows.lead_hours == lead].set_index("catchment")
        return rows.sort_values(self.metric, ascending=not self.simulates, kind="stable")

    def title(self, catchment: str) -> str:
        name = self.catchments["name"][catchment]
        return f"{name} ({catchment})" if name else catchment

    def some(self, ids: pd.Index) -> str:
        others = [f"{len(ids) - _MOST_NAMED} more"] * (len(ids) > _MOST_NAMED)
        return list_words([*map(self.title, ids[:_MOST_NAMED]), *others])

    @property
    def failed(self) -> pd.DataFrame:
        return self.catchments[self.catchments.status == "failed"]


def regional_findings(study: Study, tables: Tables) -> list[str]:
    view = _Overview(study, tables)
    return [*_alerts(view), *_findings(view)]


def _alerts(view: _Overview) -> Iterator[str]:
    if len(view.failed):
        count = f"{len(view.failed)} of {len(view.catchments)} catchments"
        yield f"{count} could not be fitted: {view.some(view.failed.index)}."
    if view.part != "test":
        yield "There is no test period, so all skill below comes from the folds."


def _findings(view: _Overview) -> Iterator[str]:
    where = f"In {part_words(view.part)}"
    for lead in view.drawn_leads:
        row = view.summary.loc[lead]
        if view.simulates:
            yield (
                f"{where} the median NSE of {row.catchments} simulated catchments is "
                f"{number_words(row.median_nse, 2)}. Persistence, which knows the value one step "
                f"earlier, has {number_words(row.median_persistence_nse, 2)}."
            )
        else:
            yield (
                f"{where}, at {lead_words(lead)}, the model clearly beats persistence in "
                f"{row.clearly_better} of {row.catchments} catchments. Its median error (RMSE) is "
                f"{score_words(row.median_rmse_ratio, 2)} times persistence's."
            )
            if len(worse := view.at(lead).query("rmse_ratio >= 1").index[::-1]):
                yield f"At {lead_words(lead)}, persistence is as good at {view.some(worse)}."
    rows = view.at(view.drawn_leads[0])
    if len(quiet := rows.index[~rows.holds_floods]):
        yield f"No flood falls in {part_words(view.part)} at {view.some(quiet)}."


def render_overview(study: Study, tables: Tables, pages: Mapping[str, Path]) -> str:
    """`pages` has the path of each catchment's own report, from the overview's folder."""
    view = _Overview(study, tables)
    alerts = [Text(alert, "alert") for alert in _alerts(view)]
    asked = study.catchments.attributes if study.catchments else ()
    skill = [AtLead(lead, list(_skill(view, lead, asked))) for lead in view.drawn_leads]
    listing = [AtLead(lead, list(_listing(view, lead, pages))) for lead in view.drawn_leads]
    sections = [
        Section("Findings", [*alerts, Points(list(_findings(view)))]),
        Section("Skill", [*_summary(view), *skill]),
        Section("Catchments", listing),
    ]
    if len(noted := view.catchments[view.catchments.message != ""].sort_values("status")):
        rows = [[view.title(key), row.status, row.message] for key, row in noted.iterrows()]
        sections.append(Section("Problems", [Table(["Catchment", "Status", "Reason"], rows, 3)]))
    subtitle = f"A {study.model.type} model for each of {len(pages)} catchments."
    leads = {lead: lead_words(lead) for lead in view.drawn_leads}
    return render_page(study.title, subtitle, sections, leads, view.drawn_leads[0])


def _summary(view: _Overview) -> Iterator[Block]:
    header = ["Lead", "Clearly beat persistence", "No better", "RMSE over persistence's", "NSE"]
    rows = [
        [
            lead_words(lead),
            f"{row.clearly_better} of {row.catchments}",
            str(row.no_better),
            score_words(row.median_rmse_ratio),
            f"{score_words(row.median_nse)} ({score_words(row.median_persistence_nse)})",
            score_words(row.median_kge),
            _percent(row.median_band_coverage),
        ]
        for lead, row in view.summary.iterrows()
    ]
    yield Table([*header, "KGE", "90 % band held"], rows)
    note = (
        "Scores are medians over the catchments, with persistence's in brackets. A gain is clear "
    )
    yield Text(note + "if its whole 95 % interval is one.", "note")


def _skill(view: _Overview, lead: float, attributes: tuple[str, ...]) -> Iterator[Block]:
    rows = view.at(lead).dropna(subset=view.metric)
    described = view.catchments.loc[rows.index]
    ranks = np.arange(1, len(rows) + 1)
    figure = _against(view, rows, ranks, "Catchments, the best first")
    labels = [plain(key) for key in rows.index]
    figure.update_xaxes(tickvals=ranks, ticktext=labels, showgrid=False, tickfont_size=10)
    figure.update_xaxes(showticklabels=len(rows) <= _MOST_LABELLED)
    if view.simulates:
        marker = {"color": PERSISTENCE, "symbol": "x-thin-open"}
        figure.add_scatter(x=ranks, y=rows.persistence_nse, mode="markers", marker=marker)
        yield Figure(figure, "Each catchment's NSE. The crosses are persistence's.")
    else:
        above, below = rows.rmse_ratio_high - rows.rmse_ratio, rows.rmse_ratio - rows.rmse_ratio_low
        bars = {"array": above, "arrayminus": below, "width": 0, "thickness": 1}
        caption = "Each catchment's error, with its 95 % interval. Below 1 beats persistence."
        yield Figure(figure.update_traces(error_y=bars), caption)
    if len(described.dropna(subset=["latitude", "longitude"])) > 1:
        yield Figure(_map(view, rows, described), "The gauges where they lie. Darker is better.")
    numbers = [name for name in attributes if described[name].dtype.kind in "iuf"]
    for name in numbers[:_MOST_ATTRIBUTES_DRAWN]:
        figure = _against(view, rows, described[name].to_numpy(), name)
        yield Figure(figure, f"Skill against the attribute {name}.")


def _against(view: _Overview, rows: pd.DataFrame, x: np.ndarray, title: str) -> go.Figure:
    figure = new_figure(300, xaxis_title=plain(title), yaxis_title=view.metric_title)
    figure.add_scatter(
        x=x,
        y=rows[view.metric],
        mode="markers",
        marker={"color": FORECAST, "size": 8},
        text=[plain(view.title(key)) for key in rows.index],
        hovertemplate="%{text}: %{y:.3f}<extra></extra>",
    )
    if not view.simulates:
        look = {"color": PERSISTENCE, "dash": "dot"}
        figure.add_hline(1, line=look, annotation_text="Persistence")
    return figure.update_layout(showlegend=False)


def _map(view: _Overview, rows: pd.DataFrame, described: pd.DataFrame) -> go.Figure:
    stretch = 1 / max(np.cos(np.radians(described.latitude.mean())), 0.1)
    north = {"title": "Latitude (°)", "scaleanchor": "x", "scaleratio": stretch}
    marker = {"color": rows[view.metric], "size": 12, "line": {"color": "#555", "width": 0.5}}
    scale = {"colorscale": "Viridis", "reversescale": view.simulates}
    return new_figure(520, xaxis_title="Longitude (°)", yaxis=north).add_scatter(
        x=described.longitude,
        y=described.latitude,
        mode="markers",
        marker=marker
        | scale
        | {"colorbar": {"title": {"text": view.metric_title, "side": "right"}}},
        text=[plain(view.title(key)) for key in rows.index],
        hovertemplate="%{text}: %{marker.color:.3f}<extra></extra>",
    )


def _listing(view: _Overview, lead: float, pages: Mapping[str, Path]) -> Iterator[Block]:
    link = Markup('<a href="{}">{}</a>')
    rows = [
        [
            link.format(quote(pages[key].as_posix()), view.title(key)),
            score_words(row.rmse_ratio),
            f"{number_words(row.rmse)} ({number_words(row.persistence_rmse)}) "
            + view.catchments.unit[key],
            f"{score_words(row.nse)} ({score_words(row.persistence_nse)})",
            score_words(row.kge),
            score_words(row.bias, 1),
            _percent(row.band_coverage),
        ]
        for key, row in view.at(lead).iterrows()
    ]
    scores = ["RMSE over persistence's", "RMSE", "NSE", "KGE", "Bias (%)", "90 % band held"]
    yield Text("The best first. Each name leads to that catchment's own report.")
    yield Table(["Catchment", *scores], rows)
    yield Text("Persistence's own scores are in brackets. A positive bias is too high.", "note")


def _percent(share: float) -> str:
    return f"{score_words(100 * share, 0)} %"
