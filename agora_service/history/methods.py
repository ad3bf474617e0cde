"""Names the code that a stored figure was worked out by, so that no figure outlives a correction to it."""

from functools import cache
from hashlib import sha256
from importlib import resources
from pathlib import Path


@cache
def method_of(*folders: str) -> str:
    """A digest of the files in these folders, each named from its package, as in `agora_service/sizing`."""
    digest = sha256()
    for package, _, inside in (folder.partition("/") for folder in folders):
        for file in sorted(Path(str(resources.files(package)), inside).rglob("*.*")):
            if "__pycache__" not in file.parts and file.is_file():
                digest.update(file.read_bytes())
    return digest.hexdigest()
