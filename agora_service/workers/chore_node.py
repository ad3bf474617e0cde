"""The program of a worker's second Celery node, whose pool of processes runs every task but a solve."""

from collections.abc import Callable

from celery import signals
from celery.apps.worker import Worker

from agora_service.jobs.broker import CHORE_NODE
from agora_service.jobs.solver_process import Warm, join_parent
from agora_service.service_log import start_logging
from agora_service.workers.app import ON_ERRORS, app, database, node_options, settings
from agora_service.workers.chores import CHORES, Chore

_PROCESSES = 3
"""The leader has at most one task of learning and one of ingesting under way, which leaves one for uploads."""
_TIME_TO_STOP_S = 30


def main() -> None:
    parent = join_parent()
    start_logging(settings)
    for work, chore in CHORES.items():
        _register(work, chore)
    # Not once it is connected, since a worker solves without Redis too.
    signals.celeryd_after_setup.connect(lambda **_: parent.tell(Warm()), weak=False)
    queues = [chore.name for chore in CHORES.values()]
    Worker(pool_cls="prefork", concurrency=_PROCESSES, queues=queues, **node_options(CHORE_NODE)).start()


def _register(work: Callable[..., object], chore: Chore) -> None:
    def run(*arguments: object) -> object:
        return work(*arguments, settings, database())

    limits = {"soft_time_limit": chore.time_limit_s, "time_limit": chore.time_limit_s + _TIME_TO_STOP_S}
    app.task(run, name=chore.name, shared=False, lazy=False, **limits, **ON_ERRORS)


if __name__ == "__main__":
    main()
