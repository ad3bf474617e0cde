"""One request for a page, and how its HTML is made and sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from fastapi import Request, status
from fastapi.responses import HTMLResponse

from agora_service.api.pages.addresses import address
from agora_service.api.pages.sessions import COOKIE
from agora_service.report.html import CONTENT_SECURITY_POLICY, environment

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; connect-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


class MissingError(Exception):
    """What a page was to show is not there. The message says why that may be."""


@dataclass(frozen=True, slots=True)
class Visit:
    """All that a page needs of its request. It can be sent to another process."""

    root: str
    query: Mapping[str, str]
    is_logged_in: bool

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(request.scope.get("root_path", ""), dict(request.query_params), COOKIE in request.cookies)

    def link(self, page: str, **query: object) -> str:
        return address(self.root, page, query)

    def link_with(self, page: str, name: str, value: object) -> str:
        """A link with this visit's query, but for one field."""
        return address(self.root, page, {**self.query, name: value})

    def number(self, name: str, default: int, most: int) -> int:
        """An address that was edited by hand still gives a page."""
        text = self.query.get(name, "")
        return min(max(int(text), 1), most) if text.isdecimal() and len(text) < 10 else default

    def render(self, template: str, **values: object) -> str:
        page = environment(__package__).get_template(template)
        return page.render(values, visit=self, link=self.link, when=when)


def when(moment: datetime | float | None, layout: str = "%d %b %Y, %H:%M") -> str:
    """In UTC, as Airflow's logs are. A number is a Unix time."""
    if moment is None:
        return ""
    exact = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return exact.astimezone(UTC).strftime(layout)


def page_reply(
    html: str, status_code: int = status.HTTP_200_OK, headers: Mapping[str, str] | None = None
) -> HTMLResponse:
    return HTMLResponse(html, status_code, {**_HEADERS, **(headers or {})})
