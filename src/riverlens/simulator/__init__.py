"""Simulated catchments whose truth is known, for the demo and for testing explanations."""

from riverlens.simulator.basin import SimulatedBasin, simulate_basin
from riverlens.simulator.gauges import SimulatedCatchment, Truth, simulate_catchment
from riverlens.simulator.radar import RadarCatchment, RadarTruth, simulate_radar_catchment

__all__ = [
    "RadarCatchment",
    "RadarTruth",
    "SimulatedBasin",
    "SimulatedCatchment",
    "Truth",
    "simulate_basin",
    "simulate_catchment",
    "simulate_radar_catchment",
]
