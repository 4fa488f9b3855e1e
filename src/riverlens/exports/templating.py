"""The pages that need no script and no network: the bulletins and the handover."""

from functools import cache
from typing import TYPE_CHECKING

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import amount_words, capitalised
from riverlens.exports import rain, sentences
from riverlens.exports.hydrograph import Hydrograph
from riverlens.issuing.forecast import Forecast, NoForecast
from riverlens.issuing.freshness import age_words, is_stale

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def templates(*packages: str) -> "Environment":
    """Jinja's environment. The templates of other `packages` may use the ones here."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(p) for p in (*packages, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"say": sentences, "rain": rain, "Hydrograph": Hydrograph, "tone": _tone}
    environment.tests["forecast"] = lambda notice: isinstance(notice, Forecast)
    environment.filters |= {
        "amount": amount_words,
        "capitalised": capitalised,
        "chance": sentences.chance_words,
        "duration": duration_words,
        "age": lambda hours: age_words(hours * HOUR),
    }
    return environment


def render(name: str, **content: object) -> str:
    return templates().get_template(name).render(**content) + "\n"


def bulletin_html(notice: Forecast | NoForecast) -> str:
    """One small page that reads on a phone."""
    return render("bulletin.html", notice=notice)


def _tone(forecast: Forecast) -> str:
    if forecast.scenario:
        return "plain"
    if sentences.top_warning(forecast):
        return "warned"
    # Green would promise more than an old forecast, or one from failing gauges, can.
    is_fresh = forecast.is_current and not is_stale(forecast.age, forecast.duty, forecast.clock)
    return "calm" if forecast.warnings and is_fresh and forecast.status == "ok" else "plain"
