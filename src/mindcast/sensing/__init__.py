"""Daily features from finer sensor data: readings by the minute, sleep episodes and counters.

These are functions of frames that already have a `participant` and a local `time`. They read no
file.
"""
