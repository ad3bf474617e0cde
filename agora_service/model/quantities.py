"""The kinds of number in a problem, with the range that each may take."""

from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, Field

TOLERANCE = 1e-6
"""Every limit (capacity, deadline, budget) holds to within this much of its own unit."""

HOUR_S = 3600
DAY_S = 24 * HOUR_S

SHORTEST_RUNTIME_S = 0.001
"""What a run that took no time counts as."""

# Room for Unix timestamps as releases, and for memory counted in bytes.
Seconds = Annotated[float, Field(ge=0, le=1e10, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, le=1e15, allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1)]

LARGEST_INTEGER = 2**31 - 1
"""What a column of PostgreSQL holds."""

Weight = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Effort = Annotated[float, Field(gt=0, le=86_400, allow_inf_nan=False)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]

_LEAST_CONFIDENCE, _MOST_CONFIDENCE = 0.5, 0.999


def parse_confidence(written: object) -> float:
    """Read a chance such as 0.98 or "98%". Raises `ValueError`."""
    text = str(written).strip()
    with suppress(ValueError):
        share = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 9)
        if _LEAST_CONFIDENCE <= share <= _MOST_CONFIDENCE:
            return share
    raise ValueError("give a chance from 50% to 99.9%, written as 0.98 or as '98%'")


Confidence = Annotated[float, BeforeValidator(parse_confidence, json_schema_input_type=float | str)]
