"""Fit every model on every task. Heavy fits run in parallel, and are cached once they finish."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import safetensors.numpy
from threadpoolctl import threadpool_limits

from mindcast.concepts import TEACHERS, ConceptTeacher
from mindcast.concepts.precomputed import PrecomputedTeacher
from mindcast.evaluation.parallel import create_cluster_mapper, map_in_processes, map_in_threads
from mindcast.evaluation.predictions import ModelPredictions, PredictionArrays, predict_folds
from mindcast.evaluation.provenance import compute_cache_key
from mindcast.evaluation.tasks import ForecastTask
from mindcast.models import MAX_TRAINING_CELLS, Model
from mindcast.utils.errors import InputError
from mindcast.utils.output import write_files
from mindcast.utils.progress import track_progress

logger = logging.getLogger(__name__)

MAX_WORKER_BYTES = 5_000_000_000  # larger fits share one process, to avoid copying the study
# A worker's approximate memory: the libraries, the study's readings, and the training inputs.
WORKER_BASE_BYTES = 600_000_000
BYTES_PER_READING = 10
BYTES_PER_TRAINING_CELL = 200


@dataclass(frozen=True)
class FitFailure:
    """A model that raised an exception on one task.

    Attributes
    ----------
    target : str
        Name of the target.
    horizon : int
        Horizon in days.
    model : str
        Name of the model.
    cause : str
        Type and message of the exception.
    """

    target: str
    horizon: int
    model: str
    cause: str

    def __str__(self) -> str:
        return f"{self.model} on {self.target} at horizon {self.horizon}: {self.cause}"


@dataclass(frozen=True, eq=False)
class FitJob:
    """One model to fit on one task."""

    task: ForecastTask
    model_name: str
    model: Model
    seed: int
    teacher: ConceptTeacher | None  # scores the test windows, for the report's explanation

    @property
    def is_heavy(self) -> bool:
        return self.model.about.cost == "heavy"


type FitOutcome = PredictionArrays | FitFailure


@dataclass(frozen=True)
class GridRunner:
    """The settings with which a grid of tasks and models is fitted."""

    seed: int
    study_fingerprint: object = None  # its repr is part of every cache key
    cache_directory: Path | None = None
    cluster_address: str | None = None

    def fit_models(
        self,
        tasks: list[ForecastTask],
        models: dict[str, Model],
        description: str = "Fitting models",
        extra_teachers: Mapping[tuple[ForecastTask, str], ConceptTeacher] | None = None,
    ) -> tuple[list[ModelPredictions], list[FitFailure]]:
        """Fit each of `models` on each of `tasks`, and write heavy fits to the cache directory.

        `extra_teachers` assigns a teacher, by task and model name, to light models that have none.
        """
        teachers = extra_teachers or {}
        jobs = [
            FitJob(task, name, model, self.seed, teachers.get((task, name), model.about.teacher))
            for task in tasks
            for name, model in models.items()
        ]
        cache_paths = [self._get_cache_path(job) for job in jobs]
        outcomes: dict[int, FitOutcome] = {
            index: safetensors.numpy.load_file(path)
            for index, path in enumerate(cache_paths)
            if path and path.exists()
        }
        pending = {index: job for index, job in enumerate(jobs) if index not in outcomes}
        logger.info("%s: %d fits, of which %d are cached", description, len(jobs), len(outcomes))
        for index, outcome in track_progress(self._run_jobs(pending), description, len(pending)):
            outcomes[index] = outcome
            path = cache_paths[index]
            if path and not isinstance(outcome, FitFailure):
                write_files(path.parent, {path.name: safetensors.numpy.save(outcome)})

        predictions = []
        failures = []
        for index, job in enumerate(jobs):
            outcome = outcomes[index]
            if isinstance(outcome, FitFailure):
                failures.append(outcome)
            else:
                predictions.append(
                    ModelPredictions.from_arrays(job.task, job.model_name, job.model, outcome)
                )
        return predictions, failures

    def _run_jobs(self, jobs: dict[int, FitJob]) -> Iterator[tuple[int, FitOutcome]]:
        """Run light jobs in this process while heavy ones run in workers, in any order."""
        worker_bytes = max((_estimate_worker_bytes(job.task) for job in jobs.values()), default=0)
        if worker_bytes > MAX_WORKER_BYTES and not self.cluster_address:
            # Networks train one at a time. In reverse order, they overlap with a task's light fits.
            return map_in_threads(lambda index: _run_job(index, jobs[index]), reversed(jobs))
        cluster_mapper = None
        if self.cluster_address:  # this reports a missing extra even if no job is heavy
            cluster_mapper = create_cluster_mapper(self.cluster_address)
        heavy_jobs = [(index, job) for index, job in jobs.items() if job.is_heavy]
        heavy_outcomes: Iterable[tuple[int, FitOutcome]] = ()
        if heavy_jobs and cluster_mapper:
            heavy_outcomes = cluster_mapper(_run_job, heavy_jobs)
        elif heavy_jobs:
            heavy_outcomes = map_in_processes(_run_job, heavy_jobs, worker_bytes)
        light_outcomes = (_run_job(index, job) for index, job in jobs.items() if not job.is_heavy)
        return chain(light_outcomes, heavy_outcomes)

    def _get_cache_path(self, job: FitJob) -> Path | None:
        if not (self.cache_directory and job.is_heavy and _is_cacheable(job.model)):
            return None
        task = job.task
        masks = [
            mask for fold in task.folds for mask in (fold.training, fold.validation, fold.test)
        ]
        label_bytes = b"".join(array.tobytes() for array in [task.samples.value, *masks])
        label_digest = hashlib.sha256(label_bytes).hexdigest()
        task_identity = task.target, task.horizon, label_digest, len(task.weekly_list_probes)
        cache_key = compute_cache_key(self.study_fingerprint, task_identity, job.model, self.seed)
        return self.cache_directory / f"{cache_key}.cell"


def _is_cacheable(model: Model) -> bool:
    """Check that the repr determines the result. A user's code can change without changing it."""
    teacher = model.about.teacher
    has_built_in_teacher = (
        teacher is None or isinstance(teacher, PrecomputedTeacher) or teacher in TEACHERS.values()
    )
    return model.about.portable and has_built_in_teacher


def _estimate_worker_bytes(task: ForecastTask) -> int:
    reading_count = len(task.samples) * len(task.samples.windows.sensors)
    return (
        WORKER_BASE_BYTES
        + BYTES_PER_READING * reading_count
        + BYTES_PER_TRAINING_CELL * min(reading_count, MAX_TRAINING_CELLS)
    )


def _run_job(index: int, job: FitJob) -> tuple[int, FitOutcome]:
    """Fit on one thread, so that results do not depend on the core count."""
    try:
        with threadpool_limits(1):
            return index, predict_folds(job.task, job.model, job.seed, job.teacher)
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        return index, FitFailure(job.task.target.name, job.task.horizon, job.model_name, cause)
