"""What a forecaster has changed about the readings or the forecast of a series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from riverlens.features import Scale
from riverlens.postprocess.traces import Traces
from riverlens.records import Records

ADJUSTMENT = "adjustment"


@dataclass(frozen=True)
class Override:
    """One change, which counts from when it was `made` and `until` it lapses. Times are seconds.

    To "correct" gives the reading at a `time` a `value`, or none. To "adjust" adds the `value` to
    the forecast, in the series' unit or as a share of the river's height. `words` say what it does.
    """

    action: Literal["correct", "strike", "adjust"]
    series: str
    words: str
    made: int
    until: int | None = None
    time: int | None = None
    value: float | None = None
    is_share: bool = False

    def counts_at(self, seconds: float) -> bool:
        return self.made <= seconds and (self.until is None or seconds < self.until)


def corrected(records: Records, overrides: Sequence[Override]) -> Records:
    """The records with the corrected readings, which may be their newest. No file is changed."""
    corrections = [override for override in overrides if override.action == "correct"]
    if not corrections:
        return records
    index, vouched = records.values.index, dict[str, list[pd.Timestamp]]()
    times = [pd.Timestamp(override.time or 0, unit="s", tz=index.tz) for override in corrections]
    later = pd.date_range(index[-1], max(times), freq=records.clock.step, name=index.name)[1:]
    values = records.values.reindex(index.append(later)) if len(later) else records.values.copy()
    for override, time in zip(corrections, times, strict=True):
        if time in values.index:
            values.loc[time, override.series] = np.nan if override.value is None else override.value
            if override.value is not None:
                vouched.setdefault(override.series, []).append(time)
    return replace(records, values=values, vouched=vouched, screenings=None)


def adjusted(traces: Traces, override: Override, scale: Scale, first: pd.Timedelta) -> Traces:
    """Traces with a shift that grows from nothing now to its whole size at the `first` lead."""
    ramp = np.array([min(node / first, 1) if first else 1 for node in traces.nodes])
    size = ramp[:, None] * (override.value or 0)

    def shifted(values: np.ndarray) -> np.ndarray:
        heights = np.maximum(values - scale.floor, 0)
        return np.asarray(
            values + np.maximum(size * heights if override.is_share else size, -heights)
        )

    added = traces.added | {
        ADJUSTMENT: shifted(traces.expected[..., None])[..., 0] - traces.expected
    }
    return replace(traces, members=shifted(traces.members), added=added)
