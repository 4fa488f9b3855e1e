"""Read a run folder."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from riverlens.clock import Clock, parse_duration
from riverlens.errors import InputError
from riverlens.features import FeatureSet
from riverlens.files import restore_text
from riverlens.models import Forecaster
from riverlens.models.packing import unpack_forecaster
from riverlens.study import Study
from riverlens.workflow.contents import FORMAT_VERSION, MANIFEST, SETUP, Contents

Value = TypeVar("Value")
Kind = TypeVar("Kind", bound=Contents)


class _OnDemand(Mapping[str, Value], Generic[Value]):
    """A forecast needs one model and no table, so each is read when it is first asked for."""

    def __init__(self, names: Iterable[str], read: Callable[[str], Value]) -> None:
        self._names, self._read = list(names), cache(read)

    def __getitem__(self, name: str) -> Value:
        if name not in self:
            raise KeyError(name)
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def read_run(folder: Path, kind: type[Kind]) -> Kind:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a run folder: it has no {MANIFEST.as_posix()}. "
            "Give the folder that `riverlens run --out` wrote."
        )
    folder = folder.resolve()
    with _reading(folder / MANIFEST):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        is_newer = manifest["format"] > FORMAT_VERSION
    if is_newer:
        raise InputError(
            f"{folder} has format {manifest['format']}, and this riverlens reads up to "
            f"{FORMAT_VERSION}. Upgrade riverlens, or run the study again."
        )
    with _reading(folder / SETUP):
        setup = json.loads(_verified(folder / SETUP, manifest))
        study = Study.from_dict(setup["study"], folder, str(folder / "study.toml"))
        clock = Clock(
            study.step, study.timezone, setup["dated"], parse_duration(setup["day_start"])
        )
        return kind(
            study=study,
            clock=clock,
            feature_set=TypeAdapter(FeatureSet).validate_python(setup["features"]),
            record_end=pd.Timestamp(setup["record_end"]),
            forecasters=_OnDemand(manifest["models"], partial(_read_model, folder, manifest)),
            tables=_OnDemand(manifest["tables"], partial(_read_table, folder, manifest, clock)),
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).split("\n")[0]
        raise InputError(
            f"{path} is damaged or missing ({reason}). Restore it, or run the study again."
        ) from None


def _verified(path: Path, manifest: dict[str, Any]) -> bytes:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest["sha256"][path.name]:
        raise ValueError("it has changed since it was saved")
    return content


def _read_model(folder: Path, manifest: dict[str, Any], name: str) -> Forecaster:
    description, archive = (folder / SETUP.with_name(f"{name}.{end}") for end in ("json", "npz"))
    with _reading(description):
        packed = json.loads(_verified(description, manifest))
    with _reading(archive), np.load(io.BytesIO(_verified(archive, manifest))) as arrays:
        return unpack_forecaster(packed, arrays)


def _read_table(folder: Path, manifest: dict[str, Any], clock: Clock, name: str) -> pd.DataFrame:
    path, kinds = folder / "tables" / f"{name}.csv", manifest["tables"][name]
    with _reading(path):
        table = pd.read_csv(
            path,
            header=0,
            names=list(kinds),
            dtype={
                key: "str" if kind in ("time", "duration") else kind for key, kind in kinds.items()
            },
            keep_default_na=False,
            na_values={key: [""] for key, kind in kinds.items() if kind != "str"},
            float_precision="round_trip",
        )
        for key, kind in kinds.items():
            if kind == "time":
                times = pd.to_datetime(table[key], format="ISO8601", utc=True)
                table[key] = times.dt.tz_convert(clock.zone)
            elif kind == "duration":
                table[key] = pd.to_timedelta(table[key])
            elif kind == "str":
                table[key] = restore_text(table[key])
    return table
