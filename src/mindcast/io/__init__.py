"""Read a study file's tables into a `Study`.

`load` drives these stages for each table:

1. `sources` finds the files, and `formats` parses each into a frame.
2. `participant_ids` maps the table's ids to the study's.
3. `reshaping` removes duplicate rows, applies filters and pivots long tables.
4. `values` converts cells to numbers, and `composite_scores` computes scores from items.
5. `row_timestamps` assigns each row its local date and time.
6. `sensor_rows` and `daily_aggregation` reduce sensor rows to one row a participant and day.

Each stage reports bad input to an `ErrorPolicy` (see `diagnostics`), and counts what it merged or
dropped in a `CleaningLog`. `checks` looks for signs of misreading in the result.
"""
