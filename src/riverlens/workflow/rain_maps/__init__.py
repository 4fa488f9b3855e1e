"""What the radar saw of each flood, where rain mattered, and skill by class of storm."""

import pandas as pd

from riverlens.workflow.fitting import Fitted
from riverlens.workflow.folder.contents import Tables


def rain_map_tables(fitted: Fitted, made: Tables) -> Tables:
    """Tables for each radar, from its grids and from the run's `hindcast` and `importance`."""
    problem = fitted.problem
    if not problem.study.radar:
        return {}
    # Only a study with a radar has the extra that these imports need.
    from riverlens.workflow.rain_maps.classes import class_tables
    from riverlens.workflow.rain_maps.floods import flood_tables
    from riverlens.workflow.rain_maps.mattering import mattering_tables
    from riverlens.workflow.rain_maps.view import RadarView

    pieces: dict[str, list[pd.DataFrame]] = {}
    for name in problem.study.radar:
        view = RadarView(problem, name)
        tables = view.tables() | flood_tables(view) | class_tables(view, made["hindcast"])
        for key, table in (tables | mattering_tables(view, made["importance"])).items():
            if len(table):
                table.insert(0, "radar", name)
                pieces.setdefault(key, []).append(problem.clock.label_table(table))
    return {key: pd.concat(tables, ignore_index=True) for key, tables in pieces.items()}
