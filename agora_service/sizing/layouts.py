"""The cluster behind an option."""

from dataclasses import dataclass

from agora_predictor import ExecutorShape
from agora_service.sizing.catalogue import InstanceType
from agora_service.sizing.offers import Offer


@dataclass(frozen=True, slots=True)
class Layout:
    """Equal executors on `nodes` workers of type `node` or, without one, on a cluster that they share with others."""

    executors: int
    executor: ExecutorShape
    node: InstanceType | None = None
    nodes: int = 0
    spot_nodes: int = 0
    """How many of `nodes` are spot instances."""
    driver_node: InstanceType | None = None
    """The node that is rented for the driver or master, besides `nodes`."""
    is_reshaped: bool = False
    """Whether its executors are of another shape than the job would get unasked."""


def option_name(offer: Offer, workers: int, executors: int) -> str:
    """Such as `4 x m5.xlarge` or `8 executors`, with whatever else sets it apart."""
    counted = _counted(executors, "executor")
    if offer.is_reshaped:
        counted += f" of {_counted(offer.executor.cores, 'core')} and {spark_size(offer.executor.heap_mb)}"
    if offer.node is None:
        return counted
    is_plain = not offer.is_reshaped and executors == workers * offer.per_worker - offer.displaced
    return f"{workers} x {offer.node.name}" + ("" if is_plain else f" ({counted})")


def spark_size(megabytes: int) -> str:
    return f"{megabytes}m" if megabytes % 1024 else f"{megabytes // 1024}g"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
