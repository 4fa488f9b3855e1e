"""A forecaster as JSON-ready values and plain arrays, so that loading one never runs code."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from riverlens.clock import format_duration, parse_duration
from riverlens.forest import Trees
from riverlens.models.base import Predictor
from riverlens.models.lstm.model import Lstm, LstmLead
from riverlens.models.lstm.network.weights import Weights
from riverlens.models.trees.model import LeadModel
from riverlens.postprocess.forecaster import Forecaster

Arrays = dict[str, np.ndarray]
_hints = cache(get_type_hints)
# The start of the names of the arrays that are an LSTM's weights.
WEIGHTS = "lstm.members."


def pack_forecaster(forecaster: Forecaster) -> tuple[dict[str, Any], Arrays]:
    """An array is named by its path, like `models.3h.blend.centre`, which stands in its place.

    An LSTM answers for every lead and for the backup, and is packed once.
    """
    arrays: Arrays = {}

    def packed(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return path
        if isinstance(value, LstmLead):
            value = {"lead": value.lead, "blind": value.lstm.blind}
        if isinstance(value, Trees):
            value = value.to_arrays()
        elif is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, dict):
            names = (key if isinstance(key, str) else format_duration(key) for key in value)
            parts = zip(names, value.values(), strict=True)
            return {name: packed(part, f"{path}.{name}".lstrip(".")) for name, part in parts}
        if isinstance(value, tuple):
            return [packed(part, f"{path}.{number}") for number, part in enumerate(value)]
        if isinstance(value, np.generic):
            return value.item()
        return value.isoformat() if isinstance(value, pd.Timestamp | pd.Timedelta) else value

    lstm = {"lstm": packed(forecaster.lstm, "lstm")} if forecaster.lstm else {}
    return packed(forecaster, "") | lstm, arrays


def unpack_forecaster(packed: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Forecaster:
    """The types come from `Forecaster`'s own annotations, and never from the file."""

    def built(value: Any, kind: Any) -> Any:
        if kind is Predictor and lstm:
            return LstmLead(replace(lstm, blind=value["blind"]), pd.Timedelta(value["lead"]))
        if kind is Predictor:
            return built(value, LeadModel)
        if kind == Weights:
            return {key: arrays[name] for key, name in dict(value).items()}
        inner = get_args(kind)
        if type(None) in inner:
            return None if value is None else built(value, inner[0])
        if kind is np.ndarray:
            return arrays[value]
        if kind is Trees:
            return Trees.from_arrays({key: arrays[name] for key, name in dict(value).items()})
        if isinstance(kind, type) and is_dataclass(kind):
            return kind(
                **{key: built(part, _hints(kind)[key]) for key, part in dict(value).items()}
            )
        if get_origin(kind) in (dict, Mapping):
            return {parse_duration(key): built(part, inner[1]) for key, part in dict(value).items()}
        if get_origin(kind) is tuple:
            return tuple(built(part, inner[0]) for part in value)
        return kind(value) if kind in (pd.Timestamp, pd.Timedelta) else value

    rest = dict(packed)
    lstm: Lstm | None = built(rest.pop("lstm", None), Lstm | None)
    forecaster: Forecaster = built(rest, Forecaster)
    return forecaster
