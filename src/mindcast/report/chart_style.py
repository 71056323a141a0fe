"""The colors and Vega-Lite configuration of all charts. Importing it does not load Altair."""

from typing import Any

type ChartSpec = dict[str, Any]  # Vega-Lite JSON

# The palette of Okabe and Ito, which color-blind readers can distinguish.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
LIGHT_BLUE = "#56b4e9"
PALETTE = BLUE, ORANGE, GREEN, RED, PURPLE, LIGHT_BLUE
BLACK = "#1c1f24"
GREY = "#858b94"
LIGHT_GREY = "#d5d9de"

_TEXT_STYLE = {
    "labelFontSize": 11,
    "titleFontSize": 11,
    "titleFontWeight": "normal",
    "titleColor": BLACK,
}
CHART_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": _TEXT_STYLE
    | {"gridColor": "#eceef1", "domainColor": GREY, "tickColor": GREY, "labelFlush": False},
    "legend": _TEXT_STYLE | {"orient": "bottom", "title": None},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "title": None},
    "mark": {"color": BLUE},
    "range": {"category": [*PALETTE, GREY, BLACK]},
}
