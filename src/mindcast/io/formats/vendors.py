"""Decode the answers that Beiwe and REDCap write in their own conventions."""

import re
from collections.abc import Sequence

import polars as pl

from mindcast.io.internal_columns import DUPLICATE_INFIX, INTERNAL_PREFIX
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import normalize_column_name

BEIWE_COLUMNS = ("question type", "question answer options", "answer")
BEIWE_NON_ANSWER = re.compile(
    r"NO_ANSWER_SELECTED|NOT_PRESENTED|(?i:(i )?(prefer not|decline) to .*|not applicable|skip)"
)
REDCAP_STATUS_COLUMN = re.compile(r"(?i)(?P<form>.+)[_ ]complete|complete\?( \d+)?")
REDCAP_TIMESTAMP_COLUMN = re.compile(r"(?i)(?P<form>.+)[_ ]timestamp")
REDCAP_CHECKBOX_COLUMN = re.compile(r"(?i).+___\w+|.+\(choice=.*\)")
REDCAP_METADATA_COLUMN = re.compile(
    r"(?i)timestamp( \d+)?$|^(Event Name|Repeat Inst|Data Access|Survey Ident)"
)
# In an export with labels for column names, every form has columns with these same names.
REDCAP_PER_FORM_LABELS = ("Survey Timestamp", "Complete?")


def decode_vendor_answers(frame: pl.DataFrame, cleaning_log: CleaningLog) -> pl.DataFrame:
    """Rewrite a Beiwe or REDCap export's cells as plain answers. Other tables are unchanged."""
    if set(BEIWE_COLUMNS) <= set(frame.columns):
        answers = [_decode_beiwe_answer(*row) for row in frame.select(BEIWE_COLUMNS).iter_rows()]
        frame = frame.with_columns(answer=pl.Series(answers, dtype=pl.String))
    if any(map(REDCAP_STATUS_COLUMN.fullmatch, frame.columns)):
        frame = _blank_unopened_forms(_number_repeated_labels(frame), cleaning_log)
    return frame


def _decode_beiwe_answer(
    question_type: str | None, options: str | None, answer: object
) -> str | None:
    """Return a chosen option as its zero-based index, as Android writes it.

    Options that are themselves numbers are kept, and a refusal to answer becomes None.
    """
    text = str(answer).strip().removesuffix(".0")
    if answer is None or BEIWE_NON_ANSWER.fullmatch(text):
        return None
    if "radio" not in str(question_type).lower():
        return text
    choices = [choice.strip() for choice in str(options).strip("[]").split(";")]
    is_index = question_type != "radio_button" and text.isdigit() and int(text) < len(choices)
    if is_index:
        text = choices[int(text)]
    scale = [choice for choice in choices if not BEIWE_NON_ANSWER.fullmatch(choice)]
    if text not in scale:
        return None if text in choices else text
    is_numeric_scale = all(re.fullmatch(r"-?\d+", choice) for choice in scale)
    return text if is_numeric_scale else str(scale.index(text))


def split_redcap_forms(columns: Sequence[str]) -> list[list[str]]:
    """Group the columns of a REDCap export by form. The first column is the record id.

    A form ends with its status column. In a report without those, it starts with its timestamp.

    >>> split_redcap_forms(["id", "redcap_event_name", "sad", "am_complete", "calm", "pm_complete"])
    [['sad', 'am_complete'], ['calm', 'pm_complete']]
    """
    has_statuses = any(map(REDCAP_STATUS_COLUMN.fullmatch, columns))
    forms: list[list[str]] = [[]]
    for column in columns[1:]:
        if not has_statuses and REDCAP_TIMESTAMP_COLUMN.fullmatch(column):
            forms.append([])
        if not normalize_column_name(column).startswith(("redcap_", INTERNAL_PREFIX)):
            forms[-1].append(column)
        if REDCAP_STATUS_COLUMN.fullmatch(column):
            forms.append([])
    return [form for form in forms if form]


def _number_repeated_labels(frame: pl.DataFrame) -> pl.DataFrame:
    """Rename the second "Complete?" to "Complete? 2", and so on."""
    new_names: dict[str, str] = {}
    for label in REDCAP_PER_FORM_LABELS:
        repeats = [column for column in frame.columns if column.startswith(label + DUPLICATE_INFIX)]
        new_names |= {column: f"{label} {number}" for number, column in enumerate(repeats, 2)}
    return frame.rename(new_names)


def _blank_unopened_forms(frame: pl.DataFrame, cleaning_log: CleaningLog) -> pl.DataFrame:
    """Blank the checkboxes of forms that nobody opened, which REDCap exports as 0."""
    for *fields, status in split_redcap_forms(frame.columns):
        checkboxes = [field for field in fields if REDCAP_CHECKBOX_COLUMN.fullmatch(field)]
        if not (checkboxes and REDCAP_STATUS_COLUMN.fullmatch(status)):
            continue
        other_fields = [
            field
            for field in fields
            if field not in checkboxes and not REDCAP_METADATA_COLUMN.search(field)
        ]
        is_unopened = pl.all_horizontal(
            _is_empty_or_in(status, "0", "incomplete"),
            *(_is_empty_or_in(checkbox, "0", "unchecked") for checkbox in checkboxes),
            *(_is_empty_or_in(field) for field in other_fields),
        )
        is_zero_filled = is_unopened & pl.col(checkboxes[0]).is_not_null()
        cleaning_log.record(
            "forms that nobody opened, whose unticked boxes are no answers",
            frame.select(is_zero_filled.sum()).item(),
        )
        frame = frame.with_columns(
            pl.when(~is_unopened).then(pl.col(checkbox)).alias(checkbox) for checkbox in checkboxes
        )
    return frame


def _is_empty_or_in(column: str, *values: str) -> pl.Expr:
    text = pl.col(column).cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
    return text.fill_null("").is_in(["", *values])
