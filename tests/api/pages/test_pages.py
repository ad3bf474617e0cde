import csv
import io
import re

import httpx
import pytest

from tests.api.known import TOKEN
from tests.api.pages.world import HOSTILE_DAG, HOSTILE_TASK, RUN_ID, ask, finish, running_world, submit, whole_cluster
from tests.support.browser import cut_or_unheaded_cells, watch

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pages")]

AS_OF = re.compile(r"as of [\d:]+")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("world")) as client:
        yield client


@pytest.fixture
def visitor(world):
    """A client that asks as a browser does, and has no token."""
    with httpx.Client(base_url=world.base_url, headers={"Accept": "text/html"}, timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture
def visit(world, page):
    """Opens a page in a browser that has logged in."""
    page.set_default_timeout(120_000)
    page.request.post(str(world.base_url.join("/pages/login")), form={"token": TOKEN}, max_redirects=0)
    return lambda path: page.goto(str(world.base_url.join(path)))


def text_of(locator):
    return " ".join(locator.inner_text().split())


def refresh_until(part, words):
    """The page must have a fake clock."""
    for _ in range(200):
        if words in text_of(part):
            return
        part.page.clock.fast_forward(5000)
        part.page.wait_for_timeout(200)
    pytest.fail(text_of(part))


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    return download.value.path().read_bytes().decode("utf-8-sig")


def rows_of(text):
    return {row["history_id"]: row for row in csv.DictReader(io.StringIO(text))}


def log_in(visitor, **fields):
    return visitor.post("/pages/login", data={"token": TOKEN, **fields})


def test_logging_in_leads_on_to_the_page_that_was_asked_for_and_logging_out_ends_it(world, page):
    page.set_default_timeout(120_000)
    wanted = str(world.base_url.join("/pages/tasks?q=sales"))
    assert page.goto(wanted).status == 401
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button").click()
    assert "not the token" in page.get_by_role("alert").inner_text()
    page.get_by_label("Token").fill(f" {TOKEN} ")
    page.get_by_role("button").click()
    page.wait_for_url(wanted)

    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/pages")
    assert TOKEN not in cookie["value"] + page.content()
    assert page.goto(str(world.base_url)).status == 200

    page.get_by_role("button", name="Log out").click()
    page.get_by_label("Token").wait_for()
    assert page.context.cookies() == []
    page.context.add_cookies([cookie])
    assert page.goto(wanted).status == 401


def test_the_cookie_opens_the_pages_and_nothing_else(visitor):
    assert visitor.get("/pages/savings.csv", headers={"Accept": "*/*"}).json()["detail"].startswith("The token is")
    cookie = {"Cookie": log_in(visitor).headers["Set-Cookie"].partition(";")[0]}
    assert visitor.get("/pages/savings.csv", headers=cookie).status_code == 200
    for method, path in (("GET", "/savings"), ("DELETE", "/history?history_id=a"), ("POST", "/pages/runs")):
        assert visitor.request(method, path, headers=cookie).status_code == 401
    for path in ("/pages/login", "/pages/logout"):
        reply = visitor.post(path, data={"token": TOKEN}, headers=cookie | {"Sec-Fetch-Site": "cross-site"})
        assert (reply.status_code, reply.headers.get("Set-Cookie")) == (403, None)


def test_the_login_leads_only_to_our_own_pages(visitor):
    others = (
        "//a.example",
        "https://a.example/pages/x",
        "/\\a.example",
        "/pages/../x",
        "/pages/x?\r\nA: b",
        "/metrics",
    )
    assert {log_in(visitor, next=other).headers["Location"] for other in others} == {"/pages/waste"}


def test_the_cookie_is_secure_behind_a_proxy_that_speaks_https(visitor):
    headers = {"Origin": "https://agora.example", "Sec-Fetch-Site": "same-origin"}
    assert "Secure" in visitor.post("/pages/login", data={"token": TOKEN}, headers=headers).headers["Set-Cookie"]


def test_without_a_token_there_is_no_login_and_an_empty_page_says_what_to_do(tokenless):
    assert tokenless.get("/pages/login").headers["Location"] == "/pages/waste"
    assert "Set-Cookie" not in log_in(tokenless).headers
    for name, advice in (
        ("savings", "let it run twice"),
        ("plans", "agora plans save"),
        ("waste?q=none", "Nothing matches"),
    ):
        html = tokenless.get(f"/pages/{name}").raise_for_status().text
        assert advice in html
        assert "Log out" not in html


def test_a_live_run_shows_who_waits_for_whom_and_keeps_up(world, page, visit):
    page.clock.install()
    seen = watch(page)
    submit(world, "blocker", [whole_cluster("secret", 600)])
    assert ask(world, "blocker", "secret")["decision"] == "go"
    submit(world, HOSTILE_DAG, [whole_cluster(HOSTILE_TASK, 60), whole_cluster("last", 60, [HOSTILE_TASK])])
    assert ask(world, HOSTILE_DAG, HOSTILE_TASK)["decision"] == "wait"

    visit("/pages/runs?q=CAFE")
    assert "held" in page.locator("tbody .badge").all_inner_texts()
    page.locator("tbody a").click()
    assert page.title() == f"{HOSTILE_DAG} · AGORA"
    first, last = page.locator("tbody tr").all()

    refresh_until(first, f"It needs 64 vCPUs, 0 are free; secret of blocker (run {RUN_ID}) holds 64.")
    assert text_of(first).startswith(f"{HOSTILE_TASK} held today → better")
    assert text_of(last).endswith(f"Upstream: {HOSTILE_TASK}")

    tab = world.get("/v1/run-page", params={"dag_id": HOSTILE_DAG, "run_id": RUN_ID}).text
    assert "0 are free; <span data-unnamed>a task outside this DAG</span> holds 64" in tab
    assert not re.search("blocker|secret|<script|<img|/pages/", tab)
    tab = world.get("/v1/run-page", params={"dag_id": HOSTILE_DAG, "run_id": RUN_ID, "may_name": "blocker"}).text
    assert f"secret of blocker (run {RUN_ID}) holds 64" in tab
    page.set_viewport_size({"width": 320, "height": 700})
    assert cut_or_unheaded_cells(page) == []

    page.evaluate("window.wasNotReloaded = true")
    finish(world, "blocker", "secret")
    assert ask(world, HOSTILE_DAG, HOSTILE_TASK)["decision"] == "go"
    refresh_until(first, "running")
    finish(world, HOSTILE_DAG, HOSTILE_TASK, "failed")
    refresh_until(first, "failed today → better")
    assert page.locator(".gantt div.row rect.bad").count() == 1
    assert (page.evaluate("window.wasNotReloaded"), seen.errors) == (True, [])


@pytest.mark.parametrize("path", ["/pages/runs?q=frozen", "/pages/run?dag_id=frozen&run_id=selected"])
def test_a_page_with_text_selected_stands_still_with_its_clock_and_says_so(world, page, visit, path):
    page.clock.install()
    submit(world, "frozen", [{"id": "only"}], run_id="selected")
    visit(path)
    main, notice = page.locator("main"), page.locator("[data-stale]")
    page.locator("tbody tr").first.select_text()
    selected, as_of = page.evaluate("getSelection().toString()"), AS_OF.search(text_of(main))[0]
    page.wait_for_timeout(1100)  # The service's clock shows whole seconds.

    refresh_until(main, "out of date. It stands still while you have text selected")
    assert (page.evaluate("getSelection().toString()"), AS_OF.search(text_of(main))[0]) == (selected, as_of)

    page.get_by_role("heading", level=1).click()
    page.clock.fast_forward(5000)
    notice.wait_for(state="hidden")
    assert AS_OF.search(text_of(main))[0] != as_of


def test_a_page_that_cannot_be_refreshed_never_looks_fresh(page, visit):
    page.clock.install()
    visit("/pages/runs")
    main, unanswered = page.locator("main"), []

    page.route("**/pages/runs", lambda route: unanswered.append(route))
    refresh_until(main, "out of date. It is waiting for the service")
    page.unroute_all()

    page.context.set_offline(True)
    refresh_until(main, "out of date. The service is not answering")

    page.context.clear_cookies()
    page.context.set_offline(False)
    refresh_until(main, "Log in")


def test_every_page_keeps_names_as_text_within_its_policy_and_fits_a_phone(world, page, visit):
    seen = watch(page)
    page.set_viewport_size({"width": 380, "height": 700})
    visit("/pages/plans")
    assert "<i>quarter's</i>" in page.inner_text("main")
    paths = ["/pages/tasks", "/pages/savings", *(a.get_attribute("href") for a in page.locator("tbody a").all())]
    assert len(paths) == 4
    visit(paths[-1])
    paths.append(page.get_by_role("link", name=HOSTILE_TASK).first.get_attribute("href"))
    for path in paths:
        policy = visit(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert HOSTILE_TASK in page.inner_text("main")
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path
        assert cut_or_unheaded_cells(page) == [], path
    assert seen.errors == []
    assert all(url.startswith(str(world.base_url)) for url in seen.requests)


def test_a_task_has_its_search_its_curve_over_its_runs_and_its_bans(page, visit):
    visit("/pages/task?id=sales/join_orders")
    search, curve = page.locator("#search"), page.locator(".chart", has_text="Runtime by size")
    assert [search.locator(shape).count() for shape in ("circle", "circle.plan", "tbody tr")] == [24, 1, 2]
    assert [curve.locator(shape).count() for shape in (".line", ".band", "circle")] == [1, 1, 24]
    assert "ran out of memory 8 workers" in text_of(page.get_by_role("region", name="Bans"))
    # A rented cluster's start-up is in both figures. Its runs took about 300 s + 14,000 s / 8, which is 34 minutes.
    visit("/pages/task?id=churn/train")
    assert re.search(r"predicted 3[3-6]m", text_of(page.locator(".figures")))


def test_long_lists_are_paged_and_searched(page, visit):
    visit("/pages/tasks?q=Warehouse+load")
    assert page.locator("tbody tr").count() == 50
    page.get_by_role("link", name="Next").click()
    assert text_of(page.locator(".pager")) == "51 to 60 of 60 Previous"
    page.get_by_role("searchbox").fill("<nothing>")
    page.keyboard.press("Enter")
    page.get_by_text("Nothing matches “<nothing>”").wait_for()


def test_savings_agree_on_the_page_in_json_and_in_csv(world, page, visit):
    savings = world.get("/savings").json()
    by_task = {task["history_id"]: task["realised"] for task in savings["tasks"]}
    loss = by_task["churn/train"]["saving"]
    assert loss < 0
    visit("/pages/savings")
    assert f"USD {-loss:.2f} lost" in text_of(page.locator("tr", has_text="churn/train"))
    assert "No figure" in text_of(page.locator("tr", has_text="café"))
    assert not re.search("sav", page.inner_text(".unmeasured"))
    text = downloaded(page)
    assert text == world.get("/savings.csv").content.decode("utf-8-sig")
    rows = rows_of(text)
    assert float(rows["churn/train"]["realised_saving"]) == loss
    assert sum(name.startswith("'=cmd") for name in rows) == 1


def test_the_first_page_ranks_every_task_and_keeps_predictions_apart_from_what_was_measured(world, page, visit):
    seen = watch(page)
    page.set_viewport_size({"width": 380, "height": 700})
    assert visit("/pages/").url.endswith("/pages/waste")
    while "still being worked out" in page.inner_text("main"):
        page.reload()
    totals = {each["unit"]: each["realised"] for each in world.get("/savings").json()["totals"]}
    saving = totals["USD"]["saving"]
    assert f"{abs(saving):.2f} {'saved' if saving > 0 else 'lost'}" in text_of(page.locator("#measured"))
    assert len(page.locator("#measured polyline").first.get_attribute("points").split()) == 31
    assert "None of it is measured" in text_of(page.locator("#predicted"))

    rows = list(csv.DictReader(io.StringIO(downloaded(page))))
    savings = [float(row["saving"]) for row in rows]
    assert (len(rows) >= 66, savings[0] > 0, savings) == (True, True, sorted(savings, reverse=True))
    assert page.locator("#ranking tbody a").all_inner_texts() == [row["name"].lstrip("'") for row in rows[:50]]
    first = page.locator("#ranking tbody tr").first
    first.get_by_text("Why").click()
    assert "it should take" in text_of(first)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380

    visit("/pages/waste?q=cafe&order=month&days=x")
    page.get_by_role("link", name=HOSTILE_TASK).click()
    assert "/pages/task?" in page.url
    assert seen.errors == []


def test_the_savings_of_a_task_or_a_search_are_theirs_alone(world, page, visit):
    savings = {task["history_id"]: task["realised"] for task in world.get("/savings").json()["tasks"]}
    totals = page.locator(".accounts section:not(.unmeasured) .value")
    visit("/pages/task?id=churn/train")
    page.get_by_role("link", name="See its savings").click()
    assert totals.all_inner_texts() == [f"{-savings['churn/train']['saving']:.2f} lost"]
    assert list(rows_of(downloaded(page))) == ["churn/train"]

    visit("/pages/savings?q=churn")
    both = savings["churn/train"]["saving"] + savings["churn/features"]["saving"]
    assert totals.all_inner_texts() == [f"{abs(both):.2f} {'saved' if both > 0 else 'lost'}"]
    visit("/pages/savings?id=churn/tr")
    assert "No run of this task was resized" in page.inner_text("main")


def test_the_csv_follows_the_period_and_the_search_beside_it(page, visit):
    visit("/pages/savings?q=sales&days=90")
    assert [row["resized_runs"] for row in rows_of(downloaded(page)).values()] == ["16"] * 3
    page.get_by_label("Period").select_option("7")
    page.get_by_role("searchbox").fill("ingest")
    assert [(name, row["resized_runs"]) for name, row in rows_of(downloaded(page)).items()] == [("sales/ingest", "6")]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("task?id=sales/ingset", 404, "sales/ingest"),
        ("task?id=%00%ff", 404, "No run of this task"),
        ("run?dag_id=none", 404, "No such run"),
        ("plan?number=99999999999999&id=%00", 404, "no such plan"),
        ("nowhere", 404, "no page at this address"),
        ("tasks?page=999&key=1", 200, "Previous"),
        ("savings?days=%C2%B2&page=-1", 200, "Realised"),
    ],
)
def test_a_mistyped_address_still_gives_a_page(world, path, status, words):
    reply = world.get(f"/pages/{path}")
    assert (reply.status_code, words in reply.text, "<nav" in reply.text) == (status, True, True)
