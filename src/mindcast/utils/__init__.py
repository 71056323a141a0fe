"""Errors, output files, sampling and progress bars, which every other package may import."""
