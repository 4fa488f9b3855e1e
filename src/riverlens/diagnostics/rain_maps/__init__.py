"""What the radar saw of each flood, where rain mattered, and skill by class of storm."""

from riverlens.common.tables import Tables, joined_tables
from riverlens.dataset import Dataset


def rain_map_tables(dataset: Dataset, made: Tables) -> Tables:
    """Tables for each radar, from its grids and from the run's `hindcast` and `importance`."""
    if not dataset.study.radar:
        return {}
    # Only a study with a radar has the extra that these imports need.
    from riverlens.diagnostics.rain_maps.floods import class_tables, flood_tables, importance_tables
    from riverlens.diagnostics.rain_maps.view import RadarView

    def of_radar(name: str) -> Tables:
        view = RadarView(dataset, name)
        tables = view.tables() | flood_tables(view) | class_tables(view, made["hindcast"])
        tables |= importance_tables(view, made["importance"])
        for table in tables.values():
            table.insert(0, "radar", name)
        return {key: dataset.clock.label_table(rows) for key, rows in tables.items() if len(rows)}

    return joined_tables(map(of_radar, dataset.study.radar))
