"""From the study of a basin to a study of each site, with its records."""

from dataclasses import replace

import pandas as pd

from riverlens.models.kinds import kind_of
from riverlens.radar.reading import read_study
from riverlens.records.frames import Data, given_copies
from riverlens.records.gathering import SharedSeries
from riverlens.records.levels import with_rating
from riverlens.regional.catchments import Catchment
from riverlens.regional.enrolment import common_test, observed_days
from riverlens.study import Study


class Sites:
    """The sites of a study, upstream first, and each one's data. A series is read once."""

    def __init__(self, study: Study, data: Data | None = None) -> None:
        self.study = study
        self.ids = list(study.links)
        self._given = given_copies(study, data)
        self._shared = SharedSeries(study, live=False)

    @property
    def attributes(self) -> pd.DataFrame:
        sites = [self.study.sites[key] for key in self.ids]
        rows = [(s.name or "", s.series, *(s.place or (None, None))) for s in sites]
        table = pd.DataFrame(rows, self.ids, ["name", "series", "latitude", "longitude"])
        return table.astype({"latitude": float, "longitude": float})

    def read(self, site: str, *, tries_feeds: bool = False) -> Catchment:
        study = self.study.site(site)
        study = kind_of(study).resolve(study)
        given = {name: self._given[name] for name in study.series if name in self._given}
        records = read_study(study, data=given, shared=self._shared, tries_feeds=tries_feeds)
        # Here, since a worker does not have a rating's file.
        return Catchment(site, study, with_rating(study, records), given)


def with_common_test(study: Study, sites: list[Catchment]) -> list[Catchment]:
    """One test period for all, or a site would be tested on what one above it had learned."""
    split = study.split.model_copy(update={"test": common_test(study, map(observed_days, sites))})
    return [replace(site, study=site.study.model_copy(update={"split": split})) for site in sites]
