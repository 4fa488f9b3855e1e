"""Parquet tables."""

import pyarrow as pa

from riverlens.records.limits import (
    LARGEST_UNPACKED_BYTES,
    MOST_CELLS,
    refuse_above,
)
from riverlens.records.request import Request
from riverlens.records.tables.table import Content, Table, parsing


def recognises(content: Content) -> bool:
    return content.data.startswith(b"PAR1")


def read(content: Content, request: Request) -> Table:
    from pyarrow.parquet import ParquetFile

    with parsing(content.source, "Parquet"):
        file = ParquetFile(pa.BufferReader(content.data))
        facts = file.metadata
        unpacked = sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups))
        refuse_above(LARGEST_UNPACKED_BYTES, unpacked, content.source, "bytes when unpacked")
        refuse_above(MOST_CELLS, facts.num_rows * facts.num_columns, content.source, "cells")
        table = file.read()
        table.validate(full=True)
        flat = [n for n, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
        return Table.from_frame(content.source, table.select(flat).to_pandas(ignore_metadata=True))
