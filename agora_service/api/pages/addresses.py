"""Where the pages are. Names go in the query, since they may hold any character."""

from collections.abc import Mapping
from urllib.parse import urlencode

HOME = "/pages"
LOGIN = f"{HOME}/login"
LOGOUT = f"{HOME}/logout"


def is_page(path: str) -> bool:
    return path in ("/", HOME) or path.startswith(f"{HOME}/")


def address(root: str, page: str, query: Mapping[str, object]) -> str:
    """`root` is the path at which the service is mounted. What is empty is left out of the query."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{root}{HOME}/{page}{'?' if given else ''}{given}"
