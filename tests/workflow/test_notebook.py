"""What a notebook shows, and the figures that a paper takes from a report."""

from xml.etree import ElementTree

import pytest
from support import quick_run, simulated_records

import riverlens as rl

NAME = '"></iframe><script>alert(1)</script> & weir'


@pytest.fixture(scope="module")
def run():
    return quick_run(simulated_records(), ("1h", "6h"), name=NAME)


@pytest.fixture
def cell(open_page, tmp_path):
    """The frame in which a browser shows a result, as it would in a notebook."""

    def show(result):
        (path := tmp_path / "cell.html").write_text(result._repr_html_(), encoding="utf-8-sig")
        return open_page(path).frames[1]

    return show


def test_a_run_shows_its_findings_without_the_drawing_script(run, cell):
    frame = cell(run)
    assert frame.inner_text("h1") == NAME
    assert frame.locator("li").all_inner_texts()[-1] == run.findings()[-1]
    assert "Hydrograph" in frame.inner_text("main")
    assert len(run._repr_html_()) < 20_000


def test_a_section_is_drawn_whole_at_its_lead_and_downloads_as_vectors(run, cell):
    frame = cell(run.show("floods", lead="1h"))
    assert frame.locator("h2").all_inner_texts() == ["Floods"]
    assert "its peak, 1 h ahead" in frame.inner_text("main")
    frame.wait_for_function("innerHeight > 400 && innerHeight >= document.body.scrollHeight")

    plot = frame.locator(".plot:visible").first
    plot.hover()
    with frame.page.expect_download() as started:
        plot.locator(".modebar-btn[data-title^='Download']").click()
    assert started.value.suggested_filename == "floods-23-august-2024-flow-1h.svg"
    drawing = ElementTree.parse(started.value.path()).getroot()
    assert float(drawing.get("width")) == pytest.approx(plot.bounding_box()["width"], abs=1)
    assert "Observed" in drawing.itertext()
    assert drawing.findall(".//{*}path[@class='js-line']")
    assert not drawing.findall(".//{*}image")


def test_figures_are_those_of_the_lead_and_none_needs_webgl(run):
    report = run.show()
    near, far = (report.at_lead(hours).only("Hydrograph").figures[0] for hours in (1, 6))
    assert near.to_json() != far.to_json()
    kinds = {trace.type for figure in report.figures for trace in figure.data}
    assert "scatter" in kinds
    assert not [kind for kind in kinds if kind.endswith(("gl", "3d"))]
    with pytest.raises(rl.InputError, match='Did you mean "Floods"'):
        report.only("flood")
    with pytest.raises(rl.InputError, match="It draws 1 h and 6 h"):
        report.at_lead(2)


def test_a_forecast_shows_as_its_bulletin(run, cell):
    assert cell(run.forecast()).locator(".plot :is(.past, .ahead)").count() == 2
    assert "does not mean no flood" in cell(run.no_forecast("the feed is down")).inner_text("body")


def test_results_print_in_words(run, tmp_path):
    assert "forecasts flow at 1 h, 6 h" in repr(run.study)
    assert "90 % band" in repr(run.forecast())
    assert "LIME says" in repr(run.explain())
    assert "does not mean no flood" in repr(run.no_forecast("the feed is down"))
    assert "hindcast" in repr(rl.load(run.save(tmp_path / "run").parent).tables)
