"""What `riverlens check` says of a basin: its series, and each site's links and cautions."""

from collections.abc import Iterator

import pandas as pd

from riverlens.basin.sites import Sites, with_common_test
from riverlens.basin.ungauged import with_estimates
from riverlens.common.words import list_words
from riverlens.errors import InputError
from riverlens.records import Records
from riverlens.study import Study
from riverlens.study.neighbours import is_ungauged, lenders, nearest
from riverlens.workflow.checking import river_paragraphs


class BasinCheck:
    """The check of a basin. It reads every site, and `failures` has why any could not be read."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.failures: dict[str, str] = {}
        sites = Sites(study)
        read = []
        for site in sites.ids:
            try:
                read.append(sites.read(site, tries_feeds=True))
            except InputError as error:
                self.failures[site] = str(error)
        if any(is_ungauged(study, site.id) for site in read):
            read, _ = with_estimates(study, with_common_test(study, read))
        self.records = {site.id: site.records for site in read}

    def paragraphs(self) -> Iterator[list[str]]:
        """The river from the headwaters down, and then each site as for one river."""
        study = self.study
        links = study.links
        yield [
            f"{study.title}: {len(links)} sites, from the headwaters down",
            *(
                f"  {site}" + (f", below {list_words(list(above))}" if above else "")
                for site, above in links.items()
            ),
        ]
        used = {name for site in links for name in study.site(site).every_series}
        if unused := [name for name in study.every_series if name not in used]:
            yield [f"No site has these among its inputs: {', '.join(unused)}"]
        for site in links:
            yield [f"[sites.{site}]", "-" * 80]
            try:
                if site in self.records and is_ungauged(study, site):
                    names = list_words([*nearest(study, site, lenders(study))])
                    yield [f"No gauge, so unverified. It borrows from {names}."]
                elif site in self.records:
                    yield from river_paragraphs(study.site(site), self.records[site], f"{site}: ")
            except InputError as error:
                self.failures[site] = str(error)
            if site in self.failures:
                yield [f"Cannot be run. {self.failures[site]}"]

    def joined(self) -> Records:
        """The series of all sites, as one record."""
        first, *others = self.records.values()
        if any(site.clock != first.clock for site in others):
            raise InputError(
                f"{self.study.source}: the sites have different steps, and --export takes one. "
                'Add step = "1h" at the top.'
            )
        columns = {n: column for site in (first, *others) for n, column in site.values.items()}
        units = {n: unit for site in (first, *others) for n, unit in site.units.items()}
        return Records(pd.DataFrame(columns), first.clock, units)
