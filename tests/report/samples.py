"""Problems for the report's tests, and the names that must stay text in it."""

from agora_service.analysis.plan_report import examine
from agora_service.problems.building import build_problem
from tests.support.problems import plan_for

ODD_NAMES = {
    "<img src=x onerror=alert(1)>": "<img src=x onerror=alert(1)>",
    "</script></style></title><b>": "</script></style></title><b>",
    "[bold]loud[/] [/red] :smile:": "[bold]loud[/] [/red] :smile:",
    "{{ 7 * 7 }} &amp; <!--": "{{ 7 * 7 }} &amp; <!--",
    'it\'s "quoted", twice': 'it\'s "quoted", twice',
    "café 数据": "café 数据",
    "=SUM(A1:A9)": "=SUM(A1:A9)",
    "red\x1b[31m\r\nbell\x07\u202eend": r"red\x1b[31m\r\nbell\x07\u202eend",
}
"""Each beside how it is to be shown."""


def sized_task(name, scale=1, **fields):
    """100 s for 4.00 on 8 cores today, or 150 s for 1.00 on 2; all times `scale`."""
    options = [
        {"name": "large", "duration_s": 100 * scale, "cost": 4 * scale, "demand": {"vcpus": 8}},
        {"name": "small", "duration_s": 150 * scale, "cost": scale, "demand": {"vcpus": 2}},
    ]
    return {"id": name, "options": options, **fields}


def odd_document():
    """Every odd name is that of a DAG, a task, an option and a resource."""

    def dag(name):
        options = [
            {"name": "today", "duration_s": 100, "cost": 4, "demand": {name: 1}},
            {"name": name, "duration_s": 50, "cost": 1, "demand": {name: 1}, "config": {name: name}},
        ]
        return {"id": name, "deadline_s": 500, "tasks": [{"id": name, "options": options}]}

    return {"dags": [dag(name) for name in ODD_NAMES]}


def night_document(dags=12):
    """Berlin's clocks skip from 02:00 to 03:00, so `hourly` runs at 00:00, 01:00, 03:00 and 04:00."""
    tasks = [sized_task("extract"), sized_task("load", upstream="extract")]
    daily = [
        {
            "id": f"daily_{n}",
            "schedule": "30 1 * * *",
            "deadline": "04:30",
            "tasks": [*tasks, sized_task(f"résumé_{n}")],
        }
        for n in range(dags)
    ]
    return {
        "window": {"start": "2026-03-29", "end": "4h", "timezone": "Europe/Berlin"},
        "capacity": {"vcpus": 16},
        "objective": {"weight": 0},
        "dags": [*daily, {"id": "hourly", "schedule": "@hourly", "deadline": "1h", "tasks": tasks}],
    }


def report_for(document):
    problem = build_problem(document)
    return examine(problem, plan_for(problem, work_limit=0.1, workers=1))


def crowded_hour_document():
    """In the baseline `bulk` takes the cluster at 01:00, so that run of `hourly` is late, and no other.

    Under the plan `hourly` goes first, and only its last run can be held up, by a very slow `bulk`.
    """

    def task(name, duration_s, **fields):
        return {"id": name, "options": [{"name": "only", "duration_s": duration_s, "demand": {"vcpus": 8}}], **fields}

    bulk = [task("copy", 1800), task("check", 1, upstream="copy")]
    return {
        "window": {"start": "2026-07-01", "end": "3h"},
        "capacity": {"vcpus": 8},
        "dags": [
            {"id": "bulk", "schedule": "0 1 * * *", "deadline": "12h", "tasks": bulk},
            {"id": "hourly", "schedule": "@hourly", "deadline": "20m", "tasks": [task("load", 60)]},
        ],
    }
