"""A finished run of many catchments, in memory and in its folder."""

import html
import json
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import pandas as pd

from riverlens.clock import parse_zone, standard_time
from riverlens.common.files import safe_names
from riverlens.common.tasks import Watch, unwatched
from riverlens.errors import InputError, suggest
from riverlens.regional.waiting import StillWaiting, Waiting, open_catchment, shared_checksums
from riverlens.storage.amendments import amended, origin_record
from riverlens.storage.contents import Amendment, MainTables
from riverlens.storage.loading import OnDemand, RunFolder
from riverlens.storage.manifest import SETUP, checksum, reading
from riverlens.storage.saving import json_bytes, page_files, run_files, with_manifest
from riverlens.storage.swapping import Files, replace_folder
from riverlens.study import Study
from riverlens.workflow.display import Reported
from riverlens.workflow.result import Run

if TYPE_CHECKING:
    from riverlens.report.page import Page

log = logging.getLogger(__name__)

# Beyond this, the catchments' reports share the 5 MB of script that draws their figures.
MOST_WITH_OWN_SCRIPT, _SCRIPT = 20, "plotly.min.js"


@dataclass(frozen=True, repr=False, eq=False)
class RegionalRun(MainTables, Reported):
    """What `run` and `load` give for a study with `[catchments]`.

    `runs` has each fitted catchment's own run by id. `tables` are theirs combined, with a
    `catchment` column, and those of the overview. The catchments that are `waiting` have only
    been scored, and their runs are made when they are first asked for.
    """

    part: ClassVar[str] = "catchment"  # What its parts are called, in tables and folders too.

    study: Study
    runs: Mapping[str, Run]
    tables: Mapping[str, pd.DataFrame]
    amendment: Amendment = field(default_factory=Amendment)
    waiting: Mapping[str, Waiting] = field(default_factory=dict)
    # Gives the files of the model that the waiting catchments share.
    shared_files: Callable[[], list[tuple[Path, bytes]]] = list

    @property
    def failures(self) -> dict[str, str]:
        """Why each catchment that has no run was left out."""
        failed = self.tables[f"{self.part}s"].query("status == 'failed'")
        return dict(zip(failed[self.part], failed.message, strict=True))

    def __repr__(self) -> str:
        return f'<{type(self).__name__} "{self.study.title}": {len(self.runs)} {self.part}s>'

    def __getitem__(self, catchment: str) -> Run:
        if catchment not in self.runs:
            advice = self.failures.get(catchment) or suggest(str(catchment), self.runs)
            raise InputError(f"The {self.part} {catchment!r} has no run. {advice}")
        return self.runs[catchment]

    def findings(self) -> list[str]:
        """The overview's main findings, in words."""
        from riverlens.report.regional.document import regional_findings

        return regional_findings(self.study, self.tables)

    def _page(self) -> "Page":
        """The overview. Its links lead into the saved folder."""
        from riverlens.report.regional.document import overview_page

        return overview_page(self.study, self.tables, self._pages, len(self.waiting))

    @property
    def _parts(self) -> Mapping[str, Run]:
        """The runs as they are saved, one at a time."""
        return self.runs

    @property
    def _pages(self) -> dict[str, Path]:
        return {key: inside / "report.html" for key, inside in self.folders(self.runs).items()}

    @classmethod
    def folders(cls, ids: Iterable[str]) -> dict[str, Path]:
        """Where each part's own run lies in the run folder."""
        return {key: Path(f"{cls.part}s", name) for key, name in safe_names(ids).items()}

    def save(self, folder: str | Path, watch: Watch = unwatched) -> Path:
        """Write the run folder, whole or not at all, and return the overview's path."""
        from riverlens.report.page import drawing_script, with_script_linked

        place = Path(folder).resolve()
        shared = self.shared_files()
        shares_script = len(self.runs) - len(self.waiting) > MOST_WITH_OWN_SCRIPT
        checksums = {path.name: checksum(content) for path, content in shared}

        def files_of(catchment: str, inside: Path) -> Files:
            if catchment in self.waiting:
                return self.waiting[catchment].files(place / inside, checksums)
            run = self._parts[catchment]
            page = _report(run)
            page = with_script_linked(page, f"../../{_SCRIPT}") if shares_script else page
            return run_files(run, page, place / inside)

        def files() -> Files:
            study = self.as_fitted().study
            yield from page_files(study, self.report(), place)
            setup = {"study": study.to_dict(place), "zone": self._zone}
            yield SETUP, json_bytes(setup | origin_record(study, place))
            yield from shared
            if shares_script:
                yield Path(_SCRIPT), drawing_script().encode()
            folders = self.folders(self.runs).items()
            for catchment, inside in watch(folders, len(folders), f"Writing {self.part}s"):
                for path, content in files_of(catchment, inside):
                    yield inside / path, content

        ids = {f"{self.part}s": [*self.runs]}
        replace_folder(Path(folder), with_manifest(files(), self.tables, **ids))
        return Path(folder) / "report.html"

    @property
    def _zone(self) -> str:
        """Daily records keep standard time all year, so their zone may not be the study's."""
        zone = self.tables["periods"]["first"].dt.tz
        is_standard = zone == standard_time(parse_zone(self.study.timezone))
        return str(zone) if is_standard else self.study.timezone

    @classmethod
    def of_folder(cls, saved: RunFolder) -> Self:
        content = saved.content(SETUP)
        folders = cls.folders(saved.manifest.parts)
        with reading(saved.path / SETUP):
            setup = json.loads(content)
            study = Study.from_dict(setup["study"], saved.path, str(saved.path / "study.toml"))
            tables = saved.tables(parse_zone(setup["zone"]))
        study, amendment = amended(study, saved.path) if study.sites else (study, Amendment())
        runs = OnDemand(folders, lambda key: open_catchment(saved.path / folders[key]))
        shared = [SETUP.with_name(name) for name in shared_checksums(saved.manifest.sha256)]
        waiting = StillWaiting(saved, folders if shared else {})
        return cls(
            study, runs, tables, amendment, waiting, lambda: [(p, saved.content(p)) for p in shared]
        )


def _report(run: Run) -> str:
    """A page that cannot be drawn must not cost every other catchment its results."""
    try:
        return run.report()
    except Exception as error:
        fault = f"The report of {run.study.title} could not be drawn ({error!r}). Please report it."
        log.warning("%s Its model and tables are saved.", fault)
        return f'<!doctype html><meta charset="utf-8"><p>{html.escape(fault)}</p>'
