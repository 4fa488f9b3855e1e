"""A map of the gauges that needs no network: kilometres on plain axes."""

from collections.abc import Iterator

from riverlens.report.blocks import Block, Figure
from riverlens.report.drawing import new_figure, plain
from riverlens.report.results import Results
from riverlens.report.wording import percent

_SYMBOLS = {"rain": "circle", "flow": "triangle-down", "level": "triangle-down"}


def station_map(results: Results, lead: float) -> Iterator[Block]:
    if "stations" not in results.tables:
        return
    stations = results.tables["stations"]
    rows = results.select("importance_groups", lead_hours=lead, method="shap", by="series")
    shares = rows.set_index("group").share.reindex(stations.series, fill_value=0.0).to_numpy()
    stations = stations.assign(share=shares).sort_values("share", ascending=False)
    kinds = [results.study.series[name].kind for name in stations.series]
    reach = max(stations.east_km.max() - stations.east_km.min(), 1.0)
    figure = new_figure(
        480,
        xaxis={
            "title": "East (km)",
            "range": [stations.east_km.min() - reach / 3, stations.east_km.max() + reach / 3],
        },
        yaxis={"title": "North (km)", "scaleanchor": "x"},
    )
    figure.add_scatter(
        x=stations.east_km.to_numpy(),
        y=stations.north_km.to_numpy(),
        mode="markers+text",
        text=[
            plain(f"{results.series_label(row.series)} ({percent(row.share)})")
            for row in stations.itertuples()
        ],
        # A rain gauge and a river gauge often share a site.
        textposition=["top center" if kind == "rain" else "bottom center" for kind in kinds],
        customdata=stations[["latitude", "longitude"]].to_numpy(),
        hovertemplate="%{text}<br>%{customdata[0]:.4f}, %{customdata[1]:.4f}<extra></extra>",
        cliponaxis=False,
        marker={
            "size": (7 + 60 * stations.share**0.5).to_numpy(),
            "symbol": [_SYMBOLS.get(kind, "square") for kind in kinds],
            "color": [results.colour(name) for name in stations.series],
            "opacity": 0.8,
        },
    )
    yield Figure(figure, "The stations, sized by their share. Triangles are river gauges.")
