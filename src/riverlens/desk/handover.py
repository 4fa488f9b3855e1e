"""One printable page for the next shift: the situation, the decisions and the notes."""

from collections.abc import Mapping, Sequence

import pandas as pd

from riverlens.desk.station import Notices
from riverlens.desk.status import overrides_words
from riverlens.exports.basin import by_urgency
from riverlens.exports.sentences import gauge_faults
from riverlens.exports.templating import render
from riverlens.issuing import Forecast
from riverlens.storage.logbook import LoggedAct
from riverlens.workflow.publishing import Published

_DAYS = 3


def handover_html(
    title: str,
    notices: Notices,
    published: Mapping[str, Published],
    acts: Sequence[LoggedAct],
    stylesheet: str = "",
) -> str:
    """The handover page. Without the address of a `stylesheet`, it holds its own style."""
    issued = max(notice.issue_time for notice in notices.values())
    since = issued - pd.Timedelta(days=_DAYS)
    timed = sorted(((pd.Timestamp(act.time), act) for act in acts), key=lambda pair: pair[0])
    forecasts = [notice for notice in notices.values() if isinstance(notice, Forecast)]
    ranked = sorted(by_urgency(notices), key=lambda site: not published[site].warning.highest)
    return render(
        "handover.html",
        title=title,
        issued=issued,
        days=_DAYS,
        stylesheet=stylesheet,
        sites=[(notices[site], published[site]) for site in ranked],
        titles={site: notice.title for site, notice in notices.items()},
        overrides=overrides_words(notices),
        doubts=gauge_faults(forecasts),
        acts=[(time, act) for time, act in reversed(timed) if time > since],
    )


def is_handover(text: str) -> bool:
    return '<body class="handover">' in text
