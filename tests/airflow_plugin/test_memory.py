import pytest

from agora_airflow.memory import cuts_memory


def size(memory=None, cores=None, **more):
    config = {"spark.executor.memory": memory, "spark.executor.cores": cores, **more}
    return {name: value for name, value in config.items() if value}


@pytest.mark.parametrize(
    ("written", "planned", "cuts"),
    [
        (size("8g", "4"), size("4096m", 2), False),
        (size("8G", "4"), size("16gb", 8.0), False),
        (size("8g", "4"), size("8191m"), True),
        (size("8g", "4"), size(cores=5), True),
        (size(cores="4"), size(cores=5), True),
        (size("8g"), size("4g", 2), True),
        (size("8g", "4"), {"spark.executor.instances": 1}, False),
        ({}, size("1g", 8), False),
        ({"spark.executor.memoryOverhead": "1024"}, {"spark.executor.memoryOverhead": "512m"}, True),
        ({"spark.driver.memory": "4g"}, {"spark.driver.memory": "2g"}, True),
        ({"instance_type": "r5.xlarge"}, {"instance_type": "m6i.4xlarge"}, True),
        ({"instance_type": "m5.4xlarge"}, {"instance_type": "m5.xlarge"}, False),
        ({"instance_type": "n2-standard-8"}, {"instance_type": "n2-highcpu-8"}, True),
        ({"instance_type": "Standard_D8s_v5"}, {"instance_type": "Standard_E8s_v5"}, False),
    ],
)
def test_a_cut_is_judged_per_core(written, planned, cuts):
    assert cuts_memory(written, planned) is cuts
