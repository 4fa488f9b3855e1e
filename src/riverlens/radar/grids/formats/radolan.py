"""RADOLAN composites: one frame each, with its time in the file's header."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.radar.grids.layout import GridFile, GridLayout
from riverlens.radar.radolan import read_radolan
from riverlens.records.conventions import Conventions


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    frame = read_radolan(path)
    layout = GridLayout.of_axes(frame.x.to_numpy(), frame.y.to_numpy(), frame.attrs["crs_wkt"])
    values = frame.to_numpy()
    yield GridFile(
        layout,
        Conventions(unit=frame.attrs["units"]),
        lambda frames, window: values[window][None].astype(float),
        pd.DatetimeIndex(np.atleast_1d(frame.time)),
    )
