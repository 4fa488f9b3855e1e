"""All six attributions by plain Captum and by riverlens, for the tests and the benchmark."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from captum import attr

from riverlens.models.lstm.explaining import attributions
from riverlens.models.lstm.explaining.integrated import Explained, integrated_gradients
from riverlens.models.lstm.network.learner import LstmModule
from riverlens.models.lstm.network.weights import Weights
from riverlens.numerics.threads import thread_map

Results = dict[str, np.ndarray]


def plain_function(
    members: list[Weights], attributes: np.ndarray, output: int = 0
) -> Callable[[torch.Tensor], torch.Tensor]:
    """What `Explained` stands for, in PyTorch alone."""
    networks = [LstmModule.from_weights(weights).requires_grad_(False) for weights in members]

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


def converged_integral(
    function: Callable[[torch.Tensor], torch.Tensor], windows: np.ndarray
) -> np.ndarray:
    method, inputs = attr.IntegratedGradients(function), torch.tensor(windows, requires_grad=True)
    return method.attribute(inputs, n_steps=300, internal_batch_size=64).detach().numpy()


def our_six(explained: Explained, windows: np.ndarray, seed: int = 0) -> Results:
    """A method to a thread, the slowest first, as a run hands them out."""
    methods: dict[str, Callable[[], np.ndarray]] = {
        "ablation": partial(attributions.ablation, explained, windows),
        "permutation": partial(attributions.permutation, explained, windows, seed),
        "integrated_gradients": lambda: integrated_gradients(explained, windows).values,
        "gradient_shap": partial(attributions.gradient_shap, explained, windows, seed),
        "saliency": partial(attributions.saliency, explained, windows),
        "input_x_gradient": partial(attributions.input_x_gradient, explained, windows),
    }
    return dict(zip(methods, thread_map(lambda work: work(), methods.values()), strict=True))
