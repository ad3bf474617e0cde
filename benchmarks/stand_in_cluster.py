"""A stand-in for a standalone Spark cluster with few cores. It does no work: it decides when each recorded job ends."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tests.support.spark_recorder import Job, Recorder

_TICK_S = 0.05


@dataclass
class Application:
    """On n cores it takes `serial_s + parallel_s / n`."""

    job: Job
    serial_s: float
    parallel_s: float
    cores: int = 0
    share_done: float = 0.0
    core_s: float = 0.0

    def advance(self, seconds: float) -> None:
        if self.cores:
            self.share_done += seconds / (self.serial_s + self.parallel_s / self.cores)
            self.core_s += seconds * self.cores


def share_out(cores: int, running: list[Application]) -> None:
    """As Spark's master does: free cores go to the oldest application that wants more, which keeps them to its end."""
    free = cores - sum(application.cores for application in running)
    for application in running:
        given = min(free, application.job.cores - application.cores)
        application.cores += given
        free -= given


def run_jobs(
    recorder: Recorder, cores: int, times: Mapping[tuple[str, str], Mapping[str, float]], start: Callable[[], None]
) -> list[Application]:
    """Call `start`, then serve one run of each job in `times`, by DAG and task, until all have ended."""
    for name in times:
        recorder.keep(*name)
    earlier = {(job.dag_id, job.task_id, job.run_id) for job in recorder.jobs()}
    applications: dict[tuple[str, str], Application] = {}
    running: list[Application] = []
    start()
    ticked_s = time.monotonic()
    while running or len(applications) < len(times):
        time.sleep(_TICK_S)
        ticked_s, elapsed_s = (now_s := time.monotonic()), now_s - ticked_s
        for application in running:
            application.advance(elapsed_s)
            if application.share_done >= 1:
                recorder.release(application.job.dag_id, application.job.task_id)
        running = [application for application in running if application.share_done < 1]
        for job in recorder.jobs():
            name = job.dag_id, job.task_id
            if name in times and name not in applications and (*name, job.run_id) not in earlier:
                applications[name] = Application(job, **times[name])
                running.append(applications[name])
        share_out(cores, running)
    return list(applications.values())
