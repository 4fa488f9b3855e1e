"""Train one network on one or many catchments.

A sequence is a warm-up and then many targets, so an update learns from thousands of steps for the
price of a few windows. The learning rate rises and falls once. While it is high the weights jitter,
and their loss says little about where they are heading. So it is their running average that is
validated, and kept. A level stretch of that loss usually ends as the rate falls, so training stops
early only once the loss has stayed clearly above its least.
"""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from riverlens.common.files import write_atomically
from riverlens.errors import InputError
from riverlens.models.lstm.network.batches import Hide, SequenceBatch, Sequences, TrainingRecord
from riverlens.models.lstm.network.learner import Learner, one_fast_thread, starting_arrays
from riverlens.models.lstm.network.settings import TrainingSettings
from riverlens.models.lstm.network.weights import Weights, initial_weights, with_embedding

CHECKS = 20
RISING_SHARE = 0.15
MOST_VALIDATED = 512


@dataclass
class Progress:
    """All that the next update depends on. Its random draws follow from its number."""

    arrays: dict[str, Weights]  # groups of them, each under the names of the weights
    # Rows of (update, training loss, validation loss or None).
    curve: list[tuple[int, float, float | None]] = field(default_factory=list)


def fingerprint(
    records: Sequence[TrainingRecord],
    settings: TrainingSettings,
    sample: SequenceBatch,
    start: Weights,
) -> str:
    """A hash that tells one training from another. The sample shows what hiding does."""
    digest = hashlib.sha256(repr(settings).encode())
    parts = [part for record in records for part in vars(record).values()]
    for values in (*sample, *(start[name] for name in sorted(start)), *parts):
        digest.update(np.asarray(values).tobytes())
    return digest.hexdigest()


def save_progress(path: Path, progress: Progress, training: str) -> None:
    """Replace the checkpoint whole, or not at all."""
    arrays = {
        f"{group}/{name}": values
        for group, members in progress.arrays.items()
        for name, values in members.items()
    }
    notes = {"curve": json.dumps(progress.curve), "seal": _seal(progress, training)}
    write_atomically(path, save(arrays, notes))


def load_progress(path: Path, training: str) -> Progress | None:
    """What was stored, unless there is nothing, or it is damaged or from another training."""
    try:
        with safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
            progress = Progress({}, json.loads(notes["curve"]))
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split("/")
                progress.arrays.setdefault(group, {})[name] = file.get_tensor(key).copy()
    except (OSError, SafetensorError, KeyError, ValueError):
        return None
    return progress if notes.get("seal") == _seal(progress, training) else None


def _seal(progress: Progress, training: str) -> str:
    digest = hashlib.sha256(json.dumps([training, progress.curve]).encode())
    for _, members in sorted(progress.arrays.items()):
        for _, values in sorted(members.items()):
            digest.update(values.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Trained:
    """The last weights that validated about as well as any; without validation, the last of all."""

    weights: Weights
    curve: pd.DataFrame  # update, train_loss, validation_loss
    updates: int  # as planned; the curve ends sooner after an early stop
    kept_update: int
    validation_loss: float  # NaN without a validation period


def train_network(
    records: Sequence[TrainingRecord],
    settings: TrainingSettings,
    *,
    hide: Hide | None = None,
    start: Weights | None = None,
    checkpoint: Path | None = None,
) -> Trained:
    """Train on one thread, from untrained weights unless others are given to `start` from.

    A checkpoint of the same training is resumed, to the same weights as if it had never stopped.
    """
    train = Sequences(records, "train", settings.warm_up, settings.scored)
    validation = Sequences(records, "validation", settings.warm_up, settings.scored)
    if not train.targets:
        raise InputError("The training period has no flow to learn from. Choose another period.")
    updates = settings.updates_for(train.targets)
    validated = validation.tiling(MOST_VALIDATED)

    def draw(done: int) -> SequenceBatch:
        rng = np.random.default_rng([settings.seed, done + 1])
        batch = train.draw(settings.batch, rng)
        if hide:
            hide(batch.inputs, batch.targets, rng)
        return batch

    def learn(done: int) -> tuple[float, int]:
        rate = settings.learning_rate * one_cycle((done + 0.5) / updates)
        return learner.learn(draw(done), done, rate)

    start = start or _untrained(records[0], settings)
    training = fingerprint(records, settings, draw(0), start) if checkpoint else ""
    stored = load_progress(checkpoint, training) if checkpoint else None
    progress = stored or Progress(starting_arrays(start))
    stops = sorted({math.ceil(updates * (check + 1) / CHECKS) for check in range(CHECKS)})
    with one_fast_thread():
        decay = settings.weight_decay_for(train.targets)
        learner = Learner(progress.arrays, settings, records[0].inputs.shape[1], decay)
        for first, stop in list(pairwise([0, *stops]))[len(progress.curve) :]:
            if len(progress.curve) - 1 - _kept(progress, settings) >= settings.patience:
                break
            train_loss = _mean(learn(done) for done in range(first, stop))
            parts = (validated[n : n + 16] for n in range(0, len(validated), 16))
            loss = _mean(learner.errors(validation.cut(part)) for part in parts)
            if not math.isfinite(train_loss + loss):
                raise InputError(
                    f"The LSTM's loss is no longer a number after {stop} updates. "
                    "Lower [model] learning_rate, and look for absurd values in the records."
                )
            progress.curve.append((stop, train_loss, loss if len(validated) else None))
            progress.arrays |= learner.arrays()
            if _kept(progress, settings) == len(progress.curve) - 1:
                progress.arrays["kept"] = progress.arrays["average"]
            if checkpoint:
                save_progress(checkpoint, progress, training)
    curve = pd.DataFrame(progress.curve, columns=["update", "train_loss", "validation_loss"])
    curve = curve.astype({"validation_loss": float})
    kept = curve.iloc[_kept(progress, settings)]
    weights = {name: progress.arrays["kept"][name] for name in start}  # A checkpoint reorders them.
    return Trained(weights, curve, updates, int(kept["update"]), float(kept["validation_loss"]))


def _untrained(record: TrainingRecord, settings: TrainingSettings) -> Weights:
    series = record.inputs.shape[1]
    attributes = len(record.attributes)
    shape = settings.cells, record.targets.shape[1], settings.seed
    if settings.embedding and attributes:
        return with_embedding(series, attributes, *shape)
    return initial_weights(series + attributes, *shape)


def one_cycle(share_done: float) -> float:
    """The share of the top learning rate: a straight rise, and a straight fall to nothing."""
    return min(share_done / RISING_SHARE, (1 - share_done) / (1 - RISING_SHARE))


def _kept(progress: Progress, settings: TrainingSettings) -> int:
    """The position of the last check that validated about as well as any."""
    losses = [loss or 0 for _, _, loss in progress.curve]
    limit = settings.tolerance * min(losses, default=0)
    return max((n for n, loss in enumerate(losses) if loss <= limit), default=-1)


def _mean(parts: Iterable[tuple[float, int]]) -> float:
    errors, count = np.sum([(0, 0), *parts], axis=0)
    return float(errors / max(count, 1))
