"""Store training that is under way in one safetensors file, with its history as JSON inside."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from riverlens.files import write_atomically
from riverlens.models.lstm.network.batches import Batch, Record
from riverlens.models.lstm.network.settings import TrainingSettings
from riverlens.models.lstm.network.weights import Weights


@dataclass
class Progress:
    """All that the next update depends on. Its random draws follow from its number."""

    arrays: dict[str, Weights]  # groups of them, each under the names of the weights
    # Rows of (update, training loss, validation loss or None).
    curve: list[tuple[int, float, float | None]] = field(default_factory=list)


def fingerprint(
    records: Sequence[Record], settings: TrainingSettings, sample: Batch, start: Weights
) -> str:
    """Tells one training from another. The sample shows what hiding does to a batch."""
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
