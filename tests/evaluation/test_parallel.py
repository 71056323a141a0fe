import os
import signal
from types import SimpleNamespace

import psutil
import pytest

from mindcast.evaluation import parallel
from mindcast.evaluation.parallel import map_in_processes
from mindcast.utils.errors import InputError


@pytest.fixture(autouse=True)
def simulate_four_cores_and_100_bytes(monkeypatch, tmp_path):
    monkeypatch.setattr(parallel, "CGROUP_MEMBERSHIP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(parallel, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(parallel, "cpu_count", lambda: 4)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100))


@pytest.mark.parametrize(
    ("bytes_per_worker", "is_sequential"), [(50, False), (51, True), (500, True)]
)
def test_jobs_run_sequentially_if_two_workers_exceed_memory(bytes_per_worker, is_sequential):
    process_ids = list(map_in_processes(os.getpid, [()] * 4, bytes_per_worker))
    assert [process_id == os.getpid() for process_id in process_ids] == [is_sequential] * 4


def test_killed_worker_raises_an_error_with_a_remedy():
    with pytest.raises(InputError, match="repeat the command to resume"):
        list(map_in_processes(signal.raise_signal, [(signal.SIGKILL,)] * 2, 50))


@pytest.mark.parametrize(
    ("membership", "limit_path", "limit", "expected_bytes"),
    [
        ("0::/", "memory.max", 70, 40),
        ("0::/", "memory.max", "max", 100),
        ("0::/", "memory.max", 900, 100),
        ("0::/slurm/job/step", "slurm/job/memory.max", 70, 40),
        ("0::/slurm/job/step", "slurm/other/memory.max", 70, 100),
        ("3:cpu:/\n4:memory:/docker/abc", "memory/memory.limit_in_bytes", 70, 40),
    ],
)
def test_available_memory_respects_cgroup_limits(
    monkeypatch, tmp_path, membership, limit_path, limit, expected_bytes
):
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=30))
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / limit_path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / limit_path).write_text(f"{limit}\n")
    assert parallel.get_available_memory() == expected_bytes
