"""Write a run folder: built beside its place, then swapped in, so that a failure loses nothing."""

import hashlib
import io
import json
import shutil
import uuid
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from riverlens.clock import format_duration
from riverlens.errors import InputError
from riverlens.features import FeatureSet
from riverlens.files import csv_text, write_durably, writing
from riverlens.models.packing import pack_forecaster
from riverlens.study import SeriesSettings, Study
from riverlens.workflow.contents import FORMAT_VERSION, MANIFEST, SETUP, Contents

_OPENING_SETTINGS = ("format", "member", "sheet", "encoding", "decimal", "station", "quality")


def check_destination(folder: Path) -> None:
    """Refuse, before any work, a place where saving could harm something else."""
    with writing(folder):
        if not folder.exists():
            return
        if not folder.is_dir() or (any(folder.iterdir()) and not (folder / MANIFEST).is_file()):
            raise InputError(
                f"{folder} holds something other than a run, which saving would replace. "
                "Choose a new or empty folder."
            )
        if Path.cwd().is_relative_to(folder.resolve()):
            raise InputError(
                f"{folder} is replaced as a whole, and you are working inside it. "
                "Move to the folder above, or choose another."
            )


def write_run(folder: Path, run: Contents, report: str) -> Path:
    """Files that the user has added to an earlier run's folder are kept."""
    check_destination(folder)
    place = folder.resolve()
    draft, earlier = (
        place.with_name(f".{place.name}.{uuid.uuid4().hex}.{e}") for e in ("new", "old")
    )
    with writing(folder):
        try:
            for name, content in _files(run, report, place):
                write_durably(draft / name, content)
            if place.exists():
                _keep_users_files(place, draft)
                place.rename(earlier)
            draft.rename(place)
        finally:
            if earlier.exists() and not place.exists():
                earlier.rename(place)
            shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(earlier, ignore_errors=True)
    return folder / "report.html"


def _files(run: Contents, report: str, place: Path) -> Iterator[tuple[Path, bytes]]:
    study = run.study
    for number, (name, series) in enumerate(run.given.items(), 1):
        path = Path("data", f"series-{number}.csv")
        study = _reading_from(study, name, place / path, series)
        yield path, series.rename("value").to_csv(index_label="time").encode()
    yield Path("study.toml"), study.to_toml(place).encode()
    yield Path("report.html"), report.encode()
    for name, table in run.tables.items():
        yield Path("tables", f"{name}.csv"), csv_text(table).encode()

    checksums = {}
    for path, content in _model_files(run, study, place):
        checksums[path.name] = hashlib.sha256(content).hexdigest()
        yield path, content
    manifest = {
        "format": FORMAT_VERSION,
        "riverlens": version("riverlens"),
        "models": list(run.forecasters),
        "sha256": checksums,
        "tables": {name: _column_kinds(table) for name, table in run.tables.items()},
    }
    yield MANIFEST, _json(manifest)


def _model_files(run: Contents, study: Study, place: Path) -> Iterator[tuple[Path, bytes]]:
    setup = {
        "study": study.to_dict(place),
        "dated": run.clock.dated,
        "day_start": format_duration(run.clock.day_start),
        "record_end": run.record_end.isoformat(),
        "features": TypeAdapter(FeatureSet).dump_python(run.feature_set),
    }
    yield SETUP, _json(setup)
    for name, forecaster in run.forecasters.items():
        packed, arrays = pack_forecaster(forecaster)
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        yield SETUP.with_name(f"{name}.json"), _json(packed)
        yield SETUP.with_name(f"{name}.npz"), archive.getvalue()


def _reading_from(study: Study, name: str, path: Path, series: pd.Series) -> Study:
    """The study with a series that came as an object read from a plain file."""
    changes: dict[str, Any] = dict.fromkeys((*_OPENING_SETTINGS, "point", "outline"))
    changes |= {"file": (path,), "column": 2, "time_column": (1,)}
    if isinstance(series.index, pd.DatetimeIndex):
        changes["time_format"] = None
    settings: SeriesSettings = study.series[name].model_copy(update=changes)
    return study.model_copy(update={"series": study.series | {name: settings}})


def _column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """CSV has no types, and a gauge named 01013500 must come back as that text."""
    kinds = {"M": "time", "m": "duration", "f": "float64", "i": "int64", "b": "bool"}
    return {str(name): kinds.get(dtype.kind, "str") for name, dtype in table.dtypes.items()}


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=1, default=str).encode()


def _keep_users_files(earlier: Path, draft: Path) -> None:
    try:
        manifest = json.loads((earlier / MANIFEST).read_bytes())
        ours = {Path("tables", f"{name}.csv") for name in manifest["tables"]}
        ours |= {MANIFEST.with_name(name) for name in manifest["sha256"]}
    except (ValueError, KeyError, TypeError):
        ours = set()

    def superseded(folder: str, names: list[str]) -> list[str]:
        paths = (Path(folder).relative_to(earlier) / name for name in names)
        return [path.name for path in paths if path in ours or (draft / path).is_file()]

    shutil.copytree(earlier, draft, symlinks=True, ignore=superseded, dirs_exist_ok=True)
