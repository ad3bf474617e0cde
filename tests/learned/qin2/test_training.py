import json
from dataclasses import replace

import numpy as np
import pytest

from agora_predictor import Run
from agora_service.learned.qin2 import training
from agora_service.learned.qin2.examples import examples_of, scout_jobs, training_jobs
from tests.learned.qin2.made_up import STEPS, agora, nodes, twice_as_fast_on_m6g
from tests.predictor.event_logs import four_waves, write


@pytest.fixture(autouse=True)
def own_models(tmp_path, monkeypatch):
    monkeypatch.setenv("AGORA_MODELS", str(tmp_path / "models"))


def history_file(folder, jobs):
    rows = [
        f"{job},{run.cluster.instance_type},{run.cluster.workers},{run.runtime_s:.1f}"
        for job, (runs,) in jobs.items()
        for run in runs
    ]
    (path := folder / "runs.csv").write_text("\n".join(["job,instance_type,nodes,runtime_s", *rows]))
    return path


def test_a_model_of_ones_own_history_is_tested_and_then_used(tmp_path):
    history = history_file(tmp_path, twice_as_fast_on_m6g(3))
    figures = json.loads(agora("train", "qin2", history, "--steps", STEPS, "--json").stdout)
    assert (figures["jobs"], figures["jobs_better_than_default"], figures["families"]) == (3, 3, ["m5", "m6g"])
    assert figures["unseen_jobs"]["qin2"]["median_error"] < 0.25 < figures["unseen_jobs"]["agora"]["median_error"]
    results = json.loads(agora("backtest", history, "--predictor", "qin2", "--json").stdout)["results"]
    errors = {each["predictor"]: each["mean_error"] for each in results if each["test"] == "unseen_type"}
    assert errors["qin2"] < 0.1 < 0.4 < errors["agora"]  # CoreMark explains a part.


def test_the_seed_decides_the_model():
    jobs = twice_as_fast_on_m6g(3)
    first, again, other = (training.train(jobs, 2, seed, lambda *_: None).model.to_bytes() for seed in (1, 1, 2))
    assert first == again != other


def test_a_job_is_tested_by_a_model_that_never_saw_it():
    # Each job has a family of its own, of which only a leak could teach anything.
    jobs = {
        name: [[Run(nodes(8, "m5.xlarge"), 1000), Run(nodes(8, name), 300)]]
        for name in ("c5.xlarge", "r5.xlarge", "m6g.xlarge")
    }
    unseen = training.train(jobs, STEPS, 0, lambda *_: None).figures["unseen_jobs"]
    assert unseen["qin2"] == unseen["agora"]


def test_examples_are_of_successful_runs_on_other_types():
    known, other = Run(nodes(8, "m5.xlarge"), 100, input_gb=10), Run(nodes(8, "c5.xlarge"), 180, input_gb=20)
    jobs = {"two types": [[known, other, replace(other, failed=True)]], "one type": [[known, known]]}
    ((job, (there, back)),) = examples_of(jobs, np.random.default_rng(0)).items()
    assert (job, there.runtime_s.tolist(), there.moves.input_gb) == ("two types", [180], 20)
    assert (back.runtime_s.tolist(), back.moves.input_gb) == ([100], 10)


def test_logs_that_name_their_type_can_be_trained_on(tmp_path):
    paths = []
    for job in "abc":
        for name in ("m5.xlarge", "c5.xlarge"):
            events = four_waves(properties={"spark.databricks.workerNodeTypeId": name})
            events[2]["App Name"] = job
            paths.append(str(write(tmp_path / f"{job}-{name}", events)))
    assert all(run.log for (runs,) in training_jobs(paths).values() for run in runs)
    assert "Trained on 3 jobs, on the families c5, m5" in agora("train", "qin2", *paths, "--steps", 2).stdout


def test_too_little_to_train_on_says_what_to_give(tmp_path, monkeypatch):
    monkeypatch.setenv("AGORA_DATA", str(tmp_path))
    for arguments, advice in (([], "set AGORA_DATA"), ([history_file(tmp_path, twice_as_fast_on_m6g(2))], "has 2")):
        result = agora("train", "qin2", *arguments)
        assert result.exit_code == 2
        assert advice in " ".join(result.stderr.split())
    assert not list(tmp_path.glob("models/*"))


def test_one_algorithm_of_scouts_is_one_job(data_dir):
    jobs = scout_jobs(data_dir)
    assert (len(jobs), len(jobs["pagerank"])) == (8, 4)
    assert sum(len(runs) for groups in jobs.values() for runs in groups) == 1167
