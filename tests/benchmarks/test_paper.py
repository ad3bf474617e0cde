from itertools import product

import pytest

from agora_predictor import Prior
from agora_service.model import Dag, Option, Problem, Task, TaskRef
from agora_service.simulation.alibaba import TraceDag, TraceTask
from agora_service.simulation.traced_options import Recorded
from agora_service.solve.registry import SOLVERS
from benchmarks.paper import scout
from benchmarks.paper.__main__ import main
from benchmarks.paper.methods import AGORA, METHODS, plan_with, play
from benchmarks.paper.random_curves import on_random_curves, random_curve
from benchmarks.paper.trace import WINDOW

TINY = ["--seeds", "1", "--known-runs", "3", "--most-tasks", "10", "--work-limit", "0.2"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Made-up runs and jobs, in the layout of the benchmark data."""
    runs = ["source,job,context,instance_type,nodes,data_size_mb,runtime_s"]
    jobs = sorted({job for tasks in scout.DAGS.values() for job in tasks})
    for (number, job), family, nodes in product(enumerate(jobs, 1), ("m4", "r4"), (4, 16, 24)):
        name, size = job.split("/")
        runs.append(f"scout,{name}-spark,input={size},{family}.xlarge,{nodes},,{50 + 1000 * number / nodes}")
    tasks = [f"{60 * job},j_{job},{task},30,100,0.5,40" for job in range(10) for task in ("M1", "R2_1")]
    for name, lines in (("spark/runtimes.csv", runs), (WINDOW, tasks)):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    monkeypatch.setenv("AGORA_DATA", str(tmp_path))
    monkeypatch.setattr(scout, "prior_without", lambda *jobs: Prior.shipped())
    return tmp_path


def row_of(output, start):
    return next(line for line in output.splitlines() if line.startswith(f"| {start} |")).strip("| ").split(" | ")


def test_the_command_runs_every_experiment(data, capsys):
    assert main([*TINY, "--plots", str(data / "plots")]) == 0

    output = capsys.readouterr().out
    assert {plot.stem for plot in (data / "plots").glob("*.png")} == {"peers", "halves", "goals", "overhead", "trace"}
    assert all("simulated" in line.lower() for line in output.splitlines() if line[:2] == "##" and line != "## Checks")
    assert row_of(output, "DAG1 | balanced | Airflow")[3:5] == ["1.000", "1.000"]
    assert float(row_of(output, "10 | `agora`")[3].replace(",", "")) > 0
    # Ten jobs of 60 s arrive from second 0 to 540, and all wait for second 900.
    assert row_of(output, "Mean job under Airflow")[1:] == ["60 s", "60 s"]
    assert row_of(output, "Mean wait for the trigger")[1:] == ["630 s", "630 s"]
    waiting, at_once = (row_of(output, f"Fitted | AGORA, trigger{end}") for end in ("", ", wait left out"))
    assert (waiting[2], int(waiting[4])) == (at_once[2], int(at_once[4]) + 630)


def test_the_command_fails_if_a_peer_beats_agora(data, capsys, monkeypatch):
    monkeypatch.setitem(SOLVERS, "agora", SOLVERS["sjf"])

    assert main(["two-dags", *TINY, "--plots", str(data)]) == 1
    assert "wins on DAG1, balanced, seed 0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["5.1"], "choose from two-dags"), (["--seeds", "0"], "--seeds must be from 1"), (["trace"], "set AGORA_DATA")],
)
def test_a_bad_command_is_refused(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("AGORA_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


def test_predictions_rest_on_the_known_runs_alone(data):
    measured = scout.measured_runtimes(data)
    job, runs = next(iter(measured.items()))

    def predicted(runtimes):
        return scout.predicted_runtimes({job: runtimes}, known_runs=3, seed=0)

    assert sum(predicted({**runs, cluster: 2 * runs[cluster]}) != predicted(runs) for cluster in runs) == 3


def test_a_peer_need_not_wait_for_its_edges():
    def problem(**seconds):
        tasks = (Task(name, (Option("one", s, s, {"vcpus": 1}),), current="one") for name, s in seconds.items())
        return Problem((Dag("dag", tuple(tasks)),), {"vcpus": 2})

    peer = METHODS["Ernest + critical path"]
    plan, real = plan_with(peer, problem(a=30, b=20, c=10)), problem(a=30, b=100, c=10)

    assert (play(peer, plan, real).makespan_s, play(peer, plan, real).cost) == (100, 140)
    assert play(METHODS[AGORA], plan, real).makespan_s == 110


def test_a_random_curve_is_equation_9_down_to_one_instance():
    task = TraceTask("M1", (), Recorded(size=100, cores=1, memory=0.5, duration_s=1000))
    (sized,) = on_random_curves(TraceDag("job", 0, (task,))).tasks
    curve = random_curve(TaskRef("job", "M1"))
    speed_up = 100 / (1 + curve.contention * 99 + curve.coherency * 100 * 99)

    assert sized.option("100").duration_s == 1000
    assert sized.option("1").duration_s == pytest.approx(1000 * speed_up, abs=0.001)


def test_scout_has_every_job_of_both_dags(data_dir):
    measured = scout.measured_runtimes(data_dir)
    first = scout.make_problem("DAG1", measured, 0.5).dags[0].tasks[0]

    assert measured.keys() == {job for tasks in scout.DAGS.values() for job in tasks}
    assert first.option(first.current).cost == pytest.approx(16 * 0.20 * 446 / 3600)
    assert first.option("4 x r4.2xlarge").cost == pytest.approx(4 * 0.532 * 546 / 3600)
