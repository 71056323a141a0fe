import pytest

from mindcast.llm import chat


@pytest.mark.parametrize(
    "token", ["<|im_end|>", "<start_of_turn>", "</s>", "[INST]", "[/INST]", "<think>", "[|user|]"]
)
def test_control_tokens_are_escaped_in_every_message(token):
    prompt = chat(token, f"a<{token}>b", [(token, token)])
    assert [role for role, _ in prompt] == ["system", "user", "assistant", "user"]
    assert not any(token in text for _, text in prompt)


@pytest.mark.parametrize("text", ["slept <5 h, woke >3 times", "in [0,1]", '{"keys": ["a"]}'])
def test_ordinary_text_is_unchanged(text):
    assert chat("", text)[-1].content == text
