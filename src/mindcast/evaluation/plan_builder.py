"""Validate the options of `evaluate`, `export` and `fit`, and turn them into a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, cast

from mindcast.concepts import ConceptTeacher, resolve_teacher
from mindcast.concepts.llm import LLMTeacher
from mindcast.evaluation.model_choices import ModelChoices, is_built_in, resolve_models
from mindcast.evaluation.plan import EvaluationPlan
from mindcast.evaluation.replication.recipes import RECIPES
from mindcast.model_selection import (
    ExpandingWindowSplit,
    LeaveOneGroupOut,
    ParticipantKFold,
    PerParticipantTimeSplit,
    SplitStrategy,
)
from mindcast.models import (
    ANSWERS_ONLY_MODEL,
    DEFAULT_MODEL,
    DEFAULT_MODELS,
    MODELS,
    REFERENCE_MODELS,
    Model,
    set_answer_inputs,
    set_teacher,
    validate_model_dependencies,
)
from mindcast.samples.participant_attributes import get_participant_attribute
from mindcast.study import SpanTarget, Study, Target
from mindcast.utils.errors import InputError, format_suggestion, validate_choices

MAX_HORIZON_DAYS = 365
MAX_INTERVAL_DAYS = 365
DEFAULT_SPLIT = "future"
# These run beside any model that is not mindcast's own.
EXTERNAL_COMPARISON_MODELS = (*REFERENCE_MODELS, ANSWERS_ONLY_MODEL)


class PlanOptions(TypedDict, total=False):
    """The options of `build_plan` that `mindcast.evaluate` exposes."""

    models: ModelChoices | None
    targets: Sequence[str] | None
    horizons: Sequence[int] | None
    split: str | None
    recipe: str | None
    seed: int
    answers: bool | None
    teacher: str | ConceptTeacher | None
    smallest_gain: float
    ask_every: Sequence[int] | None


def build_plan(
    study: Study,
    models: ModelChoices | None = None,
    targets: Sequence[str] | None = None,
    horizons: Sequence[int] | None = None,
    split: str | None = None,
    recipe: str | None = None,
    seed: int = 0,
    answers: bool | None = None,
    teacher: str | ConceptTeacher | None = None,
    *,
    smallest_gain: float = EvaluationPlan.smallest_gain,
    ask_every: Sequence[int] | None = None,
    to_save: bool = False,
) -> EvaluationPlan:
    """Build the plan for the options of `mindcast.evaluate`, or raise `InputError`.

    With `to_save`, the plan is for `mindcast.fit`, and has only what a saved model can hold.
    """
    validate_choices("target", targets or (), study.targets)
    _validate_numeric_options(seed, horizons or (), smallest_gain, ask_every or ())
    if recipe:
        plan = _get_recipe_plan(recipe, split, ask_every)
    else:
        plan = EvaluationPlan(_get_default_models(study), _build_split(study, split, seed))

    selected_targets = [study.targets[name] for name in dict.fromkeys(targets or study.targets)]
    if to_save:
        _validate_savable_models(models or ())
        selected_targets = _select_savable_targets(selected_targets, were_requested=bool(targets))
    if not (horizons or recipe):
        has_same_day = any(_has_same_day_inputs(study, target) for target in selected_targets)
        horizons = (0, 1) if has_same_day else (1,)

    plan = replace(
        plan,
        models=_select_models(study, plan.models, models, answers, bool(ask_every)),
        targets=tuple(target.name for target in selected_targets),
        horizons=tuple(sorted({int(horizon) for horizon in horizons or plan.horizons})),
        seed=seed,
        smallest_gain=smallest_gain,
        ask_every=tuple(sorted(set(ask_every or ()) - {1})),
    )
    validate_model_dependencies(plan.models)
    if not teacher:
        return plan
    if not study.sensors:
        raise InputError(
            "A teacher scores sensor columns, and the study has none under [concepts]."
        )
    is_used_in_report = bool(plan.explanation_teachers) and not to_save
    return _add_teacher(plan, resolve_teacher(teacher), is_used_in_report)


def build_plan_with_defaults(
    study: Study, options: PlanOptions, defaults: PlanOptions
) -> EvaluationPlan:
    """Build the plan for an external model, with `defaults` for the `options` that are empty.

    By default, only the reference models run beside the external model.
    """
    merged = dict(options)
    for name, default in {"models": EXTERNAL_COMPARISON_MODELS, **defaults}.items():
        merged[name] = merged.get(name) or default
    return build_plan(study, **cast(PlanOptions, merged))


def _validate_numeric_options(
    seed: int, horizons: Sequence[int], smallest_gain: float, ask_every: Sequence[int]
) -> None:
    """Raise `InputError` for the first option that is out of range."""
    if seed < 0:
        raise InputError(f"The option `seed` must be 0 or more; got {seed}.")
    if any(horizon not in range(MAX_HORIZON_DAYS + 1) for horizon in horizons):
        raise InputError(
            f"The option `horizons` takes whole days from 0 to {MAX_HORIZON_DAYS}; "
            f"got {list(horizons)}."
        )
    if not 0 < smallest_gain < 1:
        raise InputError(
            "The option `smallest_gain` is a fraction of skill between 0 and 1, such as 0.01 for "
            f"1%; got {smallest_gain}."
        )
    is_in_range = all(days in range(1, MAX_INTERVAL_DAYS + 1) for days in ask_every)
    if ask_every and (max(ask_every) < 2 or not is_in_range):
        raise InputError(
            f"The option `ask_every` takes days from 2 to {MAX_INTERVAL_DAYS}, such as 3, 7 and "
            f"14; got {list(ask_every)}."
        )


def _get_recipe_plan(
    recipe: str, split: str | None, ask_every: Sequence[int] | None
) -> EvaluationPlan:
    validate_choices("recipe", [recipe], RECIPES)
    if split not in (None, DEFAULT_SPLIT) or ask_every:
        option = "ask_every" if ask_every else "split"
        raise InputError(f"Recipe {recipe!r} has its own split. Leave out the option `{option}`.")
    return replace(RECIPES[recipe], recipe=recipe)


def _get_default_models(study: Study) -> dict[str, Model]:
    return {
        name: MODELS[name] for name in DEFAULT_MODELS if study.sensors or not MODELS[name].sensors
    }


def _build_split(study: Study, name: str | None, seed: int) -> SplitStrategy:
    """Build the split called `name`, or the one that leaves out each value of that column."""
    name = name or DEFAULT_SPLIT
    splits: dict[str, SplitStrategy] = {
        "future": PerParticipantTimeSplit(study.spec.min_answers),
        "calendar": ExpandingWindowSplit(),
        "new-people": ParticipantKFold(seed),
    }
    if name in splits:
        return splits[name]
    columns = [column for column in study.participant_attributes.columns if column != "participant"]
    if name not in columns:
        raise InputError(
            f"There is no split {name!r}. {format_suggestion(name, [*splits, *columns])} To leave "
            "out each site or cohort in turn, list its column under `groups` in [participants]."
        )
    return LeaveOneGroupOut.from_column(get_participant_attribute(study, name), seed)


def _has_same_day_inputs(study: Study, target: Target) -> bool:
    """Check whether any data from an answer's own day are known before the answer."""
    if not target.is_dated or isinstance(target, SpanTarget):
        return False
    has_same_day_sensing = study.overnight or (target.end_of_day and study.sensors)
    return bool(has_same_day_sensing) or target.per_day == "each"


def _select_models(
    study: Study,
    default_models: dict[str, Model],
    choices: ModelChoices | None,
    use_answers: bool | None,
    has_burden_analysis: bool,
) -> dict[str, Model]:
    """Resolve `choices`, and add the models that the requested analyses compare against."""
    models = default_models
    if choices is not None:
        chosen = resolve_models(choices, MODELS | default_models, use_answers, bool(study.sensors))
        models = chosen or default_models
    required_names = []
    if has_burden_analysis:
        required_names.append(ANSWERS_ONLY_MODEL)
        if study.sensors:
            required_names.append(DEFAULT_MODEL)
    if not all(model.about.portable for model in models.values()):
        required_names += EXTERNAL_COMPARISON_MODELS
    models = {name: MODELS[name] for name in required_names} | models
    return models if use_answers is None else set_answer_inputs(models, use_answers)


def _validate_savable_models(choices: ModelChoices) -> None:
    """Raise `InputError` for a user's model, without importing it."""
    if isinstance(choices, Mapping) or not all(map(is_built_in, choices)):
        raise InputError(
            "A model of your own cannot be saved: restoring it would take a pickle, which can run "
            "arbitrary code when it is loaded, and a saved model is only JSON and plain weights. "
            f"Score yours with `evaluate`, or fit a built-in one, such as {DEFAULT_MODEL}."
        )


def _select_savable_targets(targets: list[Target], were_requested: bool) -> list[Target]:
    """Drop undated targets. Raise `InputError` if one was requested, or if no other remains."""
    dated = [target for target in targets if target.is_dated]
    undated = [target for target in targets if not target.is_dated]
    if undated and (were_requested or not dated):
        raise InputError(
            f"Target {undated[0].name!r} is one undated outcome a person, so there is no week to "
            "forecast it for. Score it with `evaluate`, or get its samples with `export`."
        )
    return dated


def _add_teacher(
    plan: EvaluationPlan, teacher: ConceptTeacher, is_used_in_report: bool
) -> EvaluationPlan:
    if not is_used_in_report:
        # This raises if no model can use a teacher, before any LLM request is made.
        set_teacher(plan.models, teacher)
    if isinstance(teacher, LLMTeacher):
        teacher = teacher.with_default_protocol(plan.protocol)
    return replace(plan, teacher=teacher)
