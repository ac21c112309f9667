"""The page, in a real browser. All of its tests are here, so that they share one."""

import re
import signal
from contextlib import ExitStack, chdir
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from testbed.running import free_port
from tests.serve import story
from tests.serve.browser import chromium, proxy, show
from tests.serve.helpers import AWKWARD, EXTREMES, NAMES, feed, served
from tests.serve.story import BLIP, SLOW

expect.set_options(timeout=30_000)

PHONE = {"width": 375, "height": 667}
CUT_OFF = """() => [...document.querySelectorAll("html, main :not(svg *, input, .list, pre)")]
  .filter((it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1)
  .map((it) => it.outerHTML.slice(0, 200))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "models.yaml").write_text(story.MODELS)
    with ExitStack() as stack:
        with chdir(folder):
            client = stack.enter_context(served("run", "--config", "models.yaml"))
        feed(client, story.morning())
        yield client


@pytest.fixture
def page(browser):
    """Fails its test on any script error, or any complaint, such as a breach of the CSP."""
    login = {"username": "", "password": "s3"}
    opened, complaints = browser.new_page(http_credentials=login, ignore_https_errors=True), []
    opened.on("pageerror", lambda error: complaints.append(error))
    opened.on("console", lambda it: "Failed to load" in it.text or complaints.append(it.text))
    yield opened
    opened.context.close()
    assert not complaints


def incident(page, key, status):
    return page.locator(f"a.incident.{status}").filter(has=page.get_by_text(key, exact=True))


def test_it_opens_on_what_is_still_wrong(site, page):
    show(page, site)
    expect(page.locator(".now h2")).to_have_text("31 incidents are open")
    slow = incident(page, SLOW, "open")
    expect(slow).to_contain_text(re.compile(r"(59|60)\d .*usual 1(19|20|21).*for 1 min 39 s"))
    expect(page.locator(".group", has=slow)).to_contain_text("Since Thu 14 Mar 2024, 10:50")
    expect(slow.locator(".cause")).to_contain_text("host canary")
    expect(page.locator(".now")).not_to_contain_text(BLIP)
    expect(page.locator(".past a.incident")).to_contain_text([BLIP])

    hosts = page.locator(".now .group", has_text="30 began together")
    hosts.get_by_text("and 26 more").click()
    expect(page.locator(".together .more")).to_contain_text("The first 20 of 30")
    page.get_by_text("Show more").click()
    expect(page.locator(".together .key")).to_have_count(30)
    assert {*page.locator(".together .key").all_inner_texts()} == {*story.FAILING}

    page.get_by_role("link", name="Incidents").click()
    page.locator(".strip a").click()
    expect(page.locator(".detail h2")).to_have_text(f"latency / {BLIP}")
    expect(page.locator(".detail .pill")).to_have_text("recovered")


def test_an_incident_is_drawn_against_what_was_usual_in_one_named_zone(site, page):
    show(page, site)
    incident(page, SLOW, "open").click()
    expect(page.locator(".detail rect.span")).to_be_visible()
    band, last = page.locator("path.band").last, page.locator("circle.outside").last
    assert last.bounding_box()["y"] < band.bounding_box()["y"] - 100
    page.locator("sized-chart").press("ArrowLeft")
    expect(page.locator(".crosshair")).to_contain_text(re.compile(r"10:51.*: (59|60)\d.*usually 1"))
    expect(page.locator("sized-chart")).to_contain_text("America/New_York")
    page.get_by_label("Time zone").select_option("UTC")
    expect(page.locator(".detail .stats")).to_contain_text("Thu 14 Mar 2024, 14:50")

    page.get_by_text("This key now").click()
    expect(page.locator(".legend")).to_have_text(["actual", "usual", "incident", "forecast"])
    expect(page.locator("sized-chart")).to_contain_text("UTC")
    page.get_by_role("link", name="Posterior").click()
    expect(page.locator(".detail h3").first).to_have_text("The next value")
    page.get_by_role("link", name="latency").click()  # its events' times have three offsets
    alerts = page.locator("a.alert .lasted")
    expect(alerts.first).to_be_visible()
    assert all("14 Mar 2024, 14:5" in time for time in alerts.all_inner_texts())


def test_an_incident_is_followed_across_a_restart_behind_a_proxy(page, monkeypatch):
    monkeypatch.setenv("STREAMER_TOKEN", "s3")
    Path("models.yaml").write_text(story.MODELS)
    port, command = free_port(), ("run", "--config", "models.yaml")
    with proxy(port) as base:
        with served(*command, listen=port) as client:
            page.goto(base)
            expect(page.locator(".now h2")).to_have_text("No incident is open")
            feed(client, story.requests(0, story.END))
            incident(page, SLOW, "open").click()
            link, why = page.url, page.locator(".story").inner_text()
            assert re.fullmatch(rf"{base}/\?incident=\w+", link)
            client.daemon.stop()
        problem = page.get_by_role("alert")
        expect(problem).to_contain_text(re.compile(r"Not answering since .* \(HTTP 502\)"))
        expect(page.locator(".status")).to_have_text("not answering")
        expect(page.locator(".story")).to_have_text(why)

        with served(*command, listen=port) as client:
            expect(problem).to_have_count(0)
            expect(page.locator(".detail .pill")).to_have_text("open")
            feed(client, story.requests(story.END, story.END + 200))
            expect(page.locator(".detail .pill")).to_have_text("recovered")
            client.daemon.stop()
        with served("serve", "--state", "state.db", listen=port):
            page.goto(link)
            expect(page.locator(".status")).to_contain_text("checkpoint")
            expect(page.locator(".story")).to_have_text(why)
            expect(page.locator(".detail rect.span")).to_be_visible()
            page.get_by_role("link", name="Incidents").click()
            expect(incident(page, SLOW, "resolved")).to_contain_text(why)

            stranger = page.context.browser.new_page(
                http_credentials={"username": "", "password": "wrong"}, ignore_https_errors=True
            )
            assert stranger.goto(link).status == 401
            expect(stranger.locator("body")).to_contain_text("give it as the password")
            stranger.context.close()


def test_a_frozen_daemon_is_not_called_live(site, page):
    show(page, site)
    expect(page.locator(".status .pill")).to_have_text("live")
    site.daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("Not answering since")
        expect(page.locator(".status")).to_have_text("not answering")
    finally:
        site.daemon.process.send_signal(signal.SIGCONT)


def test_an_experiment_opens_on_its_comparison(site, page):
    show(page, site, model="signups")
    rows = page.locator("tbody tr")
    expect(rows.locator(".key")).to_have_text(list(story.ARMS))
    expect(rows.locator("[data-label=seen] b")).to_have_text(
        [f"{signups} of 1,000" for signups in story.ARMS.values()]
    )
    expect(page.locator("a.ranked > span:nth-child(2)")).to_have_text(["1,000"] * len(story.ARMS))
    answer = site.get("/v1/models/signups/compare", key=list(story.ARMS))
    expect(rows.nth(1)).to_contain_text(f"{answer['keys'][1]['prob_best']:.1%}")
    expect(rows.nth(1)).to_contain_text(f"{answer['lift'][0]['median']:+.0%}")
    expect(page.locator(".best .key")).to_have_text("bold")

    page.get_by_text("Compare keys").click()
    page.locator("a.ranked", has_text="control").click()
    page.get_by_text("Lower is better").click()
    page.reload()
    expect(rows.locator(".key")).to_have_text(["bold", "video"])
    expect(page.locator(".best .key")).to_have_text("video")


def test_the_address_holds_the_view(site, page):
    show(page, site, model="load")
    expect(page.locator(".keys .more")).to_contain_text("The first 50 of 60")
    page.get_by_label("Ranking").select_option("-upper")
    page.get_by_label("Search keys").press_sequentially("WEB-5")
    asked = {"by": "upper", "ascending": True, "containing": "web-5", "limit": 50}
    lowest = [entry["key"] for entry in site.get("/v1/models/load/top", **asked)["keys"]]
    expect(page.locator(".ranked .key")).to_have_text(lowest)
    page.locator("a.ranked").nth(2).click()
    page.goto(page.url)
    expect(page.locator(".ranked .key")).to_have_text(lowest)
    expect(page.locator(".detail h2")).to_have_text(lowest[2])
    expect(page.get_by_label("Search keys")).to_have_value("WEB-5")

    show(page, site, model="nothing")
    expect(page.locator("main")).to_contain_text("There is no model nothing")
    show(page, site, incident="0")
    expect(page.locator("main")).to_contain_text("there is no incident '0'")
    page.goto(f"{site.url}/#{urlencode({'model': 'sky', 'key': 'all', 'at': 'rain, heavy'})}")
    expect(page.locator(".bar.marked bdi")).to_have_text("rain, heavy")


def test_enter_opens_the_key_that_was_typed_however_slow_the_list(site, page):
    show(page, site, model="latency")
    held = []
    page.route("**/top?*", lambda route: held.append(route))
    page.get_by_label("Search keys").fill("jfk|lax-2")
    with page.expect_request("**/top?*"):
        page.keyboard.press("Enter")
    expect(page.locator(".ranked .key")).to_have_count(3)
    page.unroute("**/top?*")
    expect(page.locator(".detail h2")).to_have_text("JFK|LAX-2")


@pytest.mark.parametrize("size", [PHONE, {"width": 1280, "height": 720}])
def test_nothing_is_cut_off_and_the_explanation_is_on_screen(site, page, size):
    page.set_viewport_size(size)
    show(page, site)
    assert not page.evaluate(CUT_OFF)
    incident(page, SLOW, "open").click()
    expect(page.locator(".story")).to_be_in_viewport(ratio=1)
    assert not page.evaluate(CUT_OFF)
    show(page, site, model="load")
    page.locator("a.ranked").last.click()
    expect(page.locator(".detail h2")).to_be_in_viewport(ratio=1)
    for place in {"model": "signups"}, {"model": "load", "key": "web-59", "at": 30}:
        show(page, site, **place)
        assert not page.evaluate(CUT_OFF)
    expect(page.locator("output")).to_contain_text(re.compile(r"p = [\d.]+e-\d+ "))
    show(page, site, model="latency", key=SLOW)
    assert not page.evaluate(CUT_OFF)
    show(page, site, model="net", key="all")
    expect(page.locator(".detail h3")).to_have_count(len(story.NODES))
    assert len({*page.locator("figure", has_text="child |").locator("bdi").all_inner_texts()}) == 8
    assert not page.evaluate(CUT_OFF)


def test_the_keyboard_keeps_its_place_while_data_arrives(site, page):
    show(page, site, model="load", limit=60)
    for key in "/", "Tab", "Tab", "End", "ArrowUp":
        page.keyboard.press(key)
    focused, keys = page.locator("a.ranked:focus .key"), page.locator(".keys .list")
    key, scrolled = focused.inner_text(), keys.evaluate("it => it.scrollTop")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.fit h3'))")
    late = story.morning()[-1]["time"]
    feed(site, [{"time": late, "kind": "load", "host": "web-59", "load": 10}] * 2)
    expect(page.locator(".ranked .key").first).to_have_text("web-59")
    expect(focused).to_have_text(key)
    assert keys.evaluate("it => it.scrollTop") == pytest.approx(scrolled, abs=30) != 0
    assert page.evaluate("String(getSelection())") == "Is it learning?"
    page.keyboard.press("Enter")
    expect(page.locator("#view:focus h2").first).to_have_text(key)
    page.keyboard.press("Shift+Tab")
    expect(focused).to_have_text(key)


def test_every_family_is_drawn_from_this_server_alone(live, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    for model in NAMES:
        keys = ["all"] if model == "network" else ["once", "a"]
        show(page, live, model=model, key=keys[-1])
        for key in keys:
            show(page, live, model=model, key=key, view="posterior")
            panels = live.get(f"/v1/models/{model}/picture", key=key)["panels"]
            assert page.locator(".detail h3").all_inner_texts() == [it["title"] for it in panels]
    for key in EXTREMES:
        for model in "logged", "plane":
            show(page, live, model=model, key=key, view="posterior")
    show(page, live, model="logged", key="spike")
    assert all(url.startswith(live.url) for url in requested)


def test_an_alert_with_no_timeline_leads_to_its_marked_value(live, page):
    show(page, live, model="plane")
    expect(page.locator(".fit .dot").first).to_be_visible()
    page.locator("a.alert").first.click()
    expect(page.locator(".detail h2")).to_have_text("a")
    expect(page.locator(".mark").first).to_contain_text("(22.5, 130)")


def test_keys_are_found_and_shown_as_text(live, page):
    show(page, live, model="categorical", key="a")
    expect(page.locator(".bar bdi")).to_have_text(["left", AWKWARD[0]])
    for key in AWKWARD[0], AWKWARD[-1]:
        page.fill("#search", key[1:6])
        expect(page.locator("a.ranked .key")).to_have_text([key])
        page.press("#search", "Enter")
        expect(page.locator(".detail h2")).to_have_text(key)
    assert page.locator("main img").count() == 0
