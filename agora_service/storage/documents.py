"""JSON documents as rows hold them, among them problems and plans, and the database's own clock."""

from dataclasses import dataclass
from typing import Self
from uuid import uuid4

import zstandard
from sqlalchemy import Connection, Double, Table, insert, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from agora_service.model.errors import StorageError
from agora_service.storage.database import DamagedRecordError

_FORMAT = 1


class Now(FunctionElement[float]):
    """Unix seconds, as an SQL expression."""

    type = Double(asdecimal=False)
    inherit_cache = True


@compiles(Now, "postgresql")
def _on_postgresql(*_: object, **__: object) -> str:
    return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"


@compiles(Now, "sqlite")
def _on_sqlite(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@dataclass(frozen=True, slots=True)
class Packed:
    """A JSON document as it is stored. Packing and unpacking release the GIL, and parse nothing."""

    format: int
    content: bytes

    @classmethod
    def of(cls, document: bytes) -> Self:
        return cls(_FORMAT, zstandard.ZstdCompressor(write_checksum=True).compress(document))

    def unpack(self) -> bytes:
        if self.format != _FORMAT:
            raise StorageError(f"A newer release of AGORA stored this in format {self.format}. Upgrade to read it.")
        try:
            return zstandard.decompress(self.content)
        except (zstandard.ZstdError, TypeError, MemoryError):  # It may no longer be bytes, or claim any size.
            raise DamagedRecordError.of("A stored document") from None


def save_document(connection: Connection, table: Table, packed: Packed, **others: object) -> str:
    """Add a row to `problems` or `plans`, and return its id."""
    row = {"id": uuid4().hex, "format": packed.format, "content": packed.content, **others}
    connection.execute(insert(table).values(created_at=Now()), row)
    return str(row["id"])


def read_document(connection: Connection, table: Table, row_id: str) -> Packed | None:
    row = connection.execute(select(table.c.format, table.c.content).where(table.c.id == row_id)).first()
    return Packed(*row) if row else None
