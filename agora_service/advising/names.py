"""Tells from applications' names which of them are runs of one job."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|(?:nov|dec)(?:ember)?)"
)
# What differs between the names of one job's runs. A short number, as in q17, step_2 or sf10000, tells jobs apart.
_OF_ONE_RUN = re.compile(
    rf"""(?<![a-z0-9])(?:
        [0-9a-f]{{8}}(?:[-_][0-9a-f]{{4}}){{3}}[-_][0-9a-f]{{12}}
      | (?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{{8,}}
      | 0[0-9][0-9a-hjkmnp-tv-z]{{24}}  # A ULID
      | (?:run|attempt|try)(?:[-_\ ]?id)?[-_=\#\ ]?[0-9]{{1,3}}
      | (?:(?:mon|tue|wed|thu|fri|sat|sun),?\ )?
        (?:[0-9]{{1,2}}[-_\ ]?{_MONTH}|{_MONTH}(?:[-_\ ][0-9]{{1,2}},?)?)[-_\ ]?(?:19|20)[0-9]{{2}}
      | [0-9]{{1,2}}:[0-9]{{2}}(?::[0-9]{{2}})?
    )(?![a-z0-9])
    | (?:(?:scheduled|manual|backfill)__|(?<![a-z0-9])run(?:[-_\ ]?id)?[-_=\#\ ]?)?(?<![0-9])(?:
        (?:19|20)[0-9]{{2}}(?:(?:[-_./]?[0-9]{{2}}){{1,2}}|(?:[-_./][0-9]{{1,2}}){{2}})
        (?:[-_:T\ ][0-9]{{2}}(?:[-_:.]?[0-9]{{2}}){{0,2}}(?:\.[0-9]+)?(?![a-y]))?(?:Z\b|[-+][0-9]{{2}}:?[0-9]{{2}})?
      | [0-9]{{1,2}}[-_./][0-9]{{1,2}}[-_./](?:19|20)[0-9]{{2}}
      | (?P<id>
            (?<![a-z])(?:run|id|batch)[-_=\#\ ]?[0-9]{{3,}}
          | (?:(?<![a-z])[0-9]{{5,}}|[0-9]{{8,}})(?:_[0-9]{{4}})?
        )
    )(?![0-9])""",
    re.IGNORECASE | re.VERBOSE,
)
_SEPARATORS = " -_.:/=#,"
_NEXT_DAY = timedelta(hours=20)

# Kubernetes and Airflow's operators make a name unique with random letters and digits.
_SUFFIX = re.compile(r"(.+)[-_]([a-z0-9]{5,})")
_DIGIT_THEN_LETTER = re.compile(r"[0-9][a-z]")
_LEAST_SUFFIXES = 3


def job_name(app_name: str, lasting: Collection[str] = ()) -> str:
    """An application's name without the dates and ids in it, but for the `lasting` ids."""
    parts = _OF_ONE_RUN.sub(lambda found: found[0] if found["id"] in lasting else "\0", app_name).split("\0")
    return re.sub(r" ?(\( ?\)|\[ ?\])", "", " ".join(filter(None, (part.strip(_SEPARATORS) for part in parts))))


def job_names(runs: Sequence[tuple[str, datetime | None]]) -> list[str]:
    """The job of each application, given its name and its start. What one name leaves open, the others settle."""
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for at, (app_name, _) in enumerate(runs):
        alike[job_name(app_name)].append(at)
    names: dict[int, str] = {}
    for name, places in alike.items():
        lasting = _lasting_ids([runs[at] for at in places])
        names |= {at: job_name(runs[at][0], lasting) if lasting else name for at in places}
    stems = _stems_of_random_names([name for name, uses in Counter(names.values()).items() if uses == 1])
    return [stems.get(names[at], names[at]) for at in range(len(runs))]


def _lasting_ids(runs: Sequence[tuple[str, datetime | None]]) -> set[str]:
    """A number that comes back on other days is a customer's or a job's, unless it is only the odd run made again."""
    starts: defaultdict[str, list[datetime]] = defaultdict(list)
    for app_name, started_at in runs:
        for found in _OF_ONE_RUN.finditer(app_name):
            if found["id"] and started_at:
                starts[found["id"]].append(started_at)
    lasting = {number for number, its in starts.items() if max(its) - min(its) >= _NEXT_DAY}
    return lasting if 2 * sum(len(starts[number]) for number in lasting) > len(runs) else set()


def _stems_of_random_names(used_once: Sequence[str]) -> dict[str, str]:
    families: defaultdict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    for found in filter(None, map(_SUFFIX.fullmatch, used_once)):
        families[found[1], len(found[2])][found[0]] = found[2]
    return {
        name: stem for (stem, _), family in families.items() if _look_random(list(family.values())) for name in family
    }


def _look_random(suffixes: Sequence[str]) -> bool:
    """Unlike words, and unlike q101a, q102a and q103a, which have one pattern."""
    patterns = {re.sub("[0-9]", "0", suffix) for suffix in suffixes}
    mixed = sum(bool(_DIGIT_THEN_LETTER.search(pattern)) for pattern in patterns)
    return len({pattern[0] for pattern in patterns}) >= _LEAST_SUFFIXES and 2 * mixed >= len(suffixes)
