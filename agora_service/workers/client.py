"""The workers, as a replica sees them. What they cannot take, it does itself, just as it does without a broker."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

from agora_service.jobs.leases import NoWorkerError, ready_hosts
from agora_service.live.process import Order, TakesOrders
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.workers.chores import CHORES

if TYPE_CHECKING:
    from agora_service.jobs.broker import Broker

_Result = TypeVar("_Result")


class Workers:
    """Its methods block, and raise `NoWorkerError` and `StorageError`."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._broker: Broker | None = None
        if settings.broker_url is not None:
            from agora_service.jobs import broker  # Celery is an extra.

            self._broker = broker.Broker(settings)

    def require_one(self) -> "Broker":
        if self._broker is None or not ready_hosts(self._database):
            raise NoWorkerError("No worker is ready.")
        self._broker.check()
        return self._broker

    def carry_out(self, order: Order[_Result]) -> _Result:
        """`order` is one of `CHORES`, or a `partial` of one."""
        call = partial(order)  # A partial of a partial is flattened.
        return cast(_Result, self.require_one().call(CHORES[call.func].name, call.args))

    def or_else(self, here: TakesOrders) -> TakesOrders:
        return _Either(self, here)

    def close(self) -> None:
        if self._broker:
            self._broker.close()


@dataclass(frozen=True)
class _Either:
    workers: Workers
    here: TakesOrders

    def carry_out(self, order: Order[_Result]) -> _Result:
        with suppress(NoWorkerError):
            return self.workers.carry_out(order)
        return self.here.carry_out(order)
