import gzip
import json

import pytest

from agora_service.model import ProblemError
from agora_service.problems import counting, profiles, psplib
from agora_service.problems.building import build_problem, load_problem
from agora_service.problems.files import load_plan, parse_body
from agora_service.text import documents, files, validation
from agora_service.text.errors import (
    MAX_OPTIONS,
    MAX_OPTIONS_OF_A_TASK,
    MAX_RESOURCES,
    MAX_TASKS,
    MAX_UPSTREAMS,
    MAX_YAML_VALUES,
)

OPTION = {"name": "only", "duration_s": 1}
TASK = {"id": "a", "duration_s": 1}
PROFILE = {"usl": {"one_node_s": 3600, "contention": 0.05}, "instance_type": "m5.xlarge"}


def problem(tasks, **fields):
    return {"dags": [{"id": "d", "tasks": tasks}]} | fields


def amounts(count):
    return {f"r{n}": 1 for n in range(count)}


# These repeat ids and names, so the limit is the message only if it is checked before anything slow.
@pytest.mark.parametrize(
    ("document", "message"),
    [
        (problem([TASK] * (MAX_TASKS + 1)), "100,001 tasks, over the limit of 100,000"),
        ({"dags": [{"id": "d", "tasks": [TASK] * 1000}] * 101}, "101,000 tasks, over the limit"),
        ({"dags": [{}] * (MAX_TASKS + 1)}, "100,001 DAGs, over the limit"),
        (problem([{"id": "a", "options": [OPTION] * (MAX_OPTIONS_OF_A_TASK + 1)}]), "'a' has 10,001 options, over"),
        (problem([{"id": "a", "options": [OPTION] * 1000}] * 3001), f"options, over the limit of {MAX_OPTIONS:,}"),
        (problem([TASK | {"upstream": ["a"] * 1000}] * 3001), f"entries, over the limit of {MAX_UPSTREAMS:,}"),
        (problem([TASK], capacity=amounts(MAX_RESOURCES + 1)), "'capacity' names 1,001 resources"),
        (problem([TASK], budgets={"consumes": amounts(MAX_RESOURCES + 1)}), "'budgets.consumes' names 1,001"),
        (problem([TASK], solver={"time_limit_s": "2 days"}), "'solver.time_limit_s' .* more than 86400"),
        (problem([TASK], solver={"work_limit": 1e9}), "'solver.work_limit' .* more than 86400"),
        (problem([TASK], solver={"workers": 65}), "'solver.workers' .* more than 64"),
        (problem([TASK], **dict.fromkeys(map(str, range(100_001)))), "100,001 mistakes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_problem_past_a_limit_is_refused_by_the_limits_name(document, message):
    with pytest.raises(ProblemError, match=message):
        build_problem(document)


def test_a_problem_at_the_limits_is_counted_as_within_them():
    task = {"options": [OPTION] * (MAX_OPTIONS // MAX_TASKS), "upstream": ["a"] * (MAX_UPSTREAMS // MAX_TASKS)}
    document = problem([task] * MAX_TASKS, capacity=amounts(MAX_RESOURCES))
    validation.check_counts(document)
    document["dags"][0]["tasks"][0] = task | {"options": [*task["options"], OPTION]}
    with pytest.raises(ProblemError, match="3,000,001 options"):
        validation.check_counts(document)


@pytest.mark.parametrize(("tasks", "how_sure"), [(20, "at least"), (1000, "about")])
def test_the_options_that_profiles_expand_to_count(monkeypatch, tasks, how_sure):
    document = problem([{"id": f"t{n}", "profile": PROFILE} for n in range(tasks)])
    options = sum(len(task.options) for task in build_problem(document).tasks.values())
    monkeypatch.setattr(profiles, "MAX_OPTIONS", options - 1)
    with pytest.raises(ProblemError, match=f"{how_sure} {options:,} options, over the limit"):
        build_problem(document)


def test_a_long_yaml_list_is_refused_before_the_rest_is_read(tmp_path):
    path = tmp_path / "long.yaml"
    path.write_text("dags:\n- id: d\n  tasks:\n" + "  - {}\n" * (MAX_TASKS + 1) + "}not yaml")
    with pytest.raises(ProblemError, match="line 100004: This is past the limit of 100,000 tasks"):
        load_problem(path)


def test_aliases_of_one_long_text_count_at_its_length():
    with pytest.raises(ProblemError, match="aliases expand to more than the limit of 256 MiB"):
        documents.parse_yaml(f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 512}]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- 0\n" * (MAX_YAML_VALUES + 1), "YAML's limit of 5,000,000 values. Write it as JSON"),
        ("dags:\n" + ("- id: d\n  tasks:\n" + "  - {id: a}\n" * 1000) * 101, "limit of 100,000 tasks"),
    ],
    ids=["values", "tasks"],
)
def test_yaml_is_counted_before_any_of_it_is_read(text, message):
    with pytest.raises(ProblemError, match=message):
        documents.parse_yaml("}not yaml\n" + text)


def test_dags_and_comments_are_not_counted_as_tasks():
    with pytest.raises(ProblemError, match="not valid YAML"):
        documents.parse_yaml("}not yaml\n" + "- id: d\n  tasks: [{id: a}]\n  # - id: b\n" * MAX_TASKS)


def written(document):
    return json.dumps(document, separators=(",", ":"))


def nested(levels):
    return [nested(levels - 1)] if levels else 0


PAST_LIMITS = {
    "100,000 tasks": {"dags": [{"tasks": [{}] * 1000}] * 101},
    "100,000 DAGs": {"dags": [{}] * (MAX_TASKS + 1)},
    "'caf.+' has 10,001 options": problem([{"id": "caf\xe9", "options": [{}] * 10_001}]),
    "'a' has 10,001 runs": problem([{"id": "a", "profile": {"runs": [{}] * 10_001}}]),
    "3,000,000 options": problem([{"upstream": "a", "options": [{}] * 1000}] * 3001),
    "3,000,000 'upstream' entries": problem([{"upstream": [1] * 999 + [{"dag": "d", "task": "a"}]}] * 3001),
    "1,000 resources under 'capacity'": {"capacity": amounts(MAX_RESOURCES + 1)},
    "1,000 resources under 'budgets.consumes'": {"budgets": {"consumes": amounts(MAX_RESOURCES + 1)}},
    "'solver.workers' .* more than 64": problem([TASK], solver={"workers": 65}),
    "40 levels": {"a": ']]]\\"]]]\\', "b": nested(41)},
}


@pytest.mark.parametrize("message", PAST_LIMITS)
def test_json_is_counted_without_being_parsed(message):
    with pytest.raises(ProblemError, match=message):
        counting.check_json_counts(written(PAST_LIMITS[message]).encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_and_bodies_are_counted_first(monkeypatch, tmp_path, encoding):
    monkeypatch.setattr("agora_service.problems.files.parse_json", None)
    (path := tmp_path / "problem.json").write_text(written(problem([TASK] * (MAX_TASKS + 1))), encoding)
    for read in (load_problem, load_plan, lambda path: parse_body(path.read_bytes())):
        with pytest.raises(ProblemError, match="limit of 100,000 tasks"):
            read(path)


def test_json_at_the_limits_is_counted_as_within_them(monkeypatch):
    task = {"id": '[{,"', "options": [{}] * (MAX_OPTIONS // MAX_TASKS)}
    document = problem([task] * MAX_TASKS, capacity=amounts(MAX_RESOURCES), other=nested(39))
    counting.check_json_counts(written(document).encode())
    monkeypatch.setattr(counting, "MAX_VALUES", 100)
    counting.check_json_counts(written([task["id"]] * 100).encode())
    with pytest.raises(ProblemError, match="limit of 100 values"):
        counting.check_json_counts(written([0] * 101).encode())


def test_a_gzipped_file_is_measured_unpacked(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    path = tmp_path / "problem.json.gz"
    path.write_bytes(gzip.compress(b" " * 2**21))
    with pytest.raises(ProblemError, match="limit of 1 MiB"):
        load_problem(path)


def test_benchmark_formats_have_the_same_limit_on_tasks(tmp_path):
    record = {"workflow": {"specification": {"tasks": [{"id": "a", "parents": []}] * (MAX_TASKS + 1)}}}
    (path := tmp_path / "record.json").write_text(json.dumps(record))
    with pytest.raises(ProblemError, match="limit of 100,000 tasks"):
        load_problem(path)
    rows = "1 1 0\n" * (MAX_TASKS + 1)
    with pytest.raises(ProblemError, match="100,001 jobs, over the limit"):
        psplib.parse_psplib(f"PRECEDENCE RELATIONS\nh\n{rows}REQUESTS/DURATIONS\nh\n1\nRESOURCE AVAILABILITIES\nh\n1\n")


def test_a_huge_psplib_file_is_not_read():
    with pytest.raises(ProblemError, match="limit of 2 MiB"):
        psplib.parse_psplib("1\n" * (2**20 + 1))


def test_a_message_does_not_echo_a_huge_name(tmp_path):
    (path := tmp_path / "problem.json").write_text(json.dumps(problem([TASK | {"id": "x" * 10**5}] * 2)))
    with pytest.raises(ProblemError, match=r"Duplicate task id 'x+\.\.\.x+' in DAG 'd'\. Rename") as raised:
        load_problem(path)
    assert len(str(raised.value)) < 1500
