import json

import pytest

from tests.cli.test_optimize import agora
from tests.support.problems import PIPELINE_YAML

IMPOSSIBLE = "dags: [{id: a, deadline_s: 1, tasks: [{id: b, duration_s: 2}]}]"


def folder_of(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    files = {"a.yaml": "dags: [", "b.yml": PIPELINE_YAML, "b.yaml": IMPOSSIBLE, "notes.txt": "", ".b.yaml": ""}
    for _ in range(2):  # The plans that it wrote are not taken for problems.
        result = agora("optimize", folder_of(tmp_path, files), "--json", "--goal", "cost", "--out-dir", tmp_path)
        bad, impossible, good = json.loads(result.stdout)["results"]
    assert [each["outcome"] for each in (bad, impossible, good)] == ["bad_input", "no_plan", "planned"]
    assert (result.exit_code, good["file"], good["plan"]["cost"]) == (2, "b.yml", 2)
    assert "a.yaml, line" in bad["error"]
    assert bad["error"] in result.stderr
    assert json.loads((tmp_path / "b.yml.plan.json").read_text()) == good["plan"]
    assert json.loads((tmp_path / "b.plan.json").read_text()) == impossible["plan"]


@pytest.mark.parametrize(("other", "code"), [(PIPELINE_YAML, 0), (IMPOSSIBLE, 3)])
def test_the_table_has_a_line_for_each_file(tmp_path, other, code):
    result = agora("optimize", folder_of(tmp_path, {"[red]é.yaml": PIPELINE_YAML, "z.yaml": other}), "--goal", "cost")
    assert result.exit_code == code
    assert "[red]é.yaml planned" in " ".join(result.stdout.split())
    assert "8.00 -> 2.00 USD" in result.stdout


def test_an_empty_folder_and_a_bad_flag_are_one_error(tmp_path):
    assert "has no file that ends in" in agora("optimize", tmp_path).stderr
    result = agora("optimize", folder_of(tmp_path, {"a.yaml": IMPOSSIBLE, "b.yaml": IMPOSSIBLE}), "--weight", 7)
    assert (result.exit_code, result.stdout, result.stderr.count("Error")) == (2, "", 1)
