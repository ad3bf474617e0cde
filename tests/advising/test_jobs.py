import pytest

from agora_service.advising.names import job_name


@pytest.mark.parametrize(
    ("app_name", "name"),
    [
        ("orders_2026-03-01", "orders"),
        ("orders-20260301T0200", "orders"),
        ("orders20260301", "orders"),
        ("Taxi_2025_06_27_03_56_52", "Taxi"),
        ("hourly-2016-10-05:21", "hourly"),
        ("load (01/03/2026)", "load"),
        ("sales.load scheduled__2026-03-01T00:00:00+00:00", "sales.load"),
        ("etl-3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f", "etl"),
        ("etl-9f86d081-eu", "etl eu"),
        ("etl 1772323200 run_17", "etl"),
        ("tpch_q17", "tpch_q17"),
        ("step-2", "step-2"),
        ("defaced-feed", "defaced-feed"),
    ],
)
def test_dates_and_ids_are_no_part_of_a_name(app_name, name):
    assert job_name(app_name) == name
