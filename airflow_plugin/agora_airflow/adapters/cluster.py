"""What the operators that rent machines have in common."""

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress

from agora_airflow.adapters.base import Adapter, is_refused
from agora_airflow.adapters.config import (
    CORES,
    COUNT_KEYS,
    DYNAMIC_MAX,
    INSTANCE_TYPE,
    INSTANCES,
    MEMORY,
    NODES,
    SHAPE_KEYS,
    Config,
    spark_only,
    whole_number,
)
from agora_airflow.adapters.draft import Draft, Place
from agora_airflow.adapters.errors import RefusedError
from agora_airflow.adapters.spark_properties import planned_properties
from agora_airflow.adapters.workers import WorkerGroup, count_workers, fewest_workers, resize_workers

# The family and the size in m5.4xlarge, m5.xlarge and n2-standard-8.
_SIZED_TYPE = re.compile(r"(.+\.)(\d*)xlarge|([a-z0-9]+-[a-z]+-)(\d+)")


class ClusterAdapter(Adapter):
    @abstractmethod
    def _properties(self, draft: Draft) -> Config:
        """The Spark properties that the cluster's jobs start from."""

    @abstractmethod
    def _update_properties(self, draft: Draft, changes: Mapping[str, str]) -> None: ...

    @abstractmethod
    def _groups(self, draft: Draft) -> list[WorkerGroup]:
        """Refuses if the number of workers is not the operator's to say."""

    @abstractmethod
    def _types(self, draft: Draft) -> list[Place]:
        """Where the workers' instance type is written, as a name or at the end of a URI."""

    @abstractmethod
    def _check_type_is_free(self, draft: Draft) -> None:
        """Refuse if no other instance type can be taken."""

    def _fitted_elsewhere(self, draft: Draft) -> Collection[str]:
        """Settings that suit today's machines, and that an option cannot replace."""
        return ()

    def _settings(self, draft: Draft) -> Config:
        settings: dict[str, object] = {}
        with suppress(RefusedError):
            settings |= self._properties(draft)
        with suppress(RefusedError):
            settings[NODES] = count_workers(self._groups(draft))
        with suppress(RefusedError):
            settings[INSTANCE_TYPE] = self._instance_type(draft)
        return settings

    def _plan(self, draft: Draft, asked: Mapping[str, str], written: Config) -> dict[str, str]:
        machines = {key: asked[key] for key in (INSTANCE_TYPE, NODES) if key in asked}
        properties = _without_what_follows_machines(asked, written) if machines else spark_only(asked)
        if INSTANCE_TYPE in machines and machines[INSTANCE_TYPE] != written.get(INSTANCE_TYPE):
            self._check_new_type(draft, machines[INSTANCE_TYPE], replaced=properties)
        return machines | planned_properties(properties, written)

    def _write(self, draft: Draft, changes: Mapping[str, str]) -> None:
        if NODES in changes:
            self._resize(draft, whole_number(NODES, changes[NODES]))
        if INSTANCE_TYPE in changes:
            self._retype(draft, changes[INSTANCE_TYPE])
        if properties := spark_only(changes):
            self._update_properties(draft, properties)

    def _resize(self, draft: Draft, nodes: int) -> None:
        resize_workers(self._groups(draft), nodes)

    def _retype(self, draft: Draft, name: str) -> None:
        for place in self._types(draft):
            location, slash, _ = place.value.rpartition("/")
            place.set(location + slash + name)

    def _fixed(self, draft: Draft) -> Collection[str]:
        fixed = [NODES] if is_refused(self._groups, draft) else []
        if self._fitted(draft):
            fixed += [INSTANCE_TYPE, CORES, MEMORY]
        elif is_refused(self._check_type_is_free, draft) or is_refused(self._instance_type, draft):
            fixed.append(INSTANCE_TYPE)
        return fixed

    def _min_workers(self, draft: Draft) -> int:
        return fewest_workers(self._groups(draft))

    def _instance_type(self, draft: Draft) -> str:
        names = {str(place.value).rpartition("/")[2] for place in self._types(draft)}
        if len(names) != 1:
            raise RefusedError("The task does not name one instance type for all its workers.")
        return names.pop()

    def _fitted(self, draft: Draft, replaced: Collection[str] = ()) -> list[str]:
        own = SHAPE_KEYS.intersection(self._properties(draft)).difference(replaced)
        return sorted(own.union(self._fitted_elsewhere(draft)))

    def _check_new_type(self, draft: Draft, name: str, replaced: Collection[str]) -> None:
        self._check_type_is_free(draft)
        today = self._instance_type(draft)
        if not re.fullmatch(r"\w+([.-]\w+)*", name):
            raise RefusedError(f"{INSTANCE_TYPE} is {name!r}. Make it a name, such as {today}.")
        if (fitted := self._fitted(draft, replaced)) and not _is_larger_sibling(name, today):
            raise RefusedError(f"What is set for {today} may not fit on {name}: {', '.join(fitted)}.")


def _without_what_follows_machines(asked: Mapping[str, str], written: Config) -> dict[str, str]:
    """A platform fills its machines with executors that fit. That is overridden only where the author has done so."""
    left: set[str] = set()
    if INSTANCES not in written and DYNAMIC_MAX not in written:
        left |= COUNT_KEYS
    if CORES not in written and MEMORY not in written:
        left |= SHAPE_KEYS
    return {key: value for key, value in spark_only(asked).items() if key not in left}


def _is_larger_sibling(name: str, other: str) -> bool:
    (family, size), (other_family, other_size) = _family_and_size(name), _family_and_size(other)
    return family == other_family and size > other_size


def _family_and_size(name: str) -> tuple[str, int]:
    match = _SIZED_TYPE.fullmatch(name)
    return (match[1] or match[3], int(match[2] or match[4] or 1)) if match else (name, 0)
