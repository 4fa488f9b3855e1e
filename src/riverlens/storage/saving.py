"""The files of a run folder."""

import io
import json
from collections.abc import Mapping
from importlib.metadata import version
from itertools import chain, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from riverlens.clock import format_duration
from riverlens.common.files import TEXT, safe_names
from riverlens.models.base import Schema
from riverlens.storage.amendments import origin_record
from riverlens.storage.contents import Contents
from riverlens.storage.kept_ratings import rating_files
from riverlens.storage.manifest import FORMAT_VERSION, MANIFEST, SETUP, Manifest, manifest_or_blank
from riverlens.storage.schema import SCHEMA, Packer
from riverlens.storage.swapping import Files, replace_folder
from riverlens.storage.table_files import MOST_LEADS_AS_CSV, column_kinds, table_file
from riverlens.study import Study

_DATA = Path("data")
# The settings that describe a file, as they are for one that holds a series given as an object.
_FOR_OWN_FILE: dict[str, Any] = {"column": 2, "time_column": (1,), "mean_of": ()}
_UNSET_FOR_OWN_FILE = (
    "format member sheet encoding decimal station quality point outline "
    "url headers since span timeout store"
)


def write_run(folder: Path, run: Contents, report: str) -> Path:
    """Save a run, and give its report's path. Files that the user has added there are kept."""
    replace_folder(folder, run_files(run, report, folder.resolve()))
    return folder / "report.html"


def run_files(run: Contents, report: str, place: Path) -> Files:
    """Each file by its path in the run folder, which is to lie at `place`."""
    study, data = _with_own_data(run.as_fitted().study, run.given, place)
    data |= rating_files(study, run.amendment)
    files = chain(data.items(), page_files(study, report, place), _model_files(run, study, place))
    return with_manifest(files, run.tables, models=list(run.forecasters))


def page_files(study: Study, report: str, place: Path) -> Files:
    yield Path("study.toml"), study.to_toml(place).encode()
    yield Path("report.html"), report.encode()


def with_manifest(files: Files, tables: Mapping[str, pd.DataFrame], **facts: Any) -> Files:
    """The files, the tables, and last the manifest that lists them."""
    kinds = {name: column_kinds(table) for name, table in tables.items()}
    manifest = Manifest(
        format=FORMAT_VERSION, riverlens=version("riverlens"), tables=kinds, **facts
    )
    for path, content in chain(files, starmap(table_file, tables.items())):
        manifest.record(path, content)
        yield path, content
    yield MANIFEST, json_bytes(manifest.model_dump(exclude_none=True))


def _model_files(run: Contents, study: Study, place: Path) -> Files:
    setup = {
        "study": study.to_dict(place),
        "dated": run.clock.dated,
        "day_start": format_duration(run.clock.day_start),
        "record_end": run.record_end.isoformat(),
        "features": Packer().pack(run.feature_set),
    }
    yield SETUP, json_bytes(setup | origin_record(study, place))
    for name, forecaster in run.forecasters.items():
        # Compression takes tenths of a second, which only a run of many leads has to spare.
        compressed = len(study.target.leads) > MOST_LEADS_AS_CSV
        yield from packed_files(name, forecaster, compressed=compressed)


def packed_files(
    name: str, value: Any, schema: Schema = SCHEMA, *, compressed: bool = False
) -> Files:
    """The files in model/ that hold an object of the saved classes."""
    packer = Packer()
    packed = packer.pack(value, schema=schema)
    if packer.tensors:
        from safetensors.numpy import save

        yield SETUP.with_name(f"{name}.safetensors"), save(packer.tensors)
    archive = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(archive, allow_pickle=False, **packer.arrays)
    yield SETUP.with_name(f"{name}.json"), json_bytes(packed)
    yield SETUP.with_name(f"{name}.npz"), archive.getvalue()


def _with_own_data(
    study: Study, given: dict[str, pd.Series], place: Path
) -> tuple[Study, dict[Path, bytes]]:
    """Files for the series that have none of the user's, and the study that reads from them.

    A series that an earlier run saved in this way moves along, since that run may be replaced.
    """
    series = dict(study.series)
    data = {}
    read = {path for name, s in series.items() if name not in given for path in s.file}
    for name, stem in safe_names(series).items():
        settings = series[name]
        path = _DATA / f"{stem}.parquet"
        while place / path in read and (name in given or (place / path,) != settings.file):
            path = path.with_stem(f"{path.stem}_")
        if name in given:
            data[path] = _parquet(given[name])
            update = dict.fromkeys(_UNSET_FOR_OWN_FILE.split()) | _FOR_OWN_FILE
            series[name] = settings.model_copy(update=update | {"file": (place / path,)})
        elif saved := next(filter(_is_saved_series, settings.file), None):
            path = _DATA / saved.name if saved.parent == place / _DATA else path
            data[path] = saved.read_bytes()
            files = tuple(place / path if file == saved else file for file in settings.file)
            series[name] = settings.model_copy(update={"file": files})
    return study.model_copy(update={"series": series}), data


def _is_saved_series(file: Path) -> bool:
    run = file.parent.parent
    path = file.relative_to(run)
    return path.parent == _DATA and manifest_or_blank(run).wrote(run, path)


def _parquet(series: pd.Series) -> bytes:
    """A series as Parquet, which keeps every bit of a value, and whether a time had a zone."""
    from pyarrow.parquet import write_table

    index = (
        series.index.to_timestamp() if isinstance(series.index, pd.PeriodIndex) else series.index
    )
    columns = {}
    for name, values in (("time", pd.Series(index)), ("values", series)):
        try:
            columns[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError):  # Numbers among words, or times in several zones.
            columns[name] = pa.array(values.astype(TEXT))
    content = io.BytesIO()
    write_table(pa.table(columns), content)
    return content.getvalue()


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, default=str).encode()
