"""A log, used as the commands use it."""

from riverlens.storage.ledger import Ledger
from riverlens.storage.site_keys import SiteKey
from riverlens.workflow.publishing import publish


def log_forecast(path, notice):
    """Publish a notice as that of a site that is known by its title. Gives its CAP message."""
    key = SiteKey("", notice.title, notice.title, notice.target.name)
    return publish(Ledger(path), {key: notice})[key].cap
