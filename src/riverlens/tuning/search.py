"""A study's search at one lead: what it tries, what it chooses, and the tables that show why."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from riverlens.forest import ForestSettings
from riverlens.scores import SCORES
from riverlens.study.tuning import TuningSettings
from riverlens.tuning.families import Shape
from riverlens.tuning.grids import (
    PAPER_RANGES,
    Combination,
    Grid,
    as_candidates,
    check_values,
    combinations,
    grid_around,
)
from riverlens.tuning.ranking import Ranking, spelling, value_order
from riverlens.tuning.sharing import Scored


@dataclass(frozen=True)
class Search:
    """The combinations to try at one lead.

    `changes` has the `size` of the grid, then the one-at-a-time ones, and last no change.
    """

    settings: TuningSettings
    changes: list[Combination]
    candidates: list[ForestSettings]
    size: int
    is_whole: bool  # and not a random sample of the grid

    def conclude(
        self, scored: Scored, *, cautious: bool
    ) -> tuple[ForestSettings, dict[str, pd.DataFrame]]:
        """The chosen settings, and the tables.

        Nothing changes if there is no score to go by, or if `cautious` and the last fold objects.
        """
        settings = self.settings
        everything = Ranking(self.changes, *scored, settings.objective, settings.tolerance)
        grid = everything[: self.size]
        roles = {"best": grid.best, "cheapest": grid.cheapest, "untuned": len(self.changes) - 1}
        loss = SCORES[settings.objective].loss
        slack = settings.tolerance if settings.use == "cheapest" else 0
        tuned, untuned = (
            loss(scored.scores[roles[role], -1]) for role in (settings.use, "untuned")
        )
        is_refuted = cautious and tuned > untuned * (1 + slack)
        used = "untuned" if is_refuted or not grid.near_optimal.any() else settings.use
        scores = grid.score_columns().assign(
            near_optimal=grid.near_optimal, work=_relative(grid.work, grid.work[grid.best])
        )
        places = list(roles.values())
        choices = pd.DataFrame(
            {name: spelling(getattr(self.candidates[place], name)) for name in grid.spelt}
            for place in places
        ).assign(
            score=everything.score[places],
            loss=everything.loss[places],
            work=_relative(everything.work[places], grid.work[grid.best]),
            used=[role == used for role in roles],
        )
        choices.insert(0, "choice", list(roles))
        tables = {
            "grid": pd.concat([_typed(grid), scores], axis=1),
            "choices": choices,
            "slices": grid.slices(through_best=self.is_whole),
            "surfaces": grid.surfaces(through_best=self.is_whole),
            "sensitivity": self._sensitivity(everything),
        }
        return self.candidates[roles[used]], {k: v for k, v in tables.items() if len(v)}

    def _sensitivity(self, everything: Ranking) -> pd.DataFrame:
        rows = [
            (name, spelling(value), everything.score[place])
            for place, change in enumerate(self.changes[self.size :], self.size)
            for name, value in change.items()
        ]
        return pd.DataFrame(rows, columns=["parameter", "value", "score"])


def plan_search(
    settings: TuningSettings, untuned: ForestSettings, n_rows: int, n_features: int, seed: int
) -> Search:
    """The search that a study asks for. A wrong value is refused, as is a search out of reach."""
    grid = _resolved(settings.grid or grid_around(untuned, n_features), n_features)
    check_values(untuned, grid)
    changes = combinations([grid], settings.draws, seed)
    size = len(changes)
    ranges = settings.sensitivity or {}
    if ranges is True:
        ranges = {k: v for k, v in PAPER_RANGES.items() if untuned.bootstrap or k != "max_samples"}
    for name, values in _resolved(ranges, n_features).items():
        check_values(untuned, {name: values})
        changes += [{name: value} for value in sorted(values, key=value_order)]
    changes.append({})
    candidates = as_candidates(untuned, changes, Shape(n_rows, n_features, scored=0))
    return Search(settings, changes, candidates, size, size == math.prod(map(len, grid.values())))


def _resolved(grid: Grid, n_features: int) -> Grid:
    """The grid with None for "none", and no count of features above what selection has left."""

    def resolve(name: str, value: object) -> object:
        if name == "max_features" and isinstance(value, Integral) and int(value) > n_features:
            return n_features
        return None if value == "none" else value

    return {
        name: list({repr(v): v for v in (resolve(name, value) for value in values)}.values())
        for name, values in grid.items()
    }


def _typed(grid: Ranking) -> pd.DataFrame:
    """Numbers where a setting's values are of one type, and else their spelling."""
    columns = {}
    for name in grid.spelt:
        values = [change[name] for change in grid.changes]
        is_plain = set(map(type, values)) in ({int}, {float})
        columns[name] = values if is_plain else grid.spelt[name]
    return pd.DataFrame(columns)


def _relative(work: np.ndarray, reference: float) -> np.ndarray:
    """Work over a reference's. Trees without a split, as on a constant target, are no work."""
    return (work + 1) / (reference + 1)
