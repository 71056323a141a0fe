"""The settings of one evaluation. A recipe is a plan with a name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from mindcast.concepts import ConceptTeacher, DeviationTeacher
from mindcast.concepts.llm.teacher import ProtocolName
from mindcast.concepts.precomputed import PrecomputedTeacher, precompute_if_llm
from mindcast.evaluation.predictions import PrefittedModel
from mindcast.evaluation.tasks import ForecastTask, create_task
from mindcast.evaluation.weekly_list import build_weekly_list_probes
from mindcast.model_selection import (
    ExpandingWindowSplit,
    ParticipantKFold,
    PerParticipantTimeSplit,
    SplitStrategy,
)
from mindcast.models import (
    MODELS,
    NO_INPUT_MODEL,
    SKILL_BASELINE_MODEL,
    Model,
    get_baseline_names,
    set_teacher,
)
from mindcast.samples import SampleBuilder, Samples, SensorWindows
from mindcast.study import Study, Target
from mindcast.utils.errors import InputError

UNDATED_HORIZON = 1  # an undated target has a single task, under this nominal horizon


@dataclass(frozen=True)
class EvaluationPlan:
    """What to fit and score. The field names are the keys of "settings" in ``run.json``."""

    models: dict[str, Model]
    split: SplitStrategy
    targets: tuple[str, ...] = ()
    horizons: tuple[int, ...] = (1,)
    seed: int = 0
    smallest_gain: float = 0.01  # the smallest gain in skill that is of practical interest
    ask_every: tuple[int, ...] = ()  # days between answers, for the burden analysis
    recipe: str | None = None
    source: str | None = None  # the paper that the recipe follows
    teacher: ConceptTeacher | None = None  # replaces the default teacher, `deviation`
    protocol: ProtocolName = "brief"  # for an LLM teacher that does not specify its own
    whole_day: bool = False  # at horizon 0, use the whole day's sensing whatever the answer's time
    relabel: Callable[[ForecastTask], ForecastTask] | None = None
    keep_original: bool = False  # whether to evaluate the original task beside the relabeled one
    table_one: bool = False  # whether to report precision, recall, F1 and AUC as Wang et al. do

    @property
    def prefitted_models(self) -> dict[str, PrefittedModel]:
        """The models that were fitted outside this evaluation."""
        return {
            name: model for name, model in self.models.items() if isinstance(model, PrefittedModel)
        }

    @property
    def light_models(self) -> dict[str, Model]:
        """The models that are cheap to fit again."""
        return {
            name: model
            for name, model in self.models.items()
            if model.about.cost == "light" and not isinstance(model, PrefittedModel)
        }

    @property
    def teacher_cost(self) -> dict[str, float]:
        """The usage counters of an LLM teacher; empty for other teachers."""
        if isinstance(self.teacher, PrecomputedTeacher):
            return self.teacher.annotation.cost
        return {}

    @property
    def explanation_teachers(self) -> dict[str, ConceptTeacher]:
        """The teacher whose scores explain the default model, keyed by that model's name.

        It is empty in a recipe, and where the report explains a model that a teacher trained.
        """
        if self.recipe or any(model.about.taught for model in self.models.values()):
            return {}
        return {
            name: self.teacher or DeviationTeacher()
            for name, model in self.models.items()
            if model.about.role == "default"
        }

    def with_references(self) -> Self:
        """Add the reference models that skill scores and findings need, ahead of the others."""
        required_names = {NO_INPUT_MODEL, SKILL_BASELINE_MODEL, *self.models}
        for name, model in self.models.items():
            required_names.update(get_baseline_names(name, model))
        built_in_models = {name: model for name, model in MODELS.items() if name in required_names}
        return replace(self, models=built_in_models | self.models)

    def with_models(self, models: Mapping[str, Model]) -> Self:
        """Add `models`. Raise `InputError` if a name is already in the plan."""
        duplicate_names = self.models.keys() & models
        if duplicate_names:
            raise InputError(
                f"Two models are named {min(duplicate_names)!r}. Give yours another name."
            )
        return replace(self, models=self.models | dict(models))

    def with_prepared_teacher(self, sample_sets: list[Samples]) -> Self:
        """Give the plan's teacher to its models. An LLM teacher is queried now, once per window."""
        if not self.teacher:
            return self
        teacher = precompute_if_llm(self.teacher, collect_distinct_windows(sample_sets))
        models = self.models if self.explanation_teachers else set_teacher(self.models, teacher)
        return replace(self, teacher=teacher, models=models)

    def build_tasks(self, study: Study, builder: SampleBuilder | None = None) -> list[ForecastTask]:
        """Build the task of each target and horizon, relabeled if the recipe says so."""
        builder = builder or SampleBuilder(study)
        tasks: list[ForecastTask] = []
        for name in self.targets:
            target = study.targets[name]
            target = replace(target, end_of_day=target.end_of_day or self.whole_day)
            horizons = self.horizons if target.is_dated else (UNDATED_HORIZON,)
            original = [self._build_task(builder, target, horizon) for horizon in horizons]
            relabeled = [self.relabel(task) for task in original] if self.relabel else original
            # `relabel` returns a task itself if it has nothing to change, so remove duplicates.
            tasks += dict.fromkeys(original + relabeled if self.keep_original else relabeled)
        return tasks

    def _build_task(self, builder: SampleBuilder, target: Target, horizon: int) -> ForecastTask:
        samples = builder.build_labeled_samples(target, horizon)
        split = self.split
        is_time_split = isinstance(split, PerParticipantTimeSplit | ExpandingWindowSplit)
        if is_time_split and not target.is_dated:
            split = ParticipantKFold(self.seed)
        unlabelled_count = builder.count_possible_samples(target) - len(samples)
        task = replace(create_task(samples, split), unlabelled_count=unlabelled_count)
        is_calendar_split = isinstance(split, ExpandingWindowSplit)
        if is_calendar_split and not self.prefitted_models:
            probes = build_weekly_list_probes(builder, samples, task.folds)
            return replace(task, weekly_list_probes=probes)
        return task


def collect_distinct_windows(sample_sets: list[Samples]) -> list[SensorWindows]:
    """Collect every window that a teacher will be queried about, without duplicates."""
    return SensorWindows.deduplicate([samples.windows for samples in sample_sets])
