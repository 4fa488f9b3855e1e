"""The recursive filter, apart so that Numba loads only when it runs."""

import math

import numpy as np

from riverlens.numerics.compiling import compiled


@compiled()
def slow_part(flow: np.ndarray, recession_steps: float, quick_share: float) -> np.ndarray:
    """One forward pass of Willems' filter, which starts afresh after each missing value.

    slow[t] = ((a - c) slow[t-1] + c (flow[t-1] + flow[t])) / (1 + c), kept between 0 and flow[t],
    with a = exp(-1 / recession_steps), c = (1 - a) (1 - w) / (2 w) and w the quick share.
    """
    decay = math.exp(-1 / recession_steps)
    gain = (1 - decay) * (1 - quick_share) / (2 * quick_share)
    slow = np.empty_like(flow)
    for t in range(len(flow)):
        if t == 0 or math.isnan(flow[t - 1]) or math.isnan(flow[t]):
            slow[t] = (1 - quick_share) * flow[t]
        else:
            value = ((decay - gain) * slow[t - 1] + gain * (flow[t - 1] + flow[t])) / (1 + gain)
            slow[t] = min(max(value, 0.0), flow[t])
    return slow
