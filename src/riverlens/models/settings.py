"""Refuse settings that the study's type of model would not use, in place of ignoring them."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import ValidationError

from riverlens.errors import InputError, blaming
from riverlens.study.fields import Settings
from riverlens.study.model import ModelSettings
from riverlens.study.tuning import TuningSettings

if TYPE_CHECKING:
    from riverlens.study.whole import Study

SEARCHABLE = ("cells", "dropout", "learning_rate", "batch", "updates")
MOST_NETWORKS_SEARCHED = 200

_EXPLAIN_LSTMS = ("days", "methods", "influence_share", "catchments")
# By table: the keys that only forests use, and what an LSTM does instead.
_OF_FORESTS = {
    "features": (("defaults", "suggested_lags", "add"), "reads each series over [model] window"),
    "split": (("folds", "scheme"), "has its members take turns to validate"),
    "events": (("train",), "learns from the whole record"),
    "explain": (
        (
            *("rows", "effects", "floods", "moments", "recent", "seeds"),
            *("lime_bins", "lime_widths", "lime_features", "lime_samples"),
        ),
        "is explained by attributions",
    ),
    "tuning": (
        ("objective", "sensitivity", "tolerance", "use", "cautious"),
        "takes the combination with the least validation loss",
    ),
}


def check_suits_model(study: "Study") -> None:
    if tuning := study.tuning:
        varied = tuning.sensitivity if isinstance(tuning.sensitivity, dict) else {}
        with blaming("[tuning]"):
            study.model.refuse_foreign([*(tuning.grid or {}), *varied])
    if study.model.type == "lstm":
        _check_suits_lstm(study)
    elif key := _first_changed(study.explain, _EXPLAIN_LSTMS):
        raise InputError(
            f'[explain] {key} is for LSTMs, and this model is a "{study.model.type}". Remove it.'
        )
    elif study.catchments and study.catchments.hold_out:
        raise InputError(
            f'[catchments] hold_out needs type = "lstm" in [model]: a "{study.model.type}" learns '
            "each catchment from its own flow."
        )


def _check_suits_lstm(study: "Study") -> None:
    if study.selection:
        raise InputError(
            "[selection] chooses among a forest's features, and this model is an LSTM. Remove the "
            "table. To do without an input, remove its [series.NAME]."
        )
    for table, (keys, instead) in _OF_FORESTS.items():
        if key := _first_changed(getattr(study, table), keys):
            raise InputError(f"[{table}] {key} is for forests. An LSTM {instead}. Remove {key}.")
    if study.tuning:
        _check_grid(study.tuning)
    if study.catchments and study.catchments.hold_out and study.target.leads:
        raise InputError(
            "[catchments] hold_out simulates catchments without their flow, and a forecast with "
            "leads reads the flow. Remove hold_out, or leads from [target]."
        )


def _first_changed(table: Settings | None, keys: Iterable[str]) -> str | None:
    """By value, since a run's own study.toml spells out every default."""
    fields = type(table).model_fields if table else {}
    changed = (k for k in keys if k in fields and getattr(table, k) != fields[k].get_default())
    return next(changed, None)


def _check_grid(tuning: TuningSettings) -> None:
    grid = tuning.grid or {}
    for key, values in grid.items():
        if key not in SEARCHABLE:
            raise InputError(
                f"[tuning] grid cannot vary {key}. It can vary {', '.join(SEARCHABLE)}."
            )
        for value in values:
            try:
                ModelSettings.model_validate({"type": "lstm", key: value}, strict=True)
            except ValidationError as error:
                fault = error.errors()[0]["msg"]
                raise InputError(f"[tuning] grid, {key}: {fault}, not {value!r}.") from None
    size = math.prod(map(len, grid.values()))
    if min(size, tuning.draws or size) > MOST_NETWORKS_SEARCHED:
        raise InputError(
            f"[tuning] grid has {size:,} combinations, each a network to train, and the limit is "
            f"{MOST_NETWORKS_SEARCHED}. Give fewer values, or set draws = 20 to try a sample."
        )
