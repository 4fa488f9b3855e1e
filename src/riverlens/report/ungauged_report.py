"""The report of a catchment that is simulated without a gauge."""

from riverlens.clock import duration_words
from riverlens.report.blocks import Figure, Points, Section, Text
from riverlens.report.drawing import FORECAST, OBSERVED, band, line, new_figure, target_title
from riverlens.report.results import Results
from riverlens.report.sections.inputs import data_section

_BANDS = {
    "held out": "Its 90 % band comes from the errors in the catchments that were held out.",
    "fitted": "Its 90 % band comes from catchments that the networks learned from, so it is too "
    "narrow. Set hold_out in [catchments] to measure the errors without a gauge.",
}


def is_ungauged(results: Results) -> bool:
    return "simulation" in results.tables or results.target.is_estimated


def ungauged_findings(results: Results) -> list[str]:
    if results.target.is_estimated:
        return list(results.tables["cautions"].text)
    table, amount = results.tables["simulation"], results.target.amount
    peak = table.loc[table.forecast.idxmax()]
    return [
        "This catchment has no flow in the training period. It is simulated from its weather and "
        f"attributes alone{_verdict(results)}.",
        f"The simulation has a mean of {amount(table.forecast.mean())}, and is highest on "
        f"{results.clock.label_words(peak.time)}, at {amount(peak.forecast)}.",
        _BANDS[table.bands_from.iloc[0]],
    ]


def _verdict(results: Results) -> str:
    if (scores := results.tables.get("scores")) is None:
        return ", and is not verified: go by the held-out catchments in the overview"
    score = scores.set_index("metric").value
    return (
        f". On its {score['rows']:,.0f} readings in the test period, NSE is {score['nse']:.2f} "
        f"and KGE {score['kge']:.2f}"
    )


def _estimate_sections(results: Results) -> list[Section]:
    """Those of a site in a basin."""
    flow, (alert, *others) = results.tables["estimate"], ungauged_findings(results)
    figure = new_figure(420, xaxis={"type": "date"}, yaxis_title=target_title(results.target))
    figure.add_trace(line(flow.time, flow.estimate, "Estimate", FORECAST, width=1.2))
    return [
        Section("Findings", [Text(alert, "alert"), Points(others)]),
        Section("Estimate", [Figure(figure, "Forecasts start from this, in place of readings.")]),
        data_section(results),
    ]


def ungauged_sections(results: Results) -> list[Section]:
    if results.target.is_estimated:
        return _estimate_sections(results)
    table = results.tables["simulation"].set_index("time")
    figure = new_figure(420, xaxis={"type": "date"}, yaxis_title=target_title(results.target))
    figure.add_traces(band(table.index, table.q05, table.q95))
    unbroken = table.forecast.asfreq(results.clock.step)
    figure.add_trace(line(unbroken.index, unbroken, "Simulation", FORECAST, width=1.2))
    if table.observed.count():
        observed = table.observed.asfreq(results.clock.step)
        figure.add_trace(line(observed.index, observed, "Observed", OBSERVED, width=1.2))
    alert, *others = ungauged_findings(results)
    caption = f"Every {duration_words(results.clock.step)}. Drag to zoom, double-click to go back."
    return [
        Section("Findings", [Text(alert, "alert"), Points(others)]),
        Section("Simulation", [Figure(figure, caption)]),
        data_section(results),
    ]
