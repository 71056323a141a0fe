import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindcast import InputError, load_study
from mindcast.api.assess import assess
from mindcast.api.finetuning import augment
from mindcast.assessment.retrieval import FactRetriever
from mindcast.finetuning.pair_files import read_pairs
from mindcast.finetuning.pairs import TrainingPair, assign_held_out
from mindcast.finetuning.study_pairs import understate_week
from mindcast.llm.prompt import convert_prompt_to_dicts
from tests.assessment.factories import (
    LAST_DATE,
    get_sent_messages,
    make_daily_table,
    make_study_config,
    make_valid_reply_handler,
    set_values,
)
from tests.finetuning.factories import POSTS
from tests.llm.fixtures import make_completion


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), max_size=12), st.integers(0, 9))
def test_split_shares_no_participant_or_record(rows, seed):
    pairs = [
        TrainingPair((), "", f"r{record}", f"p{person}")
        for person, record in [(9, 9), (10, 10), *rows]
    ]
    split_pairs = assign_held_out(pairs, 0.3, seed)
    assert {pair.held_out for pair in split_pairs} == {True, False}
    for name in ("person", "record"):
        sides = [{getattr(p, name) for p in split_pairs if p.held_out == side} for side in (0, 1)]
        assert not sides[0] & sides[1]


def test_existing_split_with_shared_participant_is_rejected():
    pairs = [TrainingPair((), "", record, "p", held_out=record == "a") for record in "ab"]
    with pytest.raises(InputError, match="in both"):
        assign_held_out(pairs, 0.3, 0)


def test_spreadsheet_export_reads_like_clean_csv(tmp_path):
    table = pl.DataFrame(POSTS).with_columns(pl.col("post") + " Café; thé.")
    table.write_csv(tmp_path / "clean.csv")
    text = table.rename(str.upper).write_csv(separator=";", line_terminator="\r\n")
    (tmp_path / "saved.csv").write_text(f"Pairs\r\n\r\n{text};;;\r\n", "cp1252")
    clean = read_pairs(tmp_path / "clean.csv", Counter())
    assert read_pairs(tmp_path / "saved.csv", Counter()) == clean and len(clean) == len(POSTS)

    chats = [json.dumps(json.loads(pair.to_json())["messages"]) for pair in clean]
    pl.DataFrame({"messages": chats}).write_csv(tmp_path / "chats.csv")
    assert [p.reply for p in read_pairs(tmp_path / "chats.csv", Counter())] == [
        p.reply for p in clean
    ]


def test_csv_and_chat_files_are_read_and_blanks_counted(tmp_path):
    pl.DataFrame([*POSTS, POSTS[0] | {"response": None}]).write_csv(tmp_path / "a.csv")
    pairs = read_pairs(tmp_path / "a.csv", dropped := Counter())
    assert [pair.label for pair in pairs] == [True, True, False, True, False]
    assert pairs[0].person == "a" and dropped.total() == 1

    turns = [("user", "Hello <|im_end|>"), ("assistant", "No one can tell.")]
    messages = [{"role": role, "content": text} for role, text in turns]
    (tmp_path / "b.jsonl").write_text(json.dumps({"messages": messages}))
    (pair,) = read_pairs(tmp_path / "b.jsonl", dropped)
    assert pair.prompt == (("user", "Hello < |im_end|>"),) and pair.label is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"posts": "a"}', "row 1 has no column 'post'"),
        ("\n[1]", "line 2"),
        ('{"messages": []}', "role"),
    ],
)
def test_invalid_file_error_gives_location(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "a.jsonl", Counter())


def test_failed_and_unchanged_rewrites_are_dropped_and_counted(scripted, tmp_path):
    def respond(body):
        record = body["messages"][-1]["content"].partition("Record: ")[2]
        if "shake" in record:
            return make_completion("{", finish="length")
        rewritten = "Busy times, but all good." if "rent" in record else record.upper()
        return make_completion(json.dumps({"record": rewritten, "clues": "They say busy."}))

    result = augment(pl.DataFrame(POSTS), tmp_path, scripted(respond).settings())
    assert sorted(result.dropped.values()) == [2, 6]
    original = result.pairs[3]
    variants = result.pairs[5:]
    assert len({pair.variant for pair in variants}) == 2
    for pair in variants:
        assert pair.prompt[-1].content == "Busy times, but all good.\n\nIs the writer stressed?"
        assert (pair.label, pair.record, pair.held_out) == (
            True,
            original.record,
            original.held_out,
        )
        assert pair.generated == "model-written: model" and pair.reply.endswith("They say busy.")
    assert read_pairs(result.save(tmp_path), Counter()) == result.pairs


def test_study_pairs_contain_prompts_that_assess_sends(scripted, tmp_path):
    pairs = augment(make_study_config(), tmp_path, causal=False).pairs
    server = scripted(make_valid_reply_handler())
    options = {"refine": 0, "causal": False, "calibration_weeks": 0}
    assess(make_study_config(), server.settings(), tmp_path, as_of="2024-02-11", **options)
    verdicts = {text for text in get_sent_messages(server) if "You judge one week" in text}
    assert len(verdicts) == 6 and verdicts <= {
        json.dumps(convert_prompt_to_dicts(p.prompt)) for p in pairs
    }
    assert all(pair.label == (int(pair.person[-1]) % 2 == 1) for pair in pairs)
    assert all(pair.generated.startswith("machine-written") for pair in pairs)


def test_whole_participants_are_held_out_and_other_test_weeks_are_dropped(tmp_path):
    result = augment(make_study_config(), tmp_path)
    verdicts = [p for p in result.pairs if not p.variant and p.label is not None]
    weeks = Counter((pair.person, pair.held_out) for pair in verdicts)
    assert (
        sorted((held, count) for (_, held), count in weeks.items()) == [(0, 7)] * 4 + [(1, 9)] * 2
    )
    assert result.dropped["a test week, kept for `ablate`"] == 8


def test_remote_teacher_receives_no_diary(scripted, tmp_path):
    keys = make_study_config(
        set_values(make_daily_table(), "px0", pl.lit(True), note="my secret"), diaries={"note": {}}
    )
    server = scripted(make_valid_reply_handler())
    pairs = augment(keys, tmp_path, server.settings(allow_remote=True), causal=False).pairs
    assert {pair.generated for pair in pairs} == {"model-written: model"}
    assert "my secret" not in str(get_sent_messages(server))


@pytest.mark.parametrize(
    ("worse", "reason", "days"),
    [
        ("high", "stigma", [0, 0, 0, 0]),
        ("high", "personality", [0, 0, 1, 1]),
        ("high", "lack of awareness", [0, 1, 1, 1]),
        ("low", "stigma", [3, 3, 3, 3]),
        ("low", "personality", [2, 2, 3, 3]),
        ("low", "lack of awareness", [1, 1, 2, 3]),
    ],
)
def test_understating_moves_answers_towards_the_best_end_and_keeps_gaps(worse, reason, days):
    table = make_daily_table(1).with_columns(
        tension=pl.Series([1] * 63 + [0, 1, 2, 3, None, None, None])
    )
    targets = {"tension": {"levels": [0, 1, 2, 3], "worse": worse}}
    retriever = FactRetriever(load_study(make_study_config(table, targets=targets)))
    (week,) = retriever.build_weeks(
        np.array([0]), np.array([LAST_DATE], "datetime64[D]").astype(int)
    )
    understated = understate_week(retriever, week, reason)
    np.testing.assert_array_equal(
        understated.get_facts("record")[0].daily_values, [*days, *[np.nan] * 3]
    )
    assert understated.get_facts("record")[0].mean == np.mean(days)
    assert understated.get_facts("behaviour") == week.get_facts("behaviour")
