"""What a run holds, in memory and in its folder."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from riverlens.clock import Clock
from riverlens.features import FeatureSet
from riverlens.postprocess.forecaster import Forecaster
from riverlens.study import Study

# The folders, in a regional run and in a basin, that hold a run for each.
CATCHMENTS, SITES = "catchments", "sites"


@dataclass(frozen=True)
class Amendment:
    """For a saved run: its study as it was `fitted`, and the `files` whose edits it follows."""

    fitted: Study | None = None
    files: tuple[Path, ...] = ()
    faults: tuple[str, ...] = ()


class MainTables:
    """The tables that a run of one river or of many offers by name."""

    tables: Mapping[str, pd.DataFrame]
    amendment: Amendment

    def as_fitted(self) -> Self:
        """Without later edits to its levels, which its tables know nothing of."""
        run: Any = self
        fitted = self.amendment.fitted
        return self if fitted is None else replace(run, study=fitted, amendment=Amendment())

    @property
    def scores(self) -> pd.DataFrame:
        return self.tables["scores"]

    @property
    def hindcast(self) -> pd.DataFrame:
        return self.tables["hindcast"]

    @property
    def importance(self) -> pd.DataFrame:
        return self.tables["importance"]

    @property
    def events(self) -> pd.DataFrame:
        return self.tables["events"]


@dataclass(frozen=True, repr=False, eq=False)
class Contents(MainTables):
    """What a run holds.

    `tables` holds every number of the report, by the name of its CSV file. `forecasters` holds the
    "verified" model and, unless the study says not, the "refitted" one. `given` has the series that
    came as pandas objects, until saving gives each a file.
    """

    study: Study
    clock: Clock
    feature_set: FeatureSet
    record_end: pd.Timestamp
    forecasters: Mapping[str, Forecaster]
    tables: Mapping[str, pd.DataFrame]
    given: dict[str, pd.Series] = field(default_factory=dict)
    amendment: Amendment = field(default_factory=Amendment)

    @cached_property
    def judged(self) -> Mapping[str, pd.DataFrame]:
        """`tables`, with the verdict's worked out for a run that was saved without them."""
        if "cautions" in self.tables:
            return self.tables
        from riverlens.storage.migrations import missing_verdict

        return ChainMap(missing_verdict(self), self.tables)  # type: ignore[arg-type]

    @property
    def cautions(self) -> tuple[str, ...]:
        """The verdict on the model and the worst evidence against it, as forecasts carry them."""
        return tuple(self.judged["cautions"].text)
