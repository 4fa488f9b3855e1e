"""The regressors that a study may name. A name never imports anything outside this list."""

from importlib import import_module
from typing import Any

from riverlens.errors import InputError, suggest

# Each class, and the module that holds it.
ESTIMATORS = {
    **dict.fromkeys(("LinearRegression", "Ridge", "Lasso", "ElasticNet"), "sklearn.linear_model"),
    **dict.fromkeys(("RandomForestRegressor", "ExtraTreesRegressor"), "sklearn.ensemble"),
    "GradientBoostingRegressor": "sklearn.ensemble",
    "HistGradientBoostingRegressor": "sklearn.ensemble",
    "KNeighborsRegressor": "sklearn.neighbors",
    "MLPRegressor": "sklearn.neural_network",
    "SVR": "sklearn.svm",
    "LGBMRegressor": "lightgbm",
    "XGBRegressor": "xgboost",
}
# What a study file says of an estimator that was given in Python, and that it cannot name.
UNLISTED = "unlisted"
# LightGBM also takes keywords that name files and hosts, so only these others are let through.
_MORE_OPTIONS = {
    "LGBMRegressor": ("verbose", "verbosity", "max_bin", "linear_tree", "deterministic")
}

Option = bool | int | float | str | tuple[int, ...]


def checked_estimator(given: Any) -> Any:
    """A name from the list, or an unfitted copy of a regressor."""
    if isinstance(given, str):
        if given not in (*ESTIMATORS, UNLISTED):
            raise InputError(f'"{given}" is not among the estimators. {suggest(given, ESTIMATORS)}')
        return given
    if isinstance(given, type):
        raise InputError(f"model is a class. Give an instance, as in {given.__name__}().")
    if not all(hasattr(given, method) for method in ("fit", "predict", "get_params")):
        raise InputError(
            f"model is a {type(given).__name__}. Give a scikit-learn regressor, like Ridge()."
        )
    from sklearn.base import clone, is_classifier

    if hasattr(given, "__sklearn_tags__") and is_classifier(given):
        raise InputError(f"model is a {type(given).__name__}, a classifier. Give a regressor.")
    return clone(given)


def estimator_name(estimator: Any) -> str:
    return estimator if isinstance(estimator, str) else UNLISTED


def as_settings(estimator: Any) -> dict[str, Any]:
    """The keys of `[model]` for a regressor: its name and options, if those say all about it."""
    name = type(estimator).__name__
    is_listed = type(estimator).__module__.startswith(ESTIMATORS.get(name, "?"))
    if not is_listed:
        return {"estimator": estimator}
    usual = type(estimator)().get_params()
    known = _option_names(name)
    options = {
        key: value
        for key, value in estimator.get_params(deep=False).items()
        if key not in usual or repr(value) != repr(usual[key])
    }
    if all(key in known and _is_plain(value) for key, value in options.items()):
        return {"estimator": name, "options": options}
    return {"estimator": estimator}


def named_estimator(name: str, options: dict[str, Option]) -> Any:
    known = _option_names(name)
    for key in options:
        if key not in known:
            advice = suggest(key, known)
            raise InputError(f'[model] options: "{key}" is not one of {name}. {advice}')
    return estimator_class(name)(**options)


def estimator_class(name: str) -> Any:
    module = ESTIMATORS[name]
    try:
        return getattr(import_module(module), name)
    except ImportError:
        raise InputError(f"{name} needs {module}. Install it with: pip install {module}") from None


def _option_names(name: str) -> list[str]:
    return [*estimator_class(name)().get_params(), *_MORE_OPTIONS.get(name, ())]


def _is_plain(value: object) -> bool:
    """Whether a study file can hold it."""
    if isinstance(value, tuple):
        return all(type(part) is int for part in value)
    return type(value) in (bool, int, str) or (type(value) is float and abs(value) < float("inf"))
