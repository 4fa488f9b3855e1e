"""Catchments of a large region, which are scored at once and get their own run when asked for.

A run for each of hundreds of catchments would take longer than the training, and gigabytes. So a
waiting catchment's folder has only its study and a copy of its data, and the region's has the
model, once. The run that is made of them later has the hindcast and the scores of the overview.
"""

import datetime as dt
import io
import json
import logging
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import pandas as pd
from markupsafe import Markup
from threadpoolctl import threadpool_limits

from riverlens.common.tasks import LocalTasks
from riverlens.errors import InputError
from riverlens.models.base import RegionalFit, Schema
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.records import read_records
from riverlens.regional.catchments import Catchment
from riverlens.storage.loading import RunFolder
from riverlens.storage.manifest import SETUP, manifest_or_blank, reading
from riverlens.storage.saving import json_bytes, packed_files, with_manifest, write_run
from riverlens.storage.schema import SCHEMA
from riverlens.storage.swapping import Files
from riverlens.study import Study
from riverlens.study.attributions import ATTRIBUTIONS
from riverlens.study.explain import ExplainSettings
from riverlens.workflow.result import Run, load

log = logging.getLogger(__name__)

# The stem of the files in a region's model/ that hold what all catchments share.
SHARED = "regional"
_DATA = SETUP.with_name("records")
_PAGE = Markup(
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
    '<meta name="viewport" content="width=device-width">'
    '<body style="font-family: system-ui, sans-serif; max-width: 40em; margin: 3em auto">'
    "<h1>{title}</h1><p>This catchment's report has not been made yet. In the folder that holds "
    "the overview, run this command, and then load this page again:</p>"
    '<pre>riverlens report catchments/{name}</pre><p><a href="../../report.html">Overview</a></p>'
)


@dataclass(frozen=True)
class Waiting:
    """All that a catchment's run is made of, beside the region's model.

    `data` is its one file in the plain layout, and otherwise its series as Parquet.
    """

    id: str
    study: Study
    tested: bool
    data: bytes

    @classmethod
    def of(cls, catchment: Catchment, tested: bool) -> Self:
        file = _plain_file(catchment.study)
        data = (
            file.read_bytes()
            if file
            else pd.DataFrame(catchment.given).to_parquet(compression="zstd")
        )
        return cls(catchment.id, catchment.study, tested, data)

    def run(self, trained: RegionalFit) -> Run:
        from riverlens.workflow.pipeline import run_of_fit

        given: dict[str, pd.Series] = {}
        with tempfile.TemporaryDirectory() as folder:
            if file := _plain_file(self.study):
                Path(folder, file.name).write_bytes(self.data)
            else:
                given = {str(n): s for n, s in pd.read_parquet(io.BytesIO(self.data)).items()}
            records = read_records(self.study, data=given, folder=folder if file else None)
        with threadpool_limits(1, "blas"):
            dataset = build_dataset(_quickly_explained(self.study), records, tested=self.tested)
            return run_of_fit(trained.fit(self.id, dataset, [self.id]), given, LocalTasks())

    def files(self, place: Path, shared: dict[str, str]) -> Files:
        """The files of its folder at `place`. `shared` has the checksums of the region's model."""
        setup = {"id": self.id, "study": self.study.to_dict(place), "tested": self.tested}
        page = _PAGE.format(title=self.study.title, name=place.name)
        files = [
            (SETUP, json_bytes(setup | {"shared": shared})),
            (_DATA, self.data),
            (Path("report.html"), page.encode()),
        ]
        return with_manifest(files, {}, waiting=True)

    @classmethod
    def of_folder(cls, saved: RunFolder, region: RunFolder) -> Self:
        content = saved.content(SETUP)
        with reading(saved.path / SETUP):
            setup = json.loads(content)
            if setup["shared"] != shared_checksums(region.manifest.sha256):
                raise InputError(f"{saved.path} belongs to another run than {region.path}.")
            study = Study.from_dict(setup["study"], saved.path, str(saved.path / "study.toml"))
            return cls(setup["id"], study, setup["tested"], saved.content(_DATA))


class StillWaiting(Mapping[str, Waiting]):
    """The catchments of a saved region whose runs have not been made by now."""

    def __init__(self, region: RunFolder, folders: Mapping[str, Path]) -> None:
        self._region, self._folders = region, folders

    def __getitem__(self, key: str) -> Waiting:
        saved = RunFolder(self._region.path / self._folders[key])
        if not saved.manifest.waiting:
            raise KeyError(key)
        return Waiting.of_folder(saved, self._region)

    def __iter__(self) -> Iterator[str]:
        for key, inside in self._folders.items():
            if manifest_or_blank(self._region.path / inside).waiting:
                yield key

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _quickly_explained(study: Study) -> Study:
    """A forecast may be waiting, so the slowest attributions are made only if they were named."""
    if study.explain.methods != ExplainSettings().methods or study.explain.days:
        return study
    methods = tuple(name for name in study.explain.methods if not ATTRIBUTIONS[name].is_restarted)
    return study.model_copy(
        update={"explain": study.explain.model_copy(update={"methods": methods})}
    )


def _plain_file(study: Study) -> Path | None:
    return next((file for series in study.series.values() for file in series.file), None)


def shared_checksums(checksums: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in checksums.items() if Path(name).stem == SHARED}


def _schema(study: Study) -> Schema:
    kind = kind_of(study)
    return {**SCHEMA, **kind.schema(), kind.regional_fit(): kind.regional_fit().keys}


def shared_files(trained: RegionalFit, study: Study) -> list[tuple[Path, bytes]]:
    return list(packed_files(SHARED, trained, _schema(study)))


def shared_model(region: RunFolder, study: Study) -> RegionalFit:
    kind = kind_of(study).regional_fit()
    trained: Any = region.unpacked(SHARED, kind, _schema(study), lambda fit: fit.validate())
    tables = region.tables(dt.UTC)
    shared = {name: tables[name] for name in kind.own_tables if name in tables}
    return cast(RegionalFit, replace(trained, tables=shared))


def open_catchment(folder: Path) -> Run:
    """A catchment's run, which is first made and saved if it was waiting."""
    saved = RunFolder(folder)
    if not saved.manifest.waiting:
        return load(folder)
    above = saved.path.parent.parent
    if not manifest_or_blank(above).catchments:
        raise InputError(
            f"{folder} was taken out of its region before its run was made. Put it back, or "
            "run `riverlens report` on the original and copy that."
        )
    region = RunFolder(above)
    waiting = Waiting.of_folder(saved, region)
    run = waiting.run(shared_model(region, waiting.study))
    page = run.report()
    # Meanwhile another process may have made it, or have replaced the whole region.
    if manifest_or_blank(saved.path) != saved.manifest:
        return open_catchment(folder)
    try:
        write_run(saved.path, run, page)
    except InputError as error:  # A folder that cannot be written must not cost a forecast.
        log.warning("The run of %s was made, but not saved. %s", waiting.id, error)
        return run
    return load(folder)
