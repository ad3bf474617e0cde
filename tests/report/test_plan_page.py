"""The report as Chromium shows it."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from agora_service.analysis.frontier import find_frontier
from agora_service.analysis.plan_report import PlanReport, with_frontier
from agora_service.model import Plan
from agora_service.report.plan_page import report_page
from tests.report.samples import ODD_NAMES, crowded_hour_document, night_document, odd_document, report_for, sized_task
from tests.support.browser import cut_or_unheaded_cells, watch
from tests.support.problems import pipeline

pytestmark = pytest.mark.slow


@pytest.fixture
def show(page, tmp_path):
    """Opens a report. Afterwards it must have asked for nothing, and nothing in it may have failed or been blocked."""
    seen, file = watch(page), tmp_path / "report.html"

    def show(report, title="problem.yaml"):
        file.write_text(report_page(report, title, "a test"), encoding="utf-8")
        page.goto(file.as_uri())

    yield show
    assert (set(seen.requests), seen.errors) == ({file.as_uri()}, [])


@pytest.fixture(scope="module")
def night():
    return report_for(night_document())


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def test_the_totals_charts_chain_and_frontier_of_a_small_plan(page, show):
    report = report_for(pipeline() | {"objective": {"weight": 0}})
    show(replace(report, frontier=find_frontier(report.problem, known=report.plan, time_limit_s=60)))
    assert words(page.locator(".figures > div")) == [
        "Predicted cost (USD) 2.00 -75.0% baseline 8.00",
        "Predicted makespan 5m00s +50.0% baseline 3m20s",
        "Tasks resized 2 of 3",
    ]
    expect(page.locator(".good")).to_have_count(0)  # Nothing here was measured.
    # `b` runs from 100 to 200 s today, and from 150 to 300 s in the plan.
    lanes = page.locator(".gantt div.row", has=page.get_by_text("b", exact=True)).locator("svg")
    (today_x, today_width), (planned_x, planned_width) = (
        lane.evaluate("svg => { const {x, width} = svg.firstChild.getBBox(); return [x, width]; }")
        for lane in lanes.all()
    )
    assert today_width > 100
    assert [today_x, planned_x, planned_width] == pytest.approx([n * today_width for n in (1, 1.5, 1.5)], rel=0.01)
    expect(page.locator("#capacity")).to_contain_text("Peak: baseline 8, plan 2")
    assert words(page.locator("#chain tbody tr")) == [
        "a small 0s 2m30s the DAG's start",
        "b small 2m30s 2m30s its upstream",
    ]
    assert words(page.locator("#frontier tbody tr")) == [
        "This plan 2.00 5m00s",
        "5.00 4m10s 50s for 3.00",
        "Fastest 8.00 3m20s 50s for 3.00",
    ]


def test_the_largest_change_comes_first_and_counts_every_run(page, show):
    daily = {"id": "daily", "schedule": "@daily", "goal": "cost", "tasks": [sized_task("tiny"), sized_task("big", 9)]}
    hourly = {"id": "hourly", "schedule": "@hourly", "goal": "cost", "tasks": [sized_task("often")]}
    show(report_for({"window": "2026-06-01", "objective": {"weight": 0}, "dags": [daily, hourly]}))
    assert words(page.locator("#changes tbody td:first-child")) == ["often hourly (24 runs)", "big daily", "tiny daily"]


def test_deadlines_have_simulated_chances_and_the_least_safe_comes_first(page, show):
    def dag(name, deadline_s):
        options = [{"name": "only", "duration_s": 100, "low_s": 80, "high_s": 125}]
        return {"id": name, "deadline_s": deadline_s, "tasks": [{"id": "t", "options": options}]}

    show(report_for({"dags": [dag("safe", 1000), dag("close", 100)]}))
    close, safe = words(page.locator("#deadlines tbody tr"))
    assert 45 <= int(re.match(r"close (\d+)%", close)[1]) <= 55
    assert safe.startswith("safe >99% >99% 16m40s 1m40s 15m00s")
    expect(page.locator("#deadlines")).to_contain_text("simulated")
    expect(page.locator(".figures")).to_contain_text("1 at risk")


def test_a_recurring_dag_is_shown_by_its_worst_run_on_each_side(page, show):
    show(report_for(crowded_hour_document()))
    row = page.locator("#deadlines tbody tr", has_text="hourly")
    name, chance, baselines_chance, *_, baselines_end = words(row.locator("td"))
    assert (name, chance) == ("hourly (Wed 02:00)", ">99%")
    assert re.fullmatch(r"<?\d% run of Wed 01:00", baselines_chance)
    assert baselines_end == "late Wed 01:31 run of Wed 01:00"
    expect(page.locator("main")).to_contain_text("1 of 4 runs ends later than in the baseline, by up to 1m00s (bulk).")


def test_names_stay_text(page, show):
    show(report_for(odd_document()), title="</title><i>=odd")
    assert page.title() == "</title><i>=odd · AGORA"
    for place in ("summary .label b", "div.row .label b", "#deadlines td a", "#changes small a", "figcaption > b"):
        assert sorted(page.locator(place).all_text_contents()) == sorted(ODD_NAMES.values()), place
    tooltips = page.locator(".gantt title").all_text_contents()
    assert all(any(tip.startswith(f"Plan: {shown},") for tip in tooltips) for shown in ODD_NAMES.values())
    expect(page.locator(".notice")).to_contain_text("<img src=x onerror=alert(1)>")  # It has no capacity.
    assert [page.locator(tag).count() for tag in ("img", "i", "script", "style")] == [0, 0, 1, 1]


def test_without_a_plan_it_shows_why_and_how_things_run_today(page, show):
    document = pipeline()
    document["dags"][0]["deadline_s"] = 170
    report = report_for(document)
    show(report)
    expect(page.locator(".notice.bad")).to_contain_text(f"No plan is possible {report.plan.reason}")
    assert words(page.locator("#deadlines tbody tr")) == ["nightly 2m50s 3m20s 30s late late 3m20s"]
    expect(page.locator("#limits")).to_contain_text("vcpus")
    expect(page.locator(".gantt div.row rect.baseline")).to_have_count(3)


def test_when_not_even_the_baseline_fits_it_shows_the_reason_and_the_limits(page, show):
    show(report_for(pipeline() | {"capacity": {"vcpus": 1}}))
    assert words(page.locator("h2")) == ["No plan is possible", "Limits"]


def test_a_plan_alone_is_enough_for_both_timelines_capacity_deadlines_and_changes(page, show, night):
    show(PlanReport(Plan.model_validate_json(night.plan.model_dump_json())))
    assert words(page.locator("h2")) == ["Timeline", "Capacity", "Deadlines", "Largest changes"]
    assert words(page.locator(".gantt .axis b")) == ["Baseline", "Plan"]
    expect(page.locator("#capacity")).to_contain_text("Capacity 16")
    expect(page.locator(".lead")).to_contain_text(
        "38 tasks in 13 DAGs, 16 runs from Sun 29 Mar 2026, 00:00 Europe/Berlin"
    )


def test_the_runs_of_an_hourly_dag_do_not_crowd_out_the_others(page, show):
    dags = [{"id": name, "schedule": f"@{name}", "tasks": [sized_task("load")]} for name in ("hourly", "daily")]
    show(report_for({"window": "2026-07-01", "dags": dags}))
    assert sorted(words(page.locator(".gantt .label b:visible"))) == ["daily", "hourly"]


def test_a_long_timeline_is_filtered_and_opened_by_keyboard(page, show, night):
    show(night)
    groups, tasks = page.locator(".gantt summary .label b:visible"), page.locator(".gantt div.row .label b:visible")
    expect(groups).to_have_count(13)
    expect(tasks).to_have_count(0)

    page.get_by_label("Filter by DAG or task").fill("RESUME_7")
    assert (words(groups), words(tasks)) == (["daily_7"], ["résumé_7"])

    page.locator("#changes").get_by_role("link", name="daily_3").first.press("Enter")
    expect(groups).to_have_count(13)
    assert sorted(words(tasks)) == ["extract", "load", "résumé_3"]
    page.keyboard.press("Enter")  # The link has moved the focus to its DAG.
    expect(tasks).to_have_count(0)

    page.locator(".gantt summary", has_text="hourly").press("Enter")
    assert words(groups)[:5] == ["hourly", "Sun 00:00", "Sun 01:00", "Sun 03:00", "Sun 04:00"]

    page.get_by_role("button", name="Skip the chart").press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("region", name="Deadlines", exact=True)).to_be_focused()


def test_the_filter_finds_a_deadline_that_was_folded_away_and_start_times_need_no_mouse(page, show):
    report = report_for(night_document(dags=20))
    show(report)
    rows, box = page.locator("#deadlines tbody tr:visible"), page.get_by_label("Filter by DAG or task")
    dag = page.locator("#deadlines .more a").last.text_content()
    box.fill(dag.replace("daily", "résumé"))
    assert any(re.match(rf"{dag} >99% .* Sun 04:30", row) for row in words(rows))
    assert all(row.startswith(dag) for row in words(rows))

    task = next(task for task in report.plan.tasks if report.dag_of_run[task.dag] == dag and "sum" in task.task)
    start = report.plan.window.timestamp(task.start_s)
    group, first = words(
        page.locator(".gantt details:visible", has=page.get_by_text(dag, exact=True)).locator(".times:visible")
    )
    assert re.fullmatch(r"starts Sun \d\d:\d\d, deadline Sun 04:30, chance >99%", group)
    assert first.startswith(f"starts {start:%H:%M}")
    box.fill("")
    expect(rows).to_have_count(12)


def test_each_point_of_the_frontier_has_its_risk(page, show):
    """The cheap plan ends just in time, and no runtime has an interval, so the solver sees no risk in that."""
    dag = {"id": "nightly", "deadline_s": 150, "tasks": [sized_task("load")]}
    report = report_for({"objective": {"weight": 0}, "dags": [dag]})
    show(with_frontier(report, find_frontier(report.problem, known=report.plan, time_limit_s=60)))
    cheap, fast, baseline = words(page.locator("#frontier tbody tr"))
    risky = re.fullmatch(r"This plan 1.00 2m30s ([45]\d%) 1 at risk", cheap)[1]
    safer = re.match(r"Fastest 4.00 1m40s (9\d%)", fast)[1]
    assert baseline.startswith(f"Baseline 4.00 1m40s {safer}")
    assert page.locator("#frontier text.note").all_text_contents() == [risky, safer]
    assert page.locator("#frontier .ring").count() == sum("at risk" in row for row in (cheap, fast, baseline))


def test_the_report_says_what_keeps_a_saving_small_as_the_terminal_does(page, show):
    dags = [{"id": "daily", "schedule": "@daily", "tasks": [sized_task("load")]}]
    show(report_for({"window": "2026-07-01", "objective": {"weight": 0}, "dags": dags}))
    reason = "1 DAG may not end later than in the baseline. A 'deadline' or 'goal: cost' lets a DAG be slower"
    assert words(page.locator(".notice.plan")) == [f"{reason} and cheaper. daily"]


def test_nothing_sticks_out_of_a_phone_and_nothing_is_cut_off_in_print(page, show):
    document = night_document(dags=40)
    document["dags"][0]["id"] = "long" * 50
    show(report_for(document))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert cut_or_unheaded_cells(page) == []
    is_clipped = "box => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1"
    assert page.locator(".viewport").evaluate(is_clipped)

    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert not any(box.evaluate(is_clipped) for box in page.locator(".viewport, .table:visible").all())
