"""The cells of a rain grid that cover a catchment."""

from dataclasses import dataclass

import numpy as np

CUBIC_METRES_PER_MM_KM2 = 1000.0


@dataclass(frozen=True, eq=False)
class Basin:
    """Arrays are (row, column) over the outline's bounding box: north first, then west first.

    `east_km` and `north_km` place each cell's centre from the outlet or, if the study names none,
    from the catchment's centre. `outline` has the rings of the outline, as (points, 2) in the same
    kilometres. `area_km2` is a cell's whole area, and `inside` says whether the cell counts.

    Frames of rain are float32 (time, row, column): the depth in mm that fell in the step ending at
    each instant. A missing cell is NaN, and so is every cell that is not inside.
    """

    inside: np.ndarray
    area_km2: np.ndarray
    east_km: np.ndarray
    north_km: np.ndarray
    outline: tuple[np.ndarray, ...]
    has_outlet: bool
