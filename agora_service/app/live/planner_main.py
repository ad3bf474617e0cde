"""The program of the live planner's process: load the kernels once, then plan one run after another."""

import traceback
from collections.abc import Mapping
from typing import NoReturn

from agora_service.app.jobs.messages import Warm
from agora_service.app.jobs.parent import join_parent
from agora_service.app.live.runs import PlannedRun, plan_run
from agora_service.app.service_log import start_logging
from agora_service.app.submission import Submission
from agora_service.model import ProblemError
from agora_service.solve import warm_up


def main() -> NoReturn:
    parent = join_parent()
    start_logging(parent.next_order()[0])
    warm_up()
    parent.tell(Warm())
    while True:
        (submission, capacity), _ = parent.next_order()
        with parent.pulsing():
            result = _plan(submission, capacity)
        parent.tell(result)


def _plan(submission: Submission, capacity: Mapping[str, float]) -> PlannedRun | Exception:
    """An error goes back as its text, since not every one can be pickled."""
    try:
        return plan_run(submission, capacity)
    except ProblemError as error:
        return ProblemError(str(error))
    except Exception:
        return RuntimeError(traceback.format_exc())


if __name__ == "__main__":
    main()
