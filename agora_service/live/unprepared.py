"""What a task holds as it is written, for one that starts before its run is prepared. It needs no history."""

from contextlib import suppress
from dataclasses import replace

from agora_service.dispatch import RunKey, TaskKey
from agora_service.history.store import StoredHistory
from agora_service.live.dag_params import dag_params_of
from agora_service.live.submission import Submission, SubmittedTask
from agora_service.live.tasks import LiveTask, read_params, stated_options
from agora_service.model import Option, ProblemError
from agora_service.settings import Settings
from agora_service.sizing.size import Config
from agora_service.tuning.sizer import LiveSizing


class UnpreparedRuns:
    def __init__(self, settings: Settings, history: StoredHistory) -> None:
        self.submissions: dict[RunKey, Submission] = {}
        self._capacity, self._sizing = settings.capacity, LiveSizing(settings, history)

    def assume(self, key: TaskKey, written: Config) -> Option | None:
        """`written` is what the task itself says, which is all there is if its run was never submitted."""
        submission = self.submissions.get(key.run)
        submitted = (task for task in (submission.tasks if submission else ()) if task.id == key.task_id)
        task = next(submitted, None) or SubmittedTask.model_construct(id=key.task_id)
        task = task.model_copy(update={"written": {**task.written, **written}})
        sizing = dag_params_of(submission).sizing if submission else None
        live = LiveTask(key.run.dag_id, task, (), self._sizing, sizing, self._capacity)
        option = live.fixed_options().today
        with suppress(ProblemError):
            document = read_params(key.run.dag_id, task)
            if document.options is not None or document.duration_s is not None:
                stated = stated_options(key.run.dag_id, document, live.written, self._capacity).today
                option = replace(stated, demand=stated.demand or option.demand)
        return Option(option.name, option.duration_s, demand=option.demand) if task.gated and option.demand else None
