"""The desk on the page, from the first draft to the all-clear."""

import json
import os
import shutil

import httpx
import pytest
from local_server import local_server
from playwright.sync_api import expect

import riverlens as rl
from riverlens.serving.drawing import RiverMap
from riverlens.serving.watching import _shapes

expect.set_options(timeout=30_000)

FIREFOX = shutil.which("firefox"), shutil.which("geckodriver")


@pytest.fixture
def public(basin):
    """The messages that a public recipient has taken, in a flood at "town"."""
    heard = []
    with local_server(lambda asked: heard.append(json.loads(asked.body)["message"]) or "") as hook:
        with basin.editing() as tables:
            tables["duty"]["public"] = [f"json://{hook.host}/"]
        basin.flood("town")
        yield heard


@pytest.mark.parametrize("width", [1400, 360])
def test_a_forecaster_works_a_flood(basin, public, serve, open_page, width):
    board = serve(basin.run, has_desk=True)
    page = open_page(f"{board.url}/?token={board.access.token}", width)
    assert "token" not in page.url
    expect(page.locator("h1")).to_contain_text("Major draft at")
    page.get_by_label("On duty").fill("<i>Duty")
    page.locator(".places li").first.click()

    words = page.locator("#draft [name=texts]")
    words.fill("Leave <img src=x onerror=alert(1)> now.")
    with basin.editing() as tables:  # An hour's change of the river is under a centimetre.
        tables["sites"]["town"]["warnings"]["major"] = 0.5
    board.refresh()
    expect(page.get_by_role("status")).to_contain_text("The draft has changed")
    expect(words).to_be_focused()
    page.get_by_role("button", name="Approve and send").dblclick()
    expect(page.locator("h1")).to_contain_text("major warning")
    assert public == ["Leave <img src=x onerror=alert(1)> now."]
    expect(page.locator("#history")).to_contain_text("<i>Duty")
    expect(page.locator("#since-seen")).to_contain_text("warning from major draft to major warning")
    assert page.locator("main :is(img, i)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_role("status").click()
    page.get_by_text("Send the warning in newer words").click()
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("It reads: Major flood warning")
    assert public.pop().startswith("Major flood warning")

    page.get_by_role("status").click()
    page.get_by_text("Adjust the forecast").click()
    page.get_by_label("Change").fill("+50%")
    page.get_by_role("button", name="Adjust").click()
    expect(page.locator("main .fault").first).to_contain_text("adjusted by +50 %")

    page.get_by_role("status").click()
    page.get_by_text("Raise, hold or clear").click()
    page.locator("#set select").select_option("none")
    page.get_by_role("button", name="Set and send").click()
    expect(page.get_by_role("status")).to_contain_text("none. The model advises major")
    assert public[1].startswith("Flood warning ended")
    page.get_by_role("link", name="Handover").click()
    page.wait_for_url("**/handover")  # It returns once the stylesheet has loaded.
    expect(page.locator("body")).to_contain_text("Approve: major")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()


@pytest.mark.firefox
def test_a_draft_is_approved_in_firefox(basin, public, serve):
    """Playwright drives only its own build of Firefox, so this one goes through WebDriver."""
    from selenium import webdriver
    from selenium.webdriver.support.wait import WebDriverWait

    assert all(FIREFOX), "Install Firefox and geckodriver."
    board, options = serve(basin.run, has_desk=True), webdriver.FirefoxOptions()
    options.binary_location = os.path.realpath(FIREFOX[0])
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(FIREFOX[1])) as browser:
        browser.get(f"{board.url}/?token={board.access.token}")
        browser.find_element("id", "by").send_keys("Duty")
        browser.get(f"{board.url}/sites/town")
        browser.find_element("css selector", "[value=approve]").click()
        WebDriverWait(browser, 30).until(lambda _: browser.title.startswith("Major warning"))
        assert "Duty" in browser.find_element("id", "history").text
    assert len(public) == 1


def test_without_a_desk_the_page_shows_the_draft_and_takes_nothing(basin, public, serve):
    url = serve(basin.run).url
    page = httpx.get(f"{url}/sites/town").text
    assert ("Draft: major flood warning" in page, "<form" in page) == (True, False)
    assert httpx.post(f"{url}/desk", json={"action": "approve"}).status_code == 405


def test_an_act_needs_the_token_and_the_own_page_and_is_done_once(basin, serve, riverlens):
    board = serve(basin.run, has_desk=True)
    url, key = f"{board.url}/desk", {"Authorization": f"Bearer {board.access.token}"}
    act = {"action": "note", "words": ["Quiet."], "by": "Duty", "id": "1"}
    assert httpx.get(f"{board.url}/?token=wrong").status_code == 403
    for refused in (
        httpx.post(url, json=act),
        httpx.post(url, json=act, headers={"Authorization": "Bearer wrong"}),
        httpx.post(url, json=act, headers=key | {"Sec-Fetch-Site": "same-site"}),
        httpx.post(url, json=act, headers=key | {"Origin": "http://127.0.0.1:1"}),
        httpx.post(url, content=json.dumps(act), headers=key | {"Content-Type": "text/plain"}),
    ):
        assert refused.status_code == 403
    for faulty in ([], act | {"words": "Quiet."}, act | {"by": 3}, {}):
        assert httpx.post(url, json=faulty, headers=key).status_code == 400
    assert [httpx.post(url, json=act, headers=key).text for _ in range(2)] == ["Noted."] * 2
    assert riverlens("desk", basin.run, "history")[1].count("Duty: note, Quiet.") == 1


def test_behind_a_proxy_its_user_acts(basin, serve, riverlens):
    url = f"{serve(basin.run, has_desk=True, user_header='X-User').url}/desk"
    act = {"action": "note", "words": ["Quiet."], "by": "Someone else"}
    assert httpx.post(url, json=act).status_code == 403
    assert httpx.post(url, json=act, headers={"X-User": "duty"}).status_code == 200
    assert "duty: note" in riverlens("desk", basin.run, "history")[1]


def test_an_exercise_changes_nothing_real(basin, public, serve):
    board = serve(basin.run, has_desk=True, plays=True)
    assert not board.watch.may_move_on
    code, key = board.watch.places["town"].published.draft.code, board.access.token
    for act in ({"action": "approve", "draft": code}, {"action": "adjust", "words": ["+9"]}):
        act |= {"site": "town", "by": "Duty"}
        httpx.post(f"{board.url}/desk", json=act, headers={"Authorization": f"Bearer {key}"})
    town = board.watch.places["town"]
    assert (town.alert.level, len(town.forecast.overrides), board.watch.may_move_on) == (
        "major",
        1,
        True,
    )
    assert (public, rl.load(basin.run).forecast()["town"].overrides) == ([], [])
    assert not list(basin.folder.glob("run.*"))


def test_the_map_has_the_rivers_of_a_geojson(basin, serve):
    line = {"type": "LineString", "coordinates": [[145, -37], [145.2, -37.3]]}
    (basin.folder / "rivers.geojson").write_text(json.dumps(line))
    with basin.editing() as tables:
        tables["duty"]["map"] = "rivers.geojson"
    board = serve(basin.run)
    places = list(board.watch.places.values())
    for place, position in zip(places, [(-37, 145), (-37.1, 145.3), (-37.3, 145.2)], strict=True):
        object.__setattr__(place.site, "position", position)
    river = RiverMap(places, _shapes(basin.folder / "rivers.geojson", 0))
    first, _, last = river.nodes.values()
    assert river.backdrop == [("stream", f"M{first.x},{first.y} {last.x},{last.y}")]
    (basin.folder / "rivers.geojson").write_text("{")
    board.refresh()
    assert "[duty] map is not drawn" in httpx.get(board.url).text
