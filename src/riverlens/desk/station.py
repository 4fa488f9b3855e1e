"""One run on duty, with the log that holds its warnings."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from riverlens.api import load_for_duty
from riverlens.basin.result import BasinRun
from riverlens.common.files import file_stamps
from riverlens.errors import InputError, NoForecastError
from riverlens.issuing import Forecast, NoForecast
from riverlens.radar.reading import study_files
from riverlens.storage.amendments import usual_log
from riverlens.storage.ledger import Ledger, follow_move
from riverlens.storage.logbook import LoggedAct, logged_acts, opened
from riverlens.storage.manifest import MANIFEST
from riverlens.storage.override_file import override_file, overrides_in
from riverlens.storage.site_keys import ONE_RIVER, SiteKey, site_keys
from riverlens.workflow.publishing import Published, announce, identify, publish
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

_ACTED = "acted"

Notices = Mapping[str, Forecast | NoForecast]


class Station:
    """The run of a river or a basin on duty. `log` is given in place of the run's own.

    An exercise keeps its overrides beside that log. Stations that share a log share `ledgers`.
    """

    def __init__(
        self,
        folder: Path,
        log: Path | None,
        ledgers: dict[Path, Ledger] | None = None,
        *,
        is_exercise: bool = False,
    ) -> None:
        self.folder = folder
        self.is_exercise = is_exercise
        self.run = load_for_duty(folder)
        self.fault = ""
        self._log = log
        self._ledgers = {} if ledgers is None else ledgers
        self._settings_opened = self._settings_now()

    @property
    def ledger(self) -> Ledger:
        path = self._log or self.run.study.duty.log or usual_log(self.folder)
        return self._ledgers.setdefault(path, Ledger(path, is_exercise=self.is_exercise))

    @property
    def override_file(self) -> Path | None:
        if self.is_exercise:
            return self.ledger.log.with_suffix(".json")
        return override_file(self.run.amendment)

    @property
    def runs(self) -> Mapping[str, Run]:
        """Each site's run by its id, without those whose folders are damaged."""
        if isinstance(self.run, BasinRun):
            return self.run.sound_runs()
        return {getattr(self.run, "id", self.folder.resolve().name): self.run}

    def _settings_now(self) -> list[object]:
        sites = self.folder.glob("sites/*/study.toml")
        return file_stamps([self.folder / MANIFEST, *self.run.amendment.files, *sites])

    def fingerprint(self) -> list[object]:
        """A value that changes whenever a file that a forecast reads does."""
        duty = self.run.study.duty
        paths = []
        with suppress(InputError):
            paths = study_files(self.run.study)
        others = duty.ignore_file, duty.template, self.override_file, self.ledger.folder / _ACTED
        return self._settings_now() + file_stamps(filter(None, [*paths, *others]))

    def keep_current(self) -> None:
        """A run that was replaced or edited is opened again. If that fails, the old one stays."""
        settings = self._settings_now()
        if settings == self._settings_opened:
            return
        try:
            self.run = load_for_duty(self.folder)
            self._settings_opened = settings
            self.fault = ""
        except InputError as error:
            self.fault = f"The run could not be opened again, so the earlier one is used. {error}"

    def keys(self) -> Mapping[str, SiteKey]:
        """How the log knows each site, by its id here."""
        keys = site_keys(self.run.study, self.run.amendment, self.ledger.log)
        return keys if isinstance(self.run, BasinRun) else dict.fromkeys(self.runs, keys[ONE_RIVER])

    def keyed(self, notices: Notices) -> dict[SiteKey, Forecast | NoForecast]:
        keys = self.keys()
        return {keys[site]: notice for site, notice in notices.items()}

    def by_site(self, issued: Forecast | NoForecast | Notices) -> Notices:
        return issued if isinstance(issued, Mapping) else dict.fromkeys(self.runs, issued)

    def notices(self, at: pd.Timestamp | None = None, data: Path | None = None) -> Notices:
        """Each site's forecast or, whatever goes wrong, the notice that it has none."""
        try:
            with overrides_in(self.override_file):
                return self.by_site(self.run.forecast(at, data=data))
        except (InputError, NoForecastError) as error:
            reason = str(error)
        except Exception as error:
            log.warning("The forecast of %s failed.", self.folder, exc_info=True)
            reason = f"riverlens failed ({type(error).__name__}: {error}). Please report it."
        return self.by_site(self.run.no_forecast(reason, at))

    def publish(self, notices: Notices) -> dict[str, Published]:
        """Advance each site's warning, log its notice, and queue its messages."""
        if self._log is None:
            follow_move(self.ledger, self.folder)
        keyed = self.keyed(notices)
        published = publish(self.ledger, keyed)
        return {site: published[key] for site, key in zip(notices, keyed, strict=True)}

    def announce(self, notices: Notices) -> None:
        """Deliver the messages that are queued."""
        announce(self.ledger, self.keyed(notices))

    @contextmanager
    def publishing(self, notices: Notices) -> Iterator[dict[str, Published]]:
        """Publish before the block, and announce after it, even if it fails."""
        published = self.publish(notices)
        try:
            yield published
        finally:
            self.announce(notices)

    def publish_and_announce(self, notices: Notices) -> dict[str, Published]:
        with self.publishing(notices) as published:
            return published

    def wake_servers(self) -> None:
        """Have servers that share the log show an act at once, and not at their next refresh."""
        with suppress(OSError):
            (self.ledger.folder / _ACTED).touch()

    def log_ids(self) -> dict[str, str]:
        """Each site's id in the log, by its id here."""
        keys = self.keys()
        with self.ledger.editing() as records:
            ids = identify(self.ledger, records, keys.values())
        return {site: ids[key] for site, key in keys.items()}

    def history(self, log_ids: Mapping[str, str]) -> list[LoggedAct]:
        """What people did at these sites, oldest first, with each site's id here."""
        sites = {logged: site for site, logged in log_ids.items()}
        with opened(self.ledger.log, writes=False) as logbook:
            return [a._replace(site=sites.get(a.site, "")) for a in logged_acts(logbook, sites)]
