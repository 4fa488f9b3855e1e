"""The schema of `model/`: the keys of every saved class, as JSON values and plain arrays.

Loading never runs code, since types come from the annotations of these classes and never from the
file. A Python name can change freely: write "key=field". A change of keys or of meaning needs a new
`FORMAT_VERSION` and a step in `migrations`. A key that an older file lacks takes its default.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from riverlens.clock import format_duration, parse_duration
from riverlens.events import EventRule
from riverlens.features import Feature, FeatureSet, Gauge, Scale
from riverlens.features.gauge import Donor
from riverlens.features.lakes import Dam, Lakes, Reservoir
from riverlens.models.base import Model, Schema
from riverlens.models.kinds import KINDS
from riverlens.models.response import SCHEMA as RESPONSE_SCHEMA
from riverlens.models.transposing import SCHEMA as TRANSPOSING_SCHEMA
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.correction import ErrorCorrection
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.outside import model as outside
from riverlens.postprocess.rain.analogues import RainAnalogues
from riverlens.postprocess.rain.forecast_error import ForecastError
from riverlens.postprocess.rain.forecasts import RainForecasts, Source
from riverlens.postprocess.reservoir import model as reservoir
from riverlens.postprocess.routing import model as routing
from riverlens.quality import Limits
from riverlens.records import Detail
from riverlens.records.level_pool import Curve, LevelPool
from riverlens.records.stage import GaugeRating
from riverlens.storage.migrations import FadingCorrection

# A model's own classes are in the `schema` of its kind, which its key "kind" names.
SCHEMA: Schema = {
    FeatureSet: "gauges target rain features unrest=volatility simulates sequence window limits "
    "water lakes",
    Lakes: "own above",
    Dam: "level release spillway",
    Reservoir: "pool level release inflow release_size mean_release flood_release inflow_size gain "
    "loss weight window",
    LevelPool: "storage spillway",
    Curve: "levels values",
    Limits: "kind delay is_witness is_radar low high root noise resolution base weights rise "
    "fall steep rest repeats sudden response lag",
    Gauge: "name kind unit place latency max_age scale highest forecasts radar band donors "
    "is_forcing known_ahead rating is_estimated is_release",
    GaugeRating: "gives unit levels flows offsets top",
    Donor: "name intercept slope",
    Scale: "floor span root power",
    Feature: "sources take window lag scaled wetness half_wet snow_from detail",
    Detail: "key kind words unit place per_mm cutoffs",
    Forecaster: "model leads generator fallback highest learned floods_only flood_level "
    "experience=training transposition",
    TraceGenerator: "step nodes recession errors response analogues forecasts",
    ErrorPaths: "paths coefficients outages",
    RainAnalogues: "weights centres usual paths",
    RainForecasts: "sources thermometer step",
    EventRule: "threshold flood_flow datum baseflow_hours interflow_hours overland_hours "
    "quick_share overland_share separation_hours trough_ratio before_hours after_hours windows",
    Fallback: "memory target correction",
    ErrorCorrection: "scale held handover ages weights",
    FadingCorrection: "scale step memory",
    TrainingSummary: "lowest highest states seconds values",
    Source: "gauge error",
    ForecastError: "bias amount timing missed trust wet_days",
    **RESPONSE_SCHEMA,
    **TRANSPOSING_SCHEMA,
}

_hints = cache(get_type_hints)
_duration = cache(parse_duration)


def _schema_of(kind: str) -> Schema:
    blends = {routing.RoutedModel.kind: routing.SCHEMA, outside.OutsideModel.kind: outside.SCHEMA}
    blends[reservoir.Lake.kind] = reservoir.SCHEMA
    return blends.get(kind) or KINDS[kind].schema()


@cache
def fields_by_key(keys: str) -> dict[str, str]:
    return {key.partition("=")[0]: key.rpartition("=")[2] for key in keys.split()}


@dataclass
class Packer:
    """Turns saved classes into JSON values, in which an array's name stands in its place.

    `tensors` are the arrays that a dictionary holds by name: a network's weights.
    """

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    tensors: dict[str, np.ndarray] = field(default_factory=dict)

    def pack(self, value: Any, path: str = "", schema: Schema = SCHEMA) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | str() | int() | float():
                return value
            case np.ndarray():
                self.arrays[path] = value
                return path
            case pd.Timestamp():
                return value.isoformat()
            case pd.Timedelta():
                return format_duration(value)
            case tuple():
                return [self.pack(part, f"{path}.{n}", schema) for n, part in enumerate(value)]
            case dict():
                return self._pack_dict(value, path, schema)
        if hasattr(value, "to_arrays"):
            return self._pack_parts(value.to_arrays(), path, schema)
        tag = {}
        if isinstance(value, Model):
            tag = {"kind": value.kind}
            schema = {**schema, **_schema_of(value.kind)}
        keys = fields_by_key(schema[type(value)])
        parts = {key: getattr(value, name) for key, name in keys.items()}
        return tag | self._pack_parts(parts, path, schema)

    def _pack_parts(self, parts: Mapping, path: str, schema: Schema) -> dict[str, Any]:
        return {
            self.pack(key): self.pack(part, f"{path}.{self.pack(key)}".lstrip("."), schema)
            for key, part in parts.items()
        }

    def _pack_dict(self, value: dict, path: str, schema: Schema) -> dict[str, Any]:
        packed = self._pack_parts(value, path, schema)
        for key, part in value.items():
            if isinstance(key, str) and isinstance(part, np.ndarray):
                self.tensors[packed[key]] = np.ascontiguousarray(self.arrays.pop(packed[key]))
        return packed


def unpack(value: Any, hint: Any, arrays: Mapping[str, np.ndarray], schema: Schema = SCHEMA) -> Any:
    """The inverse of `Packer.pack`, for a value of the type `hint`."""
    inner = get_args(hint)
    if type(None) in inner:
        return None if value is None else unpack(value, inner[0], arrays, schema)
    if hint is np.ndarray:
        return arrays[value]
    if hint in (pd.Timedelta, pd.Timestamp):
        return _duration(value) if hint is pd.Timedelta else pd.Timestamp(value)
    if get_origin(hint) is tuple:
        hints = inner[:1] * len(value) if ... in inner else inner
        return tuple(unpack(*pair, arrays, schema) for pair in zip(value, hints, strict=True))
    if get_origin(hint) is dict:
        pairs = ((unpack(key, inner[0], arrays), part) for key, part in value.items())
        return {key: unpack(part, inner[1], arrays, schema) for key, part in pairs}
    return _unpack_object(value, hint, arrays, schema)


def _unpack_object(value: Any, hint: Any, arrays: Mapping[str, np.ndarray], schema: Schema) -> Any:
    if hasattr(hint, "from_arrays"):
        return hint.from_arrays({key: arrays[name] for key, name in value.items()})
    if hint is Model:
        classes = _schema_of(value["kind"])
        hint = next(iter(classes))
        schema = {**schema, **classes}
    if hint is ErrorCorrection and "weights" not in value:
        hint = FadingCorrection
    if hint not in schema:
        return value
    fields = {
        name: unpack(value[key], _hints(hint)[name], arrays, schema)
        for key, name in fields_by_key(schema[hint]).items()
        if key in value
    }
    return hint(**fields)
