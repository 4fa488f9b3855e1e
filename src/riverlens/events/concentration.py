"""A catchment's time of concentration, from its geometry."""

import math

import pandas as pd

from riverlens.errors import InputError


def giandotti(area_km2: float, length_km: float, relief_m: float) -> pd.Timedelta:
    """Giandotti's time of concentration.

    Parameters
    ----------
    area_km2, length_km, relief_m
        The catchment's area, its main stream's length, and its mean height above the outlet.

    Returns
    -------
    pandas.Timedelta
        (4 sqrt(area) + 1.5 length) / (0.8 sqrt(relief)) hours, to the minute.
    """
    if not all(0 < size < math.inf for size in (area_km2, length_km, relief_m)):
        raise InputError(
            f"The geometry is {area_km2} km2, {length_km} km and {relief_m} m. "
            "Give an area, a length and a relief above zero."
        )
    hours = (4 * math.sqrt(area_km2) + 1.5 * length_km) / (0.8 * math.sqrt(relief_m))
    return pd.Timedelta(minutes=round(60 * hours))
