"""Where the gauges stand, for a map that needs no tiles."""

import numpy as np
import pandas as pd

from riverlens.study import Study
from riverlens.tables import Tables

_KM_A_DEGREE = 111.2


def station_tables(study: Study) -> Tables:
    """Distances are east and north of the target's gauge, or else of the first that has a place."""
    places = {name: (s.point.lat, s.point.lon) for name, s in study.series.items() if s.point}
    places |= study.explain.places
    if not places:
        return {}
    rows = [(name, *place) for name, place in places.items()]
    table = pd.DataFrame(rows, columns=["series", "latitude", "longitude"])
    latitude, longitude = places.get(study.target.series, rows[0][1:])
    degrees_east = (table.longitude - longitude + 180) % 360 - 180
    table["east_km"] = degrees_east * _KM_A_DEGREE * np.cos(np.radians(table.latitude.mean()))
    table["north_km"] = (table.latitude - latitude) * _KM_A_DEGREE
    return {"stations": table}
