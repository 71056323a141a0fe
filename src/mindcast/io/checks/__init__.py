"""Checks for signs that a study's values were misread. `quality` runs those on a loaded study."""
