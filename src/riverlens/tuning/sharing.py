"""Score many candidate forests on folds, growing each tree that they share only once.

A task grows one stretch of one family's trees, and hands its running sums to the next stretch.
So tasks stay short, no forest is held whole, and trees add up in the order that `predict` uses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from riverlens.common.tasks import TaskMap
from riverlens.forest import ForestSettings
from riverlens.forest.grow import tree_grower
from riverlens.numerics.threads import thread_stream
from riverlens.scores import SCORES
from riverlens.tuning.cv_tasks import CVTask, Searchable
from riverlens.tuning.families import CANDIDATE, CUT, N_TREES, Family, Shape, form_families
from riverlens.tuning.pruning import add_cut_trees

# Families are taken in waves, so that no more running sums than this are held at once.
SUMS_PER_WAVE = 16_000_000

# The sums and the rows split that `add_cut_trees` made of the trees so far.
_Totals = tuple[np.ndarray, np.ndarray] | None


class Scored(NamedTuple):
    """Candidates by folds. `effort` is the work of fitting each alone, on a scale of its own."""

    scores: np.ndarray
    effort: np.ndarray


@dataclass(frozen=True)
class _Scoring:
    cv_tasks: tuple[CVTask, ...]
    objective: str
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class _Stretch:
    fold: int
    family: Family
    first: int
    end: int
    totals: _Totals


@dataclass(frozen=True)
class _Outcome:
    positions: np.ndarray  # of the candidates that end within the stretch
    scores: np.ndarray
    effort: np.ndarray
    totals: _Totals


class _Chain(NamedTuple):
    fold: int
    family: Family
    stretches: list[tuple[int, int]]


def score_candidates(
    subject: Searchable,
    candidates: Sequence[ForestSettings],
    objective: str,
    tasks: TaskMap,
    label: str,
    n_jobs: int | None = None,
) -> Scored:
    """Each candidate's score on each fold, exactly as if it were fitted alone with that seed."""
    with threadpool_limits(1, "blas"):  # as in a task, where the last digits of a ridge must agree
        cv_tasks = tuple(subject.cv_task(subject.columns, fold) for fold in subject.folds)
    shared = _Scoring(cv_tasks, objective, subject.seed, n_jobs)
    scored = Scored(*np.full((2, len(candidates), len(cv_tasks)), np.nan))
    waves = list(_waves(cv_tasks, candidates))
    rounds = [(wave, n) for wave in waves for n in range(max(len(c.stretches) for c in wave))]
    totals: dict[int, _Totals] = {}
    for number, (wave, step) in enumerate(rounds, 1):
        going = {place: chain for place, chain in enumerate(wave) if step < len(chain.stretches)}
        stretches = [
            _Stretch(fold, family, *edges[step], totals.get(place))
            for place, (fold, family, edges) in going.items()
        ]
        part = f", part {number} of {len(rounds)}" if len(rounds) > 1 else ""
        outcomes = tasks(_grow_stretch, shared, stretches, label + part)
        for (place, chain), outcome in zip(going.items(), outcomes, strict=True):
            scored.scores[outcome.positions, chain.fold] = outcome.scores
            scored.effort[outcome.positions, chain.fold] = outcome.effort
            totals[place] = outcome.totals
    return scored


def _waves(
    cv_tasks: Sequence[CVTask], candidates: Sequence[ForestSettings]
) -> Iterator[list[_Chain]]:
    wave: list[_Chain] = []
    held = 0
    for fold, cv_task in enumerate(cv_tasks):
        n_rows, n_features = cv_task.X.shape
        weighted = n_rows if cv_task.weights is None else int(np.count_nonzero(cv_task.weights))
        shape = Shape(weighted, n_features, len(cv_task.observed))
        for family in form_families(candidates, shape):
            stretches = family.stretches(shape)
            wave.append(_Chain(fold, family, stretches))
            if len(stretches) > 1:
                held += len(family.cuts) * shape.scored
            if held > SUMS_PER_WAVE:
                yield wave
                wave = []
                held = 0
    if wave:
        yield wave


def _grow_stretch(shared: _Scoring, stretch: _Stretch) -> _Outcome:
    cv_task = shared.cv_tasks[stretch.fold]
    family = stretch.family
    if stretch.totals is None:
        sums = np.zeros((len(family.cuts), len(cv_task.observed)))
        rows_split = np.zeros(len(family.cuts), np.int64)
    else:  # copies, because a task may be run twice
        sums, rows_split = (np.array(total) for total in stretch.totals)

    sizes = family.members[:, N_TREES]
    members = family.members[(sizes > stretch.first) & (sizes <= stretch.end)]
    scores, effort = np.empty((2, len(members)))
    score = SCORES[shared.objective].compute
    for n_trees, tree in enumerate(_trees(shared, stretch), stretch.first + 1):
        add_cut_trees(tree, cv_task.scored_X, family.cuts, sums, rows_split)
        for member in np.flatnonzero(members[:, N_TREES] == n_trees):
            cut = members[member, CUT]
            forecast = cv_task.forecast(sums[cut] / n_trees)
            scores[member] = score(cv_task.observed, forecast, cv_task.persistence)
            effort[member] = rows_split[cut]
    totals = (sums, rows_split) if stretch.end < family.forest.n_estimators else None
    effort *= family.effort_per_row(cv_task.X.shape[1])
    return _Outcome(members[:, CANDIDATE], scores, effort, totals)


def _trees(shared: _Scoring, stretch: _Stretch) -> Iterator[dict[str, np.ndarray]]:
    cv_task = shared.cv_tasks[stretch.fold]
    forest = stretch.family.forest
    grow = tree_grower(cv_task.X, cv_task.y, forest, cv_task.weights, shared.seed, shared.n_jobs)
    return thread_stream(grow, range(stretch.first, stretch.end), shared.n_jobs)
