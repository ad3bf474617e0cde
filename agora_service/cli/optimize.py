"""`agora optimize` and `agora demo`."""

import traceback
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agora_service.cli import flags as flag
from agora_service.cli.output import (
    EXIT_BAD_INPUT,
    EXIT_FAILED,
    EXIT_NO_PLAN,
    AsJson,
    InFull,
    fail,
    note,
    show_result,
    warn,
)

if TYPE_CHECKING:
    from agora_service.model import Plan, Problem
    from agora_service.report.comparison import FileResult

_EXIT_CODES = {"failed": EXIT_FAILED, "skipped": EXIT_FAILED, "bad_input": EXIT_BAD_INPUT, "no_plan": EXIT_NO_PLAN}
"""The first that any file of a folder has is the command's."""

_FileOrFolder = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A problem in YAML or JSON, a WfFormat, PSPLIB or MMLIB file, or a folder of them.",
        readable=False,
    ),
]
_OutDir = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Also write each plan there, as NAME.plan.json.", readable=False)
]
_CsvFile = Annotated[
    Path | None, typer.Option(metavar="OUT.csv", help="Also write the tasks for a spreadsheet.", readable=False)
]


def optimize(
    file: _FileOrFolder,
    weight: flag.Weight = None,
    goal: flag.Goal = None,
    confidence: flag.Confidence = None,
    time_limit: flag.TimeLimit = None,
    solver: flag.Solver = None,
    seed: flag.Seed = None,
    capacity: flag.Capacity = None,
    warm_start: flag.WarmStart = None,
    start: flag.Start = None,
    end: flag.End = None,
    out_dir: _OutDir = None,
    report: flag.ReportFile = None,
    csv: _CsvFile = None,
    in_full: InFull = False,
    as_json: AsJson = False,
) -> None:
    """Choose every task's size and start time.

    The plan is shown beside the baseline, which is what would happen without AGORA.
    Flags win over the file's own settings. Ctrl-C stops the search and prints the best plan so far.
    """
    from agora_service.library import read_problem

    plans, cancel = _PlanFolder(out_dir), Event()
    flag.check_outputs(file, warm_start, report=report, csv=csv)
    keywords: dict[str, Any] = flag.keywords(
        weight=weight,
        goal=goal,
        confidence=confidence,
        time_limit_s=time_limit,
        solver=solver,
        seed=seed,
        capacity=capacity,
        warm_start=warm_start,
    ) | {"from_": start, "until": end, "progress": True}
    if file.is_dir():
        raise typer.Exit(_plan_folder(file, keywords, plans, as_json=as_json))
    problem = read_problem(file, **keywords)
    plan = _plan_and_print(problem, cancel, as_json=as_json, in_full=in_full)
    plans.write(file, plan)
    _export(file.name, problem, plan, report, csv, cancel)
    if not plan.tasks:
        raise typer.Exit(EXIT_NO_PLAN)


def demo(
    weight: flag.Weight = None,
    goal: flag.Goal = None,
    report: flag.ReportFile = None,
    csv: _CsvFile = None,
    as_json: AsJson = False,
) -> None:
    """Plan the bundled example pipeline from its Spark event logs."""
    from agora_service.library import read_problem

    flag.check_outputs(None, report=report, csv=csv)
    with resources.as_file(resources.files("agora_service") / "demo") as folder:
        problem = read_problem(folder / "problem.yaml", progress=True, **flag.keywords(weight=weight, goal=goal))
    plan = _plan_and_print(problem, cancel := Event(), as_json=as_json)
    _export("the example pipeline", problem, plan, report, csv, cancel)


def _plan_and_print(problem: "Problem", cancel: Event, *, as_json: bool, in_full: bool = False) -> "Plan":
    from agora_service.library import solve_problem
    from agora_service.report.plan import render_plan

    plan = solve_problem(problem, cancel, progress=True)
    show_result(plan, lambda: render_plan(problem, plan, in_full=in_full), plan.warnings, as_json=as_json)
    return plan


def _export(title: str, problem: "Problem", plan: "Plan", report: Path | None, csv: Path | None, cancel: Event) -> None:
    """Without a plan the CSV has no rows, so that an earlier one is not taken for the answer."""
    from agora_service.report.spreadsheets import plan_csv
    from agora_service.text.files import write_whole

    if csv:
        write_whole(csv, plan_csv(plan))
        note(f"Wrote {csv}")
    if report:
        write_whole(report, _report(title, problem, plan, cancel))
        note(f"Wrote {report}")


def _report(title: str, problem: "Problem", plan: "Plan", cancel: Event) -> str:
    from agora_service.analysis.plan_report import PlanReport, examine_with_frontier
    from agora_service.library import interruptibly
    from agora_service.report.plan_page import report_page
    from agora_service.version import installed_version

    def examine(advance: Callable[[float, str], None]) -> PlanReport:
        return examine_with_frontier(problem, plan, lambda done: advance(done, "Ctrl-C to cut it short"), cancel)

    report = interruptibly("Making the report", examine, cancel, progress=True)
    return report_page(report, title, f"AGORA {installed_version()}")


class _PlanFolder:
    """Where `--out-dir` puts plans. Without a folder, it does nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._taken: set[str] = set()
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            fix = "Give --out-dir a folder that can be written to."
            raise fail(f"{folder}: {error.strerror}. {fix}", EXIT_BAD_INPUT) from None

    def write(self, problem: Path, plan: "Plan") -> None:
        from agora_service.problems.files import PLAN_SUFFIX
        from agora_service.text.files import write_whole

        if self._folder:
            stem = Path(problem.name.removesuffix(".gz")).stem
            name = problem.name if stem.lower() in self._taken else stem
            self._taken.add(name.lower())
            write_whole(self._folder / f"{name}{PLAN_SUFFIX}", plan.model_dump_json(indent=2) + "\n")


def _plan_folder(folder: Path, keywords: Mapping[str, Any], plans: _PlanFolder, *, as_json: bool) -> int:
    """Each problem is planned apart, and one that fails does not stop the rest. Return the exit code."""
    from agora_service.problems.files import problem_files
    from agora_service.report.comparison import FolderResults, render_folder
    from agora_service.solve.registry import find_solver

    find_solver(keywords.get("solver", "agora"))  # A mistake in a flag is no fault of any file.
    cancel = Event()
    results = [_plan_file(file, keywords, plans, cancel) for file in problem_files(folder)]
    show_result(FolderResults(results=results), lambda: render_folder(results), as_json=as_json)
    outcomes = {result.outcome for result in results}
    return next((code for outcome, code in _EXIT_CODES.items() if outcome in outcomes), 0)


def _plan_file(file: Path, keywords: Mapping[str, Any], plans: _PlanFolder, cancel: Event) -> "FileResult":
    from agora_predictor import PredictorError
    from agora_service import library
    from agora_service.model.errors import ProblemError, StorageError
    from agora_service.report.comparison import FileResult

    name = file.name.encode(errors="replace").decode()
    if cancel.is_set():
        return FileResult(file=name, outcome="skipped", error="The command was interrupted before it.")
    try:
        plan = library.optimize(file, cancel=cancel, **keywords)
        plans.write(file, plan)
    except (ProblemError, PredictorError) as error:
        result = FileResult(file=name, outcome="bad_input", error=str(error).encode(errors="replace").decode())
    except Exception as error:
        if not isinstance(error, StorageError):
            traceback.print_exc()
        result = FileResult(file=name, outcome="failed", error=f"{name}: Planning it failed. {error}")
    else:
        for warning in plan.warnings:
            warn(f"{name}: {warning}")
        if plan.reason:
            note(f"{name}: {plan.reason}")
        return FileResult(file=name, outcome="planned" if plan.tasks else "no_plan", plan=plan)
    fail(result.error or "", _EXIT_CODES[result.outcome])
    return result
