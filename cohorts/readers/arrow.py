"""Arrow's compute functions and its columns, in a form that a type checker can follow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute

pc: Any = pyarrow.compute
"""Its functions are made on import, so no checker sees them."""
Column: TypeAlias = pa.Array | pa.ChunkedArray
_CHUNK_ROWS = 1 << 18


def repeated(value: pa.Scalar, count: int) -> pa.ChunkedArray:
    """Return a column that holds one value `count` times, in chunks that all share the same memory."""
    chunk = pa.repeat(value, min(count, _CHUNK_ROWS))
    return pa.chunked_array([chunk[: count - start] for start in range(0, count, _CHUNK_ROWS)], value.type)


def runs(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Return the rows that differ from the row before, and (rows,) each row's index into them."""
    is_new = np.zeros(len(table), bool)
    is_new[:1] = True
    for column in table.columns:
        if column.null_count == len(table):
            continue
        differs = pc.not_equal(column[1:], column[:-1])
        if column.null_count:
            is_null = column.is_null()
            differs = pc.coalesce(differs, pc.xor(is_null[1:], is_null[:-1]))
        is_new[1:] |= differs.to_numpy()
    return table.filter(is_new), np.cumsum(is_new, dtype=np.int32) - 1
