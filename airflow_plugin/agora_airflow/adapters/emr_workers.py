"""The workers of an EMR job flow, which are written as instance groups, as fleets or as plain counts."""

from agora_airflow.adapters.draft import Place
from agora_airflow.adapters.errors import RefusedError
from agora_airflow.adapters.workers import WorkerGroup

_BELOW_THE_CEILING = ("MinimumCapacityUnits", "MaximumOnDemandCapacityUnits", "MaximumCoreCapacityUnits")


def starting_workers(flow: Place) -> list[WorkerGroup]:
    groups = [_of_group(group) for group in _groups(flow)]
    groups += [
        WorkerGroup(fleet[target], units=_units(fleet))
        for fleet in _fleets(flow)
        for target in ("TargetOnDemandCapacity", "TargetSpotCapacity")
    ]
    return groups or [WorkerGroup(flow["Instances"]["InstanceCount"], masters=1)]


def managed_ceiling(flow: Place) -> WorkerGroup | None:
    """The most workers that managed scaling may add up to, if it is on."""
    limits = flow["ManagedScalingPolicy"]["ComputeLimits"]
    if not limits.value:
        return None
    units = {group.units for group in starting_workers(flow)} if limits["UnitType"].value != "Instances" else {1}
    if limits["UnitType"].value == "VCPU" or len(units) > 1:
        raise RefusedError("Managed scaling sizes this cluster, in units that are not whole workers.")
    capped = [limits[name] for name in _BELOW_THE_CEILING]
    return WorkerGroup(limits["MaximumCapacityUnits"], units=units.pop(), capped=capped)


def worker_types(flow: Place) -> list[Place]:
    """A fleet is taken to be of the first type that it lists."""
    places = [group["InstanceType"] for group in _groups(flow)]
    places += [choice["InstanceType"] for fleet in _fleets(flow) for choice in _choices(fleet)[:1]]
    return [place for place in places or [flow["Instances"]["SlaveInstanceType"]] if place.value]


def check_type_is_free(flow: Place) -> None:
    managed_ceiling(flow)
    if any(len(_choices(fleet)) > 1 for fleet in _fleets(flow)):
        raise RefusedError("A fleet lists several instance types, and EMR chooses among them.")
    offers = [*_groups(flow), *(choice for fleet in _fleets(flow) for choice in _choices(fleet))]
    if any(offer["BidPrice"].value not in (None, "OnDemandPrice") for offer in offers):
        raise RefusedError("The workers have a BidPrice, which may be too low for another instance type.")


def has_own_image(flow: Place) -> bool:
    offers = [flow, *_groups(flow), *(choice for fleet in _fleets(flow) for choice in _choices(fleet))]
    return any(offer["CustomAmiId"].value for offer in offers)


def _groups(flow: Place) -> list[Place]:
    return [group for group in flow["Instances"]["InstanceGroups"].each() if group["InstanceRole"].value != "MASTER"]


def _fleets(flow: Place) -> list[Place]:
    fleets = flow["Instances"]["InstanceFleets"].each()
    return [fleet for fleet in fleets if fleet["InstanceFleetType"].value != "MASTER"]


def _choices(fleet: Place) -> list[Place]:
    return fleet["InstanceTypeConfigs"].each()


def _of_group(group: Place) -> WorkerGroup:
    limits = group["AutoScalingPolicy"]["Constraints"]
    if limits.value:
        return WorkerGroup(limits["MaxCapacity"], capped=[limits["MinCapacity"], group["InstanceCount"]])
    return WorkerGroup(group["InstanceCount"])


def _units(fleet: Place) -> int:
    weights = {choice["WeightedCapacity"].count(default=1) for choice in _choices(fleet)}
    if len(weights) != 1:
        raise RefusedError("A fleet's instance types differ in weight, so its number of workers is not known.")
    return weights.pop()
