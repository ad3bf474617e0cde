"""Where Airflow is, and who asks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import httpx

from agora_service.model import ProblemError

TOKEN, USERNAME, PASSWORD = "AGORA_AIRFLOW_TOKEN", "AGORA_AIRFLOW_USERNAME", "AGORA_AIRFLOW_PASSWORD"
HOW_TO_LOG_IN = f"Set {USERNAME} and {PASSWORD}, or {TOKEN}."

# People paste the address of the page that they have open.
_PAGE = re.compile(r"/(api/v[12]|home|dags|login|auth/login)(/.*)?$")


@dataclass(frozen=True, slots=True)
class Login:
    """A token wins over a user name. With neither, requests are anonymous."""

    token: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        token = environment.get(TOKEN, "").strip().removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]*", token):
            raise ProblemError(f"{TOKEN} has a space, a line break or an accent in it. Set it to the token alone.")
        return cls(token, environment.get(USERNAME, "").strip(), environment.get(PASSWORD, "").strip("\r\n"))


def base_url(written: str) -> str:
    """The address under which Airflow's API lies. It is safe to show, and what is refused is never echoed."""
    if "@" in written.partition("?")[0]:
        raise ProblemError(f"The address holds a login, which others could read in your shell. {HOW_TO_LOG_IN}")
    try:
        url = httpx.URL(written.strip())
        if url.scheme in ("http", "https") and url.host:
            return str(url.copy_with(path=_PAGE.sub("", url.path), query=None, fragment=None)).rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ProblemError("Give Airflow's address with http:// or https://, as in https://airflow.example.com.")
