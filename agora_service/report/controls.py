"""Controls, approvals and a live task's decisions, for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.console import Group, RenderableType

from agora_service.live.controls.records import Approval, Change, ControlState
from agora_service.live.decisions import TaskExplanation
from agora_service.report.tables import PREDICTED_NOTE, table, text
from agora_service.text import wording


def render_state(state: ControlState) -> RenderableType:
    within = table(["For", "Mode", "Goal", "Deadline", "Set by", "When"], [])
    for each in state.controls:
        cells = (each.scope.name, each.mode, each.goal, each.deadline, each.set_by, _when(each.set_at))
        within.add_row(*(text(cell or "") for cell in cells))
    return Group(text(_holding(state), "bold"), *(("", within) if state.controls not in ([], [state.own]) else ()))


def render_changes(changes: Sequence[Change]) -> RenderableType:
    made = table(["When", "Who", "For", "Change", "Through"], [])
    for each in changes:
        made.add_row(
            *map(text, (_when(each.at), each.by, each.scope.name, f"{each.action}: {each.detail}", each.origin))
        )
    return made if changes else text("Nothing has been changed.")


def render_approvals(approvals: Sequence[Approval]) -> RenderableType:
    if not approvals:
        return text("No size waits for approval.")
    return Group(*(line for each in approvals for line in (*_approval(each), "")), PREDICTED_NOTE)


def render_task_explanation(explanation: TaskExplanation, *, in_full: bool) -> RenderableType:
    lines: list[RenderableType] = [text(_holding(explanation.control), "bold")]
    for each in explanation.decisions[: None if in_full else 1]:
        instance = f", instance {each.map_index}" if each.map_index >= 0 else ""
        heading = f"Run {each.run_id}{instance}, try {each.try_number}, {_when(each.asked_at)}"
        lines += ["", text(heading, "dim"), text(each.sentence)]
    if not explanation.decisions:
        lines += ["", text(explanation.reason)]
    if explanation.waiting:
        lines += ["", *_approval(explanation.waiting)]
    if in_full and explanation.sizes:
        sizes = table(["Size on offer"], ["Predicted runtime", explanation.cost_unit or ""])
        for size in explanation.sizes:
            name, cost = size.name + (" (as written)" if size.is_written else ""), size.cost
            sizes.add_row(
                *map(text, (name, wording.duration(size.runtime_s), "" if cost is None else wording.amount(cost)))
            )
        lines += ["", sizes]
    return Group(*lines)


def _holding(state: ControlState) -> str:
    parts = [f"{state.scope.name}: {state.mode}"]
    parts += (f"{name} {value}" for name in ("size", "goal", "deadline") if (value := getattr(state, name)))
    whose = {"task": "", "dag": " for the DAG", "everything": " for everything"}.get(state.source)
    origin = f"Set{whose} by {state.set_by}, {_when(state.set_at)}." if state.set_at else "That mode is the default."
    overruled = f" It runs as written, since {state.overruled}." if state.overruled else ""
    return f"{', '.join(parts)}. {origin}{overruled}"


def _approval(approval: Approval) -> Iterator[RenderableType]:
    saving = "not known" if approval.saving is None else f"{wording.amount(approval.saving)} {approval.cost_unit} a run"
    times = f"{wording.duration(approval.runtime_s)}, against {wording.duration(approval.present_runtime_s)}"
    yield text(f"{approval.history_id}: {approval.size} waits for approval. Now: {approval.present_size}.", "bold")
    yield text(f"  Saving:   {saving}. It should take {times}.")
    yield text(f"  Evidence: {approval.evidence}")
    yield text(f"  Risk:     {approval.risk}")


def _when(timestamp: datetime) -> str:
    return f"{timestamp:%d %b %Y, %H:%M} UTC"
