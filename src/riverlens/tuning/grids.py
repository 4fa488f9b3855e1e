"""The combinations of a grid, the ready-made grids, and the refusal of those that cannot run."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from riverlens.errors import InputError, suggest
from riverlens.forest import ForestSettings
from riverlens.study.tuning import MOST_TREES, require_searchable
from riverlens.tuning.families import Shape, form_families

Grid = Mapping[str, Sequence[Any]]
Combination = dict[str, Any]

PARAMETERS = tuple(field.name for field in fields(ForestSettings))
# For one fold, after sharing. The 2,128 combinations of Contreras et al. (2021) take 8,000.
MOST_TREES_GROWN = 250_000

# The ranges of Contreras et al. (2021). Their 6 to 48 features are the eighths of their 48.
PAPER_RANGES: Grid = {
    "criterion": ("squared_error", "absolute_error"),
    "max_depth": range(5, 71, 5),
    "max_features": [eighths / 8 for eighths in range(1, 9)],
    "max_leaf_nodes": range(5, 51, 5),
    "max_samples": [tenths / 10 for tenths in range(1, 11)],
    "min_samples_leaf": (1, 5, 10, 15, 20),
    "min_samples_split": (2, *range(5, 41, 5)),
    "n_estimators": (*range(10, 100, 10), *range(100, 1001, 100)),
}


def grid_around(untuned: ForestSettings, n_features: int) -> Grid:
    """A grid that holds a model's own settings, and needs only three forests for each fold."""
    trees = untuned.n_estimators
    tried = untuned.features_per_split(n_features)
    depths = sorted({4, 8, 12, 16, untuned.max_depth or 16})
    return {
        "n_estimators": sorted({max(quarters * trees // 4, 1) for quarters in (2, 3, 4)}),
        "max_features": sorted({max(tried // 2, 1), tried, min(2 * tried, n_features)}),
        "max_depth": [*depths, None],
        "min_samples_split": sorted({untuned.min_samples_split, 40, 80, 160}),
    }


def as_grid(given: Mapping[str, Any]) -> Grid:
    """A grid from Python, with its names checked and its values in sequences."""
    if not isinstance(given, Mapping):
        raise InputError(f'{given!r} is no grid. Give one like {{"max_depth": [5, 10, None]}}.')
    grid = {}
    for name, values in given.items():
        if name not in PARAMETERS:
            hint = suggest(str(name), PARAMETERS)
            raise InputError(f'"{name}" is not a setting that can be searched. {hint}')
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        # A range stays one, so that a huge one is refused without being spelt out.
        grid[name] = values if isinstance(values, range) or not is_list else list(values)
        if not is_list or not grid[name]:
            raise InputError(f"{name} = {values!r} is no list of values. Give at least one, in [].")
    return grid


def combinations(
    grids: Sequence[Grid], draws: int | None = None, seed: int = 0
) -> list[Combination]:
    """All combinations, the last name varying fastest, or `draws` different ones at random."""
    sizes = [math.prod(map(len, grid.values())) for grid in grids]
    require_searchable(sum(sizes), draws)
    if draws is None or draws >= sum(sizes):
        return [_at(grids, sizes, index) for index in range(sum(sizes))]
    chance = random.Random(seed)
    drawn = set[int]()
    while len(drawn) < draws:
        drawn.add(chance.randrange(sum(sizes)))
    return [_at(grids, sizes, index) for index in sorted(drawn)]


def _at(grids: Sequence[Grid], sizes: Sequence[int], index: int) -> Combination:
    which = 0
    while index >= sizes[which]:
        index = index - sizes[which]
        which = which + 1
    combination = dict.fromkeys(grids[which])
    for name, values in reversed(list(grids[which].items())):
        index, place = divmod(index, len(values))
        combination[name] = values[place]
    return combination


def check_values(untuned: ForestSettings, grid: Grid) -> None:
    """Refuse a wrong value, also one that a random search happens not to draw."""
    # Only bootstrap and max_samples depend on each other, so that pair is checked at its worst.
    free = replace(untuned, bootstrap=True, max_samples=None)
    for name, values in grid.items():
        for value in (values[0], values[-1]) if isinstance(values, range) else values:
            change: Combination = {name: value}
            replace(free, **change)
    sizes = (size for size in grid.get("max_samples", [untuned.max_samples]) if size is not None)
    always = all(grid.get("bootstrap", [untuned.bootstrap]))
    replace(free, bootstrap=always, max_samples=next(sizes, None))


def as_candidates(
    untuned: ForestSettings, changes: Sequence[Combination], shape: Shape
) -> list[ForestSettings]:
    """The settings of each combination, unless growing them all is out of reach."""
    candidates = [replace(untuned, **change) for change in changes]
    if (largest := max(candidate.n_estimators for candidate in candidates)) > MOST_TREES:
        raise InputError(f"n_estimators = {largest:,} is over the limit of {MOST_TREES:,} trees.")
    trees = sum(family.forest.n_estimators for family in form_families(candidates, shape))
    if trees > MOST_TREES_GROWN:
        raise InputError(
            f"The {len(candidates):,} combinations need {trees:,} trees for each fold, and the "
            f"limit is {MOST_TREES_GROWN:,}. Give fewer values of max_features, min_samples_leaf, "
            "max_samples and criterion, which cannot share trees, or set draws to try a sample."
        )
    return candidates
