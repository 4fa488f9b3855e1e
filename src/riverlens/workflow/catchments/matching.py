"""Find the one catchment that runs of one river and of many have in common."""

from collections.abc import Mapping

import pandas as pd

from riverlens.errors import InputError
from riverlens.words import list_words
from riverlens.workflow.catchments.regional_result import RegionalRun
from riverlens.workflow.result import Run

# A correlation, so that a gauge is known in another unit too, and the fault that is named is that.
_SAME_GAUGE = 0.995
_MOST_NAMED = 5


def of_one_catchment(
    runs: Mapping[str, Run | RegionalRun], catchment: str | None
) -> dict[str, Run]:
    """Each regional run is replaced by its run of that catchment, or of the one that is shared."""
    regions = {name: run for name, run in runs.items() if isinstance(run, RegionalRun)}
    rivers = {name: run for name, run in runs.items() if not isinstance(run, RegionalRun)}
    if catchment is not None and not regions:
        raise InputError(f'No run has catchments to choose "{catchment}" from. Leave it out.')
    if catchment is not None:
        ids = dict.fromkeys(regions, catchment)
    elif rivers:
        ids = {name: _with_same_gauge(name, run, rivers) for name, run in regions.items()}
    else:
        ids = dict.fromkeys(regions, _only_shared_id(regions))
    return {name: rivers[name] if name in rivers else regions[name][ids[name]] for name in runs}


def _only_shared_id(regions: Mapping[str, RegionalRun]) -> str:
    first, *others = regions.values()
    shared = [key for key in first.runs if all(key in other.runs for other in others)]
    if not shared:
        raise InputError(
            f"{list_words(list(regions))} have no catchment's id in common. Give the folder of one "
            "catchment from each, like RUN/catchments/ID."
        )
    if len(shared) > 1:
        raise InputError(f"The runs share {len(shared)} catchments. {_how_to_choose(shared)}")
    return shared[0]


def _with_same_gauge(name: str, region: RegionalRun, rivers: Mapping[str, Run]) -> str:
    river_name, river = next(iter(rivers.items()))
    if "hydrograph" not in river.tables:
        raise InputError(f"{river_name} has no observed flow to be judged by. Leave it out.")
    record = river.tables["hydrograph"].set_index("time").observed
    rows = region.hindcast[region.hindcast.lead_hours == region.hindcast.lead_hours.min()]
    pairs = rows[["observed"]].assign(river=record.reindex(rows.valid_time).to_numpy())
    likeness = pd.Series(
        {key: own.corr(min_periods=3).iloc[0, 1] for key, own in pairs.groupby(rows.catchment)}
    )
    alike = likeness[likeness >= max(_SAME_GAUGE, likeness.max() - 1e-9)]
    if len(alike) == 1:
        return str(alike.index[0])
    fault = "No catchment" if alike.empty else "More than one catchment"
    raise InputError(
        f"{fault} of {name} has the observations of {river_name} at the times that it judges. "
        + _how_to_choose(list(alike.index) or list(region.runs))
    )


def _how_to_choose(ids: list[str]) -> str:
    listed = ", ".join(ids[:_MOST_NAMED]) + ", ..." * (len(ids) > _MOST_NAMED)
    return f'Name one with --catchment ID (in Python, catchment="ID"): {listed}'
