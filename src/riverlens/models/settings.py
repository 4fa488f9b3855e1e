"""The settings of a study that belong to one family of models, and their refusal for any other."""

from collections.abc import Iterable

from riverlens.errors import InputError
from riverlens.study import Study
from riverlens.study.fields import Settings
from riverlens.study.model import ESTIMATOR_KEYS, LSTM_DEFAULTS
from riverlens.study.series import RIVER_KINDS

FORESTS, LSTMS, ESTIMATORS = "forests", "LSTMs", "estimators"
# The family of each key of [model] that is no forest's.
_OWNERS = dict.fromkeys(LSTM_DEFAULTS, LSTMS) | dict.fromkeys(ESTIMATOR_KEYS, ESTIMATORS)
# By family and table.
_KEYS = {
    FORESTS: {
        "features": ("defaults", "suggested_lags", "add"),
        "explain": (
            *("rows", "effects", "floods", "moments", "recent", "seeds"),
            *("lime_bins", "lime_widths", "lime_features", "lime_samples"),
        ),
        "tuning": ("objective", "sensitivity", "tolerance", "use", "cautious"),
    },
    LSTMS: {
        "explain": ("days", "methods", "influence_share", "catchments"),
        "catchments": ("hold_out",),
    },
}


def refuse_foreign_settings(study: Study, family: str) -> None:
    """Refuse every setting that is neither common nor of this family."""
    this, tuning = f'and this model is of type "{study.model.type}". Remove', study.tuning
    given = {"model": [*study.model.model_dump(exclude={"type", "parameters"}, exclude_none=True)]}
    if tuning:
        varied = tuning.sensitivity if isinstance(tuning.sensitivity, dict) else {}
        given["tuning"] = [*(tuning.grid or {}), *varied]
    for table, key in ((table, key) for table, keys in given.items() for key in keys):
        if (owner := _OWNERS.get(key, FORESTS)) != family:
            raise InputError(
                f"[{table}] {key} is a setting of {owner}, {this} it, or change type in [model]."
            )
    like = FORESTS if family == ESTIMATORS else family  # in its features and explanations
    for owner, tables in _KEYS.items():
        for table, names in tables.items() if owner != like else ():
            if changed := first_changed(getattr(study, table), names):
                raise InputError(f"[{table}] {changed} is for {owner}, {this} it.")
    if tuning and family not in _KEYS:
        raise InputError(f"[tuning] needs settings to search, {this} the table.")
    if study.selection and family != FORESTS:
        raise InputError(
            f"[selection] chooses among a forest's features, {this} the table. To do without an "
            "input, remove its [series.NAME]."
        )
    for name, radar in study.radar.items() if like != FORESTS else ():
        if "pixels" in radar.features or radar.lags:
            raise InputError(
                f"[radar.{name}] has pixels or lags, which are for forests, {this} them."
            )


def check_parameters(study: Study) -> None:
    """Every model that forecasts a river has a response to rain, which they belong to."""
    if not study.model.parameters:
        return
    from riverlens.models.conceptual.fixing import check_fixed

    check_fixed(study.model.parameters)
    if not study.target.leads or study.series[study.target.series].kind not in RIVER_KINDS:
        raise InputError(
            "[model.parameters] needs a flow or a level as the target, and leads. Remove the table."
        )


def first_changed(table: Settings | None, keys: Iterable[str]) -> str | None:
    """The first key that is not at its default. A run's own study.toml spells those out too."""
    fields = type(table).model_fields if table else {}
    changed = (k for k in keys if k in fields and getattr(table, k) != fields[k].get_default())
    return next(changed, None)
