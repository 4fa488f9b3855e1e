"""`[model]`: which model, and its settings. A forest's carry scikit-learn's names."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from riverlens.clock import ZERO
from riverlens.common.words import printable
from riverlens.errors import InputError, suggest
from riverlens.study.estimators import (
    ESTIMATORS,
    Option,
    as_settings,
    checked_estimator,
    estimator_name,
)
from riverlens.study.fields import ANY_CASE, Duration, Settings

ModelType = Literal[
    "ensemble", "hybrid", "conceptual", "forest", "lstm", "persistence", "estimator"
]
ESTIMATOR_KEYS = ("estimator", "options")
Limit = Literal["none"] | None
# In Python it may be a regressor itself.
Estimator = Annotated[str, PlainValidator(checked_estimator), PlainSerializer(estimator_name)]

# None stands for what suits the records.
LSTM_DEFAULTS: dict[str, Any] = {
    "window": None,
    "cells": 64,
    "members": 4,
    "updates": None,
    "batch": 8,
    "learning_rate": 0.015,
    "dropout": 0.4,
    "patience": 5,
}

# The conceptual parameters that may be fixed, by their range. `PRIORS` says what each means.
_PARAMETERS_BY_RANGE = {
    # The equations divide by these.
    (1e-6, 1e6): "gain capacity drying_time recovery_time half_wet burst_rate half_active "
    "linear_rate quadratic_rate base_time rise_time inflow_time continuing_time cloudburst lag",
    # Zero switches these off.
    (0, 1e6): "initial_loss wetting damping curvature lingering usual_rain",
    (0, 1): "direct_share burst_share least_active slow_share base_share trust smoothing "
    "continuing",
    # A unit hydrograph raises times to its shape, which would overflow.
    (1e-6, 20): "lag_shape upstream_shape",
}
FIXABLE = {name: ends for ends, names in _PARAMETERS_BY_RANGE.items() for name in names.split()}


def check_fixed(fixed: Mapping[str, float]) -> None:
    """Check `[model.parameters]`: the values that a hydrologist fixes."""
    for name, value in fixed.items():
        where = f"[model.parameters] {printable(name)}"
        if name == "share":
            raise InputError(f"{where} is learned for each series, and cannot be fixed. Remove it.")
        if name not in FIXABLE:
            raise InputError(f"{where} is no name in parameters.csv. {suggest(name, FIXABLE)}")
        least, most = FIXABLE[name]
        if not least <= value <= most:
            raise InputError(f"{where} is {value:g}. Give a value from {least:g} to {most:g}.")


def _lstm(key: str, meaning: str) -> str:
    return f"LSTM: {meaning}. Default: {LSTM_DEFAULTS[key]}."


class ModelSettings(Settings):
    type: Annotated[ModelType, ANY_CASE] = Field("ensemble", description="The kind of model.")
    estimator: Estimator | None = Field(
        None, description=f"With that type: {', '.join(ESTIMATORS)}."
    )
    options: dict[str, Option] | None = Field(
        None, description="The estimator's parameters, like { alpha = 10 }."
    )
    parameters: dict[str, float] | None = Field(
        None, description="Conceptual parameters to fix, like { capacity = 120 }."
    )
    n_estimators: int | None = Field(None, le=10_000, description="Trees in the forest.")
    criterion: str | None = Field(
        None, description='What a split lowers: "squared_error" or "absolute_error".'
    )
    max_features: int | float | str | None = Field(
        None, description='Features tried at a split: a count, a share, "sqrt" or "log2".'
    )
    max_depth: int | Limit = Field(None, description="The most splits from root to leaf.")
    min_samples_split: int | float | None = Field(
        None, description="Rows needed to split a node: a count or a share."
    )
    min_samples_leaf: int | float | None = Field(
        None, description="Rows needed in a leaf: a count or a share."
    )
    min_weight_fraction_leaf: float | None = Field(
        None, description="The share of all weight needed in a leaf."
    )
    max_leaf_nodes: int | Limit = Field(None, description="The most leaves in a tree.")
    min_impurity_decrease: float | None = Field(None, description="The least gain of a split.")
    bootstrap: bool | None = Field(None, description="Whether each tree draws its own rows.")
    max_samples: int | float | Limit = Field(
        None, description="Rows that a tree draws: a count or a share."
    )
    window: Duration | None = Field(
        None,
        description="LSTM: the past that each output reads. Default: 365 days for daily data; at "
        "finer steps, 120 steps to forecast and 720 to simulate.",
    )
    # A large region has other defaults, in `TrainingSettings.suiting`.
    cells: int | None = Field(
        None, ge=1, le=1024, description=_lstm("cells", "the cells of each network")
    )
    members: int | None = Field(
        None, ge=1, le=100, description=_lstm("members", "how many networks are averaged")
    )
    updates: int | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="LSTM: the most steps of training. Default: to suit the records' size.",
    )
    batch: int | None = Field(
        None, ge=1, le=1024, description=_lstm("batch", "sequences in each update")
    )
    learning_rate: float | None = Field(
        None, gt=0, le=1, description=_lstm("learning_rate", "the highest learning rate")
    )
    dropout: float | None = Field(
        None, ge=0, lt=1, description=_lstm("dropout", "the share of cells muted in training")
    )
    patience: int | None = Field(
        None,
        ge=1,
        description=_lstm(
            "patience",
            "training stops after this many checks in a row, of 20 in all, "
            "with a validation loss over 3 % above its least (25 % in a large region)",
        ),
    )

    @model_validator(mode="before")
    @classmethod
    def _name_estimator(cls, given: Any) -> Any:
        estimator = given.get("estimator") if isinstance(given, dict) else None
        if estimator is None or isinstance(estimator, str):
            return given
        if given.get("options"):
            raise InputError("has options beside a regressor. Set them on the regressor itself.")
        return given | as_settings(estimator)

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.window == ZERO:
            raise InputError('window must be above zero, like "365d".')
        return self

    @property
    def is_regional(self) -> bool:
        """Whether one model learns from all the catchments of a region."""
        return self.type == "lstm"

    def forest_keywords(self) -> dict[str, Any]:
        """The forest settings that were given. TOML has no None, so "none" stands for it."""
        others = {"type", "parameters", *LSTM_DEFAULTS, *ESTIMATOR_KEYS}
        given = self.model_dump(exclude=others, exclude_none=True)
        return {name: None if value == "none" else value for name, value in given.items()}

    def lstm_keywords(self) -> dict[str, Any]:
        """Every LSTM setting: as given, or else its default."""
        given = {key: getattr(self, key) for key in LSTM_DEFAULTS}
        return LSTM_DEFAULTS | {key: value for key, value in given.items() if value is not None}
