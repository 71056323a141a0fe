import polars as pl

from mindcast.utils.csv_escaping import escape_formulas, unescape_formulas


def test_unescaping_keeps_apostrophe_that_is_part_of_the_text():
    cells = ["=1+1", "-2+3", "-1", "'t Hart"]
    escaped = escape_formulas(pl.DataFrame({"text": cells}))["text"]
    assert escaped.to_list() == ["'=1+1", "'-2+3", "-1", "'t Hart"]
    assert unescape_formulas(escaped).to_list() == cells
