"""`python -m benchmarks [NAME...]`: riverlens beside its peers. Exits 1 on a missed target."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

TIMED = ("speed", "reading", "explaining", "searching", "whole_run")
TIMED += ("scans", "objects", "pixels", "attributions")
SIZES = ("start", "small", "usual", "long", "basins", "wide", "catchments", "radar", "arrays")
SIZES += ("frames", "gauges", "fine", "hybrids", "lstm", "500")
LODDON = ("407215", "407217", "407221", "407300", "407230", "407239")


def print_timings(module: str) -> bool:
    all_met = True
    for case in import_module(f"benchmarks.{module}").CASES.values():
        for row in case():
            print(
                f"{row.work}\n    {row.peer}: {row.peer_seconds:.4g} s; riverlens: "
                f"{row.our_seconds:.4g} s; {row.ratio:.3g}x, target {row.required:.3g}x"
                + ("" if row.met else "  MISSED"),
                flush=True,
            )
            all_met &= row.met
    return all_met


def call(module: str, function: str, **options: object) -> bool:
    return getattr(import_module(f"benchmarks.{module}"), function)(**options)


BENCHMARKS: dict[str, Callable[[], bool]] = {
    "skill": partial(call, "skill", "print_skill"),
    "peers": partial(call, "skill", "print_skill", with_peers=True),
    "pretrained": partial(call, "skill", "print_pretrained"),
    "calibration": partial(call, "peers", "print_calibration"),
    "development": partial(call, "skill", "print_skill", development=True),
    "traces": partial(call, "traces", "print_traces"),
    "traces_development": partial(call, "traces", "print_traces", development=True),
    "ablation": partial(call, "ablation", "print_ablation"),
    "bands": partial(call, "duty", "print_bands"),
    "outages": partial(call, "duty", "print_outages"),
    "faults": partial(call, "faults", "print_faults"),
    "plausibility": partial(call, "plausibility", "print_plausibility"),
    "routing": partial(call, "basin", "print_routing"),
    "basin": partial(call, "basin", "print_times"),
    "basin_part": partial(call, "basin", "print_times", sites=LODDON),
    "country": partial(call, "country", "print_country"),
    "ungauged": partial(call, "new_sites", "print_ungauged"),
    "new_gauges": partial(call, "new_sites", "print_new_gauges"),
    "radar": partial(call, "radar", "print_radar"),
    "weather": partial(call, "weather", "print_weather"),
    "weather_no_area": partial(call, "weather", "print_weather", with_area=False),
    "quebec": partial(call, "quebec", "print_quebec"),
    "plans": partial(call, "plans", "print_plans"),
    "reservoir": partial(call, "reservoir", "print_reservoir"),
    "nowcast": partial(call, "nowcast", "print_nowcast"),
    "storms": partial(call, "storms", "print_storms"),
    "lstm": partial(call, "lstm", "print_default"),
    "camels": partial(call, "lstm", "print_camels"),
    "small_regions": partial(call, "lstm", "print_small_regions"),
    "lstm_race": partial(call, "lstm", "print_race"),
    "lstm_forecasts": partial(call, "lstm_forecasts", "print_forecasts"),
    "lstm_memory": partial(call, "lstm", "print_memory"),
    "probes": partial(call, "probes", "print_probes"),
    "pages": partial(call, "serving", "print_pages"),
    "serving_memory": partial(call, "serving", "print_memory"),
    "sizes": partial(call, "sizes", "print_sizes"),
    **{f"sizes_{part}": partial(call, "sizes", "print_sizes", part=part) for part in SIZES},
    **{module: partial(print_timings, module) for module in TIMED},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or ["speed", "skill"]
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(BENCHMARKS)}")
    met = []
    for name in names:
        print(f"\n== {name}", flush=True)
        met.append(BENCHMARKS[name]())
    sys.exit(0 if all(met) else 1)
