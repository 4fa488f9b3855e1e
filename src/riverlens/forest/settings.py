"""A forest's settings, with scikit-learn's names and meanings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from riverlens.errors import InputError, suggest

CRITERIA = ("squared_error", "absolute_error", "poisson")


@dataclass(frozen=True, kw_only=True)
class ForestSettings:
    """How trees are grown. Where a setting takes either, an int is a count and a float a share."""

    n_estimators: int = 100
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = 1.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    max_samples: int | float | None = None
    ccp_alpha: float = 0.0
    monotonic_cst: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.criterion not in CRITERIA:
            hint = suggest(str(self.criterion), CRITERIA)
            raise InputError(f"criterion = {self.criterion!r} is unknown. {hint}")
        for name, (allowed, expected) in _RULES.items():
            if not allowed(value := getattr(self, name)):
                raise InputError(f"{name} = {value!r} is not valid: it must be {expected}.")
        if self.max_samples is not None and not self.bootstrap:
            raise InputError("max_samples sizes the bootstrap, so it needs bootstrap to be true.")

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """The settings of an estimator that has scikit-learn's parameters."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def features_per_split(self, n_features: int) -> int:
        """`max_features` as a count."""
        if isinstance(self.max_features, str):
            count = int({"sqrt": math.sqrt, "log2": math.log2}[self.max_features](n_features))
        else:
            count = _count(self.max_features or n_features, n_features, int)
        return min(max(count, 1), n_features)

    def rows_per_leaf(self, n_rows: int) -> int:
        """`min_samples_leaf` as a count."""
        return _count(self.min_samples_leaf, n_rows, math.ceil)

    def rows_per_split(self, n_rows: int) -> int:
        """The fewest distinct rows in a node that may be split."""
        asked = _count(self.min_samples_split, n_rows, math.ceil)
        return max(asked, 2 * self.rows_per_leaf(n_rows))

    def draws_per_tree(self, n_rows: int) -> int:
        """`max_samples` as a count."""
        return max(_count(self.max_samples or n_rows, n_rows, int), 1)


def _count(setting: float, whole: int, rounding: Callable[[float], int]) -> int:
    return int(setting) if isinstance(setting, Integral) else rounding(setting * whole)


def _is_number(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and _is_number(value, least, np.iinfo(np.int32).max)


def _is_share(value: Any) -> bool:
    return not isinstance(value, Integral) and _is_number(value, 0, 1) and value > 0


def _is_directions(value: Any) -> bool:
    return np.ndim(value) == 1 and all(direction in (-1, 0, 1) for direction in value)


_SHARE = "a share above 0 and up to 1.0"
_NOT_NEGATIVE = (lambda v: _is_number(v, 0, math.inf), "a number from 0")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_estimators": (lambda v: _is_count(v, 1), "a whole number from 1"),
    "max_depth": (lambda v: v is None or _is_count(v, 1), "a whole number from 1, or unset"),
    "min_samples_split": (
        lambda v: _is_count(v, 2) or _is_share(v),
        f"a whole number from 2, or {_SHARE}",
    ),
    "min_samples_leaf": (
        lambda v: _is_count(v, 1) or (_is_share(v) and v < 1),
        "a whole number from 1, or a share between 0 and 1",
    ),
    "min_weight_fraction_leaf": (lambda v: _is_number(v, 0, 0.5), "a share from 0 to 0.5"),
    "max_features": (
        lambda v: v in (None, "sqrt", "log2") or _is_count(v, 1) or _is_share(v),
        f'a whole number from 1, {_SHARE}, "sqrt" or "log2"',
    ),
    "max_leaf_nodes": (lambda v: v is None or _is_count(v, 2), "a whole number from 2, or unset"),
    "min_impurity_decrease": _NOT_NEGATIVE,
    "bootstrap": (lambda v: isinstance(v, bool | np.bool_), "true or false"),
    "max_samples": (
        lambda v: v is None or _is_count(v, 1) or _is_share(v),
        f"a whole number from 1, {_SHARE}, or unset",
    ),
    "ccp_alpha": _NOT_NEGATIVE,
    "monotonic_cst": (
        lambda v: v is None or _is_directions(v),
        "a list with -1, 0 or 1 for each feature, or unset",
    ),
}
