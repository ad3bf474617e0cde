"""Shows what `agora calibrate` is about to run, and afterwards what the runs taught."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table

from agora_service.live.calibration import Measurement, Proposal
from agora_service.report.tables import PREDICTED_NOTE, from_to, table, text
from agora_service.text import wording


def render_proposal(proposal: Proposal) -> RenderableType:
    return Group(*_proposal_parts(proposal))


def render_measurement(measurement: Measurement) -> RenderableType:
    rows = table(["Task", "Size", "Outcome"], ["Predicted", "Took", "Cost"])
    for each in (each for each in measurement.tries if each.runtime_s is not None):
        instance = f" [{each.map_index}]" if each.map_index >= 0 else ""
        retry = f", try {each.try_number}" if each.try_number > 1 else ""
        rows.add_row(
            text(f"{each.task_id}{instance}{retry}"),
            text(each.option, "bold") if each.option else text("as written", "dim"),
            text(each.outcome or "", "red" if each.outcome == "failed" else ""),
            *(wording.duration(seconds) if seconds else "" for seconds in (each.predicted_s, each.runtime_s)),
            wording.amount(each.cost) if each.cost else "",
        )
    return rows if rows.row_count else text("No task reported its runtime.")


def render_searches(proposal: Proposal) -> RenderableType:
    """Each task's best known size beside its own."""
    rows = table(["Task", "As written", "Best known", "Outlook"], ["Time", f"Cost ({proposal.cost_unit})"])
    for task in proposal.tasks:
        own, best = task.as_written, task.best or task.as_written
        rows.add_row(
            text(task.task_id),
            text(own.option),
            text("the same", "dim") if best == own else text(best.option, "bold"),
            text(task.outlook or "Its sizes are not learnt from its runs."),
            from_to(own.duration_s, best.duration_s, wording.duration),
            from_to(own.cost, best.cost, wording.amount),
        )
    return Group(rows, PREDICTED_NOTE) if proposal.tasks else text("No task that AGORA can resize has been measured.")


def _proposal_parts(proposal: Proposal) -> Iterator[RenderableType]:
    if proposal.mode is None:
        yield text(f"The service has seen no run of DAG {proposal.dag_id!r}, so the first run is as written.")
        return
    if proposal.sizes:
        yield _sizes_table(proposal)
    if proposal.unmeasured:
        yield text(f"Never measured, and so as written at a cost that is not known: {', '.join(proposal.unmeasured)}.")
    if proposal.over_budget:
        yield text(f"As written, to keep within the cost limit: {', '.join(proposal.over_budget)}.")
    if proposal.cost:
        time = f" and to take {wording.duration(proposal.duration_s)}" if proposal.duration_s else ""
        yield text(
            f"{'The run is' if proposal.is_measured else 'The other tasks are'} predicted to cost "
            f"{wording.amount(proposal.cost)} {proposal.cost_unit} (up to {wording.amount(proposal.high_cost)}; "
            f"{wording.amount(proposal.baseline_cost)} as written){time}."
        )


def _sizes_table(proposal: Proposal) -> Table:
    rows = table(["Task", "As written", "To try"], ["Time", f"Cost ({proposal.cost_unit})"])
    for task in proposal.tasks:
        if telling := task.telling:
            rows.add_row(
                text(task.task_id),
                text(task.as_written.option),
                text(telling.option, "bold"),
                from_to(task.as_written.duration_s, telling.duration_s, wording.duration),
                from_to(task.as_written.cost, telling.cost, wording.amount),
            )
    return rows
