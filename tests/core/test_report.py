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
    assert "forecast 6 h ahead" in page.inner_text("section:has(h2:text-is('Floods'))")
    page.click("nav button:text-is('1 h')")
    assert "forecast 1 h ahead" in page.inner_text("section:has(h2:text-is('Floods'))")


def test_a_dry_test_period_verifies_nothing_and_the_folds_lead():
    rain = showers(3000) * (np.arange(3000) < 2000)
    run = quick_run(hourly(flow=1 + np.convolve(rain, np.hanning(12))[:3000], rain=rain))
    warning, skill, *_ = run.findings()
    assert "not verified on floods" in warning
    assert skill.startswith("In the folds")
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
