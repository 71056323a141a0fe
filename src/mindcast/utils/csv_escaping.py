"""Prevent spreadsheets from evaluating text cells of a CSV file as formulas.

A spreadsheet treats a cell that starts with an apostrophe as text.
"""

import polars as pl

ESCAPE_PREFIX = "'"
FORMULA_CHARACTERS = r"=@\t\r+\-"  # the contents of a regular expression's character class
# A signed decimal number, such as "-1.5", is not a formula. Result tables leave it unescaped,
# so that other programs read it as a number.
FORMULA_PATTERN = r"^([=@\t\r]|[+-].*[^\d.\s]|[+-]\d+[+-])"
ESCAPED_FORMULA_PATTERN = rf"^{ESCAPE_PREFIX}([{FORMULA_CHARACTERS}])"


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each text cell that a spreadsheet would evaluate.

    >>> escape_formulas(pl.DataFrame({"id": ["=1+1", "-3", "P01"]}))["id"].to_list()
    ["'=1+1", '-3', 'P01']
    """
    return frame.with_columns(
        pl.col(pl.String).str.replace(FORMULA_PATTERN, ESCAPE_PREFIX + "${1}")
    )


def unescape_formulas[Cells: (pl.Expr, pl.Series)](cells: Cells) -> Cells:
    """Remove the apostrophes that `escape_formulas` added."""
    return cells.str.replace(ESCAPED_FORMULA_PATTERN, "${1}")
