"""A network's weights as plain arrays, which can be stored, sent and run without PyTorch."""

import numpy as np

# Under the names of `LstmModule`'s parameters. Gates are in the order input, forget, cell, output.
Weights = dict[str, np.ndarray]

_SLOWEST_STEPS = 200
_EMBEDDED = 64


def initial_weights(inputs: int, cells: int, outputs: int, seed: int) -> Weights:
    """An untrained network. `inputs` counts the catchment's attributes too.

    Its cells start as linear stores, from quick to slow. Each takes in the share that it forgets,
    so the first gradients reach back over months, and no state grows with the window's length.
    """
    shapes = _shapes(inputs, cells, outputs)
    rng = np.random.default_rng(seed)
    limit = cells**-0.5
    weights = {
        name: rng.uniform(-limit, limit, shape).astype(np.float32) for name, shape in shapes.items()
    }
    forget_bias = np.linspace(0, np.log(_SLOWEST_STEPS), cells)
    weights["lstm.bias_hh_l0"][: 2 * cells] = np.concatenate([-forget_bias, forget_bias])
    return weights


def with_embedding(series: int, attributes: int, cells: int, outputs: int, seed: int) -> Weights:
    """An untrained network whose attributes pass through a layer of their own."""
    rng = np.random.default_rng([seed, 0])
    return initial_weights(series + _EMBEDDED, cells, outputs, seed) | {
        "embedding.weight": rng.standard_normal((_EMBEDDED, attributes), np.float32)
        / np.float32(attributes**0.5),
        "embedding.bias": np.zeros(_EMBEDDED, np.float32),
    }


def in_catchment(weights: Weights, attributes: np.ndarray) -> Weights:
    """A network with an embedding as one that reads no attributes, since theirs is a bias."""
    embedded = np.tanh(weights["embedding.weight"] @ attributes + weights["embedding.bias"])
    of_series, of_attributes = np.split(weights["lstm.weight_ih_l0"], [-len(embedded)], axis=1)
    return {name: values for name, values in weights.items() if "embedding" not in name} | {
        "lstm.weight_ih_l0": of_series.copy(),
        "lstm.bias_ih_l0": weights["lstm.bias_ih_l0"] + of_attributes @ embedded,
    }


def _shapes(inputs: int, cells: int, outputs: int) -> dict[str, tuple[int, ...]]:
    return {
        "lstm.weight_ih_l0": (4 * cells, inputs),
        "lstm.weight_hh_l0": (4 * cells, cells),
        "lstm.bias_ih_l0": (4 * cells,),
        "lstm.bias_hh_l0": (4 * cells,),
        "head.weight": (outputs, cells),
        "head.bias": (outputs,),
    }


def check_weights(weights: Weights, inputs: int, outputs: int) -> None:
    """Raise ValueError for unsound weights from a file, since the kernels check no bounds."""
    expected = _shapes(inputs, weights["head.weight"].shape[-1], outputs)
    if {name: values.shape for name, values in weights.items()} != expected:
        raise ValueError("its arrays have the wrong shapes")
    if not all(np.isfinite(values).all() for values in weights.values()):
        raise ValueError("some weights are no numbers")


def highest_outputs(weights: Weights) -> np.ndarray:
    """What no input can make each output exceed, since every cell gives between -1 and 1."""
    return np.abs(weights["head.weight"]).sum(axis=1) + weights["head.bias"]
