"""The four classes of storm: local or extensive, and short or long-lasting."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.study.radar import TrackSettings

CLASSES = ("local_short", "local_long", "extensive_short", "extensive_long")
# As in ST-CORA, passing specks are not storms. They are so many that they would be the median.
_LEAST_HOURS = 3.0
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Cutoffs:
    """A storm is long once it has lasted `hours`, and extensive once it has covered `km2`."""

    hours: float
    km2: float


def learn_cutoffs(
    storms: pd.DataFrame, hours: float | None = None, km2: float | None = None
) -> Cutoffs:
    """Fill each cut-off that is not given with the median of the storms, as they were at their end.

    `storms` has a `Tracker`'s rows for consecutive steps, NaN outside the training period.
    """
    ended = storms[_ends(storms["duration"])]
    lasting = ended[ended["duration"] >= _LEAST_HOURS]
    sample = lasting if len(lasting) else ended
    medians = sample[["duration", "extent"]].median().fillna(0.0)
    return Cutoffs(
        float(medians["duration"] if hours is None else hours),
        float(medians["extent"] if km2 is None else km2),
    )


def study_cutoffs(storms: pd.DataFrame, learns: np.ndarray, settings: TrackSettings) -> Cutoffs:
    """The cut-offs that a study sets, or else those of the rows that `learns` marks."""
    hours = None if settings.long_after is None else settings.long_after / HOUR
    return learn_cutoffs(storms[learns].reindex(storms.index), hours, settings.extensive_from)


def class_numbers(storms: pd.DataFrame, cutoffs: Cutoffs) -> pd.Series:
    """Each row's position in `CLASSES`: -1 in a dry frame, and NaN in a missing one."""
    duration = storms["duration"]
    long = duration >= cutoffs.hours * (1 - _ROUNDING)
    extensive = storms["extent"] >= cutoffs.km2 * (1 - _ROUNDING)
    return (long + 2.0 * extensive).where(duration > 0, -1).where(duration.notna())


def class_indicators(storms: pd.DataFrame, cutoffs: Cutoffs) -> pd.DataFrame:
    """A column for each of `CLASSES`: 1 while the storm is of that class, else 0."""
    numbers = class_numbers(storms, cutoffs).to_numpy()[:, None]
    flags = np.where(np.isnan(numbers), np.nan, numbers == np.arange(len(CLASSES)))
    return pd.DataFrame(flags, storms.index, CLASSES)


def main_storms(storms: pd.DataFrame, cutoffs: Cutoffs, steps: int) -> pd.DataFrame:
    """For each row, the storm that has dropped most water, of those seen in the last `steps`.

    `storm` numbers it, and `number` is its class when last seen, as in `class_numbers`. A river
    answers after the rain has stopped, so this, and not the rain of the moment, sorts forecasts.
    """
    serial = _ends(storms["duration"]).shift(fill_value=False).cumsum()
    water = storms["volume"].groupby(serial).cumsum().where(storms["duration"] != 0, 0.0)
    order = np.argsort(water.fillna(-1.0).to_numpy(), kind="stable")
    highest_rank = pd.Series(np.argsort(order)).rolling(steps, min_periods=1).max()
    rows = order[highest_rank.to_numpy(int)]
    chosen = pd.DataFrame({"storm": serial, "number": class_numbers(storms, cutoffs)}).iloc[rows]
    return chosen.set_axis(storms.index)


def _ends(duration: pd.Series) -> pd.Series:
    """The last row of each storm. One that fills the tracking window goes on without ageing."""
    following = duration.shift(-1).bfill()
    return (duration > 0) & ~((following > duration) | (following == duration.max()))
