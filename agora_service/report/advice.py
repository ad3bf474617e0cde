"""Advice for a terminal: each job's changes, their predicted effect, and lines to paste."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from agora_service.advising.choosing import Advice, Effect, JobAdvice
from agora_service.report import tables
from agora_service.text import wording


def render_advice(advice: Advice) -> RenderableType:
    warnings = Counter(warning for job in advice.jobs for warning in set(job.warnings))
    common = sorted(warning for warning, jobs in warnings.items() if jobs > max(len(advice.jobs) / 2, 1))
    parts = [part for job in advice.jobs for part in (*_job(job, common), Text())]
    parts += [tables.text(f"Note, for {warnings[warning]:,} of these jobs: {warning}", "dim") for warning in common]
    parts += [tables.text(f"Skipped {each.location}. {each.reason}", "yellow") for each in advice.skipped]
    return Group(*parts, tables.PREDICTED_NOTE)


def _job(job: JobAdvice, said_elsewhere: Collection[str]) -> Iterator[RenderableType]:
    cost = f"{wording.count(job.runs, 'run')}, {wording.amount(job.cost)} {job.cost_unit} a run"
    yield Text.assemble(tables.text(job.name, "bold"), f": {cost}")
    yield tables.text(f"Latest log: {job.logs[-1]}", "dim")
    if not job.changes:
        yield Text("No change is advised.")
    for reason, changes in groupby(job.changes, key=lambda change: change.reason):
        yield from (tables.text(f"  {each.setting}: {each.today} -> {each.advised}", "cyan") for each in changes)
        yield tables.text(f"    {reason}")
    if job.advised:
        yield from (Text(), _effect(job, job.advised))
    if job.conf:
        yield from (Text(), *_lines_to_paste(job.conf))
    if job.changes and (job.findings or job.warnings):
        yield Text()
    yield from (tables.text(f"Found: {finding.message}") for finding in job.findings)
    yield from (tables.text(f"Note: {warning}", "dim") for warning in job.warnings if warning not in said_elsewhere)


def _effect(job: JobAdvice, advised: Effect) -> Table:
    table, today = tables.table(["One run, predicted"], ["Today", "Advised", "Change"]), job.today
    table.add_row(Text("Runtime"), *tables.compared(today.runtime_s, advised.runtime_s, wording.duration))
    intervals = (f"{wording.duration(each.low_s)} to {wording.duration(each.high_s)}" for each in (today, advised))
    table.add_row(Text("10 to 90%"), *map(Text, intervals), Text())
    if job.cost_unit != "core-hours":
        table.add_row(Text(f"Cost in {job.cost_unit}"), *tables.compared(today.cost, advised.cost, wording.amount))
    table.add_row(Text("Core-hours"), *tables.compared(today.core_hours, advised.core_hours, wording.amount))
    table.add_row(Text("GB-hours"), *tables.compared(today.gb_hours, advised.gb_hours, wording.amount))
    return table


def _lines_to_paste(conf: dict[str, str]) -> Iterator[Text]:
    """A setting to a line, so that no terminal wraps one."""
    flags = [f"  --conf {key}={value}" for key, value in conf.items()]
    yield Text("For spark-submit:", "dim")
    yield Text(" \\\n".join(flags))
    yield Text("For an operator:", "dim")
    entries = (f"      {json.dumps(key)}: {json.dumps(value)}," for key, value in conf.items())
    yield Text("\n".join(["  conf={", *entries, "  }"]))
