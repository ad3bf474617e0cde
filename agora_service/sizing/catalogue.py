"""Instance types and their prices: the built-in list prices or the user's own, and what a type's name tells."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import Field

from agora_service.model.errors import ProblemError, suggestion
from agora_service.model.quantities import Name
from agora_service.sizing.fields import Document, Positive

Architecture = Literal["amd64", "arm64"]

LIST_REGIONS = {"aws": "us-east-1", "gcp": "us-central1", "azure": "eastus"}
"""Where each cloud's built-in prices hold."""

MAX_PRICES = 200_000
"""Rows in a list, which may cover many regions and zones."""

Rate = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]

_AWS = re.compile(r"(?P<family>(?P<series>[a-z]+[0-9]+)(?P<features>[a-z0-9-]*))\.[a-z0-9-]+", re.IGNORECASE)
_AZURE = re.compile(r"Standard_(?P<series>[a-z]+)[0-9]+(-[0-9]+)?(?P<features>[a-z]*)(?P<version>_\w+)?", re.IGNORECASE)
_GCP = re.compile(r"(?P<series>[a-z][0-9][a-z]?)-[a-z0-9-]+", re.IGNORECASE)
_GCP_ARM_SERIES = {"t2a", "c4a", "n4a"}
# What sets a family apart from its siblings: the c of c6i, the E of Es_v5, the highmem of n2-highmem.
_MEMORY_CLASS = {
    "aws": re.compile(r"^[cmr](?=[0-9])"),
    "azure": re.compile(r"^[DEF](?![A-Z])"),
    "gcp": re.compile(r"(?<=-)(highcpu|standard|highmem)\b"),
}
_SIZE = re.compile(r"-[0-9]+(?=-|$)")

_MOST_FAMILIES_SHOWN = 15
# The count in m7i.4xlarge is of fours. Before version 3, that in an Azure name is a serial number.
_XLARGES = re.compile(r"[a-z0-9-]+\.([1-9][0-9]{0,2})?xlarge", re.IGNORECASE)
_VCPUS = re.compile(
    r"(?:[a-z][0-9][a-z]?-[a-z]+|custom)-([1-9][0-9]{0,3})(?:-\w+)*|Standard_[DEFL]([1-9][0-9]{0,2})[a-z]*_v[3-9]",
    re.IGNORECASE,
)

_MAX_TYPES = 5_000


@dataclass(frozen=True, slots=True)
class InstanceType:
    """A kind of node. Types of one family have the same processor and the same memory per core."""

    name: str
    cloud: str
    family: str
    architecture: str
    vcpus: int
    memory_gb: float
    price_per_hour: float
    priced_on: str | None = None
    """The date of a built-in price. None for the user's own."""
    spot_price_per_hour: float | None = None
    fee_per_hour: float | None = None
    dbu_per_hour: float | None = None
    accelerator: str | None = None
    unpriced_in: str | None = None
    """The region that was asked for, if `price_per_hour` is another region's."""

    @property
    def is_listed(self) -> bool:
        """If not, neither its memory nor its price is known."""
        return self.memory_gb > 0

    @property
    def series(self) -> str:
        """What sibling families share, such as m6i, c6i and r6i. They differ mainly in their memory per core."""
        return _series_of(self.cloud, self.family)


class Catalogue(Mapping[str, InstanceType]):
    """The types that may be offered, by name. Those of `fallback` can be looked up too, for a task that runs on one."""

    def __init__(
        self, types: Iterable[InstanceType], fallback: Collection[InstanceType] = (), warnings: Iterable[str] = ()
    ) -> None:
        self._types = {node.name: node for node in types}
        self._known = {node.name.lower(): node for node in (*fallback, *self._types.values())}
        self.warnings = tuple(warnings)
        self.is_own = bool(fallback)

    def __getitem__(self, name: str) -> InstanceType:
        return self._types[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)

    def find(self, name: str) -> InstanceType | None:
        """Look a type up in any letter case."""
        return self._known.get(name.strip().lower())

    def spelling_of(self, name: str | None) -> str | None:
        """The name as the catalogue spells it, or as it is if the type is not known."""
        return node.name if name and (node := self.find(name)) else name

    def described(self, name: str) -> InstanceType:
        """Like `named`, but a type that is not listed will do if its name tells its vCPUs."""
        return unlisted(name.strip()) if vcpus_in(name.strip()) and not self.find(name) else self.named(name)

    def named(self, name: str) -> InstanceType:
        """Look up a type that a user named."""
        if node := self.find(name):
            return node
        families = list(dict.fromkeys(node.family for node in self.values()))
        raise ProblemError(
            f"Instance type {name!r} is not in the catalogue.{suggestion(name, self)} Add it to 'sizing.prices', "
            f"or name the nearest type of a family such as {', '.join(families[:_MOST_FAMILIES_SHOWN])}."
        )


class Price(Document):
    """One instance type, in USD an hour. What is left out is taken from the built-in catalogue, or from the name."""

    instance_type: Name
    price_per_hour: Rate | None = Field(default=None, description="On demand.")
    vcpus: Annotated[float, Field(gt=0, le=100_000)] | None = None
    memory_gb: Positive | None = None
    spot_price_per_hour: Rate | None = None
    fee_per_hour: Rate | None = Field(default=None, description="What the platform charges on top.")
    dbu_per_hour: Rate | None = Field(default=None, description="Databricks units, for 'dbu_price'.")
    architecture: Architecture | None = None
    accelerator: Name | None = None
    region: Name | None = None


@cache
def catalogue() -> Catalogue:
    """The built-in types."""
    _, *rows = csv.reader(files(__package__).joinpath("catalogue.csv").read_text(encoding="utf-8").splitlines())
    return Catalogue(
        InstanceType(name, cloud, family, architecture, int(vcpus), float(memory_gb), float(price), priced_on)
        for name, cloud, family, architecture, vcpus, memory_gb, price, priced_on in rows
    )


def catalogue_for(prices: Sequence[Price] | str | None, region: str | None = None) -> Catalogue:
    """The types that `prices` lists in `region` or, without prices, the built-in ones. Raises `ProblemError`."""
    if prices is None:
        return _list_prices(region) if region else catalogue()
    if isinstance(prices, str):
        raise ProblemError(
            "The service does not open a price file that a request names. List the prices under 'sizing.prices', "
            "or have its operator set AGORA_PRICES."
        )
    types: dict[str, InstanceType] = {}
    unpriced, repeated = [], []
    prices = _in_region(prices, region)
    built_in = _built_in_for(region or next((price.region for price in prices if price.region), None))
    for price in prices:
        if (node := _instance_type(price, built_in)) is None:
            unpriced.append(price.instance_type)
            continue
        earlier = types.setdefault(node.name.lower(), node)
        if earlier != node:
            repeated.append(node.name)
            types[node.name.lower()] = max(earlier, node, key=_expense)
    if not types:
        raise ProblemError("No type has a price and a size. Give each 'price_per_hour', 'vcpus' and 'memory_gb'.")
    if len(types) > _MAX_TYPES:
        raise ProblemError(f"There are {len(types):,} types, and the limit is {_MAX_TYPES:,}. List those that you use.")
    concerned = {
        "Left out of the price list for want of a price, 'vcpus' or 'memory_gb'": unpriced,
        "Listed at more than one price, of which the highest is used": repeated,
    }
    warnings = (f"{warning}: {_some(names)}." for warning, names in concerned.items() if names)
    return Catalogue(types.values(), fallback=built_in.values(), warnings=warnings)


@lru_cache(maxsize=2**16)
def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Whether the name, in any letter case, is one of these names or patterns such as `m6*`."""
    return any(fnmatchcase(name.lower(), pattern.strip().lower()) for pattern in patterns)


def unlisted(name: str) -> InstanceType:
    """A type that is known by its name alone. If that does not tell its vCPUs, it counts as one."""
    return InstanceType(name, *_kind_of(name), vcpus_in(name) or 1, 0.0, 0.0)


def vcpus_in(name: str) -> int | None:
    """The vCPUs that a name such as m7i.4xlarge, n2d-standard-8 or Standard_D8ds_v4 states."""
    if match := _XLARGES.fullmatch(name):
        return 4 * int(match[1] or 1)
    if match := _VCPUS.fullmatch(name):
        return int(match[1] or match[2])
    return 2 if name.lower().endswith(".large") else None


def _kind_of(name: str) -> tuple[str, str, Architecture]:
    """The cloud, family and architecture. The cloud is empty for a name that follows no cloud's scheme."""
    if match := _AWS.fullmatch(name):
        is_arm = match["features"].lower().startswith("g") or match["series"].lower() == "a1"
        return "aws", match["family"].lower(), "arm64" if is_arm else "amd64"
    if match := _AZURE.fullmatch(name):
        family = match["series"].upper() + (match["features"] + (match["version"] or "")).lower()
        return "azure", family, "arm64" if "p" in match["features"].lower() else "amd64"
    family = _SIZE.sub("", name.lower())
    if match := _GCP.fullmatch(name):
        return "gcp", family, "arm64" if match["series"].lower() in _GCP_ARM_SERIES else "amd64"
    return "", family, "amd64"


@lru_cache(maxsize=_MAX_TYPES)
def _series_of(cloud: str, family: str) -> str:
    return _MEMORY_CLASS[cloud].sub("*", family) if cloud in _MEMORY_CLASS else family


def _list_prices(region: str) -> Catalogue:
    regions = list(LIST_REGIONS.values())
    if region.lower() not in regions:
        raise ProblemError(
            f"There are no prices for the region {region!r}.{suggestion(region, regions)} The built-in ones are for "
            f"{_some(regions)}. Give its own in 'sizing.prices' or AGORA_PRICES."
        )
    return _built_in_for(region)


def _built_in_for(region: str | None) -> Catalogue:
    """A type has the same size everywhere, but its list price in one region only."""
    if region is None:
        return catalogue()
    return Catalogue(
        node if LIST_REGIONS[node.cloud] == region.lower() else replace(node, unpriced_in=region)
        for node in catalogue().values()
    )


def _in_region(prices: Sequence[Price], region: str | None) -> Sequence[Price]:
    regions = sorted({price.region.lower() for price in prices if price.region})
    if region is None and len(regions) > 1:
        raise ProblemError(f"The prices cover several regions: {_some(regions)}. Choose one with 'sizing.region'.")
    if region is None or not regions:
        return prices
    if region.lower() not in regions:
        raise ProblemError(
            f"There are no prices for the region {region!r}.{suggestion(region, regions)} Choose {_some(regions)}."
        )
    return [price for price in prices if (price.region or region).lower() == region.lower()]


def _instance_type(price: Price, built_in: Catalogue) -> InstanceType | None:
    listed = built_in.find(price.instance_type)
    vcpus = price.vcpus or (listed.vcpus if listed else None)
    memory_gb = price.memory_gb or (listed.memory_gb if listed else None)
    takes_list_price = listed is not None and price.price_per_hour is None
    per_hour = listed.price_per_hour if listed and takes_list_price else price.price_per_hour
    if vcpus is None or memory_gb is None or per_hour is None:
        return None
    name = listed.name if listed else price.instance_type.strip()
    cloud, family, architecture = _kind_of(name)
    return InstanceType(
        name=name,
        cloud=cloud,
        family=family,
        architecture=price.architecture or architecture,
        vcpus=max(int(vcpus), 1),
        memory_gb=memory_gb,
        price_per_hour=per_hour,
        priced_on=listed.priced_on if listed and takes_list_price else None,
        spot_price_per_hour=price.spot_price_per_hour,
        fee_per_hour=price.fee_per_hour,
        dbu_per_hour=price.dbu_per_hour,
        accelerator=price.accelerator,
        unpriced_in=listed.unpriced_in if listed and takes_list_price else None,
    )


def _expense(node: InstanceType) -> tuple[bool, float, float]:
    # Google's types are listed both bare and with a GPU attached, and a name alone means the bare one.
    return node.accelerator is None, node.price_per_hour, node.spot_price_per_hour or 0


def _some(names: Sequence[str], most: int = 5) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")
