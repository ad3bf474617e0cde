import pytest

from agora_airflow import compat
from agora_airflow.gate import Gate
from agora_airflow.settings import enrolment
from tests.airflow_plugin.support import BashOperator, new_dag
from tests.airflow_plugin.workers import apply_policies


@pytest.fixture
def patterns(monkeypatch):
    monkeypatch.setenv("AIRFLOW__AGORA__INCLUDE_DAGS", "sales_*, etl_??")
    monkeypatch.setenv("AIRFLOW__AGORA__OBSERVE_DAGS", "sales_new*")
    monkeypatch.setenv("AIRFLOW__AGORA__EXCLUDE_DAGS", "*_pii")


@pytest.mark.parametrize(
    ("dag_id", "tags", "mode"),
    [
        ("etl_01", [], "apply"),
        ("etl_001", [], "off"),
        ("other", ["agora"], "apply"),
        ("sales_new", ["agora"], "observe"),
        ("sales_eu", ["agora:observe"], "observe"),
        ("sales_pii", ["agora"], "off"),
        ("sales_eu", ["agora:off"], "off"),
    ],
)
def test_the_most_careful_of_tags_and_patterns_holds(patterns, dag_id, tags, mode):
    assert enrolment(dag_id, tags) == mode


@pytest.mark.parametrize(("dag_id", "is_gated"), [("sales_eu", True), ("sales_pii", False)])
def test_a_pattern_gates_a_dag_that_has_no_tag(patterns, dag_id, is_gated):
    with new_dag(tags=[], dag_id=dag_id) as dag:
        task = BashOperator(task_id="plain", bash_command="true")
    apply_policies(dag)
    assert isinstance(compat.argument(task, compat.HOOK), Gate) is is_gated
