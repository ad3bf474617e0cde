from datetime import UTC, datetime, timedelta

import pytest

from agora_service.advising.names import job_name, job_names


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
        ("orders 2026-3-1", "orders"),
        ("orders 01-Mar-2026 02:00", "orders"),
        ("orders March 1, 2026", "orders"),
        ("etl1772323200123", "etl"),
        ("etl run_id=20260301", "etl"),
        ("etl-01ARZ3NDEKTSV4RRFFQ69G5FAV", "etl"),
        ("etl_q1_20260301", "etl_q1"),
        ("agg_2026-03-01_30d", "agg 30d"),
        ("agg_2026-03-01T02Z", "agg"),
        ("tpcds_sf10000", "tpcds_sf10000"),
        ("batch_2", "batch_2"),
        ("market-2026", "market-2026"),
        ("tpch_q17", "tpch_q17"),
        ("step-2", "step-2"),
        ("defaced-feed", "defaced-feed"),
    ],
)
def test_dates_and_ids_are_no_part_of_a_name(app_name, name):
    assert job_name(app_name) == name


def names_of(*nights):
    first = datetime(2026, 3, 1, tzinfo=UTC)
    return job_names(
        [(name, first + timedelta(days=day)) for day, names in enumerate(nights) for name in names.split()]
    )


def test_a_number_that_comes_back_every_night_names_a_job():
    nights = ("job-71234567-run-80001 job-79999999-run-80002", "job-71234567-run-80003 job-79999999-run-80004")
    assert names_of(*nights) == ["job-71234567", "job-79999999"] * 2


def test_one_run_that_was_made_again_does_not():
    assert set(names_of("etl-80001", "etl-80001 etl-80002", "etl-80003", "etl-80004")) == {"etl"}


def test_random_suffixes_are_dropped_and_words_are_not():
    assert set(names_of("etl-x7k2p", "etl-9bqzt", "etl-mwvcd")) == {"etl"}
    for names in ("load-sales load-users load-stock", "tpcds-q101a tpcds-q102a tpcds-q103b", "q1 q2 q3"):
        assert names_of(names) == names.split()
