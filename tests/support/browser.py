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


_CUT_OR_UNHEADED = """cells => cells.filter(cell => {
    const text = document.createRange(), box = cell.closest(".table").getBoundingClientRect();
    text.selectNodeContents(cell);
    const {left, right} = text.getBoundingClientRect(), table = cell.closest("table");
    const needsHeading = table.tHead.offsetWidth <= 1 && cell.cellIndex && !cell.matches(".change");
    const lacksHeading = needsHeading && getComputedStyle(cell, "::before").content === "none";
    return cell.innerText.trim() && (left < box.left - 1 || right > box.right + 1 || lacksHeading);
}).map(cell => cell.innerText)"""


def cut_or_unheaded_cells(page: Page) -> list[str]:
    """The text of each cell that takes scrolling sideways to read, or whose heading cannot be seen."""
    return page.locator(".table tbody td:visible").evaluate_all(_CUT_OR_UNHEADED)
