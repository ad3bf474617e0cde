import json
import random
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from sqlalchemy import update

from agora_service.alerts.alert import Alert, raise_alerts
from agora_service.alerts.sending import Sender
from agora_service.alerts.tasks import alerts_of, rise_in
from agora_service.alerts.weekly import summarise_week, summary_due
from agora_service.settings import Settings, SettingsError, load_settings, notify_urls
from agora_service.storage.tables import alerts, unsent_alerts
from tests.support.jobs import eventually
from tests.support.live_site import NOW_S, executors
from tests.support.processes import LOOPBACK
from tests.support.service import service_process

LATE = Alert("deadline_missed", ("orders", "1"), "orders", "It is late.", "run", {"dag_id": "a&b", "run_id": "1"})


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if is_up := self.path not in self.server.down:
            self.server.taken.append((self.path, body["title"], body["message"]))
        self.send_response(200 if is_up else 500)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    with ThreadingHTTPServer((LOOPBACK, 0), _Webhook) as server:
        server.taken, server.down, server.url = [], set(), f"json://{LOOPBACK}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def send(database, *urls):
    """As a leader that has just started."""
    sender = Sender(Settings(notify=",".join(urls)), database, "https://agora.example")
    sender.announce()
    while sender.send_one():
        pass
    return sender


def change(database, table, **values):
    with database.transaction() as connection:
        connection.execute(update(table).values(**values))


def test_each_url_gets_an_alert_once_even_if_it_was_down(database, webhook, caplog):
    urls, webhook.down = (f"{webhook.url}/a", f"{webhook.url}/b"), {"/a"}
    raise_alerts(database, [LATE, LATE])
    sender = send(database, *urls)
    assert (sender.announced, sender.failures) == ({"deadline_missed": 1}, 1)
    assert "URL 1 of AGORA_NOTIFY did not take an alert" in caplog.text

    webhook.down = set()
    for _ in range(2):
        raise_alerts(database, [LATE])
        change(database, unsent_alerts, due_at=0)
        assert not send(database, *urls).announced
    message = "It is late.\nhttps://agora.example/pages/run?dag_id=a%26b&run_id=1"
    assert webhook.taken == [(path, "AGORA: deadline missed in orders", message) for path in ("/b", "/a")]
    assert caplog.messages.count("It is late.") == 1


def test_a_url_that_stays_down_is_given_up_after_a_day(site, webhook):
    webhook.down = {"/"}
    raise_alerts(site.database, [LATE])
    sender = send(site.database, webhook.url)
    change(site.database, alerts, raised_at=time.time() - 25 * 3600)
    sender.prune()
    change(site.database, unsent_alerts, due_at=0)
    assert not sender.send_one()


@pytest.mark.parametrize("text", ["{0},{1}", " {0}, {1},", "{0}\r\n{1}\r\n", '"{0};{1}"'])
def test_urls_are_read_as_people_type_them(text):
    urls = ["json://127.0.0.1/a", "mailto://user:pass@127.0.0.1?from=a@example.org&to=b@example.org,c@example.org"]
    assert notify_urls(Settings(notify=text.format(*urls)).notify) == urls


def test_a_wrong_url_is_named_by_its_place_alone(monkeypatch):
    monkeypatch.setenv("AGORA_NOTIFY", "json://127.0.0.1/a,https://hooks.example/secret-token")
    with pytest.raises(SettingsError, match="URL 2 of AGORA_NOTIFY") as refusal:
        load_settings()
    assert "secret-token" not in str(refusal.value)


@pytest.mark.parametrize(
    ("figures", "start"),
    [
        ([600] * 10 + [900] * 3, 10),
        ([600] * 10 + [900] * 4, 10),
        ([600] * 10 + [900] * 2, None),
        ([600] * 10 + [900, 600, 900, 900], None),
        ([600] * 10 + [660] * 3, None),
        ([600] * 10 + [300] * 3, None),
        ([5] * 10 + [10] * 3, None),
        (([600] * 27 + [1800] * 3) * 2, None),
        ([600] * 20 + [800] * 3 + [600] * 20 + [6000] * 3, 43),
        (([600] * 27 + [1800] * 3) * 2 + [1800], 57),
        (([600] * 6 + [1800]) * 4 + [600] + [1800] * 3, 29),
    ],
)
def test_a_rise_takes_three_runs_and_is_no_habit(figures, start):
    assert rise_in(figures) == start


def test_scatter_alone_is_no_rise():
    rng = random.Random(0)
    nights = [600 * rng.lognormvariate(0, 0.1) for _ in range(2000)]
    assert not any(rise_in(nights[night - 60 : night]) for night in range(60, len(nights)))


def test_a_job_that_gets_slower_on_one_size_is_reported_once(site):
    def night(size, runtime_s):
        site.ran(executors(size), runtime_s)
        raise_alerts(site.database, raised := list(alerts_of("nightly/job", site.history, site.database)))
        return [alert.text for alert in raised]

    assert not any(night(8, 600) for _ in range(5))
    assert not any(night(4, 1100) for _ in range(5))
    assert not any(night(4, 1800) for _ in range(2))
    text = "Task job of DAG nightly got slower by itself: 30m00s a run, where 18m20s was usual on the same size."
    assert night(4, 1800) == [text]
    assert not any(night(4, runtime_s) for runtime_s in (1950, 1950, 1650, 1650))


@pytest.mark.parametrize(
    ("facts", "news"),
    [
        ({"outcome": "failed"}, "failed on the size small, in run night 1. The resize is undone for its retry."),
        ({"outcome": "failed", "out_of_memory": True, "last_try": True}, "out of memory"),
        ({"predicted_s": 100}, "took 10m00s on the size small"),
        ({"predicted_s": 600}, None),
        ({"outcome": "failed", "option": None}, None),
    ],
)
def test_a_resize_that_went_wrong_is_reported(site, facts, news):
    site.ran(executors(2), 600, **{"option": "small", "written": executors(8)} | facts)
    texts = [alert.text for alert in alerts_of("nightly/job", site.history, site.database)]
    assert [news in text for text in texts] == ([True] if news else [])


def test_the_summary_is_due_on_monday_from_eight():
    due = [summary_due(datetime(2026, 7, *at, tzinfo=UTC).timestamp()) for at in ((6, 7), (6, 8), (6, 23), (7, 8))]
    assert due == [None, "2026-07-06", "2026-07-06", None]


def test_the_summary_has_measured_savings_and_counts_of_alerts(site, webhook):
    summarise_week("an empty week", NOW_S, site.settings, site.database)
    site.ran(executors(8), 3600)
    site.ran(executors(2), 3600, option="small", written=executors(8))
    raise_alerts(site.database, [LATE])
    summarise_week("2026-07-01", NOW_S, site.settings, site.database)
    send(site.database, webhook.url)
    (message,) = (message for _, title, message in webhook.taken if title == "AGORA: weekly summary")
    assert message.splitlines()[1:] == [
        "1 resized run, measured in core-hours: 12.00 saved.",
        "Deadline missed: 1.",
        "https://agora.example/pages/savings?days=7",
    ]


@pytest.mark.slow
def test_a_service_warns_of_a_deadline_before_it_is_missed(webhook):
    with (
        service_process({"AGORA_NOTIFY": webhook.url}) as (url, process),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        known = {"id": "job", "written": executors(2), "params": {"duration_s": 600}}
        new = {"id": "new", "written": executors(2), "upstream": ["job"]}
        for dag_id, deadline in (("tight", "15s"), ("easy", "15m")):
            run = {"dag_id": dag_id, "run_id": "tonight", "params": {"deadline": deadline}, "tasks": [known, new]}
            client.post("/v1/runs", json=run).raise_for_status()
        attempt = {"dag_id": "shrunk", "run_id": "tonight", "task_id": "job"}
        failure = {"outcome": "failed", "runtime_s": 9, "option": "small", "config": executors(1)}
        client.post("/v1/outcomes", json={"attempt": attempt, "written": executors(2), **failure}).raise_for_status()

        eventually(lambda: any("missed" in title for _, title, _ in webhook.taken), 60)
        eventually(lambda: any("undone" in title for _, title, _ in webhook.taken), 60)
        messages = {title: message for _, title, message in webhook.taken if "weekly" not in title}
        assert sorted(title for _, title, _ in webhook.taken if title in messages) == [
            "AGORA: deadline at risk in tight",
            "AGORA: deadline missed in tight",
            "AGORA: resize undone in shrunk",
        ]
        assert "It is predicted to end at least 9m" in messages["AGORA: deadline at risk in tight"]
        assert all(client.get(message.splitlines()[-1]).status_code == 200 for message in messages.values())
        assert 'agora_alerts_total{kind="deadline_at_risk"} 1.0' in client.get("/metrics").text
        assert process.log.read_text().count("alert='deadline_at_risk'") == 1
