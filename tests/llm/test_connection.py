"""Nothing leaves the machine unasked. Every server here is the test's own, on loopback."""

import pytest

from mindcast.llm import LLM, LLMError, LLMSettings, connection
from mindcast.llm.connection import get_api_key, is_loopback, parse_url
from mindcast.utils.errors import InputError
from tests.llm.factories import make_questions

API_KEY = "made-up-key-123"
OLLAMA_CLOUD_LISTING = {
    "/api/tags": {"models": [{"name": "Model:latest", "remote_host": "https://x.invalid"}]}
}


@pytest.mark.parametrize("url", ["http://127.0.0.1:1", "http://LOCALHOST/v1", "http://[::1]:1/v1"])
def test_loopback_addresses_are_recognised(url):
    assert is_loopback(parse_url(url).host)


@pytest.mark.parametrize(
    "host", ["localhost.invalid", "127.0.0.1.invalid", "192.0.2.1", "0.0.0.0", "[2001:db8::1]"]
)
def test_other_addresses_are_remote(host):
    assert not is_loopback(parse_url(f"http://{host}/v1").host)


@pytest.mark.parametrize("url", ["", "localhost:11434", "ftp://localhost", "http://localhost:port"])
def test_malformed_url_error_gives_an_example(url):
    with pytest.raises(InputError, match="such as http://localhost"):
        parse_url(url)


def test_url_with_credentials_is_rejected_without_showing_them():
    with pytest.raises(InputError, match="MINDCAST_LLM_KEY") as raised:
        LLMSettings("model", f"http://me:{API_KEY}@localhost/v1")
    assert API_KEY not in str(raised.value)


def test_remote_server_gets_no_request_without_allow_remote(scripted, tmp_path, monkeypatch):
    server = scripted()
    monkeypatch.setattr(connection, "is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(LLMError, match="`allow_remote`"):
        LLM(server.settings(), tmp_path).ask(make_questions(1))
    assert server.heard == []
    assert LLM(server.settings(allow_remote=True), tmp_path).ask(make_questions(1)) == [(1, 0)]


@pytest.mark.parametrize(
    "pages", [OLLAMA_CLOUD_LISTING, {"/api/tags": {"models": []}}], ids=["cloud", "unlisted"]
)
def test_ollama_cloud_model_gets_no_prompt_without_allow_remote(scripted, tmp_path, pages):
    server = scripted(pages=pages)
    with pytest.raises(LLMError, match="`allow_remote`"):
        LLM(server.settings(), tmp_path).ask(make_questions(1))
    assert server.posts == []
    assert LLM(server.settings(allow_remote=True), tmp_path).ask(make_questions(1)) == [(1, 0)]


@pytest.mark.parametrize("status", [403, 500])
def test_failed_model_listing_blocks_the_run(scripted, tmp_path, status):
    server = scripted(pages={"/api/tags": (status, {}, {})})
    with pytest.raises(LLMError, match=f"api/tags answered {status}"):
        LLM(server.settings(), tmp_path).ask(make_questions(1))
    assert server.posts == []


def test_proxy_variables_cannot_reroute_a_local_run(scripted, tmp_path, monkeypatch):
    server = scripted()
    other_server = scripted()
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, other_server.url.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    LLM(server.settings(allow_remote=True), tmp_path).ask(make_questions(1))
    assert (len(server.posts), other_server.heard) == (1, [])


def test_redirects_are_not_followed(scripted, tmp_path):
    other_server = scripted()
    server = scripted(lambda body: (307, {}, {"Location": f"{other_server.url}/chat/completions"}))
    with pytest.raises(LLMError, match="Redirects are never followed"):
        LLM(server.settings(), tmp_path).ask(make_questions(1))
    assert other_server.heard == []


def test_api_key_is_sent_but_never_shown_or_stored(scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("MINDCAST_LLM_KEY", API_KEY)
    server = scripted(lambda body: (400, {"error": {"message": f"content_filter {API_KEY}"}}, {}))
    LLM(server.settings(), tmp_path).ask(make_questions(1))
    assert server.heard[-1][1]["Authorization"] == f"Bearer {API_KEY}"
    assert not any(API_KEY.encode() in file.read_bytes() for file in tmp_path.glob("*/*"))

    server.script = lambda body: (401, {"error": {"message": f"Bad key {API_KEY}"}}, {})
    with pytest.raises(LLMError, match=r"Bad key \[key\].*MINDCAST_LLM_KEY"):
        LLM(server.settings(), tmp_path).ask(make_questions(2))


def test_openai_api_key_is_used_only_for_openai(monkeypatch):
    monkeypatch.delenv("MINDCAST_LLM_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    assert get_api_key(parse_url("https://api.openai.com/v1")) == API_KEY
    assert get_api_key(parse_url("http://localhost/v1")) != API_KEY


@pytest.mark.parametrize(
    "pages",
    [
        lambda version: {"/v1/models": {"data": [{"id": version, "owned_by": "llamacpp"}]}},
        lambda version: {"/api/tags": {"models": [{"name": "model:latest", "digest": version}]}},
    ],
    ids=["llama-server", "ollama"],
)
def test_changed_model_behind_the_same_name_misses_the_cache(scripted, tmp_path, pages):
    server = scripted()
    for version in ("one", "two", "one"):
        server.pages = pages(version)
        LLM(server.settings(), tmp_path).ask(make_questions(1))
    assert len(server.posts) == 2
