"""The conceptual model's equations, on plain arrays.

Rain fills an initial loss and then GR4's soil store. What runs off is delayed by a log-logistic
unit hydrograph, as is the flow of each upstream gauge. Both enter a routing store with the outflow
a S + (b S / 2)^2, beside a baseflow that recedes. As in GRP, the newest readings of the river set
that store and the inflow that it is getting, and the lowest recent one sets the soil's dry state.

Every flux rises with the water above it and no weight is negative, so more rain or upstream flow
never lowers a forecast, and no more can run off than `gain` times the rain.

Each forecast starts from its own window of the record, in blocks that lengthen away from the issue
time. Times are in steps, and rows come last in every array so that loops over them vectorise.
"""

from typing import NamedTuple

import numpy as np

from riverlens.numerics.compiling import compiled

# No value is NaN here: `Windows` are filled.
_kernel = compiled(error_model="numpy", fastmath={"reassoc", "contract", "nnan", "ninf", "nsz"})
_NEGLIGIBLE = 1e-6
# The soil of a river that has stayed very high dries to this share of its capacity.
_WETTEST = 0.8
# The slow part of the runoff takes this many times as long as the quick part.
SLOWER = 4.0
# The rows of `Windows.flow`: the newest reading and the three before it, the lowest of two days,
# and the lowest of five days over the mean flow.
NOW, BEFORE, LOW, WETNESS = 0, slice(1, 4), 4, 5


class Parameters(NamedTuple):
    """Depths are in mm. `parameters.PRIORS` says what each one means."""

    gain: float
    capacity: float
    initial_loss: float
    drying_time: float
    recovery_time: float
    half_wet: float
    direct_share: float
    burst_share: float
    burst_rate: float
    half_active: float
    least_active: float
    wetting: float
    lag_shape: float
    slow_share: float
    linear_rate: float
    quadratic_rate: float
    base_share: float
    base_time: float
    rise_time: float
    inflow_time: float
    trust: float
    smoothing: float
    damping: float
    curvature: float
    continuing: float
    continuing_time: float
    cloudburst: float
    lingering: float
    usual_rain: float
    upstream_shape: float


class Paths(NamedTuple):
    """Each rain zone's share of the catchment, each upstream gauge's gain, and their lags."""

    shares: np.ndarray
    lags: np.ndarray
    upstream_gains: np.ndarray
    upstream_lags: np.ndarray


class Windows(NamedTuple):
    """The past of some issue times, by block, newest first.

    `rain` and `upstream` are sums, by zone or gauge. `drying` is each block's length, weighted by
    its evaporation. `flow` has the rows from `NOW` to `WETNESS`.
    """

    rain: np.ndarray
    upstream: np.ndarray
    drying: np.ndarray
    flow: np.ndarray


@_kernel
def block_sums(series: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Series by blocks by rows. A block holds the lags from one edge up to the next."""
    sums = np.empty((len(series), len(edges) - 1, len(ends)))
    for n in range(len(series)):
        for block in range(len(edges) - 1):
            for row in range(len(ends)):
                total = 0.0
                end = ends[row] + 1
                for value in series[n, end - edges[block + 1] : end - edges[block]]:
                    total += value
                sums[n, block, row] = total
    return sums


@compiled()
def lowest(series: np.ndarray, ends: np.ndarray, steps: int) -> np.ndarray:
    """The least value in the steps up to each end. Gaps are passed over, unless one is last."""
    least = np.empty(len(ends))
    for row in range(len(ends)):
        low = series[ends[row]]
        for value in series[ends[row] + 1 - steps : ends[row]]:
            low = value if value < low else low
        least[row] = low
    return least


@_kernel
def soil(
    p: Parameters, rain: np.ndarray, drying: np.ndarray, steps: np.ndarray, low_flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The runoff and the evaporation of blocks in time order, and the water held after them.

    That water counts from an empty soil store and a met initial loss.
    """
    rows = rain.shape[1]
    runoff, lost = np.empty(rain.shape), np.zeros(rows)
    driest, most = np.empty(rows), np.empty(rows)
    for r in range(rows):
        wet = low_flow[r] / (low_flow[r] + p.half_wet)
        driest[r], most[r] = _WETTEST * wet, p.initial_loss * (1 - wet)
    full, deficit = driest.copy(), most.copy()
    for block in range(len(rain)):
        limit = p.burst_rate * steps[block]
        for r in range(rows):
            time, depth = drying[block, r], rain[block, r]
            dried = (full[r] - driest[r]) * time / (time + p.drying_time)
            recovered = (most[r] - deficit[r]) * time / (time + p.recovery_time)
            lost[r] += dried * p.capacity + recovered
            before, room = full[r] - dried, deficit[r] + recovered
            quick = p.direct_share * depth
            quick += p.burst_share * (1 - p.direct_share) * max(depth - limit, 0.0)
            through = max(depth - quick - room, 0.0)
            deficit[r] = max(room - depth + quick, 0.0)
            # GR4's step, with x / sqrt(1 + x^2) for tanh x.
            x = through / p.capacity
            root = np.sqrt(1 + x * x)
            full[r] = (before * root + x) / (root + before * x)
            runoff[block, r] = quick + through - p.capacity * (full[r] - before)
    for r in range(rows):
        full[r] = full[r] * p.capacity - deficit[r]
    return runoff, lost, full


@_kernel
def _arrivals(lag: float, shape: float, slow_share: float, size: int) -> np.ndarray:
    """The running sum of the share of some water that has arrived after each number of steps."""
    sums, slower = np.zeros(size), SLOWER**shape
    for step in range(1, size - 1):
        odds = (lag / step) ** shape
        sums[step + 1] = (
            sums[step] + (1 - slow_share) / (1 + odds) + slow_share / (1 + odds * slower)
        )
    return sums


@_kernel
def _arrived(sums: np.ndarray, young: int, old: int, ahead: int) -> float:
    """The share of a block's water that has arrived some steps after the issue time."""
    return (sums[max(old + ahead + 1, 0)] - sums[max(young + ahead + 1, 0)]) / (old - young)


@_kernel
def _route(
    inflow: np.ndarray,
    water: np.ndarray,
    edges: np.ndarray,
    nodes: np.ndarray,
    sums: np.ndarray,
    gain: float,
    seen: np.ndarray,
) -> None:
    """Add to the `inflow` up to each node the `water` of blocks with falling `edges`.

    What arrives now is in the river's readings too, and `seen` times that is taken off for it.
    """
    for block in range(len(water)):
        old, young = edges[block], edges[block + 1]
        before = _arrived(sums, young, old, -1)
        now = _arrived(sums, young, old, 0) - before
        for node in range(len(nodes)):
            arrived = _arrived(sums, young, old, nodes[node])
            weight, before = arrived - before - seen[node] * now, arrived
            if weight > _NEGLIGIBLE:
                weight *= gain
                for r in range(water.shape[1]):
                    inflow[node, r] += weight * water[block, r]


@_kernel
def storage(p: Parameters, flow: float) -> float:
    """What the routing store holds at this outflow."""
    flow = max(flow, 0.0)
    return 2 * flow / (p.linear_rate + np.sqrt(p.linear_rate**2 + p.quadratic_rate**2 * flow))


@_kernel
def _update(
    p: Parameters, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """What the readings show: the baseflow, the store, its inflow and that inflow's trend."""
    state = np.empty((4, flow.shape[1]))
    baseflow, store, inflow, trend = state[0], state[1], state[2], state[3]
    for r in range(flow.shape[1]):
        base = p.base_share * flow[LOW, r]
        now, last = storage(p, flow[0, r] - base), storage(p, flow[1, r] - base)
        gain = (1 - p.smoothing) * (now - last)
        gain += p.smoothing * (now - storage(p, flow[3, r] - base)) / 3
        gain /= 1 + p.damping * max(gain, 0.0) / (now + 0.01)
        bend = flow[0, r] - flow[1, r] + now - 2 * last + storage(p, flow[2, r] - base)
        # A fall that slows down is no sign of a rise.
        bend = min(bend, 2 * max(gain, 0.0))
        baseflow[r] = base
        store[r] = now
        inflow[r] = flow[0, r] - base + gain
        trend[r] = p.curvature * bend
    return baseflow, store, inflow, trend


@_kernel
def expected_rain(
    p: Parameters, paths: Paths, rain: np.ndarray, edges: np.ndarray, nodes: np.ndarray, day: float
) -> np.ndarray:
    """The rain up to each node that usually follows: the latest fades, and wet spells linger.

    A cloudburst is brief, so the heavier the rain is, the smaller is the share that goes on.
    """
    latest, spell = np.zeros(rain.shape[2]), np.zeros(rain.shape[2])
    for block in range(rain.shape[1]):
        young, old = edges[block], edges[block + 1]
        fresh = (np.exp(-20 * young / day) - np.exp(-20 * old / day)) / (old - young)
        recent = (np.exp(-2 * young / day) - np.exp(-2 * old / day)) / (old - young)
        for zone in range(len(rain) if young < 2 * day else 0):
            for r in range(len(latest)):
                depth = rain[zone, block, r]
                depth *= paths.shares[zone] / (1 + depth / ((old - young) * p.cloudburst))
                latest[r] += fresh * depth
                spell[r] += recent * depth
    ahead = np.empty((len(nodes) - 1, len(latest)))
    for node in range(len(ahead)):
        start, end, time = nodes[node], nodes[node + 1], p.continuing_time
        going_on = p.continuing * time * (np.exp(-start / time) - np.exp(-end / time))
        lingering = p.lingering * day * (np.exp(-start / day) - np.exp(-end / day))
        for r in range(len(latest)):
            usual = p.usual_rain * (end - start)
            ahead[node, r] = going_on * latest[r] + lingering * spell[r] + usual
    return ahead


@_kernel
def forecast(
    p: Parameters,
    paths: Paths,
    past: Windows,
    edges: np.ndarray,
    nodes: np.ndarray,
    rain_ahead: np.ndarray,
    upstream_ahead: np.ndarray,
    updates: bool,
) -> np.ndarray:
    """The flow at `nodes`, which are steps ahead and start with 0.

    What lies ahead is summed from node to node. Unless it `updates`, the river's readings set only
    the soil and a steady baseflow, and the unit hydrographs do all the routing.
    """
    lags, steps, drying = _timeline(past.drying, edges, nodes)
    size = edges[-1] + nodes[-1] + 2
    rows = drying.shape[1]
    rising = _fading(nodes, p.rise_time) if updates else np.zeros(len(nodes))
    lasting = _fading(nodes, p.inflow_time) if updates else np.zeros(len(nodes))
    baseflow, store, observed, trend = _update(p, past.flow)

    inflow = np.zeros((len(nodes), rows))
    water = np.empty(drying.shape)
    for zone in range(len(past.rain)):
        _join(water, past.rain[zone], rain_ahead)
        runoff = soil(p, water, drying, steps, past.flow[WETNESS])[0]
        sums = _arrivals(paths.lags[zone], p.lag_shape, p.slow_share, size)
        _route(inflow, runoff, lags, nodes, sums, p.gain * paths.shares[zone], p.trust * rising)
    if updates:
        _keep_contributing(p, inflow, nodes, observed, baseflow)
    for gauge in range(len(past.upstream)):
        _join(water, past.upstream[gauge], upstream_ahead[gauge])
        sums = _arrivals(paths.upstream_lags[gauge], p.upstream_shape, 0.0, size)
        _route(inflow, water, lags, nodes, sums, paths.upstream_gains[gauge], lasting)

    for node in range(len(nodes)):
        span = nodes[node] - nodes[node - 1] if node else 1
        if not (updates and node):
            for r in range(rows):
                simulated = inflow[node, r] / span + baseflow[r]
                inflow[node, r] = past.flow[NOW, r] if updates else simulated
            continue
        receded = np.exp(-nodes[node] / p.base_time)
        # Upstream gauges bring their own baseflow, which must not count twice.
        replaced = lasting[node] - span * receded if len(past.upstream) else 0.0
        reach = nodes[node] * min(rising[node], lasting[node])
        linear, quadratic = 1 + span * p.linear_rate, span * p.quadratic_rate**2
        for r in range(rows):
            base = baseflow[r]
            steady = min(observed[r], past.flow[NOW, r] - base)
            added = lasting[node] * steady + rising[node] * (observed[r] - steady) + replaced * base
            held = store[r] + max(inflow[node, r] + added + reach * trend[r], 0.0)
            store[r] = 2 * held / (linear + np.sqrt(linear * linear + quadratic * held))
            inflow[node, r] = (held - store[r]) / span + base * receded
    return inflow


@_kernel
def _timeline(
    past_drying: np.ndarray, edges: np.ndarray, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The past blocks and the spans ahead in time order: their edges' lags, steps and drying."""
    blocks, rows = past_drying.shape
    count = blocks + len(nodes) - 1
    lags, steps, drying = np.empty(count + 1, np.int64), np.empty(count), np.empty((count, rows))
    for n in range(count + 1):
        lags[n] = edges[blocks - n] if n < blocks else -nodes[n - blocks]
    for n in range(count):
        steps[n] = lags[n] - lags[n + 1]
        for r in range(rows):
            drying[n, r] = past_drying[blocks - 1 - n, r] if n < blocks else steps[n]
    return lags, steps, drying


@_kernel
def _fading(nodes: np.ndarray, time: float) -> np.ndarray:
    """The volume up to each node from the one before, of a unit flow that decays in this time."""
    volumes = np.zeros(len(nodes))
    for node in range(1, len(nodes)):
        for step in range(nodes[node - 1] + 1, nodes[node] + 1):
            volumes[node] += np.exp(-step / time)
    return volumes


@_kernel
def _keep_contributing(
    p: Parameters, runoff: np.ndarray, nodes: np.ndarray, observed: np.ndarray, baseflow: np.ndarray
) -> None:
    """Cut the runoff down to that of the contributing area.

    That grows with what the catchment is giving now, and with the storm's own runoff. So a deluge
    runs off even from a dry one.
    """
    for node in range(1, len(nodes)):
        wetting = p.wetting / (nodes[node] - nodes[node - 1])
        for r in range(runoff.shape[1]):
            giving = max(observed[r], 0.0) + baseflow[r] + wetting * runoff[node, r]
            runoff[node, r] *= (giving + p.least_active * p.half_active) / (giving + p.half_active)


@_kernel
def _join(water: np.ndarray, past: np.ndarray, ahead: np.ndarray) -> None:
    """Lay the past blocks and those ahead into `water`, in time order."""
    for n in range(len(water)):
        source = past[len(past) - 1 - n] if n < len(past) else ahead[n - len(past)]
        for r in range(water.shape[1]):
            water[n, r] = source[r]
