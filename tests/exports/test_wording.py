"""Warnings are short, and say what, where, how high, when and what to do."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from cap_support import read_cap
from service_support import HOUR, LEVELS, OVER, PEAK, RISING

import riverlens as rl
from riverlens.exports import FORMATS
from riverlens.exports.wording import word_warning
from riverlens.issuing.forecast import Span
from riverlens.study.duty import LANGUAGES, DutySettings
from riverlens.warning_state import Level

MAJOR = Level(LEVELS["major"], "major")


@pytest.fixture
def forecast(service):
    """Of a time, after any edits."""

    def at(time):
        service.move_to(time)
        return rl.load(service.run).forecast()

    return at


def test_every_warning_is_short_in_every_language(service, forecast):
    service.tables["target"]["impacts"] = {"major": "Low streets and the camp site flood."}
    service.edit(languages=list(LANGUAGES))
    for time in (RISING, PEAK - 8 * HOUR, PEAK - 4 * HOUR, PEAK, OVER):
        own = forecast(time)
        for notice in (own, replace(own, title="The Long River at " * 9)):
            for text in word_warning(notice, MAJOR).texts:
                assert len(text.body.split()) <= 60
                assert len(text.sms) <= 160
                assert "camp site" in text.body
                assert not re.search("%|model|{", text.body)


def test_a_warning_says_how_high_and_when_and_compares(service, forecast):
    service.tables["target"]["floods"] = {"1974": 90, "1916": 900}
    service.edit(cap={"instruction": {"en": "Move to high ground."}})
    [text] = word_warning(forecast(PEAK - 5 * HOUR), MAJOR).texts
    assert re.match(
        r"Major flood warning: Mill\. .*100 m3/s.* \d+ m3/s .* \w+day \d\d:00", text.body
    )
    assert "above the 1974 flood (90 m3/s)" in text.body
    assert text.body.endswith("Move to high ground.")


def test_a_peak_below_the_level_is_not_named(service, forecast):
    service.edit({"major": 250})
    rising = forecast(RISING)
    assert (rising.peak.value < 250, rising.peak.trend) == (True, "rising")
    [text] = word_warning(rising, Level(250, "major")).texts
    assert rising.target.number(rising.peak.value) not in text.body


def test_cap_has_an_info_for_each_language(service, forecast):
    service.edit(languages=["en", "es", "fr-CA", "de"])
    read_cap(text := FORMATS["cap"](forecast(PEAK)))
    infos = ElementTree.fromstring(text.encode()).findall("{*}info")
    assert [info.findtext("{*}language") for info in infos] == ["en", "es", "fr-CA", "de"]
    assert len({info.findtext("{*}description") for info in infos}) == 4
    with pytest.raises(ValueError, match="needs a template"):
        DutySettings(languages=["cy"])


@pytest.mark.parametrize(
    ("template", "body", "has_fault"),
    [
        (
            "Rhybudd {{ level }}, {{ place }}: {{ threshold }}",
            "Rhybudd major, Mill: 100 m3/s",
            False,
        ),
        ("{{ plaec }}", "Major flood warning", True),
        ("{{ place.__class__.__mro__ }}", "Major flood warning", True),
    ],
)
def test_a_template_words_it_unless_it_is_faulty(service, forecast, template, body, has_fault):
    (service.folder / "warning.txt").write_text(template)
    service.edit(languages="cy", template="warning.txt")
    wording = word_warning(forecast(PEAK), MAJOR)
    assert (wording.texts[0].body[: len(body)], bool(wording.fault)) == (body, has_fault)


def test_a_service_with_little_room_gets_the_sms(service, riverlens, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 160)
    service.edit(public=[service.address("public")])
    service.at(PEAK)
    riverlens("desk", service.run, "status")
    riverlens("desk", service.run, "approve")
    assert service.heard["public"][0][1] == service.place.published.draft.texts[0].sms


def test_the_terminal_leads_with_the_danger_and_keeps_the_rest_for_details(service, riverlens):
    service.move_to(PEAK + 4 * HOUR)
    short, long = (riverlens("forecast", service.run, *more)[1] for more in ([], ["--details"]))
    assert short.splitlines()[2].startswith("Above the major level.")
    assert len(short.splitlines()) <= 25 - 12 + 3
    assert (short.count("\n!"), "Cautions:" in short, "Cautions:" in long) == (1, False, True)
    assert re.search("recede|recession", long)
    assert "no clear cause" not in long


def test_words_promise_no_more_than_the_forecast(forecast):
    own = forecast(RISING)
    for chance, words in ((0.9, "is expected to pass"), (0.4, "may pass")):
        outlooks = tuple(replace(one, chance=chance) for one in own.warnings)
        assert words in word_warning(replace(own, warnings=outlooks), MAJOR).texts[0].body
    rising = replace(own, peak=replace(own.peak, trend="rising"))
    assert "or more by" in word_warning(rising, MAJOR).texts[0].sms


def test_a_record_since_the_fit_is_the_record(service, forecast):
    service.river.loc[RISING - 30 * HOUR :, ["flow", "flow_upstream", "rain_forest"]] *= 1.5
    assert forecast(OVER).record == pytest.approx(service.river.flow.max(), rel=1e-4)


def test_a_draft_of_another_level_has_another_code_whatever_the_template(service, forecast):
    (service.folder / "words.txt").write_text("{% set headline = 'Flood' %}{% set sms = 'Go' %}Go")
    service.edit(template="words.txt")
    own = forecast(PEAK)
    assert word_warning(own, MAJOR).code != word_warning(own, Level(40, "minor")).code


def test_a_river_that_is_falling_is_not_said_to_go_much_higher(forecast, monkeypatch):
    monkeypatch.setattr("riverlens.exports.wording.may_be_too_low", lambda _: True)
    assert "much higher" in word_warning(forecast(RISING), MAJOR).texts[0].body
    assert "much higher" not in word_warning(forecast(PEAK + 30 * HOUR), MAJOR).texts[0].body


def test_a_dead_gauges_last_reading_is_not_given_as_the_present(service, forecast):
    service.kill_gauges("flow", start=PEAK - 4 * HOUR)
    own = forecast(PEAK)
    assert "The last good reading was" in word_warning(own, MAJOR).texts[0].body


def test_long_impacts_are_cut_and_what_to_do_is_kept(service, forecast):
    service.tables["target"]["impacts"] = {"major": "Streets flood. " * 40}
    service.edit()
    body = word_warning(forecast(PEAK), MAJOR).texts[0].body
    assert (len(body.split()), body.endswith("floodwater.")) == (60, True)


@pytest.mark.parametrize(("chance", "word"), [(0.4, "possible"), (0.6, "expected")])
def test_a_level_is_expected_only_if_more_likely_than_not(forecast, chance, word):
    rising = forecast(RISING)
    crossing = Span(rising.issue_time, rising.forecasts[-1].valid_time)
    # A few high traces can lift the forecast above a level that most of them miss.
    outlook = {"chance": chance, "earliest": crossing, "expected": crossing, "is_warned": True}
    rising = replace(rising, warnings=(replace(rising.warnings[-1], **outlook),))
    for format in ("table", "html"):
        assert set(re.findall(r"(\w+) by (?:\w+ )?\d\d:00", FORMATS[format](rising))) == {word}
