"""Simulated cohorts, in which the effect of the sensors is known."""

from mindcast.simulation.cohort import CONCEPTS, FIRST_DAY, Simulation, simulate

__all__ = ["CONCEPTS", "FIRST_DAY", "Simulation", "simulate"]
