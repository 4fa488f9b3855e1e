"""A run of many catchments as its overview sees it."""

from collections.abc import Mapping

import pandas as pd

from riverlens.report.results import leads_to_draw
from riverlens.study import Study
from riverlens.words import some_words

Tables = Mapping[str, pd.DataFrame]

_MOST_NAMED = 5


class Overview:
    """The part that is judged, and the score that ranks the catchments."""

    def __init__(self, study: Study, tables: Tables) -> None:
        self.simulates = not study.target.leads
        self.catchments = tables["catchments"].set_index("catchment")
        self.part = "test" if (tables["summary"].part == "test").any() else "validation"
        self.summary = tables["summary"][tables["summary"].part == self.part].set_index(
            "lead_hours"
        )
        self.drawn_leads = leads_to_draw(self.summary.index)
        self.metric = "nse" if self.simulates else "rmse_ratio"
        self.metric_title = "NSE" if self.simulates else "RMSE over persistence's"
        self._rows = tables["overview"][tables["overview"].part == self.part]

    def at(self, lead: float) -> pd.DataFrame:
        """By catchment, the best first."""
        rows = self._rows[self._rows.lead_hours == lead].set_index("catchment")
        rows = rows.assign(status=self.catchments.status)
        return rows.sort_values(self.metric, ascending=not self.simulates, kind="stable")

    def title(self, catchment: str) -> str:
        name = self.catchments["name"][catchment]
        return f"{name} ({catchment})" if name else catchment

    def some(self, ids: pd.Index) -> str:
        return some_words([*map(self.title, ids)], _MOST_NAMED)

    def having(self, status: str) -> pd.Index:
        return self.catchments.index[self.catchments.status == status]

    @property
    def holds_out(self) -> bool:
        return bool(len(self.having("held out")))
