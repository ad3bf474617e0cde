"""The threads that raise and send alerts while this replica leads."""

import math
import time
from functools import partial

from agora_service.alerts.sending import Sender
from agora_service.alerts.weekly import summarise_week, summary_due
from agora_service.jobs.routine import Routine
from agora_service.live.deadline_watch import DeadlineWatch
from agora_service.live.process import TakesOrders
from agora_service.live.replica import Replica
from agora_service.model.quantities import HOUR_S
from agora_service.storage.database import Database

_LOOK_S, _CHORES_S = 2.0, 60.0
_STOP_S = 3.0


class Alerting:
    def __init__(self, sender: Sender, database: Database, replica: Replica, learner: TakesOrders) -> None:
        self._sender, self._replica, self._learner = sender, replica, learner
        self._deadlines = DeadlineWatch(database)
        self._summarised: str | None = None
        self._pruned_s = -math.inf
        self._sending = Routine("sender of alerts", self._send, _LOOK_S)
        self._others = (Routine("watch", self._look, _LOOK_S), Routine("summariser", self._do_chores, _CHORES_S))

    def start(self) -> None:
        for routine in (self._sending, *self._others):
            routine.start()

    def close(self) -> None:
        for routine in self._others:
            routine.stop()
        self._sending.stop(_STOP_S)  # One that was sent has to be marked so.

    def _look(self) -> None:
        if live := self._replica.leading:
            self._deadlines.look(live, time.time())
            self._sender.announce()
            self._sending.wake()

    def _send(self) -> bool:
        return self._replica.leading is not None and self._sender.send_one()

    def _do_chores(self) -> None:
        if self._replica.leading is None:
            return
        if (now_s := time.time()) > self._pruned_s + HOUR_S:
            self._sender.prune()
            self._pruned_s = now_s
        if (date := summary_due(now_s)) and date != self._summarised:
            self._learner.carry_out(partial(summarise_week, date, now_s))
            self._summarised = date
