"""What each series added to the hindcast of the largest floods."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.models.trees.model import allocate
from riverlens.postprocess.calibration import Fitted

FLOODS_EXPLAINED = 3
# A flood is explained on at most this many rows around its peak.
_FLOOD_ROWS = 240


def largest_floods(fitted: Fitted) -> pd.DataFrame:
    """The test period's largest floods, and the largest of all that were forecast out of sample."""
    dataset = fitted.dataset
    scored = np.any([fold.validation for fold in (*dataset.folds, dataset.holdout)], axis=0)
    events = dataset.events[scored[dataset.target.index.get_indexer(dataset.events.peak_time)]]
    events = events.sort_values("peak", ascending=False)
    ranked = pd.concat([events.head(1), events[events.part == "test"], events])
    return ranked.drop_duplicates().head(FLOODS_EXPLAINED).sort_values("peak", ascending=False)


def flood_contributions(fitted: Fitted) -> pd.DataFrame:
    """Each series' contribution to the hindcast of each large flood, by the model that made it."""
    dataset = fitted.dataset
    times, shares = dataset.target.index, dataset.feature_set.series_shares()
    tables = []
    for flood in largest_floods(fitted).itertuples():
        start, peak, end = times.get_indexer([flood.start, flood.peak_time, flood.end])
        margin = max((end - start) // 8, 3)
        first = max(start - margin, peak - _FLOOD_ROWS // 2)
        last = min(end + margin, peak + _FLOOD_ROWS // 2)
        for lead in dataset.leads:
            for trial in (*fitted.validation[lead], fitted.test[lead]):
                valid = trial.rows + dataset.clock.steps(lead)
                inside = (valid >= first) & (valid <= last)
                if not inside.any():
                    continue
                allocation = allocate(trial.forest, dataset.inputs[trial.rows[inside]])
                by_series = (allocation.contributions @ shares).set_axis(times[valid[inside]])
                table = by_series.rename_axis(index="valid_time", columns="series").stack()
                table = table.reset_index(name="contribution")
                table["base"] = np.repeat(allocation.base, shares.shape[1])
                tables.append(table.assign(peak_time=flood.peak_time, lead_hours=lead / HOUR))
    columns = ["peak_time", "lead_hours", "valid_time", "series", "contribution", "base"]
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
    return whole[columns]
