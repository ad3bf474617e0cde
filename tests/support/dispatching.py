"""A dispatcher with a fake clock and the real solver, and short ways to write its runs."""

from dataclasses import replace

from agora_service.dispatch import (
    Ask,
    Attempt,
    Dispatcher,
    Planner,
    PreparedRun,
    Report,
    RunKey,
    TaskState,
    TaskTraits,
    plan_together,
)
from agora_service.model import Dag, Option, SolverSettings, Task, TaskRef
from agora_service.solve.registry import plan_problem

PLANNER = Planner(plan_problem, SolverSettings(time_limit_s=60, work_limit=0.02, workers=1))
START_S = 1_800_000_000.0


def option(name="today", seconds=100, vcpus=4, cost=1.0, **config):
    return Option(name, seconds, cost, {"vcpus": vcpus} if vcpus else {}, config=config)


def doubted(sure, factor):
    """One run in ten takes over `factor` times as long."""
    return replace(sure, low_s=sure.duration_s / factor, high_s=sure.duration_s * factor)


def task(task_id, *options, upstream=()):
    """The first option is the current one."""
    options = options or (option(),)
    return Task(task_id, options, tuple(TaskRef("dag", other) for other in upstream), options[0].name)


def prepared(*tasks, goal=None, **fields):
    return PreparedRun(Dag("dag", tasks), **({} if goal is None else {"weight": goal, "has_goal": True}), **fields)


def predicted(*tasks, **fields):
    """A run whose intervals are the predictor's."""
    return prepared(*tasks, traits={each.id: TaskTraits(is_predicted=True) for each in tasks}, **fields)


def attempt(name, index=-1, try_number=1):
    """`name` is "run.task"."""
    return Attempt("dag", *name.split("."), index, try_number)


class Bench:
    def __init__(self, vcpus=4, **settings):
        self.dispatcher = Dispatcher({"vcpus": vcpus}, **settings)
        self.now_s = START_S

    def arrive(self, run_id, run, mode="apply"):
        self.dispatcher.submit(RunKey("dag", run_id), mode, self.now_s)
        self.dispatcher.set_prepared(RunKey("dag", run_id), run, self.now_s)

    def plan(self, planner=PLANNER, **runs):
        for run_id, run in runs.items():
            self.arrive(run_id, run)
        plan = plan_together(self.dispatcher.snapshot(self.now_s), planner)
        self.dispatcher.adopt(plan, self.now_s)
        return plan

    def ask(self, name, index=-1, try_number=1, **ask):
        return self.dispatcher.admit(attempt(name, index, try_number), self.now_s, Ask(**ask))

    def goes(self, name, *arguments, **ask):
        return self.ask(name, *arguments, **ask).decision == "go"

    def finish(self, name, outcome="success", index=-1, try_number=1, age_s=0, **report):
        return self.dispatcher.finish(attempt(name, index, try_number), Report(outcome, **report), self.now_s, age_s)

    def tell(self, run_id, **states):
        tasks = [TaskState(task_id, -1, state) for task_id, state in states.items()]
        self.dispatcher.note_states(RunKey("dag", run_id), tasks, self.now_s)

    def wait(self, seconds, beating=(), asking=()):
        """Return the last answers of those that keep asking."""
        end_s, answers = self.now_s + seconds, []
        while self.now_s < end_s:
            self.now_s = min(self.now_s + 10, end_s)
            for name in beating:
                self.dispatcher.heartbeat(attempt(name), self.now_s)
            answers = [self.ask(name, hold_s=1e6).decision for name in asking]
            self.dispatcher.advance(self.now_s)
        return answers

    def status(self, run_id):
        return self.dispatcher.status(RunKey("dag", run_id))

    def task(self, name):
        run_id, task_id = name.split(".")
        return next(task for task in self.status(run_id).tasks if task.task_id == task_id)

    def end_of(self, run_id):
        return self.status(run_id).planned_end_s - START_S

    @property
    def in_use(self):
        return self.dispatcher.load.in_use["vcpus"]

    @property
    def wants_plan(self):
        return self.dispatcher.next_plan_s < float("inf")
