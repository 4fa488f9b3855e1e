"""The report of a basin's site or a region's catchment that has no gauge."""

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


def ungauged_sections(results: Results) -> list[Section]:
    figure = new_figure(420, xaxis={"type": "date"}, yaxis_title=target_title(results.target))
    if results.target.is_estimated:
        title, caption = "Estimate", "Forecasts start from this, in place of readings."
        flow = results.tables["estimate"].set_index("time").estimate
    else:
        step = results.clock.step
        title = "Simulation"
        caption = f"Every {duration_words(step)}. Drag to zoom, double-click to go back."
        table = results.tables["simulation"].set_index("time")
        figure.add_traces(band(table.index, table.q05, table.q95))
        flow, observed = table.forecast.asfreq(step), table.observed.asfreq(step)
    figure.add_trace(line(flow.index, flow, title, FORECAST, width=1.2))
    if not results.target.is_estimated and observed.count():
        figure.add_trace(line(observed.index, observed, "Observed", OBSERVED, width=1.2))
    alert, *others = ungauged_findings(results)
    return [
        Section("Findings", [Text(alert, "alert"), Points(others)]),
        Section(title, [Figure(figure, caption)]),
        data_section(results),
    ]
