"""`[target.reservoir]`: the lake behind a dam."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import Field

from riverlens.errors import InputError, suggest
from riverlens.study.fields import Settings, StudyPath
from riverlens.study.series import Code, SeriesSettings

if TYPE_CHECKING:
    from riverlens.study.whole import Study


class ReservoirSettings(Settings):
    storage: StudyPath = Field(description='A table of "level (m)" and "volume (m3)".')
    spillway: StudyPath | None = Field(None, description="One of level and uncontrolled flow.")
    release: Code = Field(description="The series of controlled outflow.")
    inflow: Code | None = Field(None, description="A series. Default: the water balance.")

    @property
    def flows(self) -> tuple[str, ...]:
        return (self.release, *filter(None, [self.inflow]))

    def check(self, level: str, series: Mapping[str, SeriesSettings]) -> None:
        """Refuse series that are missing, or that cannot play their part."""
        for name, kind in ((level, "level"), *((flow, "flow") for flow in self.flows)):
            if name not in series:
                raise InputError(
                    f'The reservoir names "{name}", but there is no [series.{name}]. '
                    + suggest(name, series)
                )
            if series[name].kind != kind or series[name].issue_column is not None:
                raise InputError(
                    f'The reservoir needs readings of {kind} in [series.{name}]. Give it kind = "'
                    f'{kind}" and no issue_column, or name another series.'
                )
        if self.inflow == self.release:
            raise InputError("The reservoir's inflow and release are one series. Remove inflow.")
        if self.inflow and series[self.inflow].known_ahead:
            raise InputError(f"[series.{self.inflow}] is to be forecast. Remove its known_ahead.")


def check_reservoirs(study: "Study") -> None:
    """Refuse what a study of one river cannot do with its reservoirs."""
    for level, reservoir in study.target.reservoirs.items():
        reservoir.check(level, study.series)
        for name in reservoir.flows:
            if study.series[name].role != "input":
                raise InputError(f"[series.{name}] is a reservoir's flow. Remove its role.")
    if study.target.reservoirs and (study.catchments or not study.target.leads):
        raise InputError("A reservoir needs leads in [target], and no [catchments].")
    for name, settings in study.series.items():
        if study.target.reservoir and settings.forecast_of:
            raise InputError(f"A reservoir blends in no other forecast. Remove [series.{name}].")
