"""Opens a problem file of any format, or a saved plan, and says where in it any mistake lies."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from agora_predictor import decode_text
from agora_service.model import Plan, ProblemError
from agora_service.model.errors import DocumentError
from agora_service.problems.counting import check_json_counts
from agora_service.problems.plans import EarlierPlan, check_whole
from agora_service.problems.psplib import is_psplib, parse_psplib
from agora_service.problems.wfformat import is_wfformat, read_wfformat
from agora_service.text.documents import line_of, parse_json, parse_yaml
from agora_service.text.errors import TextError, shortened
from agora_service.text.files import read_bytes
from agora_service.text.validation import check_counts, parse_as

_Plan = TypeVar("_Plan", EarlierPlan, Plan)

_STARTS_LIKE_JSON = re.compile(r'\s*(\{\s*["/]|//|/\*)')
_OPENS_LIKE_JSON = re.compile(r'\s*(\[|\{\s*"|\{?\s*$)')
_OPENING_BYTES = 256
# A smaller document is quick to parse, and a message can then give the line.
_LARGEST_UNCOUNTED_BYTES = 2**20
PLAN_SUFFIX = ".plan.json"
_PROBLEM_SUFFIXES = (".yaml", ".yml", ".json", ".sm", ".mm")
_YAML_SUFFIXES = {".yaml", ".yml"}


@contextmanager
def open_document(path: Path) -> Iterator[object]:
    """Yield the file's parsed content. A `ProblemError` raised meanwhile gains the file's name, and its line."""
    with naming_file(path):
        text = _text_of(read_bytes(path))
    with naming_file(path, text):
        document = _parse(text, path)
        if is_wfformat(document):
            document = read_wfformat(document)
        check_counts(document)
        yield document


def problem_files(folder: Path) -> list[Path]:
    """The problems in a folder, by name, without the plans that were written beside them."""

    def is_problem(file: Path) -> bool:
        name = file.name.lower().removesuffix(".gz")
        return name.endswith(_PROBLEM_SUFFIXES) and not (name.startswith(".") or name.endswith(PLAN_SUFFIX))

    try:
        files = sorted(file for file in folder.iterdir() if is_problem(file) and not file.is_dir())
    except OSError as error:
        raise ProblemError(f"{folder}: {error.strerror}. Give a folder that can be read.") from None
    if not files:
        raise ProblemError(f"{folder}: This folder has no file that ends in {', '.join(_PROBLEM_SUFFIXES)}. Name one.")
    return files


def load_plan(path: Path) -> EarlierPlan:
    """Read what a warm start needs of a saved plan."""
    return load_plan_as(EarlierPlan, path)


def load_whole_plan(path: Path) -> Plan:
    """Read a plan to save, compare or explain."""
    plan = load_plan_as(Plan, path)
    with naming_file(path):
        check_whole(plan)
    return plan


def load_plan_as(model: type[_Plan], path: Path) -> _Plan:
    """Read a saved plan. An error names the file and the line."""
    with naming_file(path):
        text = _text_of(read_bytes(path))
    with naming_file(path, text):
        if not text.strip():
            raise TextError("The file is empty. If the new plan is redirected into it, write that to another file.")
        document = parse_json(text) if text.lstrip().startswith("{") else None
        if not isinstance(document, dict) or "tasks" not in document:
            raise TextError("This is not a plan. Save one with 'agora optimize FILE --json > PLAN.json'.")
        return parse_as(model, document)


@contextmanager
def naming_file(path: Path, text: str = "") -> Iterator[None]:
    """Add to a `ProblemError` the file's name, and the line of `text` that it is about."""
    try:
        yield
    except ProblemError as error:
        line = None
        if isinstance(error, TextError):
            line = error.line
        elif isinstance(error, DocumentError) and error.location:
            line = line_of(text, error.location)
        raise ProblemError(f"{path}{f', line {line}' if line else ''}: {shortened(str(error))}") from None


def parse_body(body: bytes) -> object:
    """Return the JSON document in a request's body, or raise `ProblemError`."""
    try:
        text = _text_of(body)
        if not text.strip():
            raise TextError("The body is empty. Send a JSON document.")
        return parse_json(text)
    except TextError as error:
        raise ProblemError(f"Line {error.line}: {error}" if error.line else str(error)) from None


def _text_of(content: bytes) -> str:
    if len(content) > _LARGEST_UNCOUNTED_BYTES and _OPENS_LIKE_JSON.match(decode_text(content[:_OPENING_BYTES])):
        check_json_counts(content)
    return decode_text(content)


def _parse(text: str, path: Path) -> object:
    if text.startswith("```"):
        raise TextError("This is a Markdown code fence. Remove the ``` lines around the document.", 1)
    if is_psplib(text, path):
        return parse_psplib(text)
    if _STARTS_LIKE_JSON.match(text):
        try:
            return parse_json(text)
        except TextError:
            if _YAML_SUFFIXES.isdisjoint(path.suffixes):
                raise
    if (document := parse_yaml(text)) is None:
        raise TextError("The file is empty. Write a problem in it, starting with 'dags:'.")
    return document
