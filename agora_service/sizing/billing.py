"""How long each candidate holds what, and what that costs on its platform and with the user's discounts."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from agora_service.model import ProblemError
from agora_service.model.quantities import HOUR_S
from agora_service.sizing.candidates import TODAY, Candidates, Floats, Ints
from agora_service.sizing.catalogue import LIST_REGIONS, InstanceType, matches
from agora_service.sizing.deployment import Deployment, autoscaling_of
from agora_service.sizing.settings import SizingSettings
from agora_service.sizing.size import ClusterLayout

_COST_DIGITS = 8

_NO_SPOT_PRICE = "has no spot price. Give it 'spot_price_per_hour' in 'sizing.prices', or set 'sizing.spot.discount'."
_NO_DATABRICKS_RATE = (
    "has no Databricks rate, which depends on your contract. Set 'sizing.dbu_price' and give the type 'dbu_per_hour' "
    "in 'sizing.prices', or set 'sizing.fee_per_vcpu_hour'."
)


@dataclass(frozen=True, slots=True)
class Bill:
    """An option's cost by part, in its task's cost unit. The first three are for the time that the job runs."""

    workers: float
    driver: float
    platform_fee: float
    startup: float
    """All three while the cluster starts."""
    rework: float
    """All three while work that was lost to spot interruptions is done again."""
    minimum_charge: float
    """What tops a short run up to the least time that is billed."""

    @property
    def total(self) -> float:
        return float(sum(astuple(self)))


@dataclass(frozen=True, slots=True)
class Quotes:
    """Columns over the candidates. `parts` has a row for each field of `Bill`."""

    duration_s: Floats
    parts: Floats
    demand: Mapping[str, Floats]
    consumes: Mapping[str, Floats]
    driver_nodes: Sequence[InstanceType | None]
    """One for each offer."""

    @property
    def cost(self) -> Floats:
        total: Floats = self.parts.sum(axis=0)
        return total.round(_COST_DIGITS)


class ClusterTimes(NamedTuple):
    """What comes on top of the job's own runtime, and the duration that they make together."""

    spot_nodes: Floats
    startup_s: float
    rework_s: Floats
    duration_s: Floats


def timing(deployment: Deployment, workers: Ints, runtime_s: Floats) -> ClusterTimes:
    settings, rules = deployment.settings, deployment.settings.rules
    spot = settings.spot if deployment.node and not rules.is_fixed else None
    spot_nodes = np.floor(workers * (spot.share if spot else 0.0) + 1e-9)
    startup_s = rules.startup_s if settings.startup_s is None else settings.startup_s
    # An interrupted node loses what it had done, half of its share on average, and a replacement has to start.
    interruptions = spot_nodes * (spot.interruptions_per_hour if spot else 0.0) * runtime_s / HOUR_S
    rework_s = (interruptions * (runtime_s / 2 + startup_s) / workers).round(1)
    return ClusterTimes(spot_nodes, startup_s, rework_s, (startup_s + runtime_s + rework_s).round(1))


def quote(
    deployment: Deployment, candidates: Candidates, runtime_s: Floats, held: tuple[Floats, Floats] | None = None
) -> Quotes:
    """`held` has the workers at the start and on average, for rows that each scale in their own way."""
    drivers = _driver_nodes(deployment, candidates.offers)
    spot_nodes, startup_s, rework_s, duration_s = timing(deployment, candidates.workers, runtime_s)
    billed_s = np.maximum(duration_s, deployment.settings.rules.minimum_s)

    def per_second(workers: Floats) -> Floats:
        spot = spot_nodes * workers / candidates.workers
        return np.array(_hourly(deployment, candidates, drivers, workers, spot)) / HOUR_S

    at_start, on_average = held or _workers_held(deployment, candidates, runtime_s)
    per_s = per_second(on_average)
    whole = per_s.sum(axis=0)
    starting = whole if at_start is on_average else per_second(at_start).sum(axis=0)
    parts = np.vstack([per_s * runtime_s, starting * startup_s, whole * rework_s, whole * (billed_s - duration_s)])
    dbus = _dbus_per_hour(deployment, candidates, drivers, on_average)
    consumes = {} if dbus is None else {"dbu": (dbus * billed_s / HOUR_S).round(6)}
    demand = _demand(deployment, candidates, drivers, spot_nodes)
    return Quotes(duration_s, parts, demand, consumes, drivers)


def stated_fee(node: InstanceType, settings: SizingSettings) -> float | None:
    """The platform's fee, if the user or its price list gives it. Neither spot nor a discount lowers it."""
    rules = settings.rules
    if settings.counts_cores or not rules.rents_driver:
        return 0.0
    if node.fee_per_hour is not None:
        return node.fee_per_hour
    if rules.sizes_executors and node.dbu_per_hour is not None and settings.dbu_price is not None:
        return node.dbu_per_hour * settings.dbu_price
    if settings.fee_per_vcpu_hour is not None:
        return node.vcpus * settings.fee_per_vcpu_hour
    if rules.fees or rules.sizes_executors:
        return rules.fees.get(node.name)
    return node.vcpus * rules.fee_per_vcpu_hour


def missing_rate(node: InstanceType, settings: SizingSettings, *, is_worker: bool = True) -> str | None:
    """Why a node cannot be billed, or None if it can."""
    if settings.counts_cores:
        return None
    if node.unpriced_in:
        return (
            f"There is no price for {node.name} in the region {node.unpriced_in!r}: the built-in one is for "
            f"{LIST_REGIONS[node.cloud]}. Give it 'price_per_hour' in 'sizing.prices' or AGORA_PRICES."
        )
    if settings.rules.sizes_executors and stated_fee(node, settings) is None:
        return f"{node.name} {_NO_DATABRICKS_RATE}"
    if is_worker and settings.spot and _spot_price(node, settings) is None:
        return f"{node.name} {_NO_SPOT_PRICE}"
    return None


def _workers_held(deployment: Deployment, candidates: Candidates, runtime_s: Floats) -> tuple[Floats, Floats]:
    """While the cluster starts, and on average while the job runs.

    A job that scales gives back what it does not use. So a lower ceiling saves only where even all of it, for the whole
    of the longer run, is less than the job holds today.
    """
    workers = candidates.workers.astype(np.float64)
    if (scaling := autoscaling_of(deployment)) is None:
        return workers, workers
    core_s = workers * _one_worker(candidates)[0] * runtime_s
    on_average = workers * np.minimum(scaling.held_share * core_s[TODAY] / core_s, 1)
    return np.full_like(workers, scaling.floor), np.maximum(on_average, scaling.floor)


def _hourly(
    deployment: Deployment,
    candidates: Candidates,
    drivers: Sequence[InstanceType | None],
    workers: Floats,
    spot_nodes: Floats,
) -> tuple[Floats, Floats, Floats]:
    """The rates of the workers, of the driver and of the platform."""
    settings, column = deployment.settings, candidates.column
    nothing = np.zeros(len(workers))
    vcpus, memory_gb = _one_worker(candidates)
    if settings.rules.is_fixed:
        price = 1.0 if settings.core_hour_price is None else settings.core_hour_price
        driver_cores = deployment.container.cores if deployment.container else 0
        return vcpus * price * workers, nothing + driver_cores * price, nothing
    if deployment.node is None and (host := deployment.job.node):
        # Executors on a shared cluster pay for the share of nodes that they keep from others.
        share: Floats = np.maximum(vcpus / host.vcpus, memory_gb / host.memory_gb)
        return share * _on_demand_price(host, settings) * workers, nothing, nothing
    nodes = [offer.node for offer in candidates.offers if offer.node]
    machines = (workers - spot_nodes) * column([_on_demand_price(node, settings) for node in nodes])
    if spot_nodes.any():
        machines += spot_nodes * column([_spot_price(node, settings) or 0.0 for node in nodes])
    few = {node.name: node for node in drivers if node}
    driver_rates = {name: (_on_demand_price(one, settings), _fee(one, settings)) for name, one in few.items()}
    by_offer = [driver_rates[node.name] if node else (0.0, 0.0) for node in drivers]
    driver, driver_fee = (column(rate) for rate in zip(*by_offer, strict=True))
    fees = workers * column([_fee(node, settings) for node in nodes])
    return machines, driver, fees + driver_fee


def _demand(
    deployment: Deployment, candidates: Candidates, drivers: Sequence[InstanceType | None], spot_nodes: Floats
) -> dict[str, Floats]:
    vcpus, memory_gb = _one_worker(candidates)
    driver_vcpus = candidates.column([node.vcpus if node else 0 for node in drivers])
    driver_gb = candidates.column([node.memory_gb if node else 0 for node in drivers])
    if (container := deployment.container) and deployment.settings.rules.is_fixed:
        driver_vcpus, driver_gb = driver_vcpus + container.cores, driver_gb + container.memory_mb / 1024
    demand = {
        "vcpus": (candidates.workers - spot_nodes) * vcpus + driver_vcpus,
        "memory_gb": (candidates.workers * memory_gb + driver_gb).round(3),
    }
    # Clouds give spot instances a quota of their own.
    return demand | ({"spot_vcpus": spot_nodes * vcpus} if spot_nodes.any() else {})


def _one_worker(candidates: Candidates) -> tuple[Floats, Floats]:
    """The vCPUs and the memory in GB of one node, or of one executor on a shared cluster."""
    offers = candidates.offers
    return (
        candidates.column([offer.node.vcpus if offer.node else offer.executor.cores for offer in offers]),
        candidates.column(
            [offer.node.memory_gb if offer.node else offer.executor.memory_mb / 1024 for offer in offers]
        ),
    )


def _dbus_per_hour(
    deployment: Deployment, candidates: Candidates, drivers: Sequence[InstanceType | None], workers: Floats
) -> Floats | None:
    """Known only on Databricks, and only if every type has its figure."""
    if not deployment.settings.rules.sizes_executors:
        return None
    nodes = [*(offer.node for offer in candidates.offers), *drivers]
    dbus = [node.dbu_per_hour for node in nodes if node and node.dbu_per_hour is not None]
    if len(dbus) < len(nodes):
        return None
    return workers * candidates.column(dbus[: len(drivers)]) + candidates.column(dbus[len(drivers) :])


def _on_demand_price(node: InstanceType, settings: SizingSettings) -> float:
    if settings.counts_cores:
        return node.vcpus * (1.0 if settings.core_hour_price is None else settings.core_hour_price)
    discount = settings.discount
    if isinstance(discount, dict):
        discount = next((share for pattern, share in discount.items() if matches(node.name, (pattern,))), 0.0)
    return node.price_per_hour * (1 - discount)


def _spot_price(node: InstanceType, settings: SizingSettings) -> float | None:
    """Discounts are on on-demand prices, so they do not apply."""
    if settings.counts_cores:
        return _on_demand_price(node, settings)
    if node.spot_price_per_hour is not None or settings.spot is None or settings.spot.discount is None:
        return node.spot_price_per_hour
    return node.price_per_hour * (1 - settings.spot.discount)


def _fee(node: InstanceType, settings: SizingSettings) -> float:
    stated = stated_fee(node, settings)
    return min(node.price_per_hour * settings.rules.fee_share, settings.rules.fee_cap) if stated is None else stated


def _driver_nodes(deployment: Deployment, offers: Sequence[ClusterLayout]) -> list[InstanceType | None]:
    """The driver's work does not shrink with the workers, so it keeps its node, or an equal on their architecture."""
    settings = deployment.settings
    if not (settings.rules.rents_driver and deployment.node):
        return [None] * len(offers)
    today = deployment.driver_node or deployment.node
    if reason := missing_rate(today, settings, is_worker=False):
        raise ProblemError(reason)
    equals = {} if deployment.driver_node or settings.keep_architecture else _equals_elsewhere(deployment, today)
    return [offer.driver_node or equals.get(offer.node.family, today) if offer.node else None for offer in offers]


def _equals_elsewhere(deployment: Deployment, today: InstanceType) -> dict[str, InstanceType]:
    """For each family of another architecture, its cheapest type that is no smaller than `today`."""
    equals = (
        node
        for node in deployment.catalogue.values()
        if node.architecture != today.architecture and node.vcpus >= today.vcpus and node.memory_gb >= today.memory_gb
        if not missing_rate(node, deployment.settings, is_worker=False)
    )
    return {node.family: node for node in sorted(equals, key=lambda node: -node.price_per_hour)}
