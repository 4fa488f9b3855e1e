"""The six attributions beside plain Captum on PyTorch's own LSTM, with the same values."""

from collections.abc import Callable
from functools import cache, partial

import captum
import numpy as np
import torch
from captum import attr

from benchmarks.timing import Comparison, seconds
from riverlens.lstm import attributions
from riverlens.lstm.explained import Explained
from riverlens.lstm.network import Network
from riverlens.lstm.weights import Weights, initial_weights
from riverlens.threads import thread_count, thread_map

DAYS, WINDOW, INPUTS, ATTRIBUTES, CELLS = 16, 365, 5, 11, 64
# Sequences in one of Captum's passes. It gets whichever is the fastest on this machine.
BATCHES = (64, 256, 1024)
Results = dict[str, np.ndarray]


@cache
def _case() -> tuple[Weights, np.ndarray, np.ndarray]:
    """No method's time depends on the weights, except through the points that the integral takes."""
    rng = np.random.default_rng(0)
    weights = initial_weights(INPUTS + ATTRIBUTES, CELLS, 1, seed=0)
    windows = rng.normal(size=(DAYS, WINDOW, INPUTS)).astype(np.float32)
    return weights, rng.normal(size=ATTRIBUTES).astype(np.float32), windows


def plain_function(
    members: list[Weights], attributes: np.ndarray, output: int = 0
) -> Callable[[torch.Tensor], torch.Tensor]:
    """What `Explained` stands for, in PyTorch alone."""
    networks = [Network.from_weights(weights).requires_grad_(False) for weights in members]

    def last_output(windows: torch.Tensor) -> torch.Tensor:
        fixed = torch.tensor(attributes).expand(*windows.shape[:2], -1)
        sequences = torch.cat([windows, fixed], dim=2)
        outputs = [net.head(net.lstm(sequences)[0][:, -1])[:, output] for net in networks]
        return torch.stack(outputs).mean(dim=0)

    return last_output


def captum_six(
    function: Callable[[torch.Tensor], torch.Tensor], windows: np.ndarray, batch: int, seed: int = 0
) -> Results:
    """Captum's defaults, with batches of about `batch` sequences."""
    inputs, together = torch.tensor(windows, requires_grad=True), max(batch // len(windows), 1)
    np.random.seed(seed)
    results = {
        "saliency": attr.Saliency(function).attribute(inputs),
        "input_x_gradient": attr.InputXGradient(function).attribute(inputs),
        "integrated_gradients": attr.IntegratedGradients(function).attribute(
            inputs, internal_batch_size=batch
        ),
        "gradient_shap": attr.GradientShap(function).attribute(inputs, inputs[:1].detach() * 0),
    }
    for name, method in (
        ("ablation", attr.FeatureAblation),
        ("permutation", attr.FeaturePermutation),
    ):
        torch.manual_seed(seed)
        results[name] = method(function).attribute(inputs, perturbations_per_eval=together)
    return {name: values.detach().numpy() for name, values in results.items()}


def our_six(explained: Explained, windows: np.ndarray, seed: int = 0) -> Results:
    """A method to a thread, the slowest first, as a run hands them out."""
    methods: dict[str, Callable[[], np.ndarray]] = {
        "ablation": partial(attributions.ablation, explained, windows),
        "permutation": partial(attributions.permutation, explained, windows, seed),
        "integrated_gradients": lambda: (
            attributions.integrated_gradients(explained, windows).values
        ),
        "gradient_shap": partial(attributions.gradient_shap, explained, windows, seed),
        "saliency": partial(attributions.saliency, explained, windows),
        "input_x_gradient": partial(attributions.input_x_gradient, explained, windows),
    }
    return dict(zip(methods, thread_map(lambda work: work(), methods.values()), strict=True))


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
    for name, values in ours().items():
        # The two integrals take different numbers of points.
        share = attributions.GAP_SHARE if name == "integrated_gradients" else 1e-4
        np.testing.assert_allclose(values, theirs[name], atol=share * np.abs(theirs[name]).max())
    work = f"Six LSTM attributions, a day ({WINDOW} steps, {INPUTS} inputs, {CELLS} cells)"
    name = f"Captum {captum.__version__} in batches of {batch}"
    return [Comparison(work, name, peer / DAYS, seconds(ours, 2) / DAYS, required=3)]


CASES: dict[str, Callable[[], list[Comparison]]] = {"six": six}
