"""The desk by command: the model drafts, and a forecaster decides."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from cap_support import read_cap
from service_support import CALM, DAY, HOUR, OVER, PEAK, RISING

import riverlens as rl
from riverlens.desk.act import Act
from riverlens.desk.acting import carry_out
from riverlens.desk.station import Station
from riverlens.exports.messages import Standing, bundled, message_of
from riverlens.issuing.alerts import rules_of
from riverlens.warning_state import Assessed, Sign, WarningState, advance

MINUTE = pd.Timedelta(minutes=1)


@pytest.fixture
def desk(service, riverlens):
    """The command, at a river with a public. Gives its output, or else its error."""
    service.edit(public=[service.address("public")])

    def command(*words, status=0):
        code, out, err = riverlens("desk", service.run, *words)
        assert code == status, err
        return err if status else out

    def state():
        own = json.loads(command("status", "--format", "json"))["sites"]["run"]
        return own["computed"], own["draft"], own["in_force"]

    def answer(*words):
        """Read the draft, and then act on it."""
        command("status")
        return command(*words)

    command.state = state
    command.answer = answer
    return command


def told(service):
    return [title for title, _ in service.heard.get("public", [])]


def test_the_public_and_cap_get_only_what_was_approved(service, desk):
    assert service.at(PEAK) is None
    assert service.titles() == ["major flood warning awaits approval. In force: none"]
    assert (desk.state(), told(service)) == (("major", "major", None), [])
    assert read_cap(service.place.published.cap)["certainty"] == "Unknown"
    assert (
        "major"
        not in (service.place.published.cap + str(service.snapshot.files["/cap.xml"])).lower()
    )

    desk("approve", "--by", "Duty", "--why", "Agreed.")
    [(title, words)] = service.heard["public"]
    assert (title, desk.state()) == ("Major flood warning: Mill", ("major", None, "major"))
    assert service.at(PEAK + 2 * HOUR) == "major"
    assert read_cap(service.place.published.cap)["description"] == words
    assert "No draft is waiting" in desk("approve", status=2)

    service.restart()
    assert service.at(OVER) == "major"
    assert service.titles()[-1] == "all-clear awaits approval. In force: major"
    desk.answer("approve")
    assert told(service) == ["Major flood warning: Mill", "Flood warning ended: Mill"]
    acts = json.loads(desk("history", "--format", "json"))
    assert [(a["action"], a["what"].split()[0]) for a in acts] == [
        ("approve", "major"),
        ("approve", "none"),
    ]
    assert (acts[0]["by"], acts[0]["why"], acts[0]["time"][:13]) == (
        "Duty",
        "Agreed.",
        f"{PEAK:%FT%H}",
    )


def test_an_approval_is_of_the_draft_that_was_seen(service, desk):
    service.at(PEAK - 2 * HOUR)
    desk("status")
    service.at(PEAK)
    assert "The draft has changed" in desk("approve", status=2)
    assert "The draft has changed" in desk("approve", "--draft", "0000", status=2)
    assert told(service) == []
    desk("approve", "--text", "Leave <now> & {{ go }}.")
    assert service.heard["public"][0][1] == "Leave <now> & {{ go }}."
    service.cycle()
    assert read_cap(service.place.published.cap)["description"] == "Leave <now> & {{ go }}."


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_draft_that_nobody_has_seen_is_shown_before_it_can_be_answered(service, desk, action):
    service.at(PEAK)
    refusal = desk(action, status=2)
    assert "You have not seen this draft" in refusal
    assert service.place.published.draft.texts[0].body in refusal
    assert (told(service), desk("history")[:7]) == ([], "Nothing")
    desk(action)
    assert f"{action}, major" in desk("history")


def test_of_two_people_who_answer_at_once_the_first_counts_and_no_note_is_lost(service, desk):
    service.at(PEAK)
    code, stations = service.place.published.draft.code, [Station(service.run, None) for _ in "ab"]
    notices = stations[0].notices()

    def work(station, action):
        carry_out(Act("note", (action,), by=action), station, notices)
        try:
            return carry_out(Act(action, by=action, draft=code), station, notices)
        except rl.InputError as error:
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(work, stations, ("approve", "reject")))
    assert sorted(answer[:8] for answer in answers) == ["In force", "No draft"]
    assert len(json.loads(desk("history", "--format", "json"))) == 3


def test_staff_are_reminded_and_only_a_rise_goes_out_unanswered(service, desk):
    service.edit(release_after="45min")
    service.at(PEAK)
    service.now += 31 * MINUTE
    assert service.cycle() is None
    assert service.titles()[1:] == ["major flood warning still awaits approval. In force: none"]
    service.now += 15 * MINUTE
    assert (service.cycle(), told(service)) == ("major", ["Major flood warning: Mill"])
    assert "release_after: release, major" in desk("history")
    assert [service.at(OVER + hours * HOUR) for hours in (0, 5)] == ["major"] * 2


def test_a_rejected_draft_comes_back_when_the_river_passes_the_level(service, desk):
    flow = service.river.flow[RISING:PEAK]
    passing = flow[flow > 100].index[0]
    service.at(passing - HOUR)
    desk.answer("reject", "--why", "Too early.")
    assert (desk.state(), service.titles()[-1]) == (("major", None, None), "the draft is dropped")
    service.at(passing + HOUR)
    assert (desk.state(), told(service)) == (("major", "major", None), [])


def test_no_all_clear_is_drafted_in_doubt(service, desk):
    service.at(PEAK)
    desk.answer("approve")
    service.at(OVER)
    service.kill_gauges("flow", start=OVER + HOUR)
    service.at(OVER + 5 * HOUR)
    assert "No draft is waiting" in desk("approve", status=2)
    service.at(OVER + 30 * HOUR)
    assert service.titles()[-1] == "should the major warning still stand?"


def test_only_a_person_lowers_what_a_person_set_even_without_a_public(service, riverlens):
    service.at(CALM - 20 * HOUR)
    riverlens("desk", service.run, "set", "major")
    assert service.at(OVER) == "major"
    assert "all-clear awaits approval" in service.titles()[-1]
    riverlens("desk", service.run, "status")
    riverlens("desk", service.run, "approve")
    assert service.cycle() is None


def test_a_public_that_is_added_in_a_flood_hears_nothing_unapproved(service, riverlens):
    service.at(PEAK)
    service.edit(public=[service.address("public")])
    assert (service.cycle(), told(service)) == ("major", [])
    for _ in range(2):
        riverlens("desk", service.run, "set", "major")
    assert told(service) == ["Major flood warning: Mill"]


def test_only_staff_hear_of_a_public_recipient_that_fails(service, desk):
    service.edit(public=[service.address("public"), service.address("siren")])
    service.failing = {"siren"}
    service.at(PEAK)
    desk.answer("approve")
    for _ in range(3):
        service.cycle()
    assert "Recipient 2 of [duty] public" in service.heard["staff"][-1][1]
    assert len(told(service)) == 1


def test_a_reading_is_corrected_and_a_gauge_struck_out_without_touching_a_file(service, desk):
    service.at(PEAK)
    files, run = (service.folder / "gauges.csv").read_bytes(), rl.load(service.run)
    before = run.forecast().to_frame()
    desk("correct", "flow", str(PEAK), "215.5", "--why", "Read by eye.")
    corrected = run.forecast().to_frame()
    assert (corrected.persistence[0], "corrected to 216" in corrected["flags"][0]) == (215.5, True)
    desk("correct", "flow", str(PEAK), "none")
    desk("strike", "rain_forest")
    assert [one.state for one in run.forecast().inputs] == ["overdue", "ok", "rejected"]
    for name in ("flow", "rain_forest"):
        desk("restore", name)
    assert run.forecast().to_frame().equals(before)
    assert (service.folder / "gauges.csv").read_bytes() == files
    assert desk("history").count("\n") == 6


def test_an_adjustment_is_marked_and_lapses_and_is_scored_apart(service, desk, riverlens):
    service.at(PEAK)
    run = rl.load(service.run)
    before = run.forecast()
    desk("adjust", "-20%", "--for", "2h")
    after = run.forecast()
    pd.testing.assert_frame_equal(after.traces, 0.8 * before.traces)
    for one in after.forecasts:
        assert one.base + sum(one.contributions.values()) == pytest.approx(one.value)
    for format in ("table", "json", "csv", "html", "fews"):
        assert "adjusted by -20 %" in riverlens("forecast", service.run, "--format", format)[1]
    assert "adjustment" in riverlens("explain", service.run)[1]
    service.at(PEAK + 2 * HOUR)
    assert not service.place.forecast.overrides

    service.move_to(PEAK + DAY)
    issued = run.verify()["issued"].query("issue_time == @PEAK").groupby("part").forecast.sum()
    assert issued["live"] == pytest.approx(0.8 * issued["model"])
    scores = run.verify()["warning_scores"].query("level == 'major'")
    assert set(scores.part) == {"live", "model"}


def test_forecasts_are_verified_against_the_readings_as_corrected(service, desk):
    service.at(PEAK)
    service.at(PEAK + 6 * HOUR)
    desk("correct", "flow", str(PEAK + HOUR), "none")
    desk("correct", "flow", str(PEAK + 3 * HOUR), "900")
    issued = rl.load(service.run).verify()["issued"].query("issue_time == @PEAK")
    expected = [float("nan"), 900, service.river.flow[PEAK + 6 * HOUR]]
    assert issued.observed[issued.part == "live"].tolist() == pytest.approx(expected, nan_ok=True)


def test_a_damaged_file_of_changes_stops_no_forecast_and_lowers_nothing(service):
    service.at(PEAK)
    (service.folder / "run.desk.json").write_text("[{")
    assert service.at(OVER) == "major"
    assert "is damaged" in " ".join(service.place.forecast.forecasts[0].flags)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["aprove"], 'mean "approve"'),
        (["set"], 'Write "set LEVEL"'),
        (["set", "major", "--text", "go " * 61], "61 words"),
        (["set", "major", "--wy", "x"], "--wy is no option"),
        (["adjust", "20"], "with its sign"),
        (["adjust", "+nan"], "no number"),
        (["adjust", "+1e308"], "far beyond"),
        (["adjust", "none"], "nothing to undo"),
        (["correct", "flw", str(PEAK), "3"], 'mean "flow"'),
        (["correct", "flow", str(PEAK + DAY), "3"], "no past step"),
        (["correct", "flow", "1900-01-01 00:00", "3"], "no past step"),
        (["correct", "flow", str(PEAK), "-3"], "cannot be negative"),
        (["adjust", "-200%"], "no river"),
    ],
)
def test_a_slip_does_nothing(service, desk, words, error):
    service.move_to(PEAK)
    assert error in desk(*words, status=2)
    assert (desk("history")[:7], told(service)) == ("Nothing", [])


def test_the_handover_has_the_situation_the_decisions_and_the_notes(service, desk, tmp_path):
    service.at(PEAK)
    desk("set", "minor", "--why", "The gauge reads high.")
    desk("note", "Ring the <b>dam</b> at six.")
    desk("handover", "--out", tmp_path / "handover.html")
    page = (tmp_path / "handover.html").read_text(encoding="utf-8")
    for words in ("The model advises major", "Set: minor", "reads high", "the &lt;b&gt;dam"):
        assert words in page


def test_someone_elses_decision_does_not_make_a_new_draft_seen(service, desk, monkeypatch):
    service.at(PEAK)
    desk("status")
    with monkeypatch.context() as other:
        other.setattr("getpass.getuser", lambda: "other")
        assert "It reads: Major flood warning" in desk.answer("approve")
    service.at(OVER)
    assert "It now reads: Flood warning ended" in desk("approve", status=2)
    assert told(service) == ["Major flood warning: Mill"]


def test_newer_words_do_not_undo_a_decision_that_came_between(service, desk):
    service.at(PEAK)
    desk("set", "minor", "--text", "Take care.")
    service.cycle()
    code = service.place.newer_words.code
    desk("set", "major")
    assert "has changed" in desk("set", "minor", "--draft", code, status=2)
    assert desk.state()[2] == "major"


def test_staff_are_asked_once_for_newer_words_when_the_approved_are_overtaken(service, desk):
    service.at(PEAK - 8 * HOUR)
    desk.answer("approve")
    service.cycle()
    assert not service.place.published.is_outdated
    for hours in (2, 3):
        service.at(PEAK + hours * HOUR)
    assert service.titles().count("the words of the major warning are out of date") == 1
    assert b"words are out of date" in service.snapshot.files["/"][1]
    assert read_cap(service.place.published.cap)["description"] == service.heard["public"][0][1]
    command = desk("status").split('"')[1]
    desk(*command.split())
    service.cycle()
    assert (service.place.published.is_outdated, len(told(service))) == (False, 2)


@pytest.mark.parametrize("hours_silent", [0, 2])
def test_a_reading_by_hand_counts_however_odd_and_after_the_last_row(service, desk, hours_silent):
    service.at(CALM, data_to=CALM - hours_silent * HOUR)
    desk("correct", "flow", str(CALM), "180")
    forecast = rl.load(service.run).forecast()
    assert (forecast.forecasts[0].persistence, forecast.is_target_sound) == (180, True)
    assert desk.state() == ("major", "major", None)


def test_a_struck_gauge_takes_no_reading_that_would_go_unused(service, desk):
    service.at(PEAK)
    desk("strike", "flow")
    assert "Restore it first" in desk("correct", "flow", str(PEAK), "180", status=2)


def test_the_reminders_of_a_basin_are_one_message(service, desk):
    service.at(PEAK)
    notice, rules = service.place.notice, rules_of(service.place.notice)
    rules, level = rules._replace(needs_approval=True), rules.levels[-1]
    calls = Assessed(0, (Sign(level, True, True, None),), False, True)
    drafts, reminders = [], []
    for since in range(0, 600, 120):
        states = [advance(WarningState(), calls, rules, since)]
        states.append(advance(states[0], calls, rules, 1800))
        first, second = map(Standing.of, states)
        drafts.append((str(since), message_of(notice, Standing(), first)))
        reminders.append((str(since), message_of(notice, first, second)))
        assert second.is_news_after(first)
    [(_, message)] = bundled(reminders)
    assert (message.title, len([*bundled(drafts)])) == ("The desk needs an answer at 5 places", 5)
