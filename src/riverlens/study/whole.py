"""A whole study: its tables, the checks between them, and its TOML form."""

import hashlib
import tomllib
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from riverlens.clock import ZERO, duration_words
from riverlens.common.files import read_text
from riverlens.common.words import printable
from riverlens.errors import InputError, blaming, suggest
from riverlens.study.catchments import CatchmentSettings, with_extras_completed
from riverlens.study.duty import DutySettings
from riverlens.study.events import EventSettings
from riverlens.study.explain import ExplainSettings
from riverlens.study.features import FeatureSettings
from riverlens.study.fields import Duration, Settings, Zone, is_usable_id, no_series
from riverlens.study.messages import describe_fault
from riverlens.study.model import ModelSettings
from riverlens.study.model_checks import check_model
from riverlens.study.neighbours import check_ungauged, lenders, nearest, with_estimated_series
from riverlens.study.outside import check_outside, with_outside_kinds
from riverlens.study.radar import RadarSettings
from riverlens.study.reservoir import check_reservoirs
from riverlens.study.selection import SelectionSettings
from riverlens.study.series import RIVER_KINDS, SeriesSettings
from riverlens.study.sites import MOST_SITES, SiteSettings, links_of, series_used, with_lakes
from riverlens.study.split import SplitSettings
from riverlens.study.target import WARNING_KEYS, TargetSettings
from riverlens.study.tuning import TuningSettings

LARGEST_STUDY_BYTES = 5_000_000


class Origin(NamedTuple):
    """The file that a study was read from, and its `duty_digest` at that time."""

    file: Path
    digest: str


def parse_study(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "Text and durations go in quotes, and paths take forward slashes."
        ) from None


def duty_digest(tables: dict[str, Any]) -> str:
    """A digest of the settings that may change without a new fit."""

    def values(table: Any, *keys: str) -> list[Any]:
        return [table.get(key) for key in keys] if isinstance(table, dict) else []

    sites = tables["sites"].values() if isinstance(tables.get("sites"), dict) else ()
    rivers = tables.get("target"), *sites
    places = [values(river, "warnings", "cap", "fews") for river in rivers]
    # Only where they are given, so that the digests of saved runs still hold.
    places += filter(any, (values(river, "impacts", "floods") for river in rivers))
    return hashlib.sha256(repr((tables.get("duty"), places)).encode()).hexdigest()[:20]


class Study(Settings):
    """Everything that a run is told. `Study.load` reads it from a TOML file."""

    name: str | None = Field(None, description="The title of reports. Default: the target's name.")
    timezone: Zone = Field(
        "UTC",
        description='The zone of stamps that carry none, and of outputs: "+10:00", "Europe/Oslo".',
    )
    step: Duration | None = Field(
        None, description="The step that all series are put on. Default: the target's own."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes every random draw.")
    target: TargetSettings
    series: dict[str, SeriesSettings]
    radar: dict[str, RadarSettings] = Field(default_factory=dict)
    split: SplitSettings = Field(default_factory=SplitSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    events: EventSettings = Field(default_factory=EventSettings)
    explain: ExplainSettings = Field(default_factory=ExplainSettings)
    selection: SelectionSettings | None = None
    tuning: TuningSettings | None = None
    catchments: CatchmentSettings | None = None
    duty: DutySettings = Field(default_factory=DutySettings)
    sites: dict[str, SiteSettings] = Field(default_factory=dict, max_length=MOST_SITES)

    _source: str = PrivateAttr("the study")
    _origin: Origin | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _complete_extra_catchments(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("sites"):
            given = {"target": {}} | given  # Each site may have its own leads.
            given = with_estimated_series(given)
        return with_extras_completed(with_outside_kinds(given))

    @model_validator(mode="after")
    def _check_between_tables(self) -> Self:
        if self.step == ZERO:
            raise InputError('step must be above zero, like "1h".')
        if self.sites:
            return self._check_sites()
        if not self.target.series:
            raise InputError("[target] needs series. Add a line series = ...")
        if (name := self.target.series) not in self.series:
            raise no_series("[target] series is", name, self.series)
        if self.series[name].role != "input":
            raise InputError(f"[series.{name}] is the target, so it is no probe. Remove its role.")
        self._check_stage()
        check_reservoirs(self)
        self._check_radars()
        check_outside(self.series, self.target, has_catchments=bool(self.catchments))
        has_details = any(radar.has_details for radar in self.radar.values())
        features = self.features
        if not (features.defaults or features.suggested_lags or features.add or has_details):
            raise InputError(
                "[features] defaults = false leaves no features. Add a [[features.add]] table."
            )
        self.explain.check_places(self.every_series)
        if self.catchments:
            optional = name if self.simulates_ungauged else None
            self.catchments.check_against(self.series, optional)
        check_model(self)
        return self

    def _check_sites(self) -> Self:
        if self.catchments:
            raise InputError("A study has [sites.ID] or [catchments], not both. Remove one.")
        for key, given in (
            ("[target] series", self.target.series),
            ("[target] stage", self.target.stage),
            ("[target.reservoir]", self.target.reservoirs),
            ("[duty.fews] location_id", self.duty.fews.location_id),
        ):
            if given:
                raise InputError(f"{key} names one river, and each site has its own. Remove it.")
        owners: dict[str, str] = {}
        for key, site in self.sites.items():
            self._check_site(key, site)
            if (owner := owners.setdefault(site.series, key)) != key:
                raise InputError(
                    f'[sites.{key}] and [sites.{owner}] both forecast "{site.series}". Remove one.'
                )
        check_ungauged(self)
        links_of(self.sites)
        self._check_radars()
        self.explain.check_places(self.every_series)
        for rule in self.features.add:
            for name in rule.series or ():
                if name not in self.every_series and not self.radar:
                    advice = suggest(name, self.series)
                    raise InputError(
                        f'[[features.add]] names "{name}", which is no series. {advice}'
                    )
        for key in self.sites:
            with blaming(f"[sites.{key}]"):
                self.site(key)._check_between_tables()  # type: ignore[operator]
        return self

    def _check_site(self, key: str, site: SiteSettings) -> None:
        where = f"[sites.{printable(key)}]"
        if not is_usable_id(key):
            raise InputError(f"{where} has no usable id. Give it a name like seymour.")
        for name in (site.series, *site.inputs):
            if name not in self.series and (name == site.series or name not in self.radar):
                raise no_series(f"{where} names", name, [*self.series, *self.radar])
        if site.reservoir:
            with blaming(where):
                site.reservoir.check(site.series, self.series)
        if not (self.target.leads if site.leads is None else site.leads):
            raise InputError(f'{where} has no leads. Add leads = ["6h"] to it, or to [target].')

    @property
    def links(self) -> dict[str, tuple[str, ...]]:
        """The ids of the sites directly above each site. Every site comes after those above it."""
        return links_of(self.sites)

    def _shared_forecasts(self, site: SiteSettings) -> list[str]:
        """A rain forecast that no site names is for each one that observes rain."""
        rain = {n: s for n, s in self.series.items() if s.kind == "rain" and s.role == "input"}
        if not any(
            n in self.radar or (n in rain and not rain[n].issue_column) for n in site.inputs
        ):
            return []
        forecasts = (name for name, settings in rain.items() if settings.issue_column)
        return [n for n in forecasts if not any(n in other.inputs for other in self.sites.values())]

    def site(self, key: str) -> Self:
        """One site of a basin, as a study of one river."""
        site, lakes = with_lakes(key, self.sites)
        site = site.model_copy(update={"inputs": (*site.inputs, *self._shared_forecasts(site))})
        overruled = {
            name: given
            for name in ("series", "stage", "leads", *WARNING_KEYS)
            if (given := getattr(site, name)) is not None
        }
        duty = {
            name: getattr(self.duty, name).model_copy(update=given.model_dump(exclude_unset=True))
            for name in ("cap", "fews")
            if (given := getattr(site, name))
        }
        study = self.model_copy(
            update={
                "name": site.name or key,
                "target": self.target.model_copy(update=overruled | lakes),
                "series": series_used(site, self.series),
                "radar": {name: self.radar[name] for name in site.inputs if name in self.radar},
                "duty": self.duty.model_copy(update=duty),
                "sites": {},
            }
        )
        inputs = {n: s.kind for n, s in study.every_series.items() if s.role == "input"}
        places = {name: place for name, place in self.explain.places.items() if name in inputs}
        changes = {
            "explain": self.explain.model_copy(update={"places": places}),
            "features": self.features.among(inputs, tuple(f"{name}_" for name in study.radar)),
        }
        study = study.model_copy(update=changes)
        if site.area:
            study.series[site.series] = study.series[site.series].model_copy(
                update={"area": site.area}
            )
        return self._ungauged(key, study) if self.series[site.series].estimated else study

    def _ungauged(self, key: str, study: Self) -> Self:
        """A site's study with its neighbours' series as probes, and the conceptual model."""
        series = dict(study.series)
        for other in nearest(self, key, lenders(self)):
            for name, settings in series_used(self.sites[other], self.series).items():
                if name not in series and settings.issue_column is None:
                    series[name] = settings.as_probe()
        changes = {
            "series": series,
            "model": ModelSettings(type="conceptual", parameters=self.model.parameters),
            "features": FeatureSettings(),
            "explain": ExplainSettings(),
            "selection": None,
            "tuning": None,
        }
        return study.model_copy(update=changes)

    def _check_stage(self) -> None:
        if (stage := self.target.stage) is None:
            return
        if stage not in self.series:
            raise no_series("stage is", stage, self.series)
        kinds = self.series[self.target.series].kind, self.series[stage].kind
        if kinds != ("flow", "level") or self.catchments:
            raise InputError(
                'stage names a series of kind "level" beside a target of kind "flow", in a river '
                "or a site. Correct the kinds, or remove stage."
            )
        # It fails with the flow that is derived from it, so it is no gauge to fall back on.
        self.series[stage] = self.series[stage].as_probe()

    def _check_radars(self) -> None:
        if self.radar and self.catchments:
            raise InputError("A [radar.NAME] has one outline, so it cannot go with [catchments].")
        taken = set(self.series)
        for name, radar in self.radar.items():
            made = radar.as_series(name)
            if shared := taken & set(made):
                raise InputError(
                    f'[radar.{name}] makes the series "{min(shared)}", and that name is taken. '
                    "Rename one of them."
                )
            taken |= set(made)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read and validate a study, or raise `InputError`.

        Parameters
        ----------
        path
            A TOML file. The paths in it are relative to it.
        """
        path = Path(path)
        tables = parse_study(read_text(path, LARGEST_STUDY_BYTES), path)
        study = cls.from_dict(tables, path.resolve().parent, str(path))
        return study.coming_from(Origin(path.resolve(), duty_digest(tables)))

    @classmethod
    def from_dict(
        cls, tables: dict[str, Any], folder: str | Path = ".", source: str = "the study"
    ) -> Self:
        """Build and validate a study, or raise `InputError`.

        Parameters
        ----------
        tables, folder, source
            The settings as nested dictionaries, where their paths start, and their name in
            messages.
        """
        try:
            study = cls.model_validate(tables, context={"folder": Path(folder).resolve()})
        except ValidationError as error:
            raise InputError(f"{source}: {describe_fault(error, tables)}") from None
        study._source = source
        return study

    def __repr__(self) -> str:
        if self.sites:
            return f'<Study "{self.title}": {self.model.type}. Sites: {", ".join(self.sites)}>'
        leads = ", ".join(map(duration_words, self.target.leads))
        job = (
            f"forecasts {self.target.series} at {leads}"
            if leads
            else f"simulates {self.target.series}"
        )
        inputs = ", ".join([*self.series, *self.radar])
        return f'<Study "{self.title}": {self.model.type}, {job}. Series: {inputs}>'

    __str__ = __repr__

    @property
    def source(self) -> str:
        """What messages call this study: its file, if it has one."""
        return self._source

    @property
    def origin(self) -> Origin | None:
        return self._origin

    def coming_from(self, origin: Origin) -> Self:
        study = self.model_copy()
        study._origin = origin
        return study

    @property
    def simulates_ungauged(self) -> bool:
        """Whether a catchment can do without the target: a regional simulation carries over."""
        return self.model.is_regional and not self.target.leads

    @property
    def forecasts_river(self) -> bool:
        """Whether the study forecasts a flow or a level, whose readings can update a model."""
        target = self.series.get(self.target.series)
        return bool(self.target.leads and target and target.kind in RIVER_KINDS)

    @property
    def title(self) -> str:
        return self.name or self.target.series or "Basin"

    @property
    def every_series(self) -> dict[str, SeriesSettings]:
        """Those of `[series.NAME]`, and then the rain gauges that radars stand for."""
        made = (radar.as_series(name) for name, radar in self.radar.items())
        return self.series | {name: gauge for each in made for name, gauge in each.items()}

    def to_dict(self, folder: Path) -> dict[str, Any]:
        """Every setting, with paths relative to `folder`."""
        unused = {"target": {"series", "dams"}} if self.sites else {"sites": True}
        context = {"folder": folder}
        return self.model_dump(exclude=unused, exclude_none=True, by_alias=True, context=context)

    def to_toml(self, folder: Path) -> str:
        """The text of a study file that is to lie in `folder`."""
        import tomlkit

        return tomlkit.dumps(self.to_dict(folder))
