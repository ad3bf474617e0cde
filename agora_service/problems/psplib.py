"""Reads a PSPLIB or MMLIB project: jobs become tasks and modes their options.

The `psplib` package opens plain files only, and takes a row that has lost a number for another row, so it is not used.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agora_service.model import Budgets, Option
from agora_service.problems.document import DagDocument, ObjectiveDocument, ProblemDocument, TaskDocument
from agora_service.text.errors import MAX_TASKS, TextError, quoted

_SUFFIXES = {".sm", ".mm"}
_OPENING = re.compile(r"\s*(\*{8}|file with basedata|jobs\s+\(incl\.|PRECEDENCE RELATIONS)", re.IGNORECASE)
_PROJECT, _PRECEDENCE = "PROJECT INFORMATION", "PRECEDENCE RELATIONS"
_REQUESTS, _AVAILABILITIES = "REQUESTS/DURATIONS", "RESOURCE AVAILABILITIES"
# The two libraries differ in the spaces and the colon.
_TITLES = {title.replace(" ", ""): title for title in (_PROJECT, _PRECEDENCE, _REQUESTS, _AVAILABILITIES)}
_RESOURCE = re.compile(r"\b([RND])\s*([0-9]+)\b")
_LONGEST_TEXT = 2 * 2**20
_NUMBER = re.compile(r"[0-9]{1,9}")


class _Line(NamedTuple):
    number: int
    text: str

    def numbers(self) -> list[int]:
        words = self.text.split()
        for word in words:
            if not _NUMBER.fullmatch(word):
                raise self.error(f"{quoted(word)} is not a whole number of up to 9 digits. Correct it.")
        return [int(word) for word in words]

    def error(self, message: str) -> TextError:
        return TextError(message, self.number)


class _Section(NamedTuple):
    heading: _Line
    rows: list[_Line]


class _Activity(NamedTuple):
    modes: int
    successors: list[int]


def is_psplib(text: str, path: Path) -> bool:
    """Tell by how the text opens, or else by the file's name."""
    return bool(_OPENING.match(text)) or not _SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:])


def parse_psplib(text: str) -> ProblemDocument:
    """Return the problem of ending the project soonest, or raise `TextError`."""
    if len(text) > _LONGEST_TEXT:
        raise TextError(f"This is past the limit of {_LONGEST_TEXT >> 20} MiB for a PSPLIB file. Write it as JSON.")
    sections = _sections(text)
    jobs, limits = _jobs(sections[_PRECEDENCE]), _limits(sections[_AVAILABILITIES])
    modes = _modes(sections[_REQUESTS], jobs, list(limits))
    upstream: dict[int, list[str]] = {number: [] for number in jobs}
    for number, job in jobs.items():
        for successor in job.successors:
            upstream[successor].append(str(number))
    tasks = (TaskDocument(id=str(job), upstream=tuple(upstream[job]), options=modes[job]) for job in jobs)
    return ProblemDocument(
        objective=ObjectiveDocument(weight=1.0),
        capacity=_held(limits),
        budgets=Budgets(consumes=_used_up(limits)),
        dags=(DagDocument(id="project", release_s=_release(sections.get(_PROJECT)), tasks=tuple(tasks)),),
    )


# R is a renewable resource, N a non-renewable one, and D is limited in both ways.
def _held(amounts: dict[str, float]) -> dict[str, float]:
    return {resource: amount for resource, amount in amounts.items() if not resource.startswith("N")}


def _used_up(amounts: dict[str, float]) -> dict[str, float]:
    return {resource: amount for resource, amount in amounts.items() if not resource.startswith("R")}


def _sections(text: str) -> dict[str, _Section]:
    sections: dict[str, list[_Line]] = {}
    section: list[_Line] = []
    is_closed = False
    for line in map(_Line._make, enumerate(text.splitlines(), 1)):
        letters = "".join(line.text.split()).upper()
        if title := _TITLES.get(letters.rstrip(":")):
            if title in sections:
                raise line.error(f"This is a second {title} section. Keep one project in a file.")
            section = sections[title] = []
            is_closed = False
        elif letters.startswith("***"):
            section, is_closed = [], True
        elif letters.strip("-"):
            section.append(line)
    for title in (_PRECEDENCE, _REQUESTS, _AVAILABILITIES):
        if len(sections.get(title, ())) < 2:
            raise TextError(f"The {title} section of a PSPLIB file is missing or empty. Copy the file again in full.")
    if not is_closed and not text[-1].isspace():
        raise section[-1].error("The last number may be cut short. Copy the file again, or end it with a line of *.")
    return {title: _Section(lines[0], lines[1:]) for title, lines in sections.items() if lines}


def _release(project: _Section | None) -> int:
    if project is None:
        return 0
    if len(project.rows) != 1 or len(numbers := project.rows[0].numbers()) < 3:
        raise project.heading.error("Expected one row below, with the project's number, its jobs and its release date.")
    return numbers[2]


def _jobs(precedence: _Section) -> dict[int, _Activity]:
    jobs, last = {}, len(precedence.rows)
    if last > MAX_TASKS:
        raise precedence.heading.error(f"There are {last:,} jobs, over the limit of {MAX_TASKS:,}. Split the project.")
    for job, row in enumerate(precedence.rows, 1):
        numbers = row.numbers()
        if len(numbers) < 3 or numbers[0] != job or numbers[1] == 0:
            raise row.error(f"Expected job {job}, its number of modes and its number of successors. Restore that row.")
        _, modes, count, *successors = numbers
        if len(successors) != count:
            raise row.error(f"Job {job} should have {count} successors but lists {len(successors)}. Correct the row.")
        jobs[job] = _Activity(modes, successors)
    for (job, (_, successors)), row in zip(jobs.items(), precedence.rows, strict=True):
        if unknown := [successor for successor in successors if successor not in jobs]:
            raise row.error(f"Job {job} has the successor {unknown[0]}, but the jobs are 1 to {last}. Correct it.")
    return jobs


def _resources(heading: _Line) -> list[str]:
    return [kind + number for kind, number in _RESOURCE.findall(heading.text.upper())]


def _limits(availabilities: _Section) -> dict[str, float]:
    resources, row = _resources(availabilities.heading), availabilities.rows[-1]
    amounts = row.numbers()
    if len(availabilities.rows) > 1 or not len(amounts) == len(resources) == len(set(resources)):
        raise row.error("Expected one row with an availability for each resource, under names such as R 1 and N 1.")
    return dict(zip(resources, amounts, strict=True))


def _modes(requests: _Section, jobs: dict[int, _Activity], limited: Sequence[str]) -> dict[int, tuple[Option, ...]]:
    resources, rows = _resources(requests.heading), iter(requests.rows)
    if sorted(resources) != sorted(limited):
        raise requests.heading.error(f"These resources differ from those under {_AVAILABILITIES}. Make them agree.")

    def read(job: int, mode: int) -> Option:
        if (row := next(rows, None)) is None:
            raise requests.rows[-1].error(f"Mode {mode} of job {job} should follow this row. Restore it.")
        return _option(row, job, mode, resources)

    modes = {job: tuple(read(job, mode + 1) for mode in range(jobs[job].modes)) for job in jobs}
    if extra := next(rows, None):
        raise extra.error(f"This row is beyond the jobs and modes under {_PRECEDENCE}. Remove it, or list it there.")
    return modes


def _option(row: _Line, job: int, mode: int, resources: Sequence[str]) -> Option:
    numbers, values = row.numbers(), 1 + len(resources)
    # Only a job's first mode has to name the job.
    if numbers[:-values] != [job, mode] and (mode == 1 or numbers[:-values] != [mode]):
        raise row.error(f"Expected mode {mode} of job {job}, its duration and {len(resources)} requests. Correct it.")
    duration, *requests = numbers[-values:]
    amounts: dict[str, float] = dict(zip(resources, requests, strict=True))
    return Option(str(mode), duration, demand=_held(amounts), consumes=_used_up(amounts))
