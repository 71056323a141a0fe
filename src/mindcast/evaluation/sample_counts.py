"""Count how each task used its answers and participants."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mindcast.evaluation.tasks import ForecastTask
from mindcast.samples import Samples
from mindcast.study import Study, Target


@dataclass(frozen=True, eq=False)
class SampleCounts:
    """The use of one task's answers. The scored, training and unused counts sum to the total."""

    task: ForecastTask
    answer_count: int
    scored_count: int
    training_only_count: int
    unused_count: int
    scored_without_sensing_count: int
    scored_participant_count: int
    unscored_ids: list[str]  # participants with answers, but none in the test set
    unscored_reason: str
    unanswered_ids: list[str]  # participants without a usable answer


@dataclass(frozen=True)
class RepeatedAnswerCounts:
    """The counts for a target that has several answers on some days."""

    target: Target
    answer_count: int
    day_count: int


def count_task_samples(task: ForecastTask, participant_ids: tuple[str, ...]) -> SampleCounts:
    """Count the answers and participants of `task` by their use."""
    samples = task.samples
    is_scored = task.test_mask
    is_trained_on = np.any([fold.training for fold in task.folds], axis=0)
    has_no_sensing = np.isnan(task.test_samples.windows.compute_mean()).all(axis=1)
    ids = np.array(participant_ids)
    answering = np.unique(samples.person)
    unscored = np.setdiff1d(answering, samples.person[is_scored])
    return SampleCounts(
        task=task,
        answer_count=len(samples) + task.unlabelled_count,
        scored_count=int(is_scored.sum()),
        training_only_count=int((is_trained_on & ~is_scored).sum()),
        unused_count=int((~is_trained_on & ~is_scored).sum()) + task.unlabelled_count,
        scored_without_sensing_count=int(has_no_sensing.sum()),
        scored_participant_count=len(answering) - len(unscored),
        unscored_ids=ids[unscored].tolist(),
        unscored_reason=task.split.describe_unscored(samples),
        unanswered_ids=np.delete(ids, answering).tolist(),
    )


def count_participants(sample_sets: Iterable[Samples]) -> int:
    """Count the participants who are in any of `sample_sets`."""
    return len(np.unique(np.concatenate([samples.person for samples in sample_sets])))


def count_repeated_answers(study: Study, target_names: Iterable[str]) -> list[RepeatedAnswerCounts]:
    """Count the answers and answered days of each target that has more answers than days."""
    counts = []
    for name in target_names:
        target = study.targets[name]
        answers = study.answers.filter(item=target.column)
        day_count = answers.n_unique(["participant", "date"])
        if day_count < len(answers):
            counts.append(RepeatedAnswerCounts(target, len(answers), day_count))
    return counts


def list_covariate_columns(study: Study, tasks: Iterable[ForecastTask]) -> list[str]:
    """List the columns of the participants table that the models of any task were given."""
    participants_spec = study.spec.participants
    shared_columns = participants_spec.covariates if participants_spec else ()
    target_columns = [column for task in tasks for column in task.target.covariate_columns]
    return list(dict.fromkeys([*shared_columns, *target_columns]))
