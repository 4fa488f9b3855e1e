"""The attributions of an LSTM by name, with what a run and a report need to know about each."""

from typing import NamedTuple

import pandas as pd


class Attribution(NamedTuple):
    """`days` are those of a whole run, for the default networks on five daily inputs.

    All methods together then take half a minute on two cores. A report goes by the method with the
    most days and, among those, by the first `rank`: those that weigh the inputs' own size and draw
    nothing at random lead.
    """

    title: str
    colour: str
    rank: int
    days: int
    least_days: int = 0  # for every catchment, where that costs far less than its hindcast
    days_a_task: int = 256
    takes_seed: bool = False
    is_restarted: bool = False  # once for every value of the window


# Each is the function of its name in `explaining.attributions` or `explaining.integrated`.
ATTRIBUTIONS = {
    "saliency": Attribution("Saliency", "#0072B2", rank=5, days=3000, least_days=32),
    "input_x_gradient": Attribution(
        "Input \N{MULTIPLICATION SIGN} gradient", "#D55E00", rank=2, days=3000, least_days=32
    ),
    "integrated_gradients": Attribution(
        "Integrated gradients", "#009E73", rank=1, days=100, days_a_task=64
    ),
    "gradient_shap": Attribution(
        "GradientSHAP", "#E69F00", rank=4, days=600, least_days=12, takes_seed=True
    ),
    "ablation": Attribution(
        "Ablation", "#CC79A7", rank=3, days=60, days_a_task=8, is_restarted=True
    ),
    "permutation": Attribution(
        "Permutation",
        "#332288",
        rank=6,
        days=60,
        days_a_task=32,
        takes_seed=True,
        is_restarted=True,
    ),
}


def densest_method(rows: pd.DataFrame) -> str:
    """The method to go by: the one with the most `days`."""
    days = rows.groupby("method").days.sum()
    return str(min(days.index, key=lambda method: (-days[method], ATTRIBUTIONS[method].rank)))
