"""One Airflow 3 and one Airflow 2 for all of this folder's tests, each with its own service and the DAGs in `dags/`.

A test that takes `site` runs on both. To run on one, mark it `only_on(3)`. Leave every server running.
"""

import os

import pytest

from tests.end_to_end.setting import CORES, DAGS, PAGE_CAP
from tests.support.site import running_site
from tests.support.spark_recorder import Recorder

# The tests of one version share its servers, so they stay in one process.
VERSIONS = [pytest.param(n, id=f"airflow{n}", marks=pytest.mark.xdist_group(f"airflow{n}")) for n in (3, 2)]


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(version): a test that takes `site`, for one major version of Airflow")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if _is_wanted(item)]


def _is_wanted(item):
    only_on = item.get_closest_marker("only_on")
    return only_on is None or item.callspec.params["version"] in only_on.args


@pytest.fixture(scope="package", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="package")
def recorder(version, tmp_path_factory):
    """The `spark-submit` of this version's Airflow."""
    return Recorder(tmp_path_factory.mktemp(f"jobs{version}") / "recorder")


@pytest.fixture(scope="package")
def site(version, recorder, postgres, tmp_path_factory):
    env = {
        "PATH": f"{recorder.folder}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_CONN_SPARK_DEFAULT": "spark://127.0.0.1:7077",
        "AIRFLOW__API__MAXIMUM_PAGE_LIMIT": str(PAGE_CAP),
        # A loaded machine is not an outage.
        "AIRFLOW__AGORA__REQUEST_TIMEOUT_S": "30",
        "AIRFLOW__AGORA__MAX_OUTAGE_S": "40",
    }
    folder = tmp_path_factory.mktemp(f"site{version}")
    with running_site(version, folder, DAGS, postgres, f"vcpus={CORES}", env) as site:
        runs = site.airflow.runs
        files = "SELECT count(DISTINCT dag.fileloc) FROM dag JOIN serialized_dag USING (dag_id)"
        runs.wait_until(lambda: runs.query(files) == [(len(list(DAGS.glob("*.py"))),)])
        yield site
