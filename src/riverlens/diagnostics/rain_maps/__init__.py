"""What the radar saw of each flood, where rain mattered, and skill by class of storm."""

from riverlens.postprocess.calibration import Fitted
from riverlens.tables import Tables, joined_tables


def rain_map_tables(fitted: Fitted, made: Tables) -> Tables:
    """Tables for each radar, from its grids and from the run's `hindcast` and `importance`."""
    problem = fitted.problem
    if not problem.study.radar:
        return {}
    # Only a study with a radar has the extra that these imports need.
    from riverlens.diagnostics.rain_maps.floods import class_tables, flood_tables
    from riverlens.diagnostics.rain_maps.importance import mattering_tables
    from riverlens.diagnostics.rain_maps.view import RadarView

    def of_radar(name: str) -> Tables:
        view = RadarView(problem, name)
        tables = view.tables() | flood_tables(view) | class_tables(view, made["hindcast"])
        tables |= mattering_tables(view, made["importance"])
        for table in tables.values():
            table.insert(0, "radar", name)
        return {key: problem.clock.label_table(own) for key, own in tables.items() if len(own)}

    return joined_tables(map(of_radar, problem.study.radar))
