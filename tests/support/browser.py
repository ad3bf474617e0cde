"""Headless Chromium that can reach nothing but this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Browser, Page, sync_playwright

from tests.support.programs import require_program

ONLY_LOOPBACK = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def running_chromium() -> Iterator[Browser]:
    program = require_program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=ONLY_LOOPBACK) as it:
        yield it


@dataclass
class Seen:
    requests: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def watch(page: Page) -> Seen:
    """Record what a page asks for, and its errors, which include whatever its security policy blocks."""
    seen = Seen()
    page.on("request", lambda request: seen.requests.append(request.url))
    page.on("console", lambda message: seen.errors.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: seen.errors.append(str(error)))
    return seen
