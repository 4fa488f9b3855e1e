"""The pages in Chromium, with names that try to be markup."""

import re
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest
from playwright.sync_api import expect

import riverlens as rl
from riverlens.exports.hydrograph import Hydrograph
from riverlens.serving import overview

expect.set_options(timeout=30_000)

ODD = "a b?#%é"
STATES = {
    "calm": (lambda basin: None, "No warning within 6 h", "No warning", "ok"),
    "warned": (lambda basin: basin.flood(ODD), "Major warning at", "Major warning", "ok"),
    "degraded": (
        lambda basin: basin.write(flow_alderbrook=3),
        *("Gauges in doubt at", "Degraded", "degraded"),
    ),
    "no forecast": (
        lambda basin: basin.write(flow_alderbrook=2 * 24, rain_alderbrook=2 * 24),
        *("No current forecast at", "No forecast", "no forecast"),
    ),
    "stale": (lambda basin: basin.write(hours_old=9), "No current forecast at", "Stale", "stale"),
}


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("main :is(script, img, i), main b:has-text('minor')").count() == 0


@pytest.mark.parametrize("state", STATES)
def test_each_state_is_told_in_words_on_a_desktop_and_a_phone(basin, serve, open_page, state):
    arrange, verdict, badge, condition = STATES[state]
    arrange(basin)
    url = serve(basin.run).url
    for width in (1400, 320):
        page = open_page(url, width)
        expect(page.locator("h1")).to_contain_text(verdict)
        assert page.get_by_role("alert").count() == (state == "stale")
        row = page.locator("li", has_text=basin.names[ODD])
        assert row.locator(".badge").inner_text().strip() == badge
        assert row.get_attribute("data-condition") == condition
        if state not in ("calm", "stale"):
            assert page.locator("li").first.get_attribute("data-site") == ODD
        assert page.locator(".river a").count() == 3
        assert_fits(page)

        row.click()
        expect(page.locator("h1")).to_have_text(f"{basin.names[ODD]}: {badge.lower()}")
        if condition in ("ok", "degraded"):
            assert page.locator(".plot path.ahead").bounding_box()["width"] > 20
            expect(page.locator(".now")).to_contain_text(" m ")
            assert page.locator(".now b").count() == (condition == "ok")
        else:
            expect(page.locator(".verdict")).to_contain_text("does not mean no flood")
        assert_fits(page)
        page.close()


def test_a_wide_band_flattens_no_flood_and_the_level_in_force_is_drawn(basin):
    forecast = rl.load(basin.run).forecast()["town"]
    wide = [replace(one, quantiles=one.quantiles | {0.95: 1e6}) for one in forecast.forecasts]
    graph = Hydrograph(replace(forecast, forecasts=tuple(wide), levels={}))
    assert graph.y(max(*graph.observed.dropna(), forecast.peak.value)) < 35
    assert Hydrograph(forecast, in_force="major").levels[0].label == "Major 55.27 m"


def test_the_verdict_names_the_river_where_two_sites_share_a_town():
    def warned(title):
        place = Mock(badge="Major warning", is_below=False, is_blind=False, drafted=None)
        place.configure_mock(name=title.rpartition(" at ")[2])
        place.notice.title, place.published.is_outdated = title, False
        return place

    places = [warned(title) for title in ("Ouse at York", "Foss at York", "Ure at Ripon")]
    assert overview.verdict(places) == ["Major warning at Ouse at York, Foss at York and Ripon"]


def test_the_worst_come_first_and_the_page_says_what_changed(basin, serve):
    basin.write(hours_old=1)
    board = serve(basin.run)
    with basin.editing() as tables:
        for site, height in {"top": 0.002, "town": 0.00002}.items():
            tables["sites"][site]["warnings"] = {"major": height}
    basin.write()
    board.refresh()
    page = board.files["/"].body.decode()
    assert re.findall('data-site="(t.*?)"', page) == ["town", "top"]
    assert page.count("warning from none to major") == 2


def test_the_page_updates_itself_and_says_when_it_cannot(basin, serve, open_page):
    board = serve(basin.run)
    page = open_page(f"{board.url}/sites/town", 320)
    page.get_by_text("Each lead").click()
    basin.flood("town")
    board.refresh()
    expect(page.locator("h1")).to_contain_text("major warning")
    assert page.locator("#leads").get_attribute("open") is not None
    assert_fits(page)

    basin.write(hours_old=9)
    board.refresh()
    expect(page.get_by_role("alert")).to_contain_text("No new data are arriving")
    expect(page.locator("h1")).to_contain_text("major warning")
    expect(page.locator(".hydrograph")).to_contain_text("The last forecast, which is out of date")

    board.heard -= 1000
    expect(page.get_by_role("alert")).to_contain_text("Forecasting has stopped")
    board.server.should_exit = True
    expect(page.get_by_role("alert")).to_contain_text("No answer from the server")
    assert page.title().startswith("STALE")
    page.close()


@pytest.mark.parametrize("width", [1400, 360])
def test_many_basins_are_grouped_with_the_worst_first_and_can_be_searched(
    basin, tmp_path, serve, open_page, monkeypatch, width
):
    """Five copies of three sites. In each, "top" flows into "town", and one site stands alone."""
    monkeypatch.setattr("riverlens.serving.pages.MOST_IN_FULL", 14)
    copies = [shutil.copytree(basin.folder, tmp_path / str(number)) for number in range(4)]
    basin.flood("top")
    runs = [folder / "run" for folder in copies]
    board = serve(*runs[:2], basin.run, *runs[2:])
    page = open_page(board.url, width)
    rows = page.locator(".places li:visible")

    def shown():
        return rows.evaluate_all("rows => rows.map(row => row.dataset.site)")

    assert shown() == ["3-top"]
    expect(page.locator("section.basin h2")).to_have_text(f"{basin.names['town']} major warning: 1")
    folds = page.locator("details.basin summary").all_inner_texts()
    assert sorted(text.rpartition(": ")[2] for text in folds) == list("122225")
    assert "Other places no warning: 5" in folds
    assert_fits(page)

    page.get_by_role("searchbox").fill("4-A B?#%E")
    assert shown() == [f"4-{ODD}"]
    page.get_by_role("searchbox").fill("3- llanfair")
    assert shown() == ["3-top", "3-town"]
    basin.flood("town")
    board.refresh()
    expect(page.locator("section.basin h2")).to_contain_text("major warning: 2")
    assert sorted(shown()) == ["3-top", "3-town"]
    expect(page.locator("#found")).to_have_text("2 found")
    page.get_by_role("searchbox").fill("nowhere")
    assert shown() == []
    expect(page.locator("h1")).to_contain_text("Major warning")
    page.get_by_role("searchbox").fill("")
    assert sorted(shown()) == ["3-top", "3-town"]
    page.close()
