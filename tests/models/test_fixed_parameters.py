"""`[model.parameters]`."""

import pytest

import riverlens as rl
from riverlens.errors import InputError
from riverlens.models.conceptual.kernel import Parameters
from riverlens.models.conceptual.parameters import PRIORS
from riverlens.simulator import simulate_catchment
from riverlens.study.model import FIXABLE

FIXED = {"capacity": 77.0, "lag": 5.0, "linear_rate": 0.03, "direct_share": 0.0}


def fitted(parameters, model="conceptual", leads=("4h",)):
    settings = {"step": "2h", "model": {"parameters": parameters}, "split": {"folds": 2}}
    records = simulate_catchment(0.3).records
    return rl.fit(records, "flow", list(leads), model=model, settings=settings)


@pytest.mark.parametrize("model", ["conceptual", "ensemble"])
def test_fixed_values_hold_in_the_model_and_the_response_of_a_saved_run(model, tmp_path):
    fitted(FIXED, model).save(tmp_path / "run")
    run = rl.load(tmp_path / "run")
    table = run.tables["parameters"]
    table = table[(table.parameter != "lag") | table.series.str.startswith("rain")]
    for name, value in FIXED.items():
        assert set(table.value[table.parameter == name]) == {value}
    for parameters, paths in run.forecasters["refitted"].generator.response.sets:
        # In steps of two hours.
        assert (parameters.capacity, parameters.linear_rate, *paths.lags) == (77, 0.06, 2.5)
    assert run.forecast().forecasts[0].value > 0


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"capacty": 100}, "capacty is no name in parameters.csv.*capacity"),
        ({"capacity": 0}, "capacity is 0. Give a value from"),
        ({"capacity": float("nan")}, "capacity.*finite number"),
        ({"slow_share": 30}, "slow_share is 30. Give a value from 0 to 1"),
        ({"share": 0.5}, "cannot be fixed"),
    ],
)
def test_an_unknown_name_or_an_impossible_value_is_refused(parameters, words):
    with pytest.raises(InputError, match=words):
        fitted(parameters)


def test_a_simulation_has_no_parameters_to_fix():
    with pytest.raises(InputError, match="needs a flow or a level as the target, and leads"):
        fitted({"capacity": 100}, "hybrid", ())


def test_a_study_may_fix_every_parameter_and_a_share_only_from_0_to_1():
    assert {*FIXABLE} == {*Parameters._fields, "lag"}
    for name, ends in FIXABLE.items():
        assert (ends == (0, 1)) == PRIORS[name].is_share
