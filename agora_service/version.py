"""The installed version."""

from functools import cache
from importlib.metadata import version


@cache
def installed_version() -> str:
    return version("agora-scheduler")
