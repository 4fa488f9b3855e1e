"""The six attributions beside plain Captum on PyTorch's own LSTM, with the same values."""

from collections.abc import Callable
from functools import cache, partial

import captum
import numpy as np
import torch

from benchmarks.timing import Comparison, seconds
from riverlens.models.lstm.explaining.integrated import GAP_SHARE, Explained
from riverlens.models.lstm.network.batches import TrainingRecord
from riverlens.models.lstm.network.settings import TrainingSettings
from riverlens.models.lstm.network.training import train_network
from riverlens.models.lstm.network.weights import Weights
from riverlens.numerics.threads import thread_count
from riverlens.simulator import simulate_catchment
from tests.six_attributions import Results, captum_six, converged_integral, our_six, plain_function

DAYS, WINDOW, INPUTS, ATTRIBUTES, CELLS = 16, 365, 5, 11, 64
# Sequences in one of Captum's passes. It gets whichever is the fastest on this machine.
BATCHES = (64, 256, 1024)


@cache
def _case() -> tuple[Weights, np.ndarray, np.ndarray]:
    """A network that was trained on simulated days, since its integrals take far more points."""
    days = simulate_catchment(20, gaps=False).records.resample("D").mean()
    days["season"] = np.cos(2 * np.pi * days.index.day_of_year / 365)
    days = ((days - days.mean()) / days.std()).astype(np.float32)
    inputs = days.drop(columns=["flow", "flow_upstream"]).to_numpy()
    attributes = np.linspace(-1, 1, ATTRIBUTES, dtype=np.float32)
    train_mask = np.ones(len(days), bool)
    record = TrainingRecord(inputs, attributes, days[["flow"]].to_numpy(), train_mask, ~train_mask)
    weights = train_network([record], TrainingSettings(WINDOW, CELLS)).weights
    starts = np.linspace(0, len(days) - WINDOW, DAYS).astype(int)
    return weights, attributes, inputs[starts[:, None] + np.arange(WINDOW)]


def six() -> list[Comparison]:
    weights, attributes, windows = _case()
    torch.set_num_threads(thread_count())
    function, theirs = plain_function([weights], attributes), Results()

    def pace(batch: int) -> float:
        with torch.no_grad():
            return seconds(partial(function, torch.ones(batch, WINDOW, INPUTS)), 5) / batch

    batch = min(BATCHES, key=pace)
    peer = seconds(lambda: theirs.update(captum_six(function, windows, batch)), repeats=1)
    ours = partial(our_six, Explained([weights], attributes), windows)
    # Captum's default of 50 points is timed, but need not converge, and so is no reference.
    theirs["integrated_gradients"] = converged_integral(function, windows)
    for name, values in ours().items():
        share = GAP_SHARE if name == "integrated_gradients" else 1e-4
        np.testing.assert_allclose(values, theirs[name], atol=share * np.abs(theirs[name]).max())
    work = f"Six LSTM attributions, a day ({WINDOW} steps, {INPUTS} inputs, {CELLS} cells)"
    name = f"Captum {captum.__version__} in batches of {batch}"
    return [Comparison(work, name, peer / DAYS, seconds(ours, 2) / DAYS, required=3)]


CASES: dict[str, Callable[[], list[Comparison]]] = {"six": six}
