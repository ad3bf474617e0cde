"""Lays controls over a prepared run. That reads nothing and can be undone, so it also serves runs under way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from agora_service.dispatch import AUTO, PreparedRun, RunKey, TaskControl, TaskKey, TaskTraits
from agora_service.dispatch.dag_run import option_of
from agora_service.dispatch.ledger import Amounts
from agora_service.live.controls.records import KeptSize, Scope
from agora_service.live.controls.store import ROLE_IN, Controls
from agora_service.live.dag_params import aimed, weight_of
from agora_service.live.submission import Submission
from agora_service.live.tasks import opt_out_of
from agora_service.model import Option, Task
from agora_service.settings import Settings
from agora_service.sizing.size import size_keys_of

_WHOSE = {"task": "it", "dag": "its DAG", "everything": "everything"}


@dataclass(frozen=True)
class LiveOversight:
    """What the dispatcher knows of the controls. `submissions` are those of the runs that are not prepared."""

    controls: Controls
    settings: Settings
    submissions: Mapping[RunKey, Submission]

    def over(self, prepared: PreparedRun, submitted_s: float) -> PreparedRun:
        return under_control(prepared, self.controls, submitted_s, self.settings)

    def control_of(self, key: TaskKey) -> TaskControl:
        submission = self.submissions.get(key.run)
        own = (opt_out_of(task) for task in (submission.tasks if submission else ()) if task.id == key.task_id)
        return next(own, None) or _set_for(Scope(key.run.dag_id, key.task_id), self.controls)


def under_control(prepared: PreparedRun, controls: Controls, submitted_s: float, settings: Settings) -> PreparedRun:
    """In place of any controls that it was under. It is the same object if nothing changes."""
    changed: dict[str, tuple[Task, TaskTraits]] = {}
    for task in prepared.dag.tasks:
        traits = prepared.traits_of(task.id)
        revised = _task_under(Scope(prepared.dag.id, task.id), task, traits, controls, settings.capacity)
        if revised[1] is not traits:
            changed[task.id] = revised
    if changed:
        tasks = tuple(changed[task.id][0] if task.id in changed else task for task in prepared.dag.tasks)
        all_traits = {**prepared.traits, **{task_id: its for task_id, (_, its) in changed.items()}}
        prepared = replace(prepared, dag=replace(prepared.dag, tasks=tasks), traits=all_traits)
    # An earlier release did not keep what a run's own deadline was worked out from.
    if (aim := controls.aim_of(prepared.dag.id)) != prepared.set_aim and prepared.started_s is not None:
        weight = weight_of(aim.goal or prepared.own_aim.goal, settings)
        prepared = aimed(replace(prepared, set_aim=aim, weight=weight), submitted_s)
    return prepared


def _set_for(scope: Scope, controls: Controls) -> TaskControl:
    control, banned = controls.nearest(scope), controls.banned(scope)
    if control is None or control.mode is None or control.mode == "auto":
        return TaskControl(banned=banned) if banned else AUTO
    reason = (
        f"{_WHOSE[control.scope.kind]} was set to {control.mode!r} by {control.set_by} on {control.set_at:%d %b %Y}"
    )
    return TaskControl(control.mode, reason, banned=banned)


def _task_under(
    scope: Scope, task: Task, traits: TaskTraits, controls: Controls, capacity: Amounts
) -> tuple[Task, TaskTraits]:
    if traits.control.is_own:
        return task, traits
    control, size = _set_for(scope, controls), controls.size_of(scope)
    if size is None:
        remark = {"pin": ", at the size that is written", "approve": ", and no other size is approved"}
        control = replace(control, reason=control.reason + remark[control.mode]) if control.mode in remark else control
    elif obstacle := _obstacle(size, task, traits, control, capacity):
        lapsed = f"{control.reason}, but the {ROLE_IN[control.mode]} size {size.option.name!r} is not used: {obstacle}"
        control = replace(control, reason=lapsed)
    else:
        if (option := _on_offer(size, task)) is None:
            option = _named_apart(size.option, task)
            task = replace(task, options=(*task.options, option))
            cuts = traits.cuts_memory | ({option.name} if size.needs_retry else set())
            traits = replace(traits, added=traits.added | {option.name}, cuts_memory=cuts)
        approved = ", and this size is approved" if control.mode == "approve" else ""
        control = replace(control, size=option.name, reason=control.reason + approved)
    return task, traits if control == traits.control else replace(traits, control=control)


def _obstacle(size: KeptSize, task: Task, traits: TaskTraits, control: TaskControl, capacity: Amounts) -> str | None:
    option = _on_offer(size, task)
    names = {size.option.name, option.name if option else size.option.name}
    if names & control.banned:
        return "it is banned by hand"
    if size_keys_of(traits.written) != size.written:
        return "its author has written another size since"
    for name, limit in capacity.items():
        if (needed := size.option.demand.get(name, 0)) > max(limit, option_of(task).demand.get(name, 0)):
            return f"it needs {needed:g} {name}, and AGORA_CAPACITY has {limit:g}"
    if option:
        return None
    if cause := traits.ruled_out.get(size.option.name):
        return cause
    if traits.as_written:
        return "the task can no longer take it"
    return "the task's params no longer state it" if traits.is_stated else None


def _on_offer(size: KeptSize, task: Task) -> Option | None:
    """With this run's own prediction. It may have more only where every size does, as memory since a rescue."""
    kept = size.option
    named, common = task.option(kept.name), option_of(task).config
    if named and named.config in (kept.config, {**common, **kept.config}):
        return named
    return next((option for option in task.options if kept.config and option.config == kept.config), None)


def _named_apart(option: Option, task: Task) -> Option:
    while task.option(option.name):
        option = replace(option, name=f"{option.name} (kept)")
    return option
