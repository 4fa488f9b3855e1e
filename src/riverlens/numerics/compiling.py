"""Numba's compiler, with its machine code kept on disk between calls.

Numba keeps that beside the source or, if the installation is read-only, in the user's cache folder.
"""

import logging
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)


class _QuickCache(FunctionCache):
    """Loads machine code without starting the compiler, which takes a quarter of a second.

    Kernels must not hash, as a dict or a set does: only the compiler adds the symbols for that.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None


def compiled(**options: Any) -> Callable[[Any], Any]:
    """A decorator for kernels. They release the GIL, and `options` are those of `numba.njit`."""
    jit = numba.njit(nogil=True, **options)

    def decorate(function: Any) -> Any:
        function.__qualname__ += _installation()  # Numba names its files by this.
        kernel = jit(function)
        try:
            kernel._cache = _QuickCache(function)
        except RuntimeError:  # The account of a scheduled job may have no home either.
            if folder := _temporary_cache():
                numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
                kernel._cache = _QuickCache(function)
        return kernel

    return decorate


@cache
def _installation() -> str:
    """A mark of the installed source, or "" for a checkout.

    Numba watches only a kernel's own file, and pip leaves its cache behind. Without the mark, a
    kernel would keep its old helpers from other files after an upgrade.
    """
    record = distribution("riverlens").read_text("RECORD") or ""
    sources = [line for line in record.splitlines() if line.startswith("riverlens/")]
    return f"_{zlib.crc32(''.join(sorted(sources)).encode()):08x}" if sources else ""


@cache
def _temporary_cache() -> Path | None:
    """A temporary folder that nobody else can write to, since Numba runs what it finds there."""
    if sys.platform != "win32":
        try:
            folder = Path(tempfile.gettempdir(), f"riverlens-{os.geteuid()}")
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            if (found.st_uid, found.st_mode) == (os.geteuid(), stat.S_IFDIR | 0o700):
                return folder
        except OSError as error:
            log.debug("No temporary folder: %s", error)
    log.warning(
        "Compiled code cannot be kept, so every call compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that only this account can write to."
    )
    return None
