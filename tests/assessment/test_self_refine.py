import json

import pytest

from mindcast.assessment.fact_text import SUMMARY_LINE_FORMAT
from mindcast.assessment.self_refine import parse_line_format, refine_line_format
from mindcast.llm import LLM
from tests.assessment.factories import make_valid_reply_handler
from tests.llm.fixtures import make_completion

SHORT_LINE = "time asleep 371 (usually 465), below usual, 2 missing"


def test_faithful_line_is_parsed_to_format():
    assert (
        parse_line_format(SHORT_LINE)
        == "{name} {level} (usually {usual}), {change}, {missing} missing"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("time asleep 371, baseline 465, below usual", "loses '2'"),
        ("time asleep 371, baseline 465, above usual, 2 missing", "loses 'below usual'"),
        ("time asleep 371, baseline 465, 94, below usual, 2 missing", "invents '94'"),
        ("time asleep poor 371, baseline 465, below usual, 2 missing", "invents 'poor'"),
        ("time asleep -371, baseline 465, below usual, 2 missing", "invents a sign"),
        ("time asleep 371, baseline 465, below usual, 2 missing {days}", "invents a sign"),
        ("time asleep 465, baseline 371, below usual, 2 missing", "which number"),
        ("time asleep 371, 465, below usual, 2 missing", "which number"),
        ("time asleep 371, baseline 465, below usual, 2 days", "which number"),
        ("time asleep 371 days, baseline 465, below usual, 2 missing", "which number"),
    ],
)
def test_line_that_omits_or_adds_information_is_rejected(line, message):
    with pytest.raises(ValueError, match=message):
        parse_line_format(line)


@pytest.mark.parametrize(
    ("line", "expected_format"),
    [
        (SHORT_LINE, parse_line_format(SHORT_LINE)),
        ("time asleep 371", SUMMARY_LINE_FORMAT),
        (
            "time asleep: the mean was 371, the baseline was 465, below usual, missing days 2",
            SUMMARY_LINE_FORMAT,
        ),
    ],
)
def test_only_faithful_and_shorter_rewrite_is_accepted(scripted, tmp_path, line, expected_format):
    def handle_request(body):
        is_rewrite_request = '"line"' in body["messages"][0]["content"]
        return (
            make_completion(json.dumps({"line": line}))
            if is_rewrite_request
            else make_valid_reply_handler()(body)
        )

    assert (
        refine_line_format(LLM(scripted(handle_request).settings(), tmp_path), 1).line_format
        == expected_format
    )
