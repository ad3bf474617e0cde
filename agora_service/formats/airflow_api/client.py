"""Reads the API's replies, and every page of its lists."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import httpx
from pydantic import ValidationError

from agora_service.formats.airflow_api.errors import AirflowError, RefusedError
from agora_service.formats.airflow_api.login import Login, base_url
from agora_service.formats.airflow_api.replies import Row
from agora_service.formats.airflow_api.session import Query, Session

_TIMEOUT = httpx.Timeout(60, connect=10)
# Airflow silently gives fewer: 100, unless its operator has said otherwise.
_PAGE_SIZE = 500
_PASSES = 3

_Row = TypeVar("_Row", bound=Row)


class AirflowApi:
    """One Airflow, which several threads may ask at once. Everything raises `AirflowError`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.warnings: list[str] = []

    def get(self, path: str, kind: type[_Row]) -> _Row:
        return _parsed(kind, self.session.get(path, {}), path)

    def page(self, path: str, key: str, kind: type[_Row], query: Query) -> tuple[list[_Row], int | None]:
        """The rows under `key`, and how many there are on all pages."""
        reply = self.session.get(path, query)
        if not isinstance(rows := reply.get(key), list):
            raise RefusedError(f"The reply to {path} has no {key!r}. Is something else answering for Airflow?")
        total = reply.get("total_entries")
        return [_parsed(kind, row, path) for row in rows], total if isinstance(total, int) else None

    def rows(self, path: str, key: str, kind: type[_Row], query: Query, most: int | None = None) -> list[_Row]:
        """The rows of every page, or the first `most`.

        Airflow 2 lists task instances in no fixed order, so a page can repeat a row in place of another. The list is
        then read again.
        """
        found: dict[Hashable, _Row] = {}
        for _ in range(_PASSES):
            listed = list(self._pages(path, key, kind, query, most))
            found |= {row.identity: row for row in listed}
            if len(found) >= len(listed):
                break
        else:
            self.warnings.append(f"{path} changed while it was read, so {len(listed) - len(found)} rows are missing.")
        return list(found.values())[:most]

    def _pages(self, path: str, key: str, kind: type[_Row], query: Query, most: int | None) -> Iterator[_Row]:
        offset = 0
        seen: set[Hashable] = set()
        while most is None or offset < most:
            limit = min(_PAGE_SIZE, most - offset) if most else _PAGE_SIZE
            rows, total = self.page(path, key, kind, {**query, "limit": limit, "offset": offset})
            yield from rows
            offset += len(rows)
            identities = {row.identity for row in rows}
            if not rows or (identities <= seen if total is None else offset >= total):
                return
            seen |= identities


@contextmanager
def connect(url: str, login: Login) -> Iterator[AirflowApi]:
    """Raises `ProblemError` for an address that cannot be one. Redirects are not followed, so a login stays there."""
    url = base_url(url)
    try:
        http = httpx.Client(timeout=_TIMEOUT, headers={"Accept": "application/json"})
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise AirflowError(f"SSL_CERT_FILE or a proxy variable cannot be used: {type(error).__name__}.") from None
    with http:
        yield AirflowApi(Session(http, url, login))


def _parsed(kind: type[_Row], content: object, path: str) -> _Row:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise RefusedError(f"The reply to {path} is not what Airflow sends: {field}: {fault['msg']}.") from None
