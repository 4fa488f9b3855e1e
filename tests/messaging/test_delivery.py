"""The newest state of a site reaches each recipient that works, whatever else has failed."""

import json
import logging
import resource
from contextlib import ExitStack

import pytest
from service_support import CALM, HOUR, OVER, PEAK, RISING


def spoil(service, fault):
    if fault == "full disk":
        return service.full_disk()
    service.log.write_bytes(b"damaged" * 1000)
    return ExitStack()


@pytest.mark.parametrize("fault", ["full disk", "damaged log"])
def test_scheduled_forecasts_warn_once_without_their_log(service, riverlens, fault):
    service.at(CALM)
    service.move_to(PEAK)
    with spoil(service, fault):
        for _ in range(3):
            status, out, err = riverlens("forecast", service.run, "--format", "cap")
            assert (status, "above the major" in out, "cannot be used" in err) == (2, True, True)
    if fault == "damaged log":
        service.log.unlink()
    assert riverlens("forecast", service.run)[0] == 0
    assert service.titles() == ["major flood warning"]
    assert not list(service.folder.parent.glob("riverlens-*/*"))


def test_a_server_that_can_write_nowhere_sends_a_waiting_message_once(service):
    service.failing.add("staff")
    service.at(PEAK)
    service.failing.clear()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        for _ in range(3):
            service.cycle()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    service.cycle()
    service.restart()
    service.cycle()
    assert service.titles() == ["major flood warning"]


def test_a_dead_target_makes_the_others_of_its_address_neither_wait_nor_repeat(service):
    service.edit({"minor": 20, "major": 150}, notify=["${PHONES}"])
    service.failing.add("dead")
    with pytest.MonkeyPatch.context() as patches:
        patches.setenv("PHONES", f"ntfy://{service.hook.host}/dead/alive?mode=private")
        for time in (RISING - 5 * HOUR,) * 2 + (PEAK,) * 3:
            service.restart()
            service.at(time)
        service.failing.clear()
        service.cycle()
    assert service.titles("alive") == [
        "minor flood warning",
        "major flood warning",
        "A recipient is not getting flood messages",
    ]
    assert service.titles("dead") == ["major flood warning"]


def test_a_message_is_cut_to_its_services_limit(service, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 160)
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.title_maxlen", 0)
    take = service.hook.answer
    service.hook.answer = lambda r: (
        (413, "") if len(json.loads(r.body)["message"]) > 160 else take(r)
    )
    service.at(PEAK)
    [(_, body)] = service.heard["staff"]
    assert body.startswith("Mill: major flood warning")


def test_staff_hear_once_of_a_recipient_that_keeps_failing(service):
    service.edit(notify=[service.address("staff"), service.address("pager")])
    service.failing.add("pager")
    for _ in range(6):
        service.at(PEAK)
    assert service.titles()[1:] == ["A recipient is not getting flood messages"]
    assert "Recipient 2" in service.heard["staff"][1][1]


def test_a_recipient_who_comes_back_hears_that_its_warning_has_ended(service):
    service.at(PEAK)
    service.edit(notify=[])
    assert service.at(OVER) is None
    service.edit(notify=[service.address("staff")])
    service.cycle()
    assert service.titles() == ["major flood warning", "major warning cleared"]


def test_no_library_shows_a_token_and_a_user_may_hold_an_at_sign(service, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("urllib3").setLevel(logging.NOTSET)
    monkeypatch.setenv("TOKEN", "s3cr3t-token")
    monkeypatch.setenv("USER", "duty@agency.example")
    service.edit(notify=[f"json://${{USER}}:${{TOKEN}}@{service.hook.host}/${{TOKEN}}"])
    service.hook.answer = lambda _: (200, "", {"Sound": "yes\r\nno header at all"})
    service.at(PEAK)
    [request] = service.hook.requests
    assert request.headers["Authorization"] == "Basic ZHV0eUBhZ2VuY3kuZXhhbXBsZTpzM2NyM3QtdG9rZW4="
    written = b"".join(path.read_bytes() for path in service.folder.rglob("*") if path.is_file())
    assert b"s3cr3t" not in written + caplog.text.encode()
