"""What every page needs: its request, links to others, search and paging, and its reply.

Names go in the query, since they may hold any character.
"""

import hmac
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, Self, TypeVar
from urllib.parse import unquote, urlencode

from fastapi import Request, status
from fastapi.responses import HTMLResponse

from agora_service.report.templating import CONTENT_SECURITY_POLICY, environment

HOME = "/pages"
COOKIE = "agora_session"
FORM_COOKIE = "agora_form"
"""A secret of the browser's own, for one that has no login. Its name is also its key in a request's scope."""
NAME_COOKIE = "agora_name"
READS_ONLY = "agora_reads_only"

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; connect-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


_PER_PAGE = 50

_Item = TypeVar("_Item")


class MissingError(Exception):
    """What a page was to show is not there. The message says why that may be."""


@dataclass(frozen=True, slots=True)
class Visit:
    """All that a page needs of its request. It can be sent to another process."""

    root: str
    """The path at which the service is mounted."""
    query: Mapping[str, str]
    is_logged_in: bool
    may_change: bool = True
    proof: str = ""
    """What a form must send back. Another site can make a browser send its cookies, but cannot work this out."""
    name: str = ""

    @classmethod
    def of(cls, request: Request) -> Self:
        scope, cookies = request.scope, request.cookies
        secret = cookies.get(COOKIE) or cookies.get(FORM_COOKIE) or scope.get(FORM_COOKIE)
        return cls(
            scope.get("root_path", ""),
            dict(request.query_params),
            COOKIE in cookies,
            may_change=not scope.get(READS_ONLY),
            proof=hmac.new(secret.encode(), b"form", "sha256").hexdigest() if secret else "",
            name=unquote(cookies.get(NAME_COOKIE, "")),
        )

    def drew(self, proof: str) -> bool:
        """Whether a form with this proof is from one of our pages, in this browser."""
        return bool(self.proof) and hmac.compare_digest(proof.encode(), self.proof.encode())

    def link(self, page: str, /, **query: object) -> str:
        """What is empty is left out of the query."""
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.root}{HOME}/{page}{'?' if given else ''}{given}"

    def link_with(self, page: str, name: str, value: object) -> str:
        """A link with this visit's query, but for one field."""
        return self.link(page, **{**self.query, name: value})

    def number(self, name: str, default: int, most: int) -> int:
        """An address that was edited by hand still gives a page."""
        text = self.query.get(name, "")
        return min(max(int(text), 1), most) if text.isdecimal() and len(text) < 10 else default

    def render(self, template: str, **values: object) -> str:
        page = environment(__package__).get_template(template)
        return page.render(values, visit=self, link=self.link, when=when)


@dataclass(frozen=True)
class Listing(Generic[_Item]):
    """One page of the `total` items that match. `key` is the page number's name in the query."""

    items: Sequence[_Item]
    total: int
    number: int
    per_page: int
    key: str

    @property
    def first(self) -> int:
        return (self.number - 1) * self.per_page + 1

    @property
    def last(self) -> int:
        return min(self.number * self.per_page, self.total)


def is_page(path: str) -> bool:
    return path in ("/", HOME) or path.startswith(f"{HOME}/")


def when(timestamp: datetime | float | None, layout: str = "%d %b %Y, %H:%M") -> str:
    """In UTC, as Airflow's logs are. A number is a Unix time."""
    if timestamp is None:
        return ""
    exact = timestamp if isinstance(timestamp, datetime) else datetime.fromtimestamp(timestamp, UTC)
    return exact.astimezone(UTC).strftime(layout)


def page_reply(
    html: str, status_code: int = status.HTTP_200_OK, headers: Mapping[str, str] | None = None
) -> HTMLResponse:
    return HTMLResponse(html, status_code, {**_HEADERS, **(headers or {})})


def paged(visit: Visit, items: Sequence[_Item], per_page: int = _PER_PAGE, key: str = "page") -> Listing[_Item]:
    number = visit.number(key, 1, most=max(math.ceil(len(items) / per_page), 1))
    return Listing(items[(number - 1) * per_page : number * per_page], len(items), number, per_page, key)


def matching(visit: Visit, items: Iterable[_Item], name_of: Callable[[_Item], str]) -> list[_Item]:
    is_wanted = search_of(visit)
    return [item for item in items if is_wanted(name_of(item))]


def search_of(visit: Visit) -> Callable[[str], bool]:
    """Whether a name has every word of the search, whatever its case and accents."""
    words = set(_folded(visit.query.get("q", "")).split()[:10])
    return lambda name: not words or all(map(_folded(name).__contains__, words))


def _folded(text: str) -> str:
    if not text.isascii():
        text = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return text.casefold()
