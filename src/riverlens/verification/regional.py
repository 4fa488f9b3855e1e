"""Many catchments' tables as one, and their skill side by side."""

from collections.abc import Mapping

import pandas as pd

from riverlens.verification.skill import POOLED

_KEYS = ["catchment", "part", "lead_hours"]
_METRICS = ["rmse_ratio", "nse", "kge", "bias", "rmse", "rows"]


def attribute_column(name: str) -> str:
    """An attribute's column in the table of catchments, which has some of its own."""
    return f"{name}_attribute" if name in ("catchment", "status", "message", "unit") else name


def combine_tables(
    by_catchment: Mapping[str, Mapping[str, pd.DataFrame]],
) -> dict[str, pd.DataFrame]:
    """Each table with the rows of all catchments that have it, and a first column `catchment`."""
    zone = next(t["periods"] for t in by_catchment.values() if "periods" in t)["first"].dt.tz
    combined = {}
    for name in dict.fromkeys(name for tables in by_catchment.values() for name in tables):
        parts = []
        for catchment, tables in by_catchment.items():
            if (table := tables.get(name)) is None:
                continue
            times = {
                key: table[key].dt.tz_convert(zone) for key in table.select_dtypes("datetimetz")
            }
            parts.append(table.assign(catchment=catchment, **times)[["catchment", *table]])
        # An empty table's columns have no types to speak of, and would spoil the others'.
        combined[name] = pd.concat([p for p in parts if len(p)] or parts[:1], ignore_index=True)
    return combined


def overview_table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each catchment, part and lead: the main scores, beside persistence's."""
    scores, verdicts = (t[t.fold == POOLED] for t in (tables["scores"], tables["verdicts"]))
    wide = scores.pivot(index=_KEYS, columns="metric")
    table = verdicts[[*_KEYS, "rmse_ratio_low", "rmse_ratio_high", "band_coverage"]]
    table = table.join(wide["value"][_METRICS], on=_KEYS)
    table = table.join(wide["persistence"][["nse", "rmse"]].add_prefix("persistence_"), on=_KEYS)
    floods = tables["periods"].set_index(["catchment", "part"]).holds_floods
    return table.join(floods, on=["catchment", "part"]).reset_index(drop=True)


def summary_table(overview: pd.DataFrame) -> pd.DataFrame:
    """For each part and lead: medians over the catchments, and how many beat persistence.

    A gain is clear if its whole interval is one.
    """
    counted = overview.assign(
        clearly_better=overview.rmse_ratio_high < 1, no_better=overview.rmse_ratio >= 1
    )
    medians = ("rmse_ratio", "nse", "persistence_nse", "kge", "band_coverage")
    return counted.groupby(["part", "lead_hours"], as_index=False).agg(
        catchments=("catchment", "size"),
        clearly_better=("clearly_better", "sum"),
        no_better=("no_better", "sum"),
        **{f"median_{name}": (name, "median") for name in medians},
    )
