"""Rating tables between level and flow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.files import read_text
from riverlens.records.decimals import parse_numbers
from riverlens.records.formats import delimited
from riverlens.records.headings import kind_in
from riverlens.records.limits import LARGEST_SIDE_FILE_BYTES
from riverlens.records.table import Table
from riverlens.records.units import measure_of, standard_spelling


@dataclass(frozen=True)
class Rating:
    """Straight lines between the table's points, and on from its ends, so no flood is cut off."""

    levels: np.ndarray
    flows: np.ndarray
    level_unit: str
    flow_unit: str

    def flow_at(self, levels: np.ndarray) -> np.ndarray:
        return _along(levels, self.levels, self.flows).clip(min=0)

    def level_at(self, flows: np.ndarray) -> np.ndarray:
        # Several levels may have no flow. The river starts to run at the highest of them.
        last = np.r_[np.diff(self.flows) > 0, True]
        return _along(flows, self.flows[last], self.levels[last])


def _along(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    slopes = np.diff(known_y) / np.diff(known_x)
    below, above = (x - known_x[0]).clip(max=0), (x - known_x[-1]).clip(min=0)
    return np.interp(x, known_x, known_y) + slopes[0] * below + slopes[-1] * above


def read_rating(path: Path) -> Rating:
    """Levels in m and then flows in m3/s, unless the headings say otherwise."""
    text = "\n".join(read_text(path, LARGEST_SIDE_FILE_BYTES).splitlines())
    table = delimited.from_text(text + "\n", str(path))
    kinds = [
        {"flow": "flow", "length": "level"}.get(measure_of(c.unit or "") or "") or kind_in(c.name)
        for c in table.columns
    ]
    flow = kinds.index("flow") if "flow" in kinds else int(kinds[1] != "level")
    level = kinds.index("level") if "level" in kinds else int(flow == 0)
    points = pd.DataFrame({"level": _numbers(table, level), "flow": _numbers(table, flow)})
    points = points.dropna().drop_duplicates().sort_values("level")
    backwards = (points["level"].diff() <= 0) | (points["flow"].diff() < 0)
    if bad_rows := [*table.misaligned, *points.index[backwards]]:
        raise InputError(
            f"{path}, row {bad_rows[0]}: a rating needs one flow for each level, rising with it."
        )
    if points["flow"].nunique() < 2:
        raise InputError(f"{path}: a rating needs at least two levels with different flows.")
    return Rating(
        points["level"].to_numpy(),
        points["flow"].to_numpy(),
        standard_spelling(table.columns[level].unit or "m"),
        standard_spelling(table.columns[flow].unit or "m3/s"),
    )


def _numbers(table: Table, column: int) -> pd.Series:
    def refuse(row: int, cell: str) -> InputError:
        return InputError(f"{table.place(column, row)}: write {cell} with a decimal point only.")

    values, _ = parse_numbers(table.cells[column], refuse, semicolons=table.semicolons)
    return pd.Series(values, table.cells.index)
