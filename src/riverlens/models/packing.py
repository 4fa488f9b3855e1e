"""A forecaster as JSON-ready values and plain arrays, so that loading one never runs code."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import format_duration, parse_duration
from riverlens.events import EventRule
from riverlens.features import Scale
from riverlens.forest import Trees
from riverlens.models.bands import Bands
from riverlens.models.blend import Blend
from riverlens.models.forecaster import Forecaster
from riverlens.models.model import Model

Arrays = dict[str, np.ndarray]


def pack_forecaster(forecaster: Forecaster) -> tuple[dict[str, Any], Arrays]:
    """Arrays are named `LEAD.PART.FIELD`."""
    leads: dict[str, Any] = {}
    arrays: Arrays = {}
    for lead, model in forecaster.models.items():
        name = format_duration(lead)
        parts = {
            "blend": _fields(model.blend),
            "bands": _fields(forecaster.bands[lead]),
            "trees": model.trees.to_arrays(),
        }
        leads[name] = {part: {} for part in parts}
        for part, values in parts.items():
            for key, value in values.items():
                if isinstance(value, np.ndarray):
                    arrays[f"{name}.{part}.{key}"] = value
                else:
                    leads[name][part][key] = asdict(value) if isinstance(value, Scale) else value
    rule = forecaster.floods_only
    return {
        "leads": leads,
        "highest": forecaster.highest,
        "learned": [[time.isoformat() for time in stretch] for stretch in forecaster.learned],
        "floods_only": asdict(rule) if rule else None,
    }, arrays


def unpack_forecaster(packed: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Forecaster:
    def part(lead: str, name: str) -> dict[str, Any]:
        values, prefix = dict(packed["leads"][lead][name]), f"{lead}.{name}."
        if "scale" in values:
            values["scale"] = Scale(**values["scale"])
        return values | {k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)}

    leads = {parse_duration(name): name for name in packed["leads"]}
    return Forecaster(
        models={
            lead: Model(Blend(**part(name, "blend")), Trees.from_arrays(part(name, "trees")))
            for lead, name in leads.items()
        },
        bands={lead: Bands(**part(name, "bands")) for lead, name in leads.items()},
        highest=packed["highest"],
        learned=tuple((pd.Timestamp(a), pd.Timestamp(b)) for a, b in packed["learned"]),
        floods_only=EventRule(**packed["floods_only"]) if packed["floods_only"] else None,
    )


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
