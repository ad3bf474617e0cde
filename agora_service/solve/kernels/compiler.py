"""Compiles kernels once, and keeps the machine code wherever this user can write."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba
from platformdirs import user_cache_path

_Function = TypeVar("_Function", bound=Callable[..., object])


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls."""
    folder = _cache_folder(Path(function.__code__.co_filename).parent)
    # numba reads this setting while it decorates; other users of numba in this process keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        return cast(_Function, numba.njit(nogil=True, error_model="numpy", cache=folder is not None)(function))
    finally:
        numba.config.CACHE_DIR = theirs


def subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call. It may not allocate, which spares it all reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(error_model="numpy", **options)(function))


def inlined(function: _Function) -> _Function:
    """Compile a short subroutine into each of its callers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


@cache
def _cache_folder(package: Path) -> Path | None:
    # numba notices a change to a kernel's own file only, so the folder is named after all that it may call:
    # the files beside it, and those here.
    packages = dict.fromkeys([Path(__file__).parent, package])
    sources = b"".join(path.read_bytes() for folder in packages for path in sorted(folder.glob("*.py")))
    version = hashlib.sha256(sources).hexdigest()[:16]
    for parent in _cache_parents():
        try:
            (parent / version).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=parent / version).close()
        except OSError:
            continue
        return parent / version
    return None


def _cache_parents() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / "agora"
    yield user_cache_path("agora") / "kernels"
    if hasattr(os, "getuid"):
        # The cache holds code, so in a shared place only a folder that nobody else can write to will do.
        try:
            private = Path(tempfile.gettempdir()) / f"agora-kernels-{os.getuid()}"
            private.mkdir(mode=0o700, exist_ok=True)
            status = private.lstat()
        except OSError:
            return
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield private
