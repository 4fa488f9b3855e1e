"""`lanes` builds on Numba's internals. Run these first when its version bound is to be raised."""

import re
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest

from riverlens.forest import lanes
from riverlens.forest.lanes import WIDE

A, B, C = np.random.default_rng(0).normal(size=(3, WIDE + 1)).astype(np.float32)
COUNTS = np.random.default_rng(1).integers(0, 3, (2, WIDE)).astype(np.int32)


@numba.njit
def on_floats(a, b, c, shorts, out, wide):
    x, y, z = lanes.load(a, 1), lanes.load(b, 1), lanes.load(c, 1)
    lanes.prefetch(a, 10_000)
    lanes.store(out, 0 * WIDE, (x + y) * z - x / y)
    lanes.store(out, 1 * WIDE, lanes.multiply_add(x, y, z))
    lanes.store(out, 2 * WIDE, lanes.at_least(x, 0.25))
    lanes.store(out, 3 * WIDE, lanes.add_unless_above(x, y, z, 2.0))
    lanes.store(out, 4 * WIDE, lanes.load_as_floats(shorts, 0) + lanes.spread(np.float32(0.5)))
    lanes.add_widened(wide, 0, x)


@numba.njit
def on_integers(a, b, out):
    x, y = lanes.load(a, 0), lanes.load(b, 0)
    lanes.store(out, 0, lanes.count_if_above(x, x, y))
    bits = lanes.bits_unequal(x, y)
    return bits, lanes.lowest_bit(bits), lanes.count_bits(np.uint64(bits))


def test_each_operation_on_floats_is_numpys():
    shorts, out = np.arange(WIDE, dtype=np.uint16) * 4000, np.empty((5, WIDE), np.float32)
    on_floats(A, B, C, shorts, out, wide := np.ones(WIDE))
    x, y, z = A[1:], B[1:], C[1:]
    expected = [(x + y) * z - x / y, x * y + z, np.maximum(x, 0.25), x + 2 * (y <= z), shorts + 0.5]
    np.testing.assert_allclose(out, expected, 1e-5, 1e-6)
    assert wide == pytest.approx(1 + x)


def test_each_operation_on_integers_is_numpys():
    (x, y), out = COUNTS, np.empty(WIDE, np.int32)
    differing = np.flatnonzero(x != y)
    assert on_integers(x, y, out) == ((1 << differing).sum(), differing[0], len(differing))
    assert out.tolist() == (x + (x > y)).tolist()


def test_numba_has_an_upper_bound_which_the_installed_release_keeps():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    (requirement,) = (one for one in project["project"]["dependencies"] if one.startswith("numba"))
    bound = tuple(map(int, re.search(r"<(\d+)\.(\d+)", requirement).groups()))
    assert tuple(numba.version_info.short) < bound
