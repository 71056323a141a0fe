"""Models for tests: a real one behind each back end, and a scripted server for faults."""

import json
import math
import shutil
import socket
import subprocess
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mindcast.llm import LLMSettings

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = Path(__file__).parents[2] / ".tools"


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    """The address of a real llama-server on loopback, serving the small model."""
    program = shutil.which("llama-server") or shutil.which("llama-server", path=TOOLS / "llama/bin")
    model = TOOLS / "smollm2-135m.gguf"
    if not (program and model.exists()):
        pytest.skip("no llama-server or no model for it: run .ci/llm-setup")
    port, log = find_free_port(), tmp_path_factory.mktemp("llama") / "server.log"
    options = f"--host 127.0.0.1 --port {port} --ctx-size 8192 --parallel 2 --threads 1"
    with log.open("w") as file:
        process = subprocess.Popen(
            [program, "-m", model, *options.split()], stdout=file, stderr=file
        )
    try:
        deadline = time.monotonic() + 120
        while not _healthy(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def _healthy(port):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture(params=["in-process", "llama-server"])
def real_llm(request):
    """Settings for the small model, through each back end in turn."""
    if request.param == "in-process":
        return LLMSettings(SMALL_MODEL)
    return LLMSettings("smollm2", request.getfixturevalue("llama_server"), parallel=2)


def make_completion(
    text="",
    *,
    probabilities=None,
    finish="stop",
    refusal=None,
    tokens_read=None,
    tokens_written=None,
):
    """The body of a chat completion. `probabilities` maps first tokens to their probabilities."""
    top = [{"token": token, "logprob": math.log(p)} for token, p in (probabilities or {}).items()]
    choice = {
        "message": {"role": "assistant", "content": text, "refusal": refusal},
        "finish_reason": finish,
        "logprobs": {"content": [top[0] | {"top_logprobs": top}]} if top else None,
    }
    return {
        "choices": [choice],
        "usage": {"prompt_tokens": tokens_read, "completion_tokens": tokens_written},
    }


class ScriptedServer(ThreadingHTTPServer):
    """
    `script` turns a POST's body into a response: a body, or (status, body, headers).
    `pages` holds the responses to GETs. `posts` and `heard` record what came in.
    """

    request_queue_size = 64

    def __init__(self, script, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.pages = script, pages
        self.posts, self.heard = [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def settings(self, **options):
        return LLMSettings("model", self.url, **options)

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that stops early hangs up, which is no fault here."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.append((self.path, self.headers))
        self._send(self.server.pages.get(self.path, (404, {}, {})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers))
        self.server.posts.append(body)
        self._send(self.server.script(body))

    def _send(self, response):
        status, body, headers = response if isinstance(response, tuple) else (200, response, {})
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Retry-After-Ms": "1"}
        for name, value in (usual | headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def scripted():
    """Start scripted servers on loopback: `scripted(script, pages)`."""
    servers = []

    def start(script=lambda body: make_completion(probabilities={"yes": 1}), pages=None):
        servers.append(ScriptedServer(script, pages or {}))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
