import pytest
from playwright.sync_api import expect

from tests.api.known import TOKEN

pytestmark = pytest.mark.slow


def test_the_reference_asks_for_the_token_loads_nothing_from_elsewhere_and_can_call_the_service(page, guarded):
    url, addresses = guarded[0], []
    page.on("request", lambda request: addresses.append(request.url))
    assert page.goto(f"{url}/docs").status == 401
    for token, shown in [("wrong", "The token is missing or wrong"), (TOKEN, "/optimize")]:
        page.get_by_label("The service's token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown).first).to_be_visible(timeout=30_000)

    page.get_by_text("/predict", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{url}/predict") as reply:
        page.get_by_role("button", name="Execute").click()
    assert reply.value.status == 200
    assert all(address.startswith((f"{url}/", "data:")) and "a-token" not in address for address in addresses)


def test_without_a_token_it_opens_at_once(page, unguarded):
    assert page.goto(f"{unguarded[0]}/docs").status == 200
    expect(page.get_by_text("/optimize").first).to_be_visible(timeout=30_000)
    expect(page.get_by_label("The service's token")).to_be_hidden()
