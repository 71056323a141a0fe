"""Building blocks for charts. Users' text is only ever data, never a field name."""

import altair as alt
import polars as pl
import polars.selectors as cs
from altair.utils.schemapi import disable_debug_mode

from mindcast.report.chart_style import CHART_CONFIG, GREY, ChartSpec

DATASET_NAME = "rows"
CHART_DATA = alt.NamedData(name=DATASET_NAME)
UNIT_SCALE = alt.Scale(domain=[0, 1])
SIGNIFICANT_DIGITS = 4  # of embedded data, which keeps pages small

_ROW_ORDER_FIELD = "_row"  # without it, Vega-Lite sorts facets alphabetically

disable_debug_mode()  # validating each object on construction takes longer than fitting the models


def build_chart_spec(chart: alt.TopLevelMixin, rows: pl.DataFrame) -> ChartSpec:
    """Serialize a `chart` whose data source is `CHART_DATA`, with `rows` as that data."""
    rounded_floats = cs.float().fill_nan(None).cast(pl.Float64).round_sig_figs(SIGNIFICANT_DIGITS)
    rows = rows.with_columns(rounded_floats)
    spec = chart.to_dict(validate=False)
    if "facet" in spec:
        rows = rows.with_row_index(_ROW_ORDER_FIELD)
    return spec | {"config": CHART_CONFIG, "datasets": {DATASET_NAME: rows.to_dicts()}}


def create_reference_line(**position: float) -> alt.Chart:
    """Create a dashed line at `x`, at `y`, or from (`x`, `y`) to (`x2`, `y2`)."""
    channels = {name: alt.datum(value) for name, value in position.items()}
    single_row = alt.Chart().transform_aggregate(n="count()")  # or it is drawn once per data row
    return single_row.mark_rule(color=GREY, strokeDash=[3, 3]).encode(**channels)


def create_diagonal(start: float = 0, end: float = 1) -> alt.Chart:
    """Create the reference line y = x."""
    return create_reference_line(x=start, y=start, x2=end, y2=end)


def facet_layers(
    *layers: alt.Chart, by: str, columns: int = 3, width: int = 200, height: int | alt.Step = 200
) -> alt.FacetChart:
    """Repeat `layers` in one panel per value of the field `by`, in the order of the rows."""
    chart = alt.layer(*layers, data=CHART_DATA).properties(width=width, height=height)
    order = alt.EncodingSortField(_ROW_ORDER_FIELD, op="min")
    return chart.facet(alt.Facet(f"{by}:N", sort=order, title=None), columns=columns)


def build_reliability_chart(curves: pl.DataFrame, color: alt.Color) -> ChartSpec:
    """Plot observed against forecast probabilities, with points sized by their count.

    `curves` has the columns of `compute_reliability_curve`, and `model` and `panel`.
    """
    base = alt.Chart().encode(
        x=alt.X("forecast:Q", scale=UNIT_SCALE, title="Forecast probability"),
        y=alt.Y("observed:Q", scale=UNIT_SCALE, title="Observed share"),
        color=color,
    )
    lines = base.mark_line(strokeWidth=1)
    points = base.mark_circle(opacity=1).encode(
        size=alt.Size("count:Q", legend=None, scale=alt.Scale(range=[8, 110])),
        tooltip=["model:N", "forecast:Q", "observed:Q", "count:Q"],
    )
    return build_chart_spec(facet_layers(create_diagonal(), lines, points, by="panel"), curves)
