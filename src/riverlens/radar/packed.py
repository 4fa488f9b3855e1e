"""Radar files, which archives usually hold compressed one by one."""

import bz2
import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any


@contextmanager
def unpacked(file: IO[bytes]) -> Iterator[Any]:
    """The content of a file that may be gzip or bzip2, whatever its name says."""
    signature = file.read(3)
    file.seek(0)
    if signature[:2] == b"\x1f\x8b" or signature == b"BZh":
        with (bz2 if signature == b"BZh" else gzip).open(file) as content:
            yield content
    else:
        yield file
