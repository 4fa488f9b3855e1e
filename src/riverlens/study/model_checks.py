"""The checks that a study's settings suit its type of model. What it would not use is refused."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import ValidationError

from riverlens.errors import InputError
from riverlens.study.fields import Settings
from riverlens.study.model import ESTIMATOR_KEYS, LSTM_DEFAULTS, ModelSettings, check_fixed
from riverlens.study.tuning import TuningSettings

if TYPE_CHECKING:
    from riverlens.study.whole import Study

_FORESTS = "forests"
_LSTMS = "LSTMs"
_ESTIMATORS = "estimators"
# The family of settings that each type of model takes, if any.
_FAMILY_OF_TYPE = dict.fromkeys(("ensemble", "hybrid", "forest"), _FORESTS)
_FAMILY_OF_TYPE |= {"lstm": _LSTMS, "estimator": _ESTIMATORS}
# The family of each key of [model] that is no forest's.
_FAMILY_OF_KEY = dict.fromkeys(LSTM_DEFAULTS, _LSTMS) | dict.fromkeys(ESTIMATOR_KEYS, _ESTIMATORS)
# The keys of other tables that belong to one family.
_FAMILY_KEYS = {
    (_FORESTS, "features"): "defaults suggested_lags add",
    (_FORESTS, "explain"): "rows effects floods moments recent seeds lime_bins lime_widths "
    "lime_features lime_samples",
    (_FORESTS, "tuning"): "objective sensitivity tolerance use cautious",
    (_LSTMS, "explain"): "days methods influence_share catchments",
    (_LSTMS, "catchments"): "hold_out",
}
# By table: the keys that an LSTM has no use for, and what it does instead.
_UNUSED_BY_LSTMS = {
    "split": (("folds", "scheme"), "has its members take turns to validate"),
    "events": (("train",), "learns from the whole record"),
}
_LSTM_SEARCHABLE = ("cells", "dropout", "learning_rate", "batch", "updates")
_MOST_NETWORKS_SEARCHED = 200


def check_model(study: "Study") -> None:
    model = study.model
    _refuse_foreign_keys(study)
    _refuse_foreign_tables(study)
    check_fixed(model.parameters or {})
    # Every model that forecasts a river has a response to rain, which the parameters belong to.
    if model.parameters and not study.forecasts_river:
        raise InputError(
            "[model.parameters] needs a flow or a level as the target, and leads. Remove the table."
        )
    if model.type == "conceptual" and not study.forecasts_river:
        raise InputError(
            "The conceptual model forecasts a flow or a level from its newest readings. Give "
            '[target] such a series and leads = ["1h"], or change type in [model].'
        )
    if model.type == "persistence" and not study.target.leads:
        raise InputError('Persistence cannot simulate. Add leads = ["1h"] to [target].')
    if model.type == "estimator" and model.estimator is None:
        raise InputError('[model] needs an estimator. Add one like estimator = "Ridge".')
    if model.type == "lstm":
        _check_lstm(study)


def _refuse_foreign_keys(study: "Study") -> None:
    """Refuse a key of `[model]`, or one that `[tuning]` varies, if it is another family's."""
    given = {"model": [*study.model.model_dump(exclude={"type", "parameters"}, exclude_none=True)]}
    if tuning := study.tuning:
        varied = tuning.sensitivity if isinstance(tuning.sensitivity, dict) else {}
        given["tuning"] = [*(tuning.grid or {}), *varied]
    for table, keys in given.items():
        for key in keys:
            owner = _FAMILY_OF_KEY.get(key, _FORESTS)
            if owner != _FAMILY_OF_TYPE.get(study.model.type):
                raise InputError(
                    f"[{table}] {key} is a setting of {owner}, and this model is of type "
                    f'"{study.model.type}". Remove it, or change type in [model].'
                )


def _refuse_foreign_tables(study: "Study") -> None:
    family = _FAMILY_OF_TYPE.get(study.model.type)
    like = _FORESTS if family == _ESTIMATORS else family  # in its features and explanations
    remove = f'and this model is of type "{study.model.type}". Remove'
    for (owner, table), keys in _FAMILY_KEYS.items():
        changed = _first_changed(getattr(study, table), keys.split())
        if changed and owner != like:
            raise InputError(f"[{table}] {changed} is for {owner}, {remove} it.")
    if study.tuning and family not in (_FORESTS, _LSTMS):
        raise InputError(f"[tuning] needs settings to search, {remove} the table.")
    if study.selection and family != _FORESTS:
        raise InputError(
            f"[selection] chooses among a forest's features, {remove} the table. To do without an "
            "input, remove its [series.NAME]."
        )
    for name, radar in study.radar.items():
        if like != _FORESTS and ("pixels" in radar.features or radar.lags):
            raise InputError(
                f"[radar.{name}] has pixels or lags, which are for forests, {remove} them."
            )


def _check_lstm(study: "Study") -> None:
    for table, (keys, instead) in _UNUSED_BY_LSTMS.items():
        if key := _first_changed(getattr(study, table), keys):
            raise InputError(f"[{table}] {key} is for forests. An LSTM {instead}. Remove it.")
    if study.tuning:
        _check_lstm_grid(study.tuning)
    if study.catchments and study.catchments.hold_out and study.target.leads:
        raise InputError(
            "[catchments] hold_out simulates catchments without their flow, and a forecast "
            "with leads reads the flow. Remove hold_out, or leads from [target]."
        )


def _check_lstm_grid(tuning: TuningSettings) -> None:
    grid = tuning.grid or {}
    for key, values in grid.items():
        if key not in _LSTM_SEARCHABLE:
            raise InputError(
                f"[tuning] grid cannot vary {key}. It can vary {', '.join(_LSTM_SEARCHABLE)}."
            )
        for value in values:
            try:
                ModelSettings.model_validate({"type": "lstm", key: value}, strict=True)
            except ValidationError as error:
                fault = error.errors()[0]["msg"]
                raise InputError(f"[tuning] grid, {key}: {fault}, not {value!r}.") from None
    size = math.prod(map(len, grid.values()))
    if min(size, tuning.draws or size) > _MOST_NETWORKS_SEARCHED:
        raise InputError(
            f"[tuning] grid has {size:,} combinations, each a network to train, and the limit is "
            f"{_MOST_NETWORKS_SEARCHED}. Give fewer values, or set draws = 20 to try a sample."
        )


def _first_changed(table: Settings | None, keys: Iterable[str]) -> str | None:
    """The first key that is not at its default. A run's own study.toml spells those out too."""
    fields = type(table).model_fields if table else {}
    changed = (k for k in keys if k in fields and getattr(table, k) != fields[k].get_default())
    return next(changed, None)
