"""How kernels are compiled.

Kernels allocate nothing: their callers hand them every buffer. That lets them run without
Numba's reference counts, which threads that share an array would otherwise fight over.

Numba's disk cache watches only the file that holds a kernel. After editing a helper in
another file, delete the `__pycache__` folders.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from riverlens.numerics.compiling import compiled

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

kernel = compiled(**_OPTIONS)
"""Marks a function that Python calls."""

inlined = register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)
"""Marks a function that only kernels call."""


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous, read-only view. Numba would compile a kernel again for any other kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
