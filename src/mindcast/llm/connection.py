"""Connect to the server that the user named and to no other, and detect what kind it is."""

import ipaddress
import json
import logging
import os
import socket
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal

import httpx2
import openai

from mindcast.llm.request import LLMError, ServerUnreachableError
from mindcast.llm.settings import LLMSettings
from mindcast.utils.errors import format_suggestion

logger = logging.getLogger(__name__)

API_KEY_VARIABLE = "MINDCAST_LLM_KEY"
PLACEHOLDER_API_KEY = "no-key-given"  # the openai package requires a key
MAX_RETRIES = 4
# A server on a CPU can take many minutes over a long prompt.
REQUEST_TIMEOUT = httpx2.Timeout(1800, connect=10)
METADATA_TIMEOUT_SECONDS = 30
METADATA_MAX_RETRIES = 2
MAX_PORT = 65_535
MAX_SERVER_MESSAGE_LENGTH = 300
OLLAMA_MIN_CONTEXT_LENGTH = 4096
AUTHENTICATION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
NO_SUCH_ENDPOINT_STATUSES = (
    HTTPStatus.NOT_FOUND,
    HTTPStatus.METHOD_NOT_ALLOWED,
    HTTPStatus.NOT_IMPLEMENTED,
)
ALLOW_REMOTE_REMEDY = (
    "If your consent and ethics approval permit that, set the option `allow_remote`."
)

type ServerKind = Literal["openai", "ollama", "vllm", "llamacpp", "other"]
type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class ServerConnection:
    """A client for a server that has passed the privacy checks."""

    client: openai.OpenAI
    kind: ServerKind
    identity: str  # changes whenever the model behind the name does

    def fetch_ollama_context_length(self, model_name: str) -> int:
        """Ask Ollama for a model's context length, which it reports only for a loaded model."""
        loaded_models = _fetch_json(self.client, "../api/ps").get("models") or []
        model = _find_ollama_model(model_name, loaded_models)
        return model.get("context_length") or OLLAMA_MIN_CONTEXT_LENGTH


def parse_url(text: str) -> httpx2.URL:
    """Parse a URL with the HTTP client's own parser, so that the host checked is the one used."""
    try:
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) <= MAX_PORT:
            return url.copy_with(path=url.path.rstrip("/") or "/v1")
    except httpx2.InvalidURL:
        pass
    raise LLMError(f"The `url` {text!r} is not an address such as http://localhost:11434/v1.")


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address, or is localhost and resolves only to those.

    No other name is trusted, because it could resolve to a different address a moment later.
    """
    try:
        if host == "localhost":
            addresses = [str(address[0]) for *_, address in socket.getaddrinfo(host, None)]
            return all(map(is_loopback, addresses))
        return ipaddress.ip_address(host).is_loopback
    except ValueError, OSError:
        return False


def get_api_key(url: httpx2.URL) -> str:
    """Read the key for `url` from the environment. OPENAI_API_KEY is sent only to OpenAI."""
    key = os.environ.get(API_KEY_VARIABLE)
    if not key and (url.scheme, url.host) == ("https", "api.openai.com"):
        key = os.environ.get("OPENAI_API_KEY")
    key = (key or PLACEHOLDER_API_KEY).strip()
    if not (key.isascii() and key.isprintable()):
        raise LLMError("The API key holds a line break or a character outside ASCII. Set it anew.")
    return key


def connect_to_server(url: httpx2.URL, settings: LLMSettings) -> ServerConnection:
    """Identify the server and its model, without sending a prompt.

    Raises `LLMError` if the model is not on this machine, unless `settings.allow_remote` is set.
    """
    is_local = is_loopback(url.host)
    if not (is_local or settings.allow_remote):
        raise LLMError(
            f"{url.host} is not this machine's loopback address (127.0.0.1 or localhost), so "
            f"participants' data would leave the machine. {ALLOW_REMOTE_REMEDY}"
        )
    client = openai.OpenAI(
        base_url=url,
        api_key=get_api_key(url),
        max_retries=MAX_RETRIES,
        timeout=REQUEST_TIMEOUT,
        # With trust_env, a proxy variable could send a local run's requests elsewhere.
        http_client=httpx2.Client(trust_env=not is_local, follow_redirects=False),
    )
    listed_models = _fetch_json(client, "models", strict=is_local).get("data") or []
    owners = {model.get("owned_by") for model in listed_models}
    # Some releases of llama-server imitate Ollama's listing.
    if "llamacpp" not in owners:
        ollama_listing = _fetch_json(client, "../api/tags", strict=is_local)
        if "models" in ollama_listing:
            return _connect_to_ollama(client, settings, ollama_listing["models"] or [])

    # llama-server accepts any name, so the model that it has loaded is part of the identity.
    served_models = [model for model in listed_models if model.get("id") == settings.name]
    if not served_models and len(listed_models) == 1:
        served_models = listed_models
    model_details = [
        [model.get("id"), model.get("root"), (model.get("meta") or {}).get("size")]
        for model in served_models
    ]
    kind = _detect_server_kind(url, owners)
    logger.info("Connected to %s, a server of kind %r", url, kind)
    return ServerConnection(client, kind, json.dumps([str(url), settings.name, model_details]))


def make_fatal_status_error(client: openai.OpenAI, error: openai.APIStatusError) -> LLMError:
    """Build the error for an HTTP status that every other request would get too."""
    status = error.status_code
    if status < HTTPStatus.BAD_REQUEST:
        remedy = "Redirects are never followed: give the final address as the LLM's `url`."
    elif status in AUTHENTICATION_STATUSES:
        remedy = f"Put a valid key in the environment variable {API_KEY_VARIABLE}."
    elif status == HTTPStatus.NOT_FOUND:
        remedy = "Check the model's name, and that its `url` ends as the server asks (often /v1)."
    else:
        remedy = "Check that the server has finished starting, and see its log."
    return LLMError(f"{error.request.url} answered {format_status_error(client, error)}. {remedy}")


def format_status_error(client: openai.OpenAI, error: openai.APIStatusError) -> str:
    """Return the status and the server's message, without the API key, which some servers echo."""
    body = error.body
    message = body.get("message", body) if isinstance(body, dict) else body
    one_line = " ".join(str(message or "").replace(client.api_key, "[key]").split())
    return f"{error.status_code} {one_line[:MAX_SERVER_MESSAGE_LENGTH]}".rstrip(". ")


def _detect_server_kind(url: httpx2.URL, model_owners: set[str]) -> ServerKind:
    if "vllm" in model_owners:
        return "vllm"
    if "llamacpp" in model_owners:
        return "llamacpp"
    # A region has a host such as eu.api.openai.com. A gateway is known by the models it lists.
    is_openai_host = f".{url.host}".endswith((".api.openai.com", ".openai.azure.com"))
    return "openai" if is_openai_host or model_owners & {"openai", "system"} else "other"


def _connect_to_ollama(
    client: openai.OpenAI, settings: LLMSettings, listed_models: list[JsonObject]
) -> ServerConnection:
    """Check that the model is not one that a local Ollama forwards to its cloud."""
    model = _find_ollama_model(settings.name, listed_models)
    if not model and not settings.allow_remote:
        # Ollama can run a cloud model that it does not list, so unlisted does not mean absent.
        names = list(map(_get_ollama_model_name, listed_models))
        raise LLMError(
            f"Ollama does not list {settings.name!r} as a model on this machine. Fetch it with "
            "`ollama pull`; a cloud model needs the option `allow_remote`. "
            + (format_suggestion(settings.name, names) if names else "")
        )
    is_cloud_model = model.get("remote_host") or model.get("remote_model")
    if is_cloud_model and not settings.allow_remote:
        raise LLMError(
            f"Ollama runs {settings.name} in the cloud ({model.get('remote_host')}), so "
            f"participants' data would leave the machine. {ALLOW_REMOTE_REMEDY}"
        )
    logger.info("Connected to %s, an Ollama server", client.base_url)
    identity = json.dumps([str(client.base_url), settings.name, model.get("digest")])
    return ServerConnection(client, "ollama", identity)


def _get_ollama_model_name(model: JsonObject) -> str:
    return str(model.get("name") or model.get("model"))


def _find_ollama_model(name: str, models: list[JsonObject]) -> JsonObject:
    """Return the entry for `name`, with or without the tag "latest", or else an empty one."""
    names = (name.lower(), f"{name.lower()}:latest")
    return next((model for model in models if _get_ollama_model_name(model).lower() in names), {})


def _fetch_json(client: openai.OpenAI, path: str, strict: bool = True) -> JsonObject:
    """GET a JSON object, or return an empty one if the server has no such endpoint.

    Hosted services reject unknown paths with many different statuses, so without `strict` any
    error status means that. Where a privacy check depends on the result, `strict` must be set.
    """
    url = client.base_url.join(path)
    metadata_client = client.with_options(
        timeout=METADATA_TIMEOUT_SECONDS, max_retries=METADATA_MAX_RETRIES
    )
    try:
        content = metadata_client.get(str(url), cast_to=httpx2.Response).json()
    except openai.APIStatusError as error:
        if error.status_code in NO_SUCH_ENDPOINT_STATUSES or not strict:
            return {}
        raise make_fatal_status_error(client, error) from None
    except openai.APIConnectionError:
        raise ServerUnreachableError(
            f"No server answers at {client.base_url}. Start it, or correct the LLM's `url`."
        ) from None
    except ValueError:  # the response is not JSON
        return {}
    return content if isinstance(content, dict) else {}
