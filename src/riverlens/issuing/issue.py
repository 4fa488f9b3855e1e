"""Issue a forecast for every lead."""

from riverlens.explain.allocation import allocate
from riverlens.issuing.flags import range_flags, situation_flags
from riverlens.issuing.forecast import LeadForecast
from riverlens.issuing.reason import give_reason
from riverlens.issuing.situation import Situation
from riverlens.models import QUANTILES, Forecaster


def forecast_leads(
    situation: Situation, forecaster: Forecaster, levels: dict[str, float]
) -> tuple[LeadForecast, ...]:
    inputs, shares = situation.inputs, situation.feature_set.series_shares()
    common_flags = tuple(situation_flags(situation, forecaster))
    forecasts = []
    for lead, model in forecaster.models.items():
        bands = forecaster.bands[lead]
        values, bases, (by_feature,) = allocate(model, inputs)
        value, quantiles = float(values[0]), bands.quantiles(inputs, values, QUANTILES)[0]
        forecasts.append(
            LeadForecast(
                lead=lead,
                valid_time=situation.clock.label(situation.time + lead),
                value=value,
                persistence=float(inputs.last_known[0]),
                base=float(bases[0]),
                contributions=(by_feature @ shares).to_dict(),
                quantiles=dict(zip(QUANTILES, quantiles.tolist(), strict=True)),
                exceedance={
                    name: float(bands.distribution(inputs, values).exceedance(level)[0])
                    for name, level in levels.items()
                },
                reason=give_reason(situation, value, by_feature),
                flags=(*range_flags(situation, forecaster, value), *common_flags),
            )
        )
    return tuple(forecasts)
