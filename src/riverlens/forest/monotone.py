"""Trees whose prediction never falls when certain features rise.

Such a tree splits on the other features until its nodes are small, and from there on the rising
ones alone. The leaves of each lower part then lie in one order, from left to right, and isotonic
regression makes their values follow it. The usual method bounds whole subtrees by each other, which
on a river would hold every dry rise below every wet recession.
"""

import numpy as np

from riverlens.forest.compiled import kernel

# The shares of its rows at which a tree turns to the rising features. Trees differ in this.
_EARLIEST, _LATEST = 1 / 4, 1 / 60


def turning_rows(n_rows: int, key: np.uint64) -> int:
    """The size of node at which the tree with this key turns."""
    return int(n_rows * _EARLIEST * (_LATEST / _EARLIEST) ** (int(key) / 2**64))


def order_leaves(tree: dict[str, np.ndarray], turning: int) -> None:
    """Pool the leaves that are out of order, below each node of at most `turning` rows."""
    scratch = np.empty((3, len(tree["left"])), np.int64)
    arrays = (tree[name] for name in ("left", "n_rows", "value", "cover"))
    _order(*arrays, turning, scratch, np.empty((2, len(tree["left"]))))


@kernel
def _order(
    left: np.ndarray,
    n_rows: np.ndarray,
    value: np.ndarray,
    cover: np.ndarray,
    turning: int,
    scratch: np.ndarray,
    pools: np.ndarray,
) -> None:
    stack = scratch[0]
    leaves = scratch[1]
    firsts = scratch[2]
    means = pools[0]
    weights = pools[1]
    stack[0] = 0
    depth = 1
    count = n_pools = bottom = 0
    while depth:
        depth -= 1
        node = abs(stack[depth])
        if stack[depth] <= 0:  # Its parent had not turned, so nothing before it binds it.
            bottom = n_pools
        if left[node] >= 0:
            sign = 1 if n_rows[node] <= turning else -1
            stack[depth], stack[depth + 1] = sign * (left[node] + 1), sign * left[node]
            depth += 2
            continue
        leaves[count] = node
        first = count
        mean = value[node]
        weight = cover[node]
        count += 1
        while n_pools > bottom and means[n_pools - 1] > mean:
            n_pools -= 1
            mean = (mean * weight + means[n_pools] * weights[n_pools]) / (weight + weights[n_pools])
            first = firsts[n_pools]
            weight = weight + weights[n_pools]
        firsts[n_pools], means[n_pools], weights[n_pools] = first, mean, weight
        n_pools += 1
    for pool in range(n_pools):
        for place in range(firsts[pool], firsts[pool + 1] if pool + 1 < n_pools else count):
            value[leaves[place]] = means[pool]
