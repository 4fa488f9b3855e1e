"""One step of an LSTM for `LANES` sequences at once, in Numba.

The sequences lie side by side in vector registers, so each row of an array has `LANES` values,
and arrays are kept flat for the compiler's sake.
A `block` is what a step reads: a row for each hidden value, then for each input, then a row of
ones. `matrix` has a column for each of those, and a row for each cell's input, forget, candidate
and output gate in turn.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from riverlens.models.lstm.network.weights import Weights
from riverlens.numerics.compiling import compiled

LANES = 32
ROWS_AT_ONCE = 4
# A tile's sums fill eight vector registers. More would not fit into the sixteen of AVX2.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
ONE, _HALF = np.float32(1), np.float32(0.5)
# tanh(x) = x P(x²) / Q(x²) to single precision, up to where it rounds to 1. These are the
# coefficients that Eigen uses. Unlike the C library's tanh, this compiles to vector instructions.
_SATURATED = np.float32(7.90531111)
_HIGHEST = (-2.76076848e-16, 2.00018790e-13, -8.60467152e-11, 5.12229709e-08)
_P = tuple(np.array([*_HIGHEST, 1.48572236e-05, 6.37261929e-04, 4.89352456e-03], np.float32))
_Q = tuple(np.array([1.19825839e-06, 1.18534706e-04, 2.26843463e-03, 4.89352519e-03], np.float32))

# Kernels allocate nothing, and so can do without Numba's reference counts.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
kernel = compiled(**_OPTIONS)
inlined = extending.register_jitable(forceinline=True, **_OPTIONS)
# A caller leaves out an intrinsic's first argument, which type checkers cannot know.
_intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def gate_matrix(weights: Weights, attributes: np.ndarray) -> np.ndarray:
    """A network's `matrix`. The attributes never change, so their part joins the bias."""
    of_inputs = weights["lstm.weight_ih_l0"]
    of_series, of_attributes = np.split(of_inputs, [of_inputs.shape[1] - len(attributes)], axis=1)
    constant = of_attributes @ np.asarray(attributes, np.float64)
    constant += weights["lstm.bias_ih_l0"] + weights["lstm.bias_hh_l0"]
    matrix = np.column_stack([weights["lstm.weight_hh_l0"], of_series, constant])
    return np.ascontiguousarray(matrix, np.float32)


def lanes(*shape: int) -> np.ndarray:
    """Zeros, the last axis counted in rows. They start on a cache line, or every load spans two."""
    size = int(np.prod(shape)) * LANES
    room = np.zeros(size + 16, np.float32)
    first = -room.ctypes.data % 64 // room.itemsize
    return room[first : first + size].reshape(*shape[:-1], -1)


@_intrinsic
def multiply_tile(_: Any, *given: Any) -> Any:
    """`ROWS_AT_ONCE` rows and `WIDTH` columns of a product, whose sums stay in registers.

    It takes (matrix, first row, right, its place, its stride, out, its place, its stride). A place
    is where the tile's columns start in the first row, and a stride the length of a row.
    """

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(builder, packed[0])
        matrix, right, out = (
            context.make_array(given[n])(context, builder, values[n]) for n in (0, 2, 5)
        )
        vector = ir.VectorType(ir.FloatType(), WIDTH)
        zeros = vector(None)
        all_first = ir.VectorType(ir.IntType(32), WIDTH)(None)
        depth = builder.extract_value(matrix.shape, 1)
        first = values[1]
        rows = [builder.add(first, first.type(row)) for row in range(ROWS_AT_ONCE)]
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in rows]

        def row_of(array: Any, place: Any, stride: Any, row: Any) -> Any:
            start = builder.gep(array.data, [builder.add(place, builder.mul(row, stride))])
            return builder.bitcast(start, vector.as_pointer())

        with cgutils.for_range(builder, depth) as loop:
            read = builder.load(row_of(right, values[3], values[4], loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                place = builder.add(builder.mul(row, depth), loop.index)
                weight = builder.load(builder.gep(matrix.data, [place]))
                weight = builder.insert_element(zeros, weight, ir.IntType(32)(0))
                weight = builder.shuffle_vector(weight, zeros, all_first)
                term = builder.fmul(weight, read, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), row_of(out, values[6], values[7], row), align=4)

    return types.void(types.StarArgTuple.from_types(given)), generate


@inlined
def multiply(matrix: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """out = matrix @ block, two to four times as fast as BLAS at this size.

    All three are contiguous, and the rows of `matrix` a multiple of `ROWS_AT_ONCE`.
    """
    for first in range(0, len(matrix), ROWS_AT_ONCE):
        for lane in range(0, LANES, WIDTH):
            multiply_tile(matrix, first, block, lane, LANES, out, lane, LANES)


@inlined
def tanh(x: np.float32) -> np.float32:
    x = min(max(x, -_SATURATED), _SATURATED)
    s = x * x
    above = (((((_P[0] * s + _P[1]) * s + _P[2]) * s + _P[3]) * s + _P[4]) * s + _P[5]) * s + _P[6]
    return x * above / (((_Q[0] * s + _Q[1]) * s + _Q[2]) * s + _Q[3])


@inlined
def sigmoid(x: np.float32) -> np.float32:
    return _HALF + _HALF * tanh(_HALF * x)


@inlined
def quarters(gates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The input, forget, candidate and output gates."""
    size = len(gates) // 4
    return gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]


@kernel
def advance(matrix: np.ndarray, block: np.ndarray, state: np.ndarray, gates: np.ndarray) -> None:
    """Move the block's hidden values and the cells' `state` on. `gates` is left as they opened."""
    multiply(matrix, block, gates)
    entry, forget, candidate, output = quarters(gates)
    for gate in (entry, forget, output):
        for k in range(len(gate)):
            gate[k] = sigmoid(gate[k])
    for k in range(len(candidate)):
        candidate[k] = tanh(candidate[k])
    for k in range(len(state)):
        state[k] = forget[k] * state[k] + entry[k] * candidate[k]
        block[k] = output[k] * tanh(state[k])
