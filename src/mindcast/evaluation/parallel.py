"""Map a function over many arguments: in threads, in processes or on a Dask cluster."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
lazy import distributed
lazy import psutil
lazy from joblib import Parallel, cpu_count, delayed

from mindcast.utils.errors import InputError
from mindcast.utils.extras import translate_import_errors

logger = logging.getLogger(__name__)

CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_LIMIT_FILE_NAMES = ("memory.max", "memory.limit_in_bytes")  # in versions 2 and 1
MAX_THREADS = 3  # each thread holds its own inputs in memory
CLUSTER_TIMEOUT_SECONDS = 10

type ClusterMapper = Callable[[Callable, Sequence[tuple]], Iterator[Any]]


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `function` over `items` in order. Unlike processes, threads share the study's memory."""
    with threadpool_limits(1):
        parallel = Parallel(min(cpu_count(), MAX_THREADS), "threading", return_as="generator")
        yield from parallel(map(delayed(function), items))


def map_in_processes[R](
    function: Callable[..., R], argument_tuples: Sequence[tuple], bytes_per_worker: int
) -> Iterator[R]:
    """Start one process per core, as far as memory allows, and yield results in any order.

    The work starts immediately, not when the iterator is first advanced.
    """
    # joblib replaces a worker whose memory has grown, as on loading PyTorch. No work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    max_workers_in_memory = max(get_available_memory() // bytes_per_worker, 1)
    worker_count = min(cpu_count(), len(argument_tuples), max_workers_in_memory)
    logger.debug("Running %d jobs in %d processes", len(argument_tuples), worker_count)
    parallel = Parallel(
        worker_count, return_as="generator_unordered", batch_size=1, max_nbytes=None
    )
    results = parallel(delayed(function)(*arguments) for arguments in argument_tuples)
    return _translate_worker_death(results)


def create_cluster_mapper(address: str) -> ClusterMapper:
    """Create a function like `map_in_processes` that runs on the Dask scheduler at `address`."""
    with translate_import_errors("cluster"):
        client_class = distributed.Client

    def map_on_cluster(function: Callable, argument_tuples: Sequence[tuple]) -> Iterator[Any]:
        try:
            client = client_class(address, timeout=CLUSTER_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        with client:
            # The scheduler keeps submitted arguments, so it can rerun the jobs of a lost worker.
            futures = [
                client.submit(function, *arguments, pure=False) for arguments in argument_tuples
            ]
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()

    return map_on_cluster


def get_available_memory() -> int:
    """Get the available bytes, within any limit of a container or job, which psutil ignores."""
    used_bytes = psutil.Process().memory_info().rss
    cgroup_headrooms = [limit - used_bytes for limit in _read_cgroup_limits()]
    return min([psutil.virtual_memory().available, *cgroup_headrooms])


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control groups and of their ancestors."""
    if not CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controller, group_path = line.split(":", 2)
        group = Path(group_path.lstrip("/"))
        for ancestor in (group, *group.parents):
            for file_name in CGROUP_LIMIT_FILE_NAMES:
                path = CGROUP_ROOT / controller / ancestor / file_name
                if path.exists() and (limit := path.read_text().strip()).isdigit():
                    yield int(limit)


def _translate_worker_death[R](results: Iterator[R]) -> Iterator[R]:
    try:
        yield from results
    except BrokenExecutor as error:
        raise InputError(
            "A process that was fitting a model was terminated, most likely because memory ran "
            "out. Close other programs or choose fewer models, and repeat the command to resume."
        ) from error
