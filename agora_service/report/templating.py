"""What every page shares: the templates, the stylesheet and script that it carries, and its security policy."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib import resources

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agora_service.report.cells import html_table
from agora_service.text import wording

_PACKAGE = "agora_service.report"


def _asset(name: str) -> Markup:
    return Markup((resources.files(_PACKAGE) / "static" / name).read_text(encoding="utf-8"))


def _digest(asset: str) -> str:
    return f"'sha256-{b64encode(sha256(asset.encode()).digest()).decode()}'"


_STYLESHEET, _SCRIPT = _asset("agora.css"), _asset("agora.js")

CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_digest(_STYLESHEET)}; script-src {_digest(_SCRIPT)}; "
    "img-src data:; base-uri 'none'"
)
"""Allows the one stylesheet and script that are written into each page, and no request."""


@cache
def environment(*packages: str) -> Environment:
    """Return the shared templates, together with those in the `templates` folder of each of `packages`."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, _PACKAGE)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(stylesheet=_STYLESHEET, script=_SCRIPT, policy=CONTENT_SECURITY_POLICY, wording=wording)
    templates.filters.update(
        duration=wording.duration, amount=wording.amount, count=wording.count, chance=wording.chance, table=html_table
    )
    return templates


def render(template: str, **values: object) -> Markup:
    return Markup(environment().get_template(template).render(values))


def _visible(value: object) -> object:
    """Spell out control characters, which would otherwise vanish or turn the text around them backwards."""
    return wording.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
