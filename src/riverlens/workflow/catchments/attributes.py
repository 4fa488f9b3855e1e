"""What describes each catchment of a study: its name, its place and the study's attributes."""

import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.records.layouts import LAYOUTS
from riverlens.study.catchments import CatchmentSettings

# The attributes that the overview uses if they are there, under the names that the sets give them.
_DESCRIPTIONS = {
    "name": ("gauge_name", "name"),
    "latitude": ("gauge_lat", "latitude", "lat"),
    "longitude": ("gauge_lon", "longitude", "lon"),
}


def read_attributes(settings: CatchmentSettings, ids: list[str]) -> pd.DataFrame:
    """By id: the name and place where they are known, and the study's own attributes."""
    try:
        table = LAYOUTS[settings.layout].attributes(settings.folder)
    except InputError:
        if settings.attributes:
            raise
        table = pd.DataFrame()
    extras = {key: extra.attributes for key, extra in settings.extra.items()}
    own = pd.DataFrame(list(extras.values()), list(extras))
    for name in settings.attributes:
        if name not in table and name not in own:
            advice = suggest(name, map(str, table))
            raise InputError(f'attributes: "{name}" is not in the tables. {advice}')
    table = pd.concat([table.drop(list(extras), errors="ignore"), own]).reindex(ids)
    described = pd.DataFrame(index=table.index)
    for key, spellings in _DESCRIPTIONS.items():
        found = table.reindex(columns=list(spellings)).astype(object).bfill(axis=1).iloc[:, 0]
        described[key] = found if key == "name" else pd.to_numeric(found, errors="coerce")
    names = described["name"].fillna("").astype("str")
    names = names.str.replace(r"[\x00-\x1f\x7f]", " ", regex=True).str.strip()
    names.update(pd.Series({key: e.name for key, e in settings.extra.items()}, dtype="str"))
    asked = [name for name in dict.fromkeys(settings.attributes) if name not in described]
    return described.assign(name=names).join(table[asked].infer_objects())
