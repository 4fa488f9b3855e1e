"""Cut long sequences from the records as they are needed, so that memory follows the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

# Edits the inputs and the targets of a training batch in place. It must pickle.
Hide = Callable[[np.ndarray, np.ndarray, np.random.Generator], None]


@dataclass(frozen=True)
class TrainingRecord:
    """One catchment, standardised, with a row for every step."""

    inputs: np.ndarray  # (steps, inputs); a missing value reads as 0
    attributes: np.ndarray
    targets: np.ndarray  # (steps, outputs); a missing value is not scored
    train: np.ndarray  # a mask of the steps
    validation: np.ndarray
    weight: float | np.ndarray = 1  # of its squared errors: one for all steps, or one for each


class SequenceBatch(NamedTuple):
    """Sequences of equal length. Targets are missing wherever nothing is to be scored."""

    inputs: np.ndarray  # (sequences, steps, inputs and then attributes)
    targets: np.ndarray  # (sequences, steps, outputs)
    weights: np.ndarray  # (sequences, steps)


def basin_weight(targets: np.ndarray) -> float:
    """1 / (sd + 0.1)², which makes the loss a mean of 1 - NSE (Kratzert et al. 2019)."""
    known = targets[np.isfinite(targets)]
    return float(known.std() + 0.1) ** -2 if known.size else 1.0


class Sequences:
    """The sequences of a period. Each lies in one record: a warm-up, and then the scored steps."""

    def __init__(
        self,
        records: Sequence[TrainingRecord],
        period: Literal["train", "validation"],
        warm_up: int,
        scored: int,
    ) -> None:
        self._records, self._warm_up, self._scored = records, warm_up, scored
        self._masks = [
            getattr(record, period) & np.isfinite(record.targets).any(axis=1) for record in records
        ]
        self.targets = sum(int(mask.sum()) for mask in self._masks)
        # Rows of (record, first, stop): runs of the last steps of sequences that hold a target.
        self._runs = np.concatenate([_runs(n, mask, scored) for n, mask in enumerate(self._masks)])
        self._counts = np.cumsum(self._runs[:, 2] - self._runs[:, 1])

    def draw(self, count: int, rng: np.random.Generator) -> SequenceBatch:
        """Every target is as likely to be in the batch as any other, and no sequence is empty."""
        picks = rng.integers(self._counts[-1], size=count)
        runs = np.searchsorted(self._counts, picks, side="right")
        lasts = self._runs[runs, 2] - (self._counts[runs] - picks)
        return self.cut(np.column_stack([self._runs[runs, 0], lasts]))

    def tiling(self, most: int) -> np.ndarray:
        """Places of sequences that score each target once, or of `most` drawn from among them."""
        places = [
            (number, last)
            for number, first, stop in self._runs
            for last in range(first + self._scored - 1, stop, self._scored)
        ]
        chosen = np.random.default_rng(0).permutation(len(places))[:most]
        return np.array(places, int).reshape(-1, 2)[chosen]

    def cut(self, places: np.ndarray) -> SequenceBatch:
        """The sequences at rows of (record, last step). Steps outside the record read as 0."""
        steps = self._warm_up + self._scored
        like = self._records[0]
        series = like.inputs.shape[1]
        inputs = np.zeros((len(places), steps, series + len(like.attributes)), np.float32)
        targets = np.full((len(places), steps, like.targets.shape[1]), np.nan, np.float32)
        weights = np.zeros((len(places), steps), np.float32)
        for row, (number, last) in enumerate(places):
            record = self._records[number]
            start = last + 1 - steps
            inside = slice(max(start, 0), min(last + 1, len(record.inputs)))
            placed = slice(inside.start - start, inside.stop - start)
            inputs[row, placed, :series] = record.inputs[inside]
            inputs[row, :, series:] = record.attributes
            is_scored = self._masks[number][inside, None]
            targets[row, placed] = np.where(is_scored, record.targets[inside], np.nan)
            weights[row, placed] = np.broadcast_to(record.weight, len(record.inputs))[inside]
        targets[:, : self._warm_up] = np.nan
        inputs[~np.isfinite(inputs)] = 0
        return SequenceBatch(inputs, targets, weights)


def _runs(number: int, mask: np.ndarray, scored: int) -> np.ndarray:
    steps = np.flatnonzero(mask)
    firsts = steps[np.diff(steps, prepend=-scored - 1) > scored]
    stops = steps[np.diff(steps, append=len(mask) + scored) > scored] + scored
    return np.column_stack([np.full(len(firsts), number), firsts, stops])


def hidden_spells(
    rng: np.random.Generator, shape: tuple[int, int], share: float, mean_steps: float
) -> np.ndarray:
    """A mask of (sequences, steps) that hides `share` of the steps, in spells of any length.

    At every step the state is drawn afresh with a small chance, as gauges fail and are mended.
    """
    is_redrawn = rng.random(shape) < 1 / (mean_steps * (1 - share))
    latest = np.maximum.accumulate(np.where(is_redrawn, np.arange(shape[1]), 0), axis=1)
    return np.take_along_axis(rng.random(shape) < share, latest, axis=1)
