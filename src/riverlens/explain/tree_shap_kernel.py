"""Path-dependent TreeSHAP as an integral, for a block of rows at once.

Let each feature be known with probability t. A row follows its own branch at splits on known
features, and the training weight at the others. A feature's Shapley value is the integral over
t from 0 to 1 of how much the expected prediction grows with that feature's own probability.

Take a split that sent a share p of its weight left. Earlier splits on the same feature let a
share z through. The row's `lean` is 1 - p if it goes left, -p if it goes right, and 0 if it
failed one of those earlier splits. With d = z + t (1 - z):

    chance of going left = p + lean t / d
    the split's credit   = integral of reach * lean * (left mean - right mean) * z / d^2

One depth-first walk carries `reach`, the chance of arriving at a node, down, and `mean`, the
expected prediction below it, up, at each quadrature point. Both are averages, so float32 stays
accurate at any depth. Credits are added up in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined, kernel
from riverlens.forest.lanes import WIDE, add_widened, at_least, load, multiply_add, spread, store
from riverlens.forest.walk import Nodes, column_of, left_share, sort_key

_NEGLIGIBLE = 1e-20  # a floor that keeps float32 away from subnormal numbers, which are slow

STEP = np.dtype(
    [
        ("node", np.int64),
        ("visited", np.int64),  # children entered so far, so 1 inside the left and 2 the right
        ("earlier", np.int64),  # the nearest level above that splits on the same feature, or 0
        ("p", np.float64),
        ("z", np.float64),
    ]
)


class Path(NamedTuple):
    """Working space, by level. The root is level 1; level 0 is a split that all rows pass."""

    steps: np.ndarray
    latest: np.ndarray  # for each feature, the deepest level that splits on it, or 0
    lean: np.ndarray  # level, row
    pull: np.ndarray  # level, point: t / d
    worth: np.ndarray  # level, point: the quadrature weight times z / d^2
    reach: np.ndarray  # level, then vectors of rows by points
    mean: np.ndarray  # 2 * level + side, then vectors of rows by points


def empty_path(depth: int, n_points: int, n_features: int, n_rows: int) -> Path:
    """Working space for a block whose number of rows is a multiple of `WIDE`."""
    levels = depth + 2
    path = Path(
        np.zeros(levels, STEP),
        np.zeros(n_features, np.int64),
        np.empty((levels, n_rows), np.float32),
        np.empty((levels, n_points), np.float32),
        np.empty((levels, n_points), np.float32),
        _aligned(levels, n_points * n_rows),
        _aligned(2 * levels, n_points * n_rows),
    )
    path.steps[0] = (0, 1, 0, 1.0, 1.0)
    path.lean[0] = path.reach[1] = 1
    return path


def _aligned(n_rows: int, n_columns: int) -> np.ndarray:
    """An empty float32 table in which no vector straddles two cache lines."""
    spare = np.empty(n_rows * n_columns + WIDE, np.float32)
    start = -(spare.ctypes.data // spare.itemsize) % WIDE
    return spare[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def measure_paths(nodes: Nodes, stack: np.ndarray, uses: np.ndarray, most: np.ndarray) -> None:
    """Fill `most[tree]` with the most splits, and the most distinct features, on any path."""
    for tree in range(len(most)):
        root = nodes.offsets[tree]
        stack[0] = root
        size = 1
        depth = 0
        distinct = 0
        while size:
            size -= 1
            node = stack[size]
            if node < 0:  # the mark of a split whose children are done
                feature = nodes.feature[~node]
                uses[feature] -= 1
                depth -= 1
                distinct = distinct - (uses[feature] == 0)
            elif nodes.left[node] >= 0:
                feature = nodes.feature[node]
                left = root + nodes.left[node]
                depth += 1
                distinct = distinct + (uses[feature] == 0)
                uses[feature] += 1
                most[tree, 0] = max(most[tree, 0], depth)
                most[tree, 1] = max(most[tree, 1], distinct)
                stack[size], stack[size + 1], stack[size + 2] = ~node, left, left + 1
                size += 3


@inlined
def _share_taken(step: Any) -> float:
    return step.p if step.visited == 1 else 1 - step.p


@inlined
def _enter(
    nodes: Nodes, root: int, node: int, level: int, x: np.ndarray, rule: np.ndarray, path: Path
) -> None:
    """Put a split on the path. `rule` holds the quadrature's points and weights."""
    step = path.steps[level]
    feature = nodes.feature[node]
    step.node = node
    step.visited = 0
    step.earlier = path.latest[feature]
    path.latest[feature] = level
    earlier = path.steps[step.earlier]
    step.p = left_share(nodes, root + nodes.left[node])
    step.z = z = earlier.z * _share_taken(earlier)
    for q in range(len(rule)):
        inverse = 1 / (z + rule[q, 0] * (1 - z))
        path.pull[level, q] = rule[q, 0] * inverse
        path.worth[level, q] = rule[q, 1] * z * inverse * inverse
    # A lean's sign records the row's side, so neither may round to zero.
    to_left, to_right = np.float32(1 - step.p + _NEGLIGIBLE), np.float32(-step.p - _NEGLIGIBLE)
    taken = np.float32(1 if earlier.visited == 1 else -1)
    zero = np.float32(0)
    column = x[column_of(nodes, node)]
    threshold = sort_key(nodes.threshold[node])
    before = path.lean[step.earlier]
    lean = path.lean[level]
    for row in range(len(lean)):
        side = to_right if column[row] > threshold else to_left
        lean[row] = side if before[row] * taken > zero else zero


@inlined
def _pass_down(level: int, n_points: int, path: Path) -> None:
    """The reach of the child that the split at a level has just entered."""
    step = path.steps[level]
    pull = path.pull[level]
    above = path.reach[level]
    below = path.reach[level + 1]
    share = np.float32(_share_taken(step))
    sign = np.float32(1 if step.visited == 1 else -1)
    for first in range(0, path.lean.shape[1], WIDE):
        lean = load(path.lean[level], first) * sign
        for q in range(n_points):
            at = first * n_points + q * WIDE
            chance = multiply_add(lean, pull[q], share)
            store(below, at, at_least(load(above, at) * chance, _NEGLIGIBLE))


@inlined
def _pass_up(
    level: int, n_points: int, left_varies: bool, right_varies: bool, path: Path, credit: np.ndarray
) -> None:
    """Add a split's credit, and leave its mean for its parent. A leaf's mean is a single vector."""
    pull = path.pull[level]
    worth = path.worth[level]
    reach = path.reach[level]
    left, right = path.mean[2 * level + 2], path.mean[2 * level + 3]
    side = path.steps[level - 1].visited - 1
    p = np.float32(path.steps[level].p)
    mean = path.mean[2 * level + side]
    for first in range(0, len(credit), WIDE):
        lean = load(path.lean[level], first)
        integral = spread(np.float32(0))
        for q in range(n_points):
            at = first * n_points + q * WIDE
            on_right = load(right, at * right_varies)
            gap = load(left, at * left_varies) - on_right
            store(mean, at, multiply_add(multiply_add(lean, pull[q], p), gap, on_right))
            integral = multiply_add(load(reach, at) * gap, worth[q], integral)
        add_widened(credit, first, integral * lean)


@kernel
def add_credits(
    nodes: Nodes,
    scale: float,
    rules: np.ndarray,
    n_points: np.ndarray,
    x: np.ndarray,
    path: Path,
    credits: np.ndarray,
) -> None:
    """Add every tree's SHAP values, over `scale`, to `credits`: features by the rows of x."""
    for tree in range(len(n_points)):
        root = nodes.offsets[tree]
        rule = rules[n_points[tree], : n_points[tree]]
        level = int(np.int64(0))
        entering = root if nodes.left[root] >= 0 else -1
        while level or entering >= 0:
            if entering >= 0:
                level += 1
                _enter(nodes, root, entering, level, x, rule, path)
            step = path.steps[level]
            entering = -1
            left = root + nodes.left[step.node]
            feature = nodes.feature[step.node]
            if step.visited == 2:
                left_varies, right_varies = nodes.left[left] >= 0, nodes.left[left + 1] >= 0
                _pass_up(level, len(rule), left_varies, right_varies, path, credits[feature])
                path.latest[feature] = step.earlier
                level -= 1
                continue
            child = left + step.visited
            slot = 2 * level + 2 + step.visited
            step.visited += 1
            if nodes.left[child] >= 0:
                _pass_down(level, len(rule), path)
                entering = child
            else:
                store(path.mean[slot], 0, (nodes.value[child] - nodes.value[root]) / scale)
