"""Whole commands that are killed, or that have no network."""

import json
import signal
import subprocess
import sys
import threading

import pytest

import mindcast
from tests.assessment.factories import make_valid_reply_handler
from tests.llm.fixtures import SMALL_MODEL, scripted  # noqa: F401

pytestmark = pytest.mark.slow

ASSESSMENT_TABLE = '\n[assessment]\ntarget = "anxiety"\ncutoff = 1\n'
OFFLINE_SCRIPT = """
import os, sys
def hook(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network:", event, arguments, flush=True)
        os._exit(70)
sys.addaudithook(hook)
from mindcast.cli import app
for line in sys.argv[1:]:
    assert not app(line.split(), standalone_mode=False), line
"""


@pytest.fixture
def working_directory(tmp_path):
    study = mindcast.simulate(people=6, days=60, features=4).save(tmp_path / "data")
    study.write_text(study.read_text() + ASSESSMENT_TABLE)
    return tmp_path


def test_commands_open_no_connection_once_model_is_downloaded(working_directory):
    from mindcast.llm.checkpoint import ModelCheckpoint

    downloaded = ModelCheckpoint(SMALL_MODEL)
    assert downloaded.model and downloaded.tokenizer
    study, llm = "data/study.toml -o out", f"--llm {SMALL_MODEL}"
    lines = [
        "init data",
        f"check {study}",
        # A single heavy fit runs without a worker process, so the audit hook covers it.
        f"evaluate {study} --models personal,cit --targets mood --horizons 1",
        f"annotate {study}",
        "fit data/study.toml -o model",
        f"forecast model {study}",
        f"assess {study} {llm} --participants S001 --as-of 2025-02-09 --refine 0 --no-causal "
        "--calibration-weeks 0",
        "adapt augment data/study.toml -o pairs --no-causal",
        f"adapt finetune pairs {llm} -o tuned --lora --steps 1 --batch 1",
    ]
    process = subprocess.run(
        [sys.executable, "-c", OFFLINE_SCRIPT, *lines],
        cwd=working_directory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert (
        json.loads((working_directory / "out/assessments.jsonl").read_text())["status"]
        == "assessed"
    )


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_killed_assessment_keeps_previous_page_and_resumes(
    working_directory,
    scripted,  # noqa: F811
    signal_number,
):
    is_blocked = threading.Event()
    killed = threading.Event()
    block_at_request = [None]

    def handle_request(body):
        if len(server.posts) == block_at_request[0]:
            is_blocked.set()
            killed.wait(60)
        return make_valid_reply_handler()(body)

    def start_assessment(day):
        options = f"--llm m --llm-url {server.url} --llm-parallel 1 --refine 0 --as-of {day}"
        line = f"-m mindcast assess data/study.toml -o out --calibration-weeks 0 {options}"
        return subprocess.Popen([sys.executable, *line.split()], cwd=working_directory)

    server = scripted(handle_request)
    page = working_directory / "out/assessments.html"
    assert start_assessment("2025-02-09").wait() == 0
    previous_page = page.read_bytes()
    block_at_request[0] = len(server.posts) + 8
    process = start_assessment("2025-02-16")
    assert is_blocked.wait(60)
    process.send_signal(signal_number)
    assert process.wait(30) != 0
    killed.set()
    assert page.read_bytes() == previous_page

    assert start_assessment("2025-02-16").wait() == 0
    requests = [json.dumps(body) for body in server.posts]
    assert len(requests) - len(set(requests)) == 1  # the request that was in flight
    assert "2025-02-16" in page.read_text()
