"""Convert cells to numbers, allowing for decimal commas, thousands separators and words."""

from collections.abc import Collection, Mapping
from unicodedata import normalize

import polars as pl

from mindcast.io.diagnostics import RAISE_ERRORS, ErrorPolicy

# The ways of writing a missing value, in lower case.
MISSING_MARKERS = [
    "",
    "na",
    "n/a",
    "nan",
    "nat",
    "null",
    "<na>",
    "#n/a",
    "#null!",
    ".",
    "-",
    "\\n",
    "[not completed]",  # REDCap's timestamp for a survey that was started and abandoned
]
BOOLEAN_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
THOUSANDS_SEPARATOR_BY_DECIMAL_MARK = {".": ",", ",": "."}


def normalize_text(text: str) -> str:
    """Return text in lower case, with single spaces and standard Unicode characters."""
    return " ".join(normalize("NFKC", text).lower().split())


def normalize_cells(cells: pl.Series) -> pl.Series:
    """Apply `normalize_text` to every cell."""
    return (
        cells.cast(pl.String)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
    )


def infer_decimal_mark(
    rows: pl.DataFrame, columns: Collection[str], error_policy: ErrorPolicy = RAISE_ERRORS
) -> tuple[str, pl.DataFrame]:
    """Infer whether 1,234 is a little over one or over a thousand, from the other numbers.

    Returns
    -------
    decimal_mark : str
        "." or ",".
    rows : polars.DataFrame
        The rows, with null in each cell that was reported to `error_policy` as ambiguous.
    """
    distinct_texts = {
        column: _clean_number_text(rows[column].unique())
        for column in columns
        if rows[column].dtype == pl.String
    }
    if not distinct_texts:
        return ".", rows
    all_texts = pl.concat(distinct_texts.values())
    proven_marks = {mark for mark in ".," if _proves_decimal_mark(all_texts, mark)}
    if len(proven_marks) == 1:
        return proven_marks.pop(), rows

    for column, texts in distinct_texts.items():
        # 8.833 beside 950 may be thousands, because numbers that are printed with three decimals
        # would all have the point.
        is_point_ambiguous = not proven_marks and texts.str.contains(r"^[1-9]\d\d$").any()
        ambiguous_pattern = _build_ambiguous_pattern(",." if is_point_ambiguous else ",")
        if texts.str.contains(ambiguous_pattern).any():
            problem = (
                "is ambiguous: its mark may start decimals or separate thousands. Give this table "
                '`decimal = ","` or `decimal = "."`.'
            )
            is_ambiguous = _clean_number_text(rows[column]).str.contains(ambiguous_pattern)
            error_policy.report_invalid_cells(rows, is_ambiguous, column, problem)
            rows = rows.with_columns(pl.when(~is_ambiguous).then(column))
    return ".", rows


def convert_to_numbers(
    rows: pl.DataFrame,
    column: str,
    decimal_mark: str,
    word_values: Mapping[str, float | None],
    error_policy: ErrorPolicy,
) -> pl.Series:
    """Convert a column to floats. A word whose value is None, or an invalid cell, becomes null."""
    cells = rows[column]
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64)
    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds() / 3600  # hours

    known_words = (
        dict.fromkeys(MISSING_MARKERS)
        | BOOLEAN_WORDS
        | {normalize_text(word): value for word, value in word_values.items()}
    )
    cells = cells.cast(pl.String)
    distinct_cells = cells.drop_nulls().unique()
    normalized = normalize_cells(distinct_cells)
    is_word = normalized.is_in(list(known_words))
    from_words = normalized.replace_strict(known_words, default=None, return_dtype=pl.Float64)
    values = from_words.zip_with(is_word, parse_numbers(distinct_cells, decimal_mark))

    is_unparsed = values.is_null() & ~is_word
    if is_unparsed.any():
        problem = (
            "is not a number. Correct it, or tell this table what it means, under `words`, "
            "`missing`, `clock_times` or `durations`."
        )
        is_invalid = cells.is_in(distinct_cells.filter(is_unparsed).implode())
        error_policy.report_invalid_cells(rows, is_invalid, column, problem)
    return cells.replace_strict(distinct_cells, values, default=None, return_dtype=pl.Float64)


def parse_numbers(cells: pl.Series, decimal_mark: str) -> pl.Series:
    """Parse text as floats, with null where it is not a number.

    >>> parse_numbers(pl.Series(["1.234,5", "12 000", "40%", "many"]), ",").to_list()
    [1234.5, 12000.0, 40.0, None]
    """
    text = _clean_number_text(cells)
    separator = THOUSANDS_SEPARATOR_BY_DECIMAL_MARK[decimal_mark]
    has_thousands = text.str.contains(
        rf"^[+-]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+([{decimal_mark}]\d*)?$"
    )
    text = text.str.replace_all(separator, "", literal=True).zip_with(has_thousands, text)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _clean_number_text(cells: pl.Series) -> pl.Series:
    """Remove a percent sign, and the spaces or apostrophes that separate thousands."""
    return (
        cells.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace("−", "-")
        .str.replace(r"\s*%$", "")
        .str.replace_all(r"[\s'’](\d{3})\b", "${1}")
    )


def _build_ambiguous_pattern(marks: str) -> str:
    """Build the pattern of a number such as 1,234, which has one of `marks` before three digits."""
    return rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$"


def _proves_decimal_mark(texts: pl.Series, mark: str) -> bool:
    """Return whether some number is valid only if `mark` is the decimal mark."""
    separator = THOUSANDS_SEPARATOR_BY_DECIMAL_MARK[mark]
    has_decimals = texts.str.contains(rf"^[+-]?[\d{separator}]*[{mark}]\d+([eE][+-]?\d+)?$")
    is_ambiguous = texts.str.contains(_build_ambiguous_pattern(mark))
    has_millions = texts.str.contains(rf"^[+-]?\d{{1,3}}([{separator}]\d{{3}}){{2,}}$")
    return bool(((has_decimals & ~is_ambiguous) | has_millions).any())
