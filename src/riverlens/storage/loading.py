"""Read a run folder."""

import datetime as dt
import io
import json
import os
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from riverlens.clock import Clock, parse_duration
from riverlens.common.extras import require_extra
from riverlens.common.files import safe_names
from riverlens.common.locking import work_folder
from riverlens.errors import InputError
from riverlens.features import FeatureSet
from riverlens.models.base import Schema
from riverlens.postprocess.forecaster import Forecaster
from riverlens.records.levels import with_levels_moved, with_levels_resolved
from riverlens.records.stage import GaugeRating
from riverlens.storage.amendments import amended
from riverlens.storage.contents import CATCHMENTS, SITES, Contents
from riverlens.storage.manifest import (
    MANIFEST,
    SETUP,
    Manifest,
    manifest_or_blank,
    read_manifest,
    reading,
)
from riverlens.storage.migrations import migrate_features, migrate_forecaster
from riverlens.storage.old_traces import with_traces, with_water
from riverlens.storage.schema import SCHEMA, unpack
from riverlens.storage.swapping import recover
from riverlens.storage.table_files import parse_csv, parse_parquet
from riverlens.study import Study

Value = TypeVar("Value")
Kind = TypeVar("Kind", bound=Contents)


class OnDemand(Mapping[str, Value]):
    """A mapping whose values are read when they are asked for."""

    def __init__(self, names: Iterable[str], read: Callable[[str], Value]) -> None:
        self._names = dict.fromkeys(names)
        self._read = read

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

    def __repr__(self) -> str:
        return f"<{len(self)} by name: {textwrap.shorten(', '.join(self), 1000)}>"


class SavedTables(OnDemand[pd.DataFrame]):
    """A run folder's tables."""

    def __init__(self, folder: "RunFolder", zone: dt.tzinfo) -> None:
        super().__init__(folder.manifest.tables, cache(self.on_days))
        self._folder = folder
        self._zone = zone

    def on_days(self, name: str, days: set[str] | None = None) -> pd.DataFrame:
        """A table or, far sooner, a part with all rows that start with one of some ISO dates."""
        path = Path("tables", f"{name}.parquet")
        is_csv = path.as_posix() not in self._folder.manifest.outputs
        path = path.with_suffix(".csv") if is_csv else path
        content = self._folder.content(path)
        if is_csv and days is not None:
            lines = io.BytesIO(content)
            wanted = {day.encode() for day in days}
            content = b"".join([next(lines), *(line for line in lines if line[:10] in wanted)])
        parse = parse_csv if is_csv else parse_parquet
        with reading(self._folder.path / path):
            return parse(content, self._folder.manifest.tables[name], self._zone)


class RunFolder:
    """A saved run, whose files are checked against its manifest as they are read."""

    def __init__(self, folder: Path) -> None:
        self.path = Path(os.path.realpath(folder))
        if self.path.parent.name in (CATCHMENTS, SITES):
            recover(self.path.parent.parent)
        recover(self.path)
        with reading(folder):
            is_there = any((folder / path).is_file() for path in (MANIFEST, SETUP))
        if not is_there and work_folder(folder).is_dir():
            raise InputError(
                f"{folder} is not finished. Wait for its run, or repeat the command to resume it."
            )
        if not is_there:
            raise InputError(
                f"{folder} is not a run folder: it has no {MANIFEST.as_posix()}. "
                "Give the folder that `riverlens run --out` wrote."
            )
        self.manifest: Manifest = read_manifest(self.path)

    def content(self, path: Path) -> bytes:
        try:
            with reading(self.path / path):
                content = (self.path / path).read_bytes()
                if self.manifest.contradicts(path, content):
                    raise ValueError("it has changed since it was saved")
                return content
        except InputError:
            now = manifest_or_blank(self.path)
            if now.riverlens and now != self.manifest:
                raise InputError(
                    f"{self.path} was replaced by another run after it was opened. Open it again."
                ) from None
            raise

    def model(self, name: str, study: Study, feature_set: FeatureSet, clock: Clock) -> Forecaster:
        migrate = partial(migrate_forecaster, number=self.manifest.format, step=clock.step)
        forecaster = self.unpacked(name, Forecaster, SCHEMA, Forecaster.validate, migrate)
        if self.manifest.format < 4:
            return with_traces(forecaster, study, feature_set, clock, self.tables(clock.zone))
        return forecaster

    def unpacked(
        self,
        name: str,
        kind: type[Value],
        schema: Schema,
        validate: Callable[[Value], None],
        migrate: Callable[[Any, Mapping[str, np.ndarray]], Any] = lambda packed, _: packed,
    ) -> Value:
        """The object that `packed_files` wrote."""
        json_path, npz_path, tensor_path = (
            SETUP.with_name(f"{name}.{end}") for end in ("json", "npz", "safetensors")
        )
        description, archive = map(self.content, (json_path, npz_path))
        with reading(self.path / json_path):
            packed = json.loads(description)
        tensors = self._tensors(tensor_path) if tensor_path.name in self.manifest.sha256 else {}
        with (
            reading(self.path / npz_path),
            np.load(io.BytesIO(archive), allow_pickle=False) as arrays,
        ):
            value: Value = unpack(migrate(packed, arrays), kind, ChainMap(tensors, arrays), schema)
        with reading(self.path / (tensor_path if tensors else npz_path)):
            validate(value)
        return value

    def _tensors(self, path: Path) -> dict[str, np.ndarray]:
        require_extra("lstm", f"{self.path} holds an LSTM, which")
        from safetensors import SafetensorError
        from safetensors.numpy import load

        content = self.content(path)
        with reading(self.path / path):
            try:
                return load(content)
            except SafetensorError as error:
                raise ValueError(error) from None

    def tables(self, zone: dt.tzinfo) -> Mapping[str, pd.DataFrame]:
        return SavedTables(self, zone)


def read_run(folder: Path, kind: type[Kind]) -> Kind:
    """Open the run of one river, with the edits that its study has had since."""
    saved = RunFolder(folder)
    if ids := saved.manifest.parts:
        parts = SITES if saved.manifest.sites else CATCHMENTS
        raise InputError(
            f"{folder} holds a run for each of its {parts}. "
            f"Give the folder of one, like {folder / parts / safe_names(ids)[ids[0]]}."
        )
    with reading(saved.path / MANIFEST):
        saved.manifest.check_lists()
    content = saved.content(SETUP)
    with reading(saved.path / SETUP):
        setup = json.loads(content)
        study = Study.from_dict(setup["study"], saved.path, str(saved.path / "study.toml"))
        clock = Clock(
            study.step, study.timezone, setup["dated"], parse_duration(setup["day_start"])
        )
        features = migrate_features(setup["features"], saved.manifest.format)
        feature_set = unpack(features, FeatureSet, {})
        if saved.manifest.format < 4:
            feature_set = with_water(feature_set, clock)
        study, feature_set = _with_newest_rating(study, feature_set)
        model = partial(saved.model, study=study, feature_set=feature_set, clock=clock)
        study, amendment = amended(study, saved.path, feature_set.target_gauge)
        return kind(
            study=study,
            amendment=amendment,
            clock=clock,
            feature_set=feature_set,
            record_end=pd.Timestamp(setup["record_end"]),
            forecasters=OnDemand(saved.manifest.models, cache(model)),
            tables=saved.tables(clock.zone),
        )


def _with_newest_rating(study: Study, feature_set: FeatureSet) -> tuple[Study, FeatureSet]:
    """Follow a rating whose file was revised since the fit. Without it, the saved one serves."""
    gauge = feature_set.target_gauge
    rating = gauge.rating
    with suppress(InputError):
        rating = GaugeRating.read(study.series[gauge.name], gauge.unit) or rating
    if gauge.rating:
        target = with_levels_resolved(study, gauge.unit, gauge.rating)
        study = study.model_copy(update={"target": target})
        study = study.model_copy(update={"target": with_levels_moved(study, gauge.unit, rating)})
    gauges = feature_set.gauges | {gauge.name: replace(gauge, rating=rating)}
    return study, replace(feature_set, gauges=gauges)
