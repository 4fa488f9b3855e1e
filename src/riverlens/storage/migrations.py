"""All that serves only older formats: steps that bring their raw JSON up to the newest schema."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from riverlens.clock import DAY, format_duration
from riverlens.common.tables import Tables
from riverlens.features import FeatureSet
from riverlens.postprocess.correction import ErrorCorrection, Estimates
from riverlens.quality import learn_limits
from riverlens.records import Records
from riverlens.storage.contents import Contents

_LEAST_LIMIT_ROWS = 100
_MOST_LIMIT_ROWS = 20_000

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class FadingCorrection(ErrorCorrection):
    """Format 1 learned no weights: the miss at the last reading fades over `memory` steps."""

    step: pd.Timedelta
    memory: int

    shrinks: ClassVar[bool] = False

    def apply(self, lead: pd.Timedelta, ages: np.ndarray, estimates: Estimates) -> np.ndarray:
        reading, then, estimate = map(self.scale.forward, estimates)
        weights = (1 - (ages + lead // self.step) / self.memory).clip(min=0) ** 2
        values = estimate + weights * np.nan_to_num(reading - then)
        # The plain forest works on the flow itself, where a correction can pass zero.
        return np.asarray(values if self.scale.floor else values.clip(min=0))


def with_limits(run: Contents, records: Records) -> FeatureSet:
    """A run's features, with limits for quality control from its archive: format 2 has none."""
    if run.feature_set.limits:
        return run.feature_set
    times = records.values.index
    # The newest readings are those on trial.
    train_mask = times <= min(run.record_end, times[-1] - 2 * max(DAY, run.clock.step))
    train_mask[: max(train_mask.sum() - _MOST_LIMIT_ROWS, 0)] = False
    if train_mask.sum() < _LEAST_LIMIT_ROWS:
        return run.feature_set
    return replace(run.feature_set, limits=learn_limits(run.study, records, train_mask))


def missing_verdict(run: Contents) -> Tables:
    """The tables of the verdict, which format 2 lacks. Every forecast needs them, so be quick."""
    from riverlens.verification.cautions import verdict_tables
    from riverlens.verification.floods import flood_days

    tables = run.tables
    if "event_scores" in tables and (on_days := getattr(tables, "on_days", None)):
        tables = ChainMap({"hindcast": on_days("hindcast", flood_days(tables))}, tables)  # type: ignore[arg-type]
    return verdict_tables(tables, run.feature_set.target_gauge, run.clock)


def migrate_features(features: Json, number: int) -> Json:
    """The `features` of a setup.json of the format `number`."""
    if number < 3 and features.get("window", "0h") != "0h":
        features["sequence"] = features["features"]
    return features


def migrate_forecaster(
    forecaster: Json, arrays: Mapping[str, np.ndarray], number: int, step: pd.Timedelta
) -> Json:
    """A verified.json or refitted.json of the format `number`. Its arrays keep their names."""
    if number < 3:
        _to_format_3(forecaster)
    if number < 4:
        _to_format_4(forecaster, arrays, format_duration(step))
    return forecaster


def _to_format_4(forecaster: Json, arrays: Mapping[str, np.ndarray], step: str) -> None:
    """Format 4 has traces in place of bands. `old_traces` learns them once the rest is read."""
    backup = forecaster["backup"]
    weather = forecaster.get("weather")
    forecasts = weather and {key: weather[key] for key in ("sources", "thermometer", "step")}
    forecaster["leads"] = list(forecaster["bands"])
    forecaster["fallback"] = backup and backup["fallback"]
    forecaster["generator"] = {"step": step, "forecasts": forecasts}
    if channel := forecaster["model"].get("channel"):
        for inflow in channel["inflows"]:
            inflow["is_site"] = bool(len(arrays[inflow["growth"]]))
        for station in (channel["target"], *(inflow["station"] for inflow in channel["inflows"])):
            station["scale"]["power"] = 2 if station["is_level"] else 1


def _to_format_3(forecaster: Json) -> None:
    """Format 3 has one model for all leads, which names its kind and holds its own backup.

    Format 1 is format 2 without a learned correction. A run of format 1 that was saved again as
    format 2 lacks it too.
    """
    backup = forecaster["backup"]
    by_lead = forecaster.pop("models")
    blind = {}
    if backup:
        old = backup.pop("stand_in")
        correction = old.get("reliance") or {
            "scale": old["now"]["blend"]["scale"],
            "step": _duration(old["step"]),
            "memory": old["memory"],
        }
        backup["fallback"] = {
            "memory": old["memory"],
            "target": old["target"],
            "correction": correction,
        }
        blind = old["models"] | {"0h": old["now"]}
    if lstm := forecaster.pop("lstm", None):
        lstm["encoding"]["leads"] = [*map(_duration, lstm["encoding"]["leads"])]
        forecaster["model"] = {"kind": "lstm"} | lstm
    else:
        kind = "hybrid" if next(iter(by_lead.values()))["blend"]["forest_share"] else "forest"
        forecaster["model"] = {"kind": kind, "by_lead": by_lead, "blind": blind}


def _duration(iso: str) -> str:
    return format_duration(pd.Timedelta(iso))
