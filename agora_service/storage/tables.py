"""What all tables share. A change to any table needs a migration: see docs/development.md."""

import re
from hashlib import sha256

from sqlalchemy import Dialect, MetaData, Text, TypeDecorator

# A migration can only change a constraint that has the same name on both back ends.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

KEY_LENGTH = 32

_UNSTORABLE = re.compile("[\\\\\0\ud800-\udfff]")
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")


class ExactText(TypeDecorator[str]):
    """Gives back any text as it was written, even with a NUL, which PostgreSQL refuses, or half a character."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)


def key_of(*parts: object) -> str:
    """A short key for values of any length, since PostgreSQL cannot index long text.

    Keys are stored, so the key of the same parts must never change.
    """
    digest = sha256()
    for part in parts:
        text = str(part).encode(errors="surrogatepass")
        digest.update(b"%d:%b" % (len(text), text))
    return digest.hexdigest()[:KEY_LENGTH]
