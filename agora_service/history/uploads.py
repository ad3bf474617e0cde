"""How the bytes of an uploaded event log reach a worker: through the database, in parts."""

from functools import partial
from typing import IO

from sqlalchemy import delete, insert, select

from agora_service.storage.database import Database
from agora_service.storage.documents import Now, Packed
from agora_service.storage.tables import upload_parts

_PART_BYTES = 4 * 2**20
_ABANDONED_AFTER_S = 24 * 3600


class UploadParts:
    """Each part has a transaction of its own, so that a large log holds neither much memory nor a lock."""

    def __init__(self, database: Database, upload_id: str) -> None:
        self._database, self._id = database, upload_id

    def store(self, file: IO[bytes]) -> int:
        """Return how many parts it took."""
        count = 0
        for packed in map(Packed.of, iter(partial(file.read, _PART_BYTES), b"")):
            row = {"upload_id": self._id, "number": count, "format": packed.format, "content": packed.content}
            with self._database.transaction() as connection:
                connection.execute(insert(upload_parts).values(stored_at=Now()), row)
            count += 1
        return count

    def copy_to(self, file: IO[bytes], count: int) -> bool:
        """Return whether all the parts were still there."""
        for number in range(count):
            with self._database.reading() as connection:
                part = connection.execute(select(upload_parts).filter_by(upload_id=self._id, number=number)).first()
            if part is None:
                return False
            file.write(Packed(part.format, part.content).unpack())
        file.flush()
        return True

    def remove(self) -> None:
        """And whatever a replica that was killed has left behind."""
        is_abandoned = upload_parts.c.stored_at < Now() - _ABANDONED_AFTER_S
        with self._database.transaction() as connection:
            connection.execute(delete(upload_parts).where((upload_parts.c.upload_id == self._id) | is_abandoned))
