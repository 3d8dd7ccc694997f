"""Reads Parquet and Arrow files, a few rows at a time.

{"open": PATH} is answered with {}. After it, each {} is answered with the next row as a list of one object,
or with [] when there are no more.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from refusal import Refusal

ROWS_AT_ONCE = 64
READ_BYTES = 1 << 20


def batches_of(file: Any) -> Iterator[Any]:
    magic = file.read(6)
    file.seek(0)
    if magic.startswith(b"PAR1"):
        table = pyarrow.parquet.ParquetFile(file, buffer_size=READ_BYTES, pre_buffer=False)
        # A reader holds on to what it has read, so each row group gets its own.
        for group in range(table.num_row_groups):
            yield from table.iter_batches(ROWS_AT_ONCE, row_groups=[group], use_threads=False)
    elif magic == b"ARROW1":
        reader = pyarrow.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pyarrow.ipc.open_stream(file)


def holds_json(kind: Any) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.json"


def as_written(value: Any, kind: Any) -> Any:
    """Undoes what columns do to records: every struct has all the others' keys, as nulls."""
    if value is None:
        return None
    if holds_json(kind):
        return json.loads(value)
    if pyarrow.types.is_struct(kind):
        present = (field for field in kind if value[field.name] is not None)
        return {field.name: as_written(value[field.name], field.type) for field in present}
    if pyarrow.types.is_map(kind):
        return {str(key): as_written(item, kind.item_type) for key, item in value}
    if isinstance(value, list) and kind.num_fields == 1:
        inner = kind.value_type
        return [as_written(item, inner) for item in value] if inner.num_fields or holds_json(inner) else value
    return value


def as_text(value: Any) -> Any:
    """For what JSON lacks. Bytes that are no text, such as an image's, stand as an object that no reader
    takes."""
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"bytes": len(value)}


def rows_of(path: str) -> Iterator[bytes]:
    with pyarrow.OSFile(path) as file:
        for batch in batches_of(file):
            kinds = {field.name: field.type for field in batch.schema}
            for first in range(0, batch.num_rows, ROWS_AT_ONCE):
                some = batch.slice(first, ROWS_AT_ONCE)
                some.validate()
                for row in some.to_pylist():
                    record = {name: as_written(value, kinds[name]) for name, value in row.items()}
                    yield json.dumps([record], ensure_ascii=False, default=as_text).encode()


class ArrowService:
    def __init__(self) -> None:
        self.rows: Iterator[bytes] = iter(())

    def answer(self, request: dict[str, Any]) -> bytes:
        if "open" in request:
            self.rows = rows_of(request["open"])
            return b"{}"
        try:
            return next(self.rows, b"[]")
        except (pyarrow.ArrowException, OSError, OverflowError, MemoryError) as fault:
            raise Refusal(f"pyarrow cannot read it; is it damaged or cut off? {fault}") from fault
