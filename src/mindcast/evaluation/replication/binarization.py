"""The papers' ways to reduce a target to two classes. Neither uses the test answers."""

from dataclasses import replace

import numpy as np

from mindcast.evaluation.tasks import ForecastTask
from mindcast.model_selection import Fold, filter_usable_folds
from mindcast.models.ordinal import compute_exceedance_probabilities
from mindcast.utils.errors import InputError

EXCLUDED_QUANTILE_RANGE = (0.4, 0.6)  # answers this close to a participant's median are dropped


def binarize_at_balanced_threshold(task: ForecastTask) -> ForecastTask:
    """Merge the levels into two, at the threshold that splits the training answers most evenly."""
    target = task.target
    if len(target.levels) == 2:
        return task
    exceedance = compute_exceedance_probabilities(task.level_frequencies)
    threshold = int(np.abs(exceedance - 0.5).argmin())
    binary_target = replace(
        target,
        name=f"{target.name} (binary)",
        levels=(0, 1),
        labels=(
            ", ".join(target.labels[: threshold + 1]),
            ", ".join(target.labels[threshold + 1 :]),
        ),
        edges=(target.edges[threshold],),
    )
    samples = replace(task.samples, target=binary_target)
    return replace(task, samples=samples, weekly_list_probes=(), source_target_name=target.name)


def binarize_at_participant_median(task: ForecastTask) -> ForecastTask:
    """Label answers 1 if worse than the participant's median, or 0. Drop the middle 20%."""
    if len(task.folds) > 1:
        raise InputError(
            f"Target {task.target.name!r} has one outcome a person, so no personal median. "
            "Leave it out with the option `targets`."
        )
    samples = task.samples
    (fold,) = task.folds
    quantiles = np.full((samples.person.max() + 1, 2), np.nan)
    for participant in np.unique(samples.person[fold.training]):
        training_values = samples.value[fold.training & (samples.person == participant)]
        quantiles[participant] = np.quantile(training_values, EXCLUDED_QUANTILE_RANGE)
    is_low = samples.value < quantiles[samples.person, 0]
    is_high = samples.value > quantiles[samples.person, 1]
    is_kept = is_low | is_high
    is_worse = is_high if samples.target.worse == "high" else is_low

    folds = filter_usable_folds(
        [Fold(fold.training[is_kept], fold.validation[is_kept], fold.test[is_kept])]
    )
    if not folds:
        raise InputError(
            f"Only {is_kept.sum()} answers to {samples.target.name!r} differ from their person's "
            "median, too few for this recipe. Leave the target out with the option `targets`."
        )
    binary_target = replace(
        samples.target,
        levels=(0, 1),
        labels=("better than own median", "worse than own median"),
        edges=(0.5,),
        worse="high",
    )
    binary_samples = samples[is_kept].replace_labels(binary_target, is_worse[is_kept].astype(float))
    unlabelled_count = task.unlabelled_count + int((~is_kept).sum())
    return ForecastTask(binary_samples, folds, task.split, unlabelled_count)
