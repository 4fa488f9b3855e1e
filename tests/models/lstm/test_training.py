from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from scipy.signal import lfilter

from riverlens.errors import InputError
from riverlens.models.lstm.network import learner
from riverlens.models.lstm.network.batches import Sequences, TrainingRecord, basin_weight
from riverlens.models.lstm.network.learner import LstmModule
from riverlens.models.lstm.network.settings import TrainingSettings
from riverlens.models.lstm.network.training import train_network
from riverlens.models.lstm.network.weights import in_catchment, initial_weights, with_embedding
from riverlens.models.lstm.network.windows import window_outputs

SMALL = TrainingSettings(window=24, cells=8, updates=20, dropout=0.1, learning_rate=0.03)
STEPS = np.arange(600)


def store(drain, seed=0):
    """A linear reservoir, whose attribute tells how fast it drains."""
    rain = np.random.default_rng(seed).normal(size=(len(STEPS), 1)).astype(np.float32)
    flow = lfilter([drain], [1, drain - 1], rain, axis=0)
    flow = (flow / flow.std()).astype(np.float32)
    return TrainingRecord(rain, np.float32([4 * drain - 2]), flow, STEPS < 450, STEPS >= 450)


RECORDS = [store(0.25), store(0.75, seed=1)]


def hide_some(inputs, targets, rng):
    inputs[rng.random(inputs.shape[:2]) < 0.2, 0] = 0


def is_same(one, other):
    return one.curve.equals(other.curve) and all(
        np.array_equal(values, other.weights[name]) for name, values in one.weights.items()
    )


def validation_error(weights, record):
    ends = np.flatnonzero(record.validation)
    outputs = window_outputs(weights, record.inputs, record.attributes, ends, SMALL.window)
    return np.mean((outputs - record.targets[ends]) ** 2)


@pytest.fixture(scope="module")
def learned():
    return train_network(RECORDS, replace(SMALL, updates=200))


def test_it_learns_two_stores_and_tells_them_apart_by_their_attribute(learned):
    errors = [validation_error(learned.weights, record) for record in RECORDS]
    assert max(errors) < 0.05
    assert learned.validation_loss == pytest.approx(np.mean(errors), abs=0.005)
    mistaken = replace(RECORDS[0], attributes=RECORDS[1].attributes)
    assert validation_error(learned.weights, mistaken) > 0.2


def test_training_can_go_on_from_given_weights(learned):
    settings = replace(SMALL, updates=2, learning_rate=1e-4)
    assert train_network(RECORDS, settings, start=learned.weights).validation_loss < 0.05
    assert train_network(RECORDS, settings).validation_loss > 0.5


def test_updates_equal_those_of_pytorchs_optimiser():
    weights, rng = initial_weights(2, 8, 1, seed=0), np.random.default_rng(0)
    records = [replace(RECORDS[0], weight=30), replace(RECORDS[1], weight=STEPS / 100)]
    ours = learner.Learner(learner.starting_arrays(weights), replace(SMALL, dropout=0), 1, 0.3)
    network = LstmModule.from_weights(weights)
    optimiser = torch.optim.AdamW(network.parameters(), 0.01, learner.BETAS, weight_decay=0.3)
    for done in range(5):
        batch = Sequences(records, "train", 18, 12).draw(8, rng)
        errors, targets = ours.learn(batch, done, 0.01)
        inputs, observed, weighing = map(torch.tensor, batch)
        known = observed[..., 0].isfinite()
        loss = (weighing[known] * (network(inputs) - observed)[known][:, 0] ** 2).mean()
        assert errors / targets == pytest.approx(loss.item(), rel=1e-5)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), learner.LARGEST_GRADIENT)
        optimiser.step()
    for name, values in network.weights().items():
        np.testing.assert_allclose(ours.arrays()["weights"][name], values, atol=1e-5)


def test_the_loss_with_dropout_is_the_mean_of_pytorchs_draws():
    weights = initial_weights(2, 8, 1, seed=0)
    weights["head.weight"] *= 30
    batch = Sequences(RECORDS, "train", 18, 12).draw(5, np.random.default_rng(0))
    ours = learner.Learner(learner.starting_arrays(weights), replace(SMALL, dropout=0.4), 1, 0)
    without, network = ours.errors(batch)[0], LstmModule.from_weights(weights)
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        hidden = network.hidden(torch.tensor(batch.inputs)).expand(2000, -1, -1, -1)
        outputs = network.head(torch.nn.functional.dropout(hidden, 0.4)).numpy()
    drawn = np.nansum((outputs - batch.targets) ** 2) / 2000
    assert ours.learn(batch, 0, 0)[0] == pytest.approx(drawn, rel=0.01)
    assert drawn > 1.05 * without


def test_muon_evens_out_the_singular_values_and_keeps_the_directions():
    matrix = np.random.default_rng(0).normal(size=(40, 10)) * np.geomspace(1, 30, 10)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    core = left.T @ learner.orthogonalised(torch.tensor(matrix)).numpy() @ right.T
    np.testing.assert_allclose(core, np.diag(np.diag(core)), atol=1e-9)
    np.testing.assert_allclose(np.diag(core), 1, atol=0.35)


def test_an_embedding_folds_into_the_bias_of_one_catchment():
    weights, rng = with_embedding(2, 3, 8, 1, seed=0), np.random.default_rng(0)
    series, attributes = rng.normal(size=(30, 2)), rng.normal(size=3).astype(np.float32)
    whole = torch.tensor(np.c_[series, np.tile(attributes, (30, 1))][None], dtype=torch.float32)
    folded = window_outputs(in_catchment(weights, attributes), series, attributes[:0], [29], 30)
    assert folded[0, 0] == pytest.approx(
        LstmModule.from_weights(weights)(whole)[0, -1].item(), 1e-4
    )


def test_the_way_for_large_regions_learns_the_stores_too():
    trained = train_network(RECORDS, replace(SMALL, updates=200, muon=True, embedding=True))
    for record in RECORDS:
        own = in_catchment(trained.weights, record.attributes)
        assert validation_error(own, replace(record, attributes=record.attributes[:0])) < 0.05


def test_only_a_large_region_gets_other_defaults_and_given_settings_stay():
    assert TrainingSettings.suiting({}, 16, 10**6) == TrainingSettings()
    assert TrainingSettings.suiting({}, 500, 10**4) == TrainingSettings()
    sizes = [TrainingSettings.suiting({}, 500, days).cells for days in (400_000, 2_000_000)]
    assert sizes == [64, 128]
    assert TrainingSettings.suiting({"cells": 7}, 500, 10**6).cells == 7


def test_a_seed_alone_decides_the_weights():
    def train(seed):
        return train_network(RECORDS, replace(SMALL, seed=seed), hide=hide_some)

    before, threads = torch.get_rng_state(), torch.get_num_threads()
    alone = [train(0), train(1)]
    assert torch.equal(before, torch.get_rng_state())
    assert torch.get_num_threads() == threads
    assert (torch.tensor(1e-39) * 1).item() > 0, "denormal numbers are still flushed"
    assert not is_same(*alone)
    torch.manual_seed(123)
    with ThreadPoolExecutor(2) as pool:
        assert all(map(is_same, alone, pool.map(train, [0, 1])))


@pytest.mark.parametrize("validated", [True, False])
def test_a_resumed_training_gives_the_same_weights(tmp_path, validated):
    records = [replace(record, validation=record.validation & validated) for record in RECORDS]
    path, settings = tmp_path / "member.safetensors", replace(SMALL, updates=40)

    def failing_after(batches):
        drawn = count()

        def hide(*batch):
            if next(drawn) > batches:
                raise KeyboardInterrupt
            hide_some(*batch)

        return hide

    with pytest.raises(KeyboardInterrupt):
        train_network(records, settings, hide=failing_after(25), checkpoint=path)
    assert "weights/head.bias" in load_file(path)
    resumed = train_network(records, settings, hide=failing_after(16), checkpoint=path)
    assert is_same(resumed, train_network(records, settings, hide=hide_some))
    finished = train_network(records, settings, hide=hide_some, checkpoint=path)
    assert list(finished.weights) == list(initial_weights(2, 8, 1, seed=0))


@pytest.mark.parametrize("change", ["settings", "flow", "start", "truncated", "blanked"])
def test_a_checkpoint_that_does_not_belong_is_ignored(tmp_path, change):
    path, records, settings = tmp_path / "member.safetensors", RECORDS, replace(SMALL, updates=3)
    train_network(records, settings, checkpoint=path)
    start = initial_weights(2, 8, 1, seed=9) if change == "start" else None
    if change == "settings":
        settings = replace(settings, learning_rate=0.001)
    if change == "flow":
        targets = np.where(STEPS[:, None] == 500, 9, records[1].targets)
        records = [records[0], replace(records[1], targets=targets)]
    if change == "truncated":
        path.write_bytes(path.read_bytes()[:-100])
    if change == "blanked":
        path.write_bytes(path.read_bytes()[:-6000] + bytes(6000))
    again = train_network(records, settings, start=start, checkpoint=path)
    assert is_same(again, train_network(records, settings, start=start))


def test_training_stops_when_validation_worsens_and_keeps_the_best():
    contrary = replace(
        RECORDS[0], targets=RECORDS[0].targets * np.where(STEPS < 450, 1, -1)[:, None]
    )
    trained = train_network([contrary], replace(SMALL, updates=100, patience=2))
    curve = trained.curve.set_index("update").validation_loss
    assert trained.kept_update == curve.idxmin()
    assert curve.index[-1] < trained.updates == 100
    assert validation_error(trained.weights, contrary) == pytest.approx(curve.min(), rel=0.05)
    assert curve.iloc[-1] > 1.1 * curve.min()


def test_a_level_stretch_of_the_validation_loss_does_not_stop_training(monkeypatch):
    losses = iter([2, 1, 1.2, 1.2, 1.02, 1.2, 1.01, 1.2, 1.2, 1.2, 0.5])
    monkeypatch.setattr(learner.Learner, "errors", lambda *_: (next(losses), 1))
    trained = train_network(RECORDS[:1], replace(SMALL, patience=3))
    assert (trained.kept_update, len(trained.curve)) == (7, 10)


def test_without_validation_the_whole_cycle_runs():
    trained = train_network([replace(RECORDS[0], validation=STEPS < 0)], replace(SMALL, patience=1))
    assert trained.kept_update == 20
    assert trained.curve.validation_loss.isna().all()


def test_flow_outside_the_training_period_does_not_reach_the_weights():
    record = replace(RECORDS[0], train=(STEPS < 200) | (STEPS > 300), validation=STEPS < 0)
    changed = replace(record, targets=np.where(record.train[:, None], record.targets, 99))
    assert is_same(train_network([record], SMALL), train_network([changed], SMALL))


def _without(values, is_missing):
    return np.where(is_missing[:, None], np.float32("nan"), values)


AWKWARD = {
    "an attribute equal in all": lambda r: replace(r, attributes=np.zeros(1, np.float32)),
    "every tenth flow missing": lambda r: replace(r, targets=_without(r.targets, STEPS % 10 == 0)),
    "one flow in all of training": lambda r: replace(r, targets=_without(r.targets, STEPS < 449)),
    "a rain gap in validation": lambda r: replace(r, inputs=_without(r.inputs, STEPS > 520)),
    "a dry river": lambda r: replace(r, targets=0 * r.targets, weight=basin_weight(0 * r.targets)),
    "no attributes": lambda r: replace(r, attributes=np.zeros(0, np.float32)),
}


@pytest.mark.parametrize("spoil", AWKWARD.values(), ids=AWKWARD)
def test_awkward_records_give_finite_losses(spoil):
    trained = train_network([spoil(record) for record in RECORDS], replace(SMALL, updates=4))
    assert np.isfinite(trained.curve.to_numpy()).all()
    assert all(np.isfinite(values).all() for values in trained.weights.values())


def test_a_batch_with_no_flow_gives_finite_losses():
    def hide_all(inputs, targets, rng):
        targets[:] = np.nan

    curve = train_network(RECORDS, replace(SMALL, updates=2), hide=hide_all).curve
    assert np.isfinite(curve.to_numpy()).all()


@pytest.mark.parametrize(("flow", "cause"), [(np.nan, "no flow"), (1e30, "learning_rate")])
def test_hopeless_training_names_its_cause(flow, cause):
    with pytest.raises(InputError, match=cause):
        train_network([replace(RECORDS[0], targets=RECORDS[0].targets * 0 + flow)], SMALL)


def test_the_default_length_grows_with_the_data_but_more_slowly():
    days = pd.Series([1, 16, 53, 671]) * 20 * 365
    updates = days.map(TrainingSettings().updates_for)
    assert (updates.diff().dropna() > 0).all()
    assert ((updates / days).diff().dropna() < 0).all()
