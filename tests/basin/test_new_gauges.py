"""A gauge with a few dry weeks of record, beside one with a long record."""

import tomllib

import numpy as np
import pytest

import riverlens as rl
from riverlens.basin.new_gauges import starts_of
from riverlens.basin.sites import Sites
from riverlens.clock import HOUR
from riverlens.common.tasks import in_turn
from riverlens.simulator import simulate_basin

BASIN = simulate_basin(1.5)
FLOW = BASIN.records.flow_alderbrook
TEST = FLOW.index[-3000].normalize()
# The end of the six weeks before the test that have the lowest peak.
DRY = FLOW[:TEST].rolling(1000).max().idxmin()
SHORT = FLOW.where((FLOW.index > DRY - 1000 * HOUR) & (FLOW.index <= DRY) | (FLOW.index >= TEST))


def study_of(folder, **areas):
    tables = tomllib.loads(BASIN.write(folder).read_text())
    split = {"folds": 2, "test": TEST.date(), "refit": False}
    tables |= {"model": {"n_estimators": 8}, "split": split}
    tables["target"]["leads"] = ["6h"]
    tables["sites"] = {key: tables["sites"][key] | {"area": area} for key, area in areas.items()}
    return rl.Study.from_dict(tables, folder)


def starts(study, **data):
    sites = Sites(study, data)
    return starts_of(study, [sites.read(key) for key in sites.ids], in_turn)


def test_its_model_and_its_response_to_rain_start_from_the_neighbour(tmp_path):
    def fitted(**areas):
        run = rl.run(study_of(tmp_path, **areas), data={"flow_alderbrook": SHORT})
        return {key: run[key].forecasters["verified"] for key in areas}

    def distances(own, other):
        vectors = own.model.conceptual.vector, own.generator.response.vectors[0]
        return np.array([np.abs(one - other.model.conceptual.vector).mean() for one in vectors])

    alone, basin = fitted(alderbrook=140), fitted(alderbrook=140, highford=210)
    before, after = (distances(one["alderbrook"], basin["highford"]) for one in (alone, basin))
    assert (after < 0.5 * before).all()
    # The hybrid has seen no flood, and learns nothing from the neighbour.
    for weights in ("weights", "backup_weights"):
        assert getattr(basin["alderbrook"].model, weights)[6 * HOUR] > 0.9
        assert getattr(alone["alderbrook"].model, weights)[6 * HOUR] < 0.8


def test_a_start_scales_with_the_area_and_fades_with_floods(tmp_path):
    small, large = (
        starts(study_of(tmp_path, alderbrook=area, highford=210), flow_alderbrook=SHORT)
        for area in (140, 280)
    )
    assert [*small] == ["alderbrook"]
    start = small["alderbrook"]
    assert large["alderbrook"].flows == pytest.approx(2 * start.flows)
    dry, whole = (start.share(own[:TEST].dropna().to_numpy(), HOUR) for own in (SHORT, FLOW))
    assert dry > 0.9
    assert whole < 0.3


def test_the_neighbours_test_period_teaches_nothing(tmp_path):
    study, flow = study_of(tmp_path, alderbrook=140, highford=210), BASIN.records.flow_highford
    usual, other = (
        starts(study, flow_alderbrook=SHORT, flow_highford=own)["alderbrook"]
        for own in (flow, flow.where(flow.index < TEST + 24 * HOUR, 2 * flow))
    )
    np.testing.assert_array_equal(usual.vector, other.vector)
    np.testing.assert_array_equal(usual.flows, other.flows)
