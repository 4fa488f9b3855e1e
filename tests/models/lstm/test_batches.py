import tracemalloc

import numpy as np
import pytest

from riverlens.models.lstm.network.batches import Sequences, TrainingRecord, hidden_spells

WARM_UP, SCORED = 9, 6


def numbered(first, train):
    """A record whose input and target both count its steps from `first`."""
    values = np.arange(first, first + len(train), dtype=np.float32)[:, None]
    return TrainingRecord(values, np.float32([first]), values, train, train, weight=values[:, 0])


def patchy(seed):
    """One catchment with gaps, one without flow, and one shorter than a sequence."""
    is_known = np.repeat(np.random.default_rng(seed).random(25) < 0.4, 3)
    masks = {100: is_known, 200: np.zeros(30, bool), 300: np.ones(4, bool)}
    records = [numbered(first, mask) for first, mask in masks.items()]
    return records, np.concatenate([record.targets[record.train, 0] for record in records])


@pytest.mark.parametrize("seed", range(4))
def test_every_target_is_drawn_as_often_and_nothing_is_borrowed(seed):
    records, wanted = patchy(seed)
    sequences = Sequences(records, "train", WARM_UP, SCORED)
    inputs, targets, weights = sequences.draw(4000, np.random.default_rng(seed))
    is_scored = np.isfinite(targets[..., 0])
    drawn, counts = np.unique(targets[is_scored], return_counts=True)
    np.testing.assert_array_equal(drawn, wanted)
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.25)
    assert is_scored.any(axis=1).all()
    assert not is_scored[:, :WARM_UP].any()
    np.testing.assert_array_equal(inputs[is_scored, 0], targets[is_scored, 0])
    np.testing.assert_array_equal(weights[is_scored], targets[is_scored, 0])
    values, owner = inputs[..., 0], inputs[..., 1]
    assert ((values == 0) | (values // 100 * 100 == owner)).all()


@pytest.mark.parametrize("seed", range(4))
def test_validation_scores_every_target_once(seed):
    records, wanted = patchy(seed)
    sequences = Sequences(records, "validation", WARM_UP, SCORED)
    targets = sequences.cut(sequences.tiling(1000)).targets
    np.testing.assert_array_equal(np.sort(targets[np.isfinite(targets)]), wanted)
    assert len(sequences.tiling(3)) == 3


def test_sampling_takes_less_memory_than_the_records():
    records = [numbered(0, np.ones(11_000, bool)) for _ in range(50)]
    tracemalloc.start()
    Sequences(records, "train", 273, 182).draw(8, np.random.default_rng(0))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < sum(record.inputs.nbytes for record in records)


def test_spells_have_the_share_and_the_length_asked_for():
    is_hidden = hidden_spells(np.random.default_rng(0), (200, 2000), share=0.2, mean_steps=15)
    spells = (np.diff(is_hidden.astype(int), prepend=0) == 1).sum()
    assert is_hidden.mean() == pytest.approx(0.2, abs=0.01)
    assert is_hidden.sum() / spells == pytest.approx(15, rel=0.05)
