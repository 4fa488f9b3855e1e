"""A fitted forest as flat arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riverlens.errors import InputError
from riverlens.forest.bitsets import are_bitsets_quicker, mean_by_bitsets
from riverlens.forest.compiled import read_only
from riverlens.forest.inputs import as_features
from riverlens.forest.walk import Nodes, Routes, average_leaves, mean_of_leaves, plan_routes

SAVED_PER_NODE = {
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "left": np.int32,
    "value": np.float64,
    "cover": np.float64,
}
PER_NODE = SAVED_PER_NODE | {"n_rows": np.int32, "gain": np.float64}
ABOVE_ALL = float(np.finfo(np.float64).max)  # the threshold that parts missing from present
_HEADROOM = 1.1  # over the size of forest that the trees so far suggest


@dataclass(frozen=True, eq=False, repr=False)
class Trees:
    """Regression trees whose mean is the prediction.

    Tree t holds the nodes from `offsets[t]`, its root, up to `offsets[t + 1]`. The constructor
    trusts its arguments: arrays from outside go through `from_arrays`.
    """

    n_features: int
    offsets: np.ndarray
    feature: np.ndarray  # -1 at a leaf
    threshold: np.ndarray  # a value up to and including this goes left
    missing_left: np.ndarray  # whether NaN goes left
    left: np.ndarray  # the left child, counted from the root; the right is next; -1 at a leaf
    value: np.ndarray  # the prediction, at inner nodes too
    cover: np.ndarray  # the training weight that reached the node
    n_rows: np.ndarray | None = None  # distinct training rows that reached it; not saved
    gain: np.ndarray | None = None  # weighted impurity that its split removed; not saved

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<{len(self)} trees of {len(self.left)} nodes on {self.n_features} features>"

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields, so that what was cached does not travel to other processes."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, which: int | slice) -> "Trees":
        """One tree, or a run of trees, as a forest that shares these arrays."""
        chosen = range(len(self))[which]
        run = range(chosen, chosen + 1) if isinstance(chosen, int) else chosen
        if run.step != 1 or not run:
            raise IndexError("Choose one or more consecutive trees.")
        offsets = self.offsets[run.start : run.stop + 1]
        kept = {
            name: array[offsets[0] : offsets[-1]]
            for name in PER_NODE
            if (array := getattr(self, name)) is not None
        }
        return Trees(self.n_features, offsets - offsets[0], **kept)

    @property
    def nodes(self) -> Nodes:
        """The arrays as kernels take them."""
        return Nodes(*(read_only(getattr(self, name)) for name in Nodes._fields))

    @cached_property
    def routes(self) -> Routes:
        """The arrays as predictions take them."""
        return plan_routes(self.nodes)

    @cached_property
    def expected_value(self) -> float:
        """The mean prediction over the training weight: the base of SHAP values."""
        mean = np.empty(len(self.value))
        average_leaves(self.nodes, mean)
        return float(mean[self.offsets[:-1]].mean())

    def predict(self, X: ArrayLike, n_jobs: int | None = None) -> np.ndarray:
        """The mean of the trees for each row of X, whatever rows it is asked with."""
        table = as_features(X, self.n_features)
        if are_bitsets_quicker(self.offsets, *table.shape):
            return mean_by_bitsets(self.nodes, table, n_jobs)
        return mean_of_leaves(self.routes, table, np.arange(len(table)), n_jobs)

    def impurity_importance(self) -> np.ndarray:
        """Each feature's share of the impurity removed, with every tree counting equally."""
        if self.gain is None:
            raise InputError("Saved trees do not keep the gains that impurity importance needs.")
        split = self.gain > 0
        tree = np.repeat(np.arange(len(self)), np.diff(self.offsets))[split]
        share = self.gain[split] / np.bincount(tree, self.gain[split])[tree]
        total = np.bincount(self.feature[split], share, self.n_features)
        return total / total.sum() if split.any() else np.zeros(self.n_features)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays that hold all that predictions and SHAP values need."""
        return {"n_features": np.array(self.n_features, np.int64), **self.nodes._asdict()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Trees":
        """The inverse of `to_arrays`. Raises ValueError unless kernels can safely walk them."""
        n_features = _take(arrays, "n_features", np.int64, ndim=0)
        offsets = _take(arrays, "offsets", np.int64)
        per_node = {name: _take(arrays, name, dtype) for name, dtype in SAVED_PER_NODE.items()}
        trees = cls(int(n_features), offsets, **per_node)
        _check_sizes(trees)
        _check_links(trees)
        _check_numbers(trees)
        return trees


def join_trees(n_features: int, trees: Iterable[Mapping[str, np.ndarray]], count: int) -> Trees:
    """A forest from the `PER_NODE` arrays of `count` trees.

    Each is copied as it comes, so the next can use its memory, and the forest is never held twice.
    """
    joined = {name: np.empty(0, dtype) for name, dtype in PER_NODE.items()}
    offsets = np.zeros(count + 1, np.int64)
    for done, tree in enumerate(trees, 1):
        start = offsets[done - 1]
        end = offsets[done] = start + len(tree["left"])
        for name, array in joined.items():
            if end > len(array):
                joined[name] = np.empty(int(_HEADROOM * end * count / done), array.dtype)
                joined[name][:start] = array[:start]
            joined[name][start:end] = tree[name]
    return Trees(n_features, offsets, **{name: array[:end] for name, array in joined.items()})


def _require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise InputError(f"The saved trees are damaged: {fault}.")


def _take(arrays: Mapping[str, Any], name: str, dtype: type, ndim: int = 1) -> np.ndarray:
    _require(name in arrays, f'the array "{name}" is missing')
    array = np.array(arrays[name])  # a copy, which nobody can change after it is checked
    _require(array.dtype == dtype, f'"{name}" holds {array.dtype}, not {np.dtype(dtype)}')
    _require(array.ndim == ndim, f'"{name}" has {array.ndim} dimensions, not {ndim}')
    return array


def _check_sizes(trees: Trees) -> None:
    offsets = trees.offsets
    _require(0 < trees.n_features < 2**31, "the number of features is out of range")
    _require(len(offsets) > 1 and offsets[0] == 0, "the offsets do not start a first tree")
    _require(offsets[1:] > offsets[:-1], "the offsets do not increase")
    for name in SAVED_PER_NODE:
        _require(len(getattr(trees, name)) == offsets[-1], f'"{name}" has the wrong length')


def _check_links(trees: Trees) -> None:
    sizes = np.diff(trees.offsets)
    leaf = trees.left == -1
    splits = np.flatnonzero(~leaf)
    child = np.repeat(trees.offsets[:-1], sizes)[splits] + trees.left[splits]
    end = np.repeat(trees.offsets[1:], sizes)[splits]
    _require(child > splits, "a child does not come after its parent")
    _require(child + 1 < end, "a child lies outside its tree")
    # Shared children would make a walk over all paths take exponential time.
    reached = np.concatenate([trees.offsets[:-1], child, child + 1])
    _require(np.bincount(reached, minlength=len(leaf)) == 1, "a node has no parent, or several")
    feature = trees.feature[splits]
    _require((feature >= 0) & (feature < trees.n_features), "a split's feature is out of range")
    _require(trees.feature[leaf] == -1, "a leaf has a feature")


def _check_numbers(trees: Trees) -> None:
    for name in ("threshold", "value", "cover"):
        _require(np.isfinite(getattr(trees, name)), f'"{name}" is not finite')
    _require(trees.cover > 0, '"cover" is not positive')
    _require(trees.missing_left.view(np.uint8) <= 1, '"missing_left" is neither true nor false')
