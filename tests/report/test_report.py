import re
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pytest
from support import hourly, quick_run, showers, simulated_records

from riverlens.clock import HOUR

HOSTILE = "</script><img src=x onerror=alert(1)><a href='https://example.org'>x</a>"


@pytest.fixture(scope="module")
def page(open_page, tmp_path_factory):
    series = {"rain_forest": {"label": HOSTILE}}
    run = quick_run(simulated_records(), ("1h", "6h"), name=HOSTILE, series=series)
    page = open_page(run.save(tmp_path_factory.mktemp("report") / "run"))
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return page


def test_every_figure_draws_offline(page):
    plots = page.locator(".plot:visible")
    assert plots.count() >= 8
    assert all(plot.locator("svg.main-svg").count() for plot in plots.all())


def test_users_text_stays_text(page):
    assert page.inner_text("h1") == HOSTILE
    assert f"rain at {HOSTILE}" in page.locator(".legendtext").all_text_contents()
    assert page.locator("main img, main a").count() == 0


def test_the_hydrograph_zooms_with_its_rain(page):
    plot = page.locator("section:has(h2:text-is('Hydrograph')) .plot:visible").first
    plot.scroll_into_view_if_needed()
    spans = "(plot) => ['xaxis', 'xaxis2'].map((axis) => plot._fullLayout[axis].range.join())"
    before, box = plot.evaluate(spans), plot.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 300)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 302, steps=4)
    page.mouse.up()
    after = plot.evaluate(spans)
    assert after[0] == after[1] != before[0]


def test_the_lead_buttons_switch_the_figures(page):
    for lead in ("6 h", "1 h"):
        page.click(f"nav button:text-is('{lead}')")
        for title in ("Findings", "Floods"):
            text = page.inner_text(f"section:has(h2:text-is('{title}')) [data-lead]:visible")
            assert f"its peak, {lead} ahead" in text


def test_zoom_and_open_folds_outlast_a_change_of_lead_and_downloads_name_it(page):
    floods = page.locator("section:has(h2:text-is('Floods'))")
    plot, fold = floods.locator(".plot:visible").first, floods.locator("details:visible")
    span, names = ["2024-10-01", "2024-10-02"], []
    for lead in ("1 h", "6 h"):
        page.click(f"nav button:text-is('{lead}')")
        plot.scroll_into_view_if_needed()
        plot.locator("svg.main-svg").first.wait_for()
        if not names:
            plot.evaluate("(plot, span) => Plotly.relayout(plot, {'xaxis2.range': span})", span)
            fold.evaluate("(fold) => (fold.open = false)")
        assert plot.evaluate("(plot) => plot._fullLayout.xaxis2.range") == span
        assert not fold.evaluate("(fold) => fold.open")
        names.append(plot.evaluate("(plot) => plot._context.toImageButtonOptions.filename"))
    assert re.fullmatch(r"floods-\d+-[a-z]+-2024-flow-1h", names[0])
    assert names[1] == names[0].replace("1h", "6h")


def test_on_a_phone_no_axis_title_is_cut_off(page, open_page):
    phone = open_page(url2pathname(urlparse(page.url).path), width=375)
    phone.evaluate("dispatchEvent(new Event('beforeprint'))")
    outside = """() => [...document.querySelectorAll('[class*=title] > text')].filter((t) => {
        const [own, plot] = [t, t.closest('.plot')].map((one) => one.getBoundingClientRect());
        return own.width && (own.left < plot.left - 1 || own.right > plot.right + 1);
    }).map((title) => title.textContent)"""
    assert phone.locator(".g-xtitle text").count() > 5
    assert phone.evaluate(outside) == []
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_term_is_explained_once_where_it_first_appears(page):
    assert page.inner_text("main").count("The folds are stretches") == 1
    assert "The folds are stretches" in page.inner_text("#section-1")


def test_a_dry_test_period_verifies_nothing_and_the_folds_lead():
    rain = showers(3000) * (np.arange(3000) < 2000)
    run = quick_run(hourly(flow=1 + np.convolve(rain, np.hanning(12))[:3000], rain=rain))
    findings = run.findings()
    assert any("not verified on floods" in caution for caution in run.cautions)
    assert findings[: len(run.cautions)] == list(run.cautions)
    skill = next(finding for finding in findings if "against persistence" in finding)
    assert skill.startswith("In the folds")
    assert "In the test period (no flood)" in skill
    assert not any("rests most on" in finding for finding in findings)
    cause = next(finding for finding in findings if "counted most" in finding)
    assert re.search(r"Rain counted most in the forecasts issued (at|from) 2021-", cause)
    assert run.tables["local_floods"].is_unseen.all()
    assert "not verified on floods" in run.report()


def test_the_flood_figures_add_up_to_the_hindcast():
    run = quick_run(simulated_records())
    parts = run.tables["flood_contributions"].groupby(["peak_time", "valid_time"])
    totals = (parts.contribution.sum() + parts.base.first()).droplevel("peak_time")
    forecasts = run.hindcast.set_index("valid_time").forecast
    assert len(totals) > 50
    np.testing.assert_allclose(totals, forecasts[totals.index], rtol=1e-9)


def test_a_crest_that_the_gauge_missed_gets_no_peak_error():
    frame = simulated_records()
    crest = frame.flow["2024-10-01":"2024-10-31"].idxmax()
    frame.loc[crest - HOUR : crest + HOUR, "flow"] = np.nan
    scores = quick_run(frame).tables["event_scores"].set_index("peak_time").sort_index()
    cut_short = scores.loc[crest - 2 * HOUR : crest + 2 * HOUR].iloc[0]
    assert cut_short.peak_in_gap
    assert cut_short[["peak_error_percent", "timing_error_hours"]].isna().all()


def test_a_river_that_first_flows_in_the_test_period():
    rain = showers(1200)
    flow = np.convolve(rain, np.hanning(12))[:1200] * (np.arange(1200) > 1000)
    assert "has learned nothing" in quick_run(hourly(flow=flow, rain=rain)).report()
