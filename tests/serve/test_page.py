from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.serve.browser import chromium
from tests.serve.helpers import AWKWARD, EXTREMES, NAMES, feed, served

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """Fails its test on any script error, or any complaint, such as a breach of the CSP."""
    opened, complaints = browser.new_page(http_credentials={"username": "", "password": "s3"}), []
    opened.on("pageerror", lambda error: complaints.append(error))
    opened.on("console", lambda message: complaints.append(message.text))
    opened.complaints = complaints
    yield opened
    opened.close()
    assert not complaints


def show(page, client, **place):
    page.goto(f"{client.url}/#{urlencode(place)}")
    expect(page).to_have_title(f"{place['key']} · {place['model']} · streamer")


def test_every_family_is_drawn_from_this_server_alone(live, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    for model in NAMES:
        for key in ["all"] if model == "network" else ["once", "a"]:
            show(page, live, model=model, key=key)
            panels = live.get(f"/v1/models/{model}/picture", key=key)["panels"]
            expect(page.locator("#key h3")).to_have_text([panel["title"] for panel in panels])
            expect(page.locator(".canvas svg:empty")).to_have_count(0)
            assert "NaN" not in page.content()
        expect(page.locator("#fit .dot").first).to_be_visible()
    assert all(url.startswith(live.url) for url in requested)


def test_extreme_numbers_can_be_drawn(live, page):
    for model in "logged", "plane":
        for key in EXTREMES:
            show(page, live, model=model, key=key)
            expect(page.locator(".canvas svg:empty")).to_have_count(0)
            assert "NaN" not in page.content()


def test_an_alert_leads_to_its_marked_value(live, page):
    show(page, live, model="gmm", key="b")
    page.locator("a.alert").first.click()
    expect(page.locator("#key h2")).to_have_text("a")
    expect(page.locator(".why")).to_contain_text("Saw 130")
    expect(page.locator(".mark")).to_have_text("value 130")
    assert page.locator("path.part").count() >= 2


def test_keys_are_found_and_shown_as_text(live, page):
    show(page, live, model="categorical", key="a")
    expect(page.locator(".bar bdi")).to_have_text(["left", AWKWARD[0]])
    for key in AWKWARD[0], AWKWARD[-1]:
        page.fill("#search", key[1:6])
        expect(page.locator("a.ranked .key")).to_have_text([key])
        page.press("#search", "Enter")
        expect(page.locator("#key h2")).to_have_text(key)
    assert page.locator("main img").count() == 0


def test_keys_are_ranked(live, page):
    show(page, live, model="beta", key="a")
    page.select_option("#ranking", "-upper")
    lowest = live.get("/v1/models/beta/top", by="upper", ascending=True, limit=50)["keys"]
    for place, entry in enumerate(lowest):
        expect(page.locator("a.ranked .key").nth(place)).to_have_attribute("title", entry["key"])


def test_it_follows_a_daemon_with_a_token_from_empty_to_gone(page, monkeypatch):
    monkeypatch.setenv("STREAMER_TOKEN", "s3")
    with served("run", "--family", "normal", "--no-state", "--emit", "none") as client:
        page.goto(client.url)
        expect(page.locator("#keys")).to_have_text("This model has no keys yet.")
        feed(client, [{"key": "k", "value": 1e9 + i / 10} for i in range(5)])
        expect(page.locator("#key .stats")).to_contain_text("1,000,000,000.2")
        assert not page.complaints
    expect(page.locator("#problem")).to_contain_text("does not answer")
    page.goto("about:blank")
    page.complaints.clear()
