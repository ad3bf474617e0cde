import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup

from agora_service.analysis.plan_report import averaged, held_over_time
from agora_service.analysis.summary import baseline_of
from agora_service.model import Plan
from agora_service.problems.building import build_problem
from agora_service.report.cells import html_table
from agora_service.report.charts import Axis, Dots, Polyline, Sample, Scale, chart, distribution
from agora_service.report.gantt import gantt
from agora_service.solve.baseline import baseline_timetable
from agora_service.text.wording import Clock
from tests.report.samples import night_document, report_for
from tests.support.problems import fixed, one_dag, plan_for

BERLIN = Clock(datetime(2026, 3, 29, 0, 20, tzinfo=ZoneInfo("Europe/Berlin")))


@pytest.mark.parametrize(
    ("axis", "high", "labels"),
    [
        (Axis(), 0.3, "0 0.1 0.2 0.3"),
        (Axis(), 9000, "0 2,000 4,000 6,000 8,000"),
        (Axis(kind="percent"), 1, "0% 20% 40% 60% 80% 100%"),
        (Axis(kind="duration"), 130, "0 30s 1m 1m30s 2m"),
        (Axis(clock=BERLIN), 4 * 3600, "01:00 03:00 04:00 05:00"),  # That night has no 02:00.
        (Axis(clock=BERLIN), 3.5 * 86400, "30 Mar 31 Mar 01 Apr"),
    ],
)
def test_ticks_fall_on_round_values(axis, high, labels):
    assert " ".join(tick.label for tick in Scale.around(axis, [high]).ticks) == labels


@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda value: round(value, 9)), max_size=3),
    st.sampled_from([Axis(), Axis(from_zero=False), Axis(kind="duration"), Axis(clock=BERLIN, from_zero=False)]),
)
def test_any_values_fit_on_an_axis_with_a_few_ticks(values, axis):
    scale = Scale.around(axis, values)
    assert 1 <= len(scale.ticks) <= 7
    assert all(0 <= place <= 100 for place in [*map(scale.at, values), *(tick.at for tick in scale.ticks)])


def test_one_moment_gets_an_axis_of_hours():
    unix_time = Axis(clock=Clock(datetime.fromtimestamp(0, UTC)), from_zero=False)
    ticks = Scale.around(unix_time, [datetime(2026, 7, 1, 2, 10, tzinfo=UTC).timestamp()]).ticks
    assert [tick.label for tick in ticks] == ["01:30", "02:00", "02:30", "03:00"]


def test_a_wide_tables_cells_get_their_headings_as_text():
    head = '<tr><td></td><th colspan="4">Real</th></tr><tr><th>A</th><th>{}</th><th>C</th><th>D</th><td></td></tr>'
    rows = Markup(f"<thead>{head}</thead><tbody><tr>{'<td> {} </td>' * 5}</tr></tbody>")
    html = html_table(rows.format('"><i>', "</td><td>", *"bcde"))
    assert re.findall(r'<td data-label="(.*?)">(.*?)</td>', html) == [
        ("A", "&lt;/td&gt;&lt;td&gt;"),
        ("Real: &#34;&gt;&lt;i&gt;", "b"),
        ("Real: C", "c"),
        ("Real: D", "d"),
        ("Real", "e"),
    ]


def test_a_distribution_rises_by_each_values_share_and_stays_small():
    def corners(values):
        drawn = distribution("Waits", Axis(), [Sample("plan", values)])
        return [tuple(map(float, pair.split(","))) for pair in re.search(r'points="(.*?)"', drawn)[1].split()]

    (right, top), few = corners([4, 1, 2, 1])[-1], corners([4, 1, 2, 1])
    assert {round(4 * x / right): round(y / top, 2) for x, y in few} == {1: 0.5, 2: 0.75, 4: 1}
    assert len(corners(range(100_000))) < 1000


def test_charts_of_nothing_are_empty_frames():
    assert "<circle" not in chart("Nothing", Axis(), Axis(), [Polyline("a", []), Dots("b", [])])
    assert "<details" not in gantt([])


def test_what_ends_as_another_starts_or_takes_no_time_is_not_counted_beside_it():
    tasks = fixed("a", 0.1, vcpus=4), fixed("b", 0.2, "a", vcpus=4), fixed("c", 1, "b", vcpus=1), fixed("d", 0, vcpus=3)
    problem = one_dag(*tasks, capacity={"vcpus": 4})
    assert held_over_time(plan_for(problem).tasks) == {"vcpus": [(0, 4), (0.1, 4), (0.3, 1), (1.3, 0)]}


def test_a_plan_records_the_baseline_s_whole_timetable():
    report = report_for(night_document(dags=3))
    assert report.resized_count
    real = {task.ref: task for task in baseline_timetable(report.problem)}
    assert {task.ref: task for task in baseline_of(Plan.model_validate_json(report.plan.model_dump_json()))} == real


@pytest.mark.parametrize(
    ("end", "hours", "written"),
    [
        ("25h", 1.5, "Sun 01:30"),
        ("25h", 2.5, "Sun 02:30 CEST"),
        ("25h", 3.5, "Sun 02:30 CET"),
        ("8d", 5, "25 Oct 04:00"),
    ],
)
def test_a_time_that_could_mean_two_moments_says_which(end, hours, written):
    window = {"start": "2026-10-25", "end": end, "timezone": "Europe/Berlin"}
    dag = {"id": "daily", "schedule": "@daily", "tasks": [{"id": "job", "duration_s": 1}]}
    assert Clock.of(build_problem({"window": window, "dags": [dag]}).window).day_and_time(3600 * hours) == written


def test_averaging_keeps_the_work():
    assert averaged([(0, 8), (1, 0), (2, 2), (4, 0)], 2) == [(0, 4), (2, 2), (4, 0)]
